"""Weigh the features of a method's parts, and rank the site's places."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import softmax

from sobert.dosa.bags import hashed_terms
from sobert.dosa.confidence import confidence
from sobert.dosa.docs import Docs
from sobert.dosa.labels import LabelSignal
from sobert.dosa.lexical import BM25, ApiNames
from sobert.dosa.methods import ENCODER_PARTS, PARTS
from sobert.dosa.places import Places, Ranking, Scores
from sobert.dosa.prior import Prior
from sobert.dosa.question import Question
from sobert.dosa.signals import Batch, Features, Signal
from sobert.dosa.subject import subject_of
from sobert.dosa.weights import weights_of

if TYPE_CHECKING:  # these import torch, which BM25 does without
    from sobert.dosa.combiner import Combiner
    from sobert.dosa.encoder import Encoder

BATCH_SIZE = 64


class Ranker:
    """A log-linear mix of `signals`. Where there were linked questions, a `combiner` corrects its best places."""

    def __init__(self, docs: Docs) -> None:
        self.docs = docs
        self.places = Places(docs)
        self.lexical = BM25(docs, self.places)  # `confidence` reads it under every method
        self.encoder: Encoder | None = None
        self.combiner: Combiner | None = None
        self.signals: dict[str, Signal] = {}
        self.weights: dict[str, float] = {}

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(part for part in PARTS if part in self.signals)

    @classmethod
    def from_docs(cls, docs: Docs, parts: Sequence[str], encoder: str | Path | None = None) -> Self:
        """A ranker with those of `parts` that need no training, and the encoder if any of them will need it."""
        ranker = cls(docs)
        ranker._add_unstored(parts)
        if set(parts) & set(ENCODER_PARTS):
            from sobert.dosa.dense import DenseIndex
            from sobert.dosa.encoder import DEFAULT_ENCODER, Encoder

            ranker.encoder = Encoder(encoder or DEFAULT_ENCODER, subject_of(docs))
            if "dense" in parts:
                ranker.add("dense", DenseIndex.from_docs(docs, ranker.places, ranker.encoder))
        return ranker

    @classmethod
    def load(cls, folder: Path, docs: Docs, settings: Mapping[str, Any]) -> Self:
        ranker, parts = cls(docs), settings["parts"]
        ranker._add_unstored(parts)
        if "dosa" in parts:
            ranker.add("dosa", LabelSignal.load(folder, docs))
        if set(parts) & set(ENCODER_PARTS):
            from sobert.dosa.classifier import Classifier
            from sobert.dosa.dense import DenseIndex
            from sobert.dosa.encoder import ENCODER_FOLDER, Encoder
            from sobert.dosa.neighbours import Neighbours

            ranker.encoder = Encoder(folder / ENCODER_FOLDER, settings["subject"])
            stored: dict[str, Any] = {"dense": DenseIndex, "neighbours": Neighbours, "classifier": Classifier}
            for part in stored.keys() & parts:
                ranker.add(part, stored[part].load(folder, ranker.places))
        if settings["combiner"]:
            from sobert.dosa.combiner import Combiner

            ranker.combiner = Combiner.load(folder, settings["combiner"])
        ranker.weights = settings["weights"]
        return ranker

    @classmethod
    def load_format_1(cls, folder: Path, docs: Docs, parts: Sequence[str]) -> Self:
        """It stored no weights, and other passages' vectors, so its own encoder indexes the docs again."""
        ranker = cls.from_docs(docs, parts, folder / "encoder")
        if "dosa" in parts:
            ranker.add("dosa", LabelSignal.load(folder, docs))
        return ranker

    def save(self, folder: Path) -> dict[str, Any]:
        """Write the arrays and models, and return the settings for `load`."""
        for piece in (*self.signals.values(), self.encoder, self.combiner):
            if piece:
                piece.save(folder)
        return {
            "parts": self.parts,
            "weights": self.weights,
            "subject": self.encoder.subject if self.encoder else "",
            "combiner": self.combiner.names if self.combiner else [],
        }

    def add(self, part: str, signal: Signal) -> None:
        self.signals[part] = signal
        self.weights = weights_of(self.parts, max(signal.questions for signal in self.signals.values()))

    def batch(self, questions: Sequence[Question], bulk: str | None = None) -> Batch:
        """`bulk` names a long job."""
        vectors = self.encoder.embed_questions(questions, bulk) if self.encoder else np.zeros((len(questions), 0), "f")
        return Batch(questions, vectors, hashed_terms(questions))

    def features(self, batch: Batch) -> Iterator[Features]:
        for start in range(0, len(batch), BATCH_SIZE):
            piece = batch.take(range(start, min(start + BATCH_SIZE, len(batch))))
            for found in zip(*(self.signals[part].features(piece) for part in self.parts), strict=True):
                yield {name: values for features in found for name, values in features.items()}

    def weigh(self, features: Features) -> Scores:
        scores = np.where(self.places.is_offered, np.float32(0), np.float32(-np.inf))
        for name, weight in self.weights.items():
            scores += weight * features[name]
        return scores

    def chances(self, features: Features) -> Scores:
        scores = self.weigh(features)
        return self.combiner.chances(features, scores, self.places) if self.combiner else softmax(scores)

    def rank(self, batch: Batch, top_k: int) -> Iterator[Ranking]:
        if self.parts in (("bm25",), ("dosa",)):  # the paper's baseline and its method, with nothing added
            return (self._rank_plainly(question, top_k) for question in batch.questions)
        # Unless something has learned how likely a place is, many middling entries would outvote one good match.
        is_calibrated = self.combiner or {"prior", "neighbours", "classifier"} & self.signals.keys()
        order = self.places.ranked_by_section if is_calibrated else self.places.ranked
        return (
            order(self.chances(features), top_k, confidence(features, self.lexical, question))
            for question, features in zip(batch.questions, self.features(batch), strict=True)
        )

    def _rank_plainly(self, question: Question, top_k: int) -> Ranking:
        # DOSA must name some label for any text, so its probabilities do not say whether the docs answer.
        sure = confidence({}, self.lexical, question)
        if isinstance(signal := self.signals.get("dosa"), LabelSignal):
            return Ranking(*signal.rank(question, top_k), sure)
        return self.places.ranked(self.lexical.score(question), top_k, sure)

    def _add_unstored(self, parts: Sequence[str]) -> None:
        if "bm25" in parts:
            self.add("bm25", self.lexical)
        if "names" in parts:
            self.add("names", ApiNames(self.docs, self.places))
        if "prior" in parts:
            self.add("prior", Prior(self.docs, self.places))
