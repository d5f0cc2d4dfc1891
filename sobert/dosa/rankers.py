"""The methods that rank a site's nodes for a question. Each keeps its own files in an aligner's folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol, Self

import numpy as np
from scipy.special import expit, softmax

from sobert.dosa.docs import Docs
from sobert.dosa.lexical import BM25, ApiNames, Scores
from sobert.dosa.question import Question
from sobert.errors import InputError

if TYPE_CHECKING:  # these import torch, which BM25 does without
    from sobert.dosa.dense import DenseIndex
    from sobert.dosa.model import DOSAModel

MODEL_FOLDER = "model"


@dataclass(frozen=True)
class Ranking:
    nodes: list[int]
    scores: list[float]
    #: The chance that the docs answer the question: a logistic fit on questions of which half have an answer.
    confidence: float

    @classmethod
    def best(cls, scores: Scores, top_k: int, confidence: float) -> "Ranking":
        order = np.argsort(-scores, kind="stable")[:top_k]
        return cls(order.tolist(), scores[order].tolist(), confidence)


class Ranker(Protocol):
    method: ClassVar[str]

    def rank(self, questions: Sequence[Question], top_k: int) -> Iterator[Ranking]: ...

    def save_pretrained(self, folder: Path) -> None: ...

    @classmethod
    def from_pretrained(cls, folder: Path, docs: Docs) -> Self: ...


class BM25Ranker:
    """Plain BM25. Its index takes under a second to make, so it is not stored."""

    method: ClassVar[str] = "bm25"

    def __init__(self, docs: Docs) -> None:
        self.index = BM25(docs)
        self.explains = ~np.array(docs.release_notes)

    def title_match(self, question: Question) -> float:
        """How much of the question's title the best single node holds, from 0 to 1."""
        title = Question(question.title, "", "") if question.title else question
        return float(self.index.score(title).max(where=self.explains, initial=0))

    def confidence(self, question: Question) -> float:
        return float(expit(5.9 * self.title_match(question) - 1.9))

    def rank(self, questions: Sequence[Question], top_k: int) -> Iterator[Ranking]:
        for question in questions:
            yield Ranking.best(self.index.score(question), top_k, self.confidence(question))

    def save_pretrained(self, folder: Path) -> None:
        pass

    @classmethod
    def from_pretrained(cls, folder: Path, docs: Docs) -> Self:
        return cls(docs)


class HybridRanker:
    """A log-linear mix of words, meaning, API names and the site's own links. The same weights serve every site."""

    method: ClassVar[str] = "hybrid"
    WEIGHTS: ClassVar[dict[str, float]] = {
        "bm25": 3.3,
        "cosine": 9.5,
        "page_cosine": 3.0,
        "api_name": 1.2,
        "linked_from": 0.55,
        "length": 0.5,
        "entry": -0.6,
        "release_notes": -2.0,
    }

    def __init__(self, docs: Docs, dense: "DenseIndex") -> None:
        self.dense = dense
        self.lexical = BM25Ranker(docs)
        self.names = ApiNames(docs)
        self.pages = np.array([docs.find(node.page) for node in docs])
        self.sections = np.array([docs.section_of(index) for index in range(len(docs))])
        self.fixed_features = {
            "linked_from": np.log1p(count_linking_pages(docs)),
            "length": np.log1p([sum(map(len, node.blocks)) / 100 for node in docs]),
            "entry": np.array([node.kind == "entry" for node in docs], float),
            "release_notes": np.array(docs.release_notes, float),
        }

    def rank(self, questions: Sequence[Question], top_k: int) -> Iterator[Ranking]:
        matches = self.dense.score([question.text for question in questions])
        for question, (cosines, nearness) in zip(questions, matches, strict=True):
            features = self.features(question, cosines)
            chances = softmax(sum(weight * features[name] for name, weight in self.WEIGHTS.items()))
            # Several likely entries in one section speak for each other.
            scores = np.sqrt(chances * np.bincount(self.sections, chances)[self.sections])
            confidence = float(expit(8.1 * nearness + 3.9 * self.lexical.title_match(question) - 4.4))
            yield Ranking.best(scores, top_k, confidence)

    def features(self, question: Question, cosines: Scores) -> dict[str, Scores]:
        words = self.lexical.index.score(question)
        page_cosines = np.zeros_like(cosines)
        np.maximum.at(page_cosines, self.pages, cosines)
        return {
            "bm25": words / (words.max() or 1),
            "cosine": cosines,
            "page_cosine": page_cosines[self.pages],
            "api_name": self.names.score(question),
            **self.fixed_features,
        }

    def save_pretrained(self, folder: Path) -> None:
        self.dense.save_pretrained(folder)

    @classmethod
    def from_pretrained(cls, folder: Path, docs: Docs) -> Self:
        from sobert.dosa.dense import DenseIndex

        return cls(docs, DenseIndex.from_pretrained(folder, docs))


class DOSARanker:
    """The paper's method: the language model alone orders the labels."""

    method: ClassVar[str] = "dosa"

    def __init__(self, docs: Docs, model: "DOSAModel") -> None:
        self.model = model
        self.lexical = BM25Ranker(docs)
        self.nodes: dict[str, int] = {}
        for label in model.labels:
            if (node := docs.find(label.link)) is None:
                raise InputError(f"the model's label {label.link} is not in these docs; train it on them")
            self.nodes[label.link] = node

    def rank(self, questions: Sequence[Question], top_k: int) -> Iterator[Ranking]:
        for question in questions:
            labels, scores = zip(*self.model.rank(question.text, top_k), strict=True)
            # The model must name some label for any text, so its probabilities do not say whether the docs answer.
            confidence = self.lexical.confidence(question)
            yield Ranking([self.nodes[label.link] for label in labels], list(scores), confidence)

    def save_pretrained(self, folder: Path) -> None:
        self.model.save_pretrained(folder / MODEL_FOLDER)

    @classmethod
    def from_pretrained(cls, folder: Path, docs: Docs) -> Self:
        from sobert.dosa.model import DOSAModel

        return cls(docs, DOSAModel.from_pretrained(folder / MODEL_FOLDER))


RANKERS: dict[str, type[Ranker]] = {"hybrid": HybridRanker, "bm25": BM25Ranker, "dosa": DOSARanker}


def count_linking_pages(docs: Docs) -> Scores:
    """For each node, how many pages link to it, release notes apart."""
    pairs = {
        (target, node.page)
        for node, is_note in zip(docs, docs.release_notes, strict=True)
        for link in node.references
        if not is_note and (target := docs.find(link)) is not None
    }
    return np.bincount(np.array([target for target, _ in pairs], int), minlength=len(docs)).astype(np.float32)
