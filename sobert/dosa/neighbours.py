"""The linked questions that are most like a new one vote for their links."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sobert.dosa.arrays import pack_sparse, read_arrays, unpack_sparse, write_arrays
from sobert.dosa.bags import Tfidf
from sobert.dosa.linked import Target
from sobert.dosa.places import Places, Scores, best, unit
from sobert.dosa.signals import Batch, Features, Signal

NEIGHBOURS_FILE = "neighbours.safetensors"
VOTERS = 100
#: The likeness at which a neighbour has one vote. Each `STEP` above it multiplies the vote by e.
ONE_VOTE, STEP = {"meaning": 0.35, "words": 0.2}, 0.07


def link_shares(targets: Sequence[list[Target]], size: int, whole_page: bool) -> sparse.csr_array:
    """A row for each question, with its links of one kind. Those of a question with many count less."""
    cells = [
        (row, t.node, len(found) ** -0.5)
        for row, found in enumerate(targets)
        for t in found
        if t.whole_page == whole_page
    ]
    rows, nodes, shares = np.array(cells).reshape(-1, 3).T
    return sparse.csr_array((shares.astype(np.float32), (rows.astype(int), nodes.astype(int))), (len(targets), size))


class Neighbours(Signal):
    def __init__(self, places: Places, arrays: dict[str, NDArray]) -> None:
        self.places, self.arrays = places, arrays
        self.centre = arrays["centre"]
        self.vectors = arrays["vectors"].astype(np.float32)
        self.questions = len(self.vectors)
        self.tfidf = Tfidf(arrays["hashes"], arrays["rarity"])
        self.holders = unpack_sparse(arrays, "holders")
        self.to_places, self.to_pages = unpack_sparse(arrays, "to_places"), unpack_sparse(arrays, "to_pages")
        self.popularity = self._votes("links", np.arange(self.questions), np.ones(self.questions, np.float32))

    @classmethod
    def fit(cls, places: Places, batch: Batch, targets: Sequence[list[Target]]) -> Self:
        tfidf = Tfidf.fit(batch.bags)
        # What all questions share says nothing. The few of a small set share much by chance, so less is taken.
        centre = batch.vectors.sum(0) / (len(batch) + 10)
        arrays = {
            "centre": centre,
            "vectors": unit(batch.vectors - centre).astype(np.float16),
            **vars(tfidf),
            **pack_sparse(tfidf.rows(batch.bags).T, "holders"),
            **pack_sparse(link_shares(targets, places.size, whole_page=False), "to_places"),
            **pack_sparse(link_shares(targets, places.size, whole_page=True), "to_pages"),
        }
        return cls(places, arrays)

    @classmethod
    def load(cls, folder: Path, places: Places) -> Self:
        return cls(places, read_arrays(folder / NEIGHBOURS_FILE))

    def save(self, folder: Path) -> None:
        write_arrays(folder / NEIGHBOURS_FILE, self.arrays)

    def features(self, batch: Batch) -> Iterator[Features]:
        by_meaning = unit(batch.vectors - self.centre) @ self.vectors.T
        by_words = (self.tfidf.rows(batch.bags) @ self.holders).toarray()
        for likenesses in zip(by_meaning, by_words, strict=True):
            features = dict(self.popularity)
            for name, likeness in zip(ONE_VOTE, likenesses, strict=True):
                voters = best(likeness, VOTERS)
                features |= self._votes(name, voters, np.exp((likeness[voters] - ONE_VOTE[name]) / STEP))
                features[f"nearest_by_{name}"] = likeness[voters[0]]
            yield features

    def _votes(self, name: str, voters: NDArray, weights: Scores) -> Features:
        places = self.places
        votes = weights @ self.to_places[voters]
        return {
            name: np.log1p(votes),
            f"section_{name}": np.log1p(places.total(votes, places.section)),
            f"page_{name}": np.log1p(places.total(votes + weights @ self.to_pages[voters], places.page)),
        }
