"""Questions as TF-IDF rows. Terms are kept as hashes, so that a saved aligner holds no question's words."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sobert.dosa.lexical import mentioned_names, query_weights, terms
from sobert.dosa.question import Question

HASHES = 2**31 - 1
PAIR_WEIGHT, NAME_WEIGHT = 0.7, 0.3  # beside 1 for a word of the title
MAX_TERMS = 40_000


def hashed_terms(questions: Sequence[Question]) -> sparse.csr_array:
    """The weights of each question's words, of its title's pairs of words, and of the names in its code."""
    hashes: list[int] = []
    weights: list[float] = []
    starts = [0]
    for question in questions:
        bag = query_weights(question)
        bag |= {" ".join(pair): PAIR_WEIGHT for pair in pairwise(terms(question.title))}
        bag |= {"`" + ".".join(name[-kept:]): NAME_WEIGHT for name in mentioned_names(question) for kept in (1, 2)}
        hashes += (zlib.crc32(term.encode()) % HASHES for term in bag)
        weights += bag.values()
        starts.append(len(hashes))
    return sparse.csr_array((np.array(weights, np.float32), hashes, starts), shape=(len(questions), HASHES))


@dataclass(frozen=True)
class Tfidf:
    #: The hashes of the commonest terms, sorted. The last one is no term's.
    hashes: NDArray[np.int64]
    rarity: NDArray[np.float32]

    @classmethod
    def fit(cls, bags: sparse.csr_array) -> Self:
        hashes, holders = np.unique(bags.indices, return_counts=True)
        kept = np.sort(np.argsort(-holders, kind="stable")[:MAX_TERMS])
        rarity = np.log((bags.shape[0] + 1) / holders[kept])
        return cls(np.append(hashes[kept], HASHES).astype(np.int64), np.append(rarity, 0).astype(np.float32))

    def rows(self, bags: sparse.csr_array) -> sparse.csr_array:
        """Rows of unit length, or of none where no term is known."""
        columns = np.searchsorted(self.hashes, bags.indices)
        weights = bags.data * self.rarity[columns] * (self.hashes[columns] == bags.indices)
        rows = sparse.csr_array((weights, columns, bags.indptr.copy()), shape=(bags.shape[0], len(self.hashes)))
        rows.eliminate_zeros()
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), np.diff(rows.indptr))
        return rows
