"""A signal gives each place of a site some numbers, its features, for a question. A ranker weighs them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from scipy import sparse

from sobert.dosa.places import Scores
from sobert.dosa.question import Question

#: One value a node or, for what describes the question alone, one in all.
Features = dict[str, Scores]


@dataclass(frozen=True)
class Batch:
    questions: Sequence[Question]
    #: One unit vector a question, of no width where the method has no encoder.
    vectors: Scores
    #: One row of hashed terms a question.
    bags: sparse.csr_array

    def __len__(self) -> int:
        return len(self.questions)

    def take(self, rows: Sequence[int]) -> "Batch":
        return Batch([self.questions[row] for row in rows], self.vectors[list(rows)], self.bags[list(rows)])


class Signal:
    #: How many linked questions it has learned from.
    questions = 0

    def features(self, batch: Batch) -> Iterator[Features]:
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Most are made again from the docs in a moment, and store nothing."""
