"""A DOSA model's labels as places of the site."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from sobert.dosa.docs import Docs
from sobert.dosa.question import Question
from sobert.dosa.signals import Batch, Features, Signal
from sobert.errors import InputError

if TYPE_CHECKING:  # it imports torch
    from sobert.dosa.model import DOSAModel

MODEL_FOLDER = "model"
#: Beside other parts, so many labels are decoded, and no place is taken to be less likely than the floor.
LABELS_READ, FLOOR = 10, 0.01


class LabelSignal(Signal):
    def __init__(self, docs: Docs, model: "DOSAModel") -> None:
        self.model = model
        self.nodes: dict[str, int] = {}
        for label in model.labels:
            if (node := docs.find(label.link)) is None:
                raise InputError(f"the model's label {label.link} is not in these docs; train it on them")
            self.nodes[label.link] = node
        labelled = {label.link for label in model.labels}
        #: For each node, the nearest one at or above it that is a label.
        self.owners = np.arange(len(docs))
        for index, place in enumerate(docs):
            if place.link in labelled:
                self.owners[index] = self.nodes[place.link]
            elif place.parent is not None:
                self.owners[index] = self.owners[place.parent]

    @classmethod
    def load(cls, folder: Path, docs: Docs) -> Self:
        from sobert.dosa.model import DOSAModel

        return cls(docs, DOSAModel.from_pretrained(folder / MODEL_FOLDER))

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder / MODEL_FOLDER)

    def rank(self, question: Question, top_k: int) -> tuple[list[int], list[float]]:
        chances: dict[int, float] = {}
        for label, chance in self.model.rank(self.model.text_of(question), top_k):
            chances.setdefault(self.nodes[label.link], chance)  # a menu's heading lands on its first page
        return list(chances), list(chances.values())

    def features(self, batch: Batch) -> Iterator[Features]:
        for question in batch.questions:
            chances = np.zeros(len(self.owners), np.float32)
            np.put(chances, *self.rank(question, LABELS_READ))
            yield {"dosa": np.log(chances + FLOOR)[self.owners]}
