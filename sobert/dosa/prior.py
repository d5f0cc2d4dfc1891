"""What the site itself says about the places that people want, whatever the question."""

from collections.abc import Iterator
from itertools import repeat

import numpy as np

from sobert.dosa.docs import Docs
from sobert.dosa.places import Places, Scores
from sobert.dosa.signals import Batch, Features, Signal
from sobert.text import CODE_START


class Prior(Signal):
    def __init__(self, docs: Docs, places: Places) -> None:
        linking = count_linking_pages(docs)
        ones = np.ones(len(docs))
        has_example = np.array([any(block.startswith(CODE_START) for block in node.blocks) for node in docs])
        values = {
            "linked_from": np.log1p(linking),
            "section_linked_from": np.log1p(places.total(linking, places.section)),
            "length": np.log1p([sum(map(len, node.blocks)) / 100 for node in docs]),
            "page_examples": np.log(
                0.02 + places.total(has_example, places.page) / (places.total(ones, places.page) + 2)
            ),
            "section_size": np.log(places.total(ones, places.section)),
            "depth": [len(docs.path(index)) for index in range(len(docs))],
            "page_top": [node.kind == "page" for node in docs],
            "release_notes": places.is_note,
        }
        self.values = {name: np.asarray(value, np.float32) for name, value in values.items()}

    def features(self, batch: Batch) -> Iterator[Features]:
        return repeat(self.values, len(batch))


def count_linking_pages(docs: Docs) -> Scores:
    """For each node, how many pages link to it, release notes apart."""
    pairs = {
        (target, node.page)
        for node, is_note in zip(docs, docs.release_notes, strict=True)
        for link in node.references
        if not is_note and (target := docs.find(link)) is not None
    }
    return np.bincount(np.array([target for target, _ in pairs], int), minlength=len(docs)).astype(np.float32)
