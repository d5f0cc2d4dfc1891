"""A low-rank linear classifier from a question's words and vector to the places that have been linked."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax
from torch import Tensor, nn
from torch.nn import functional

from sobert.dosa.arrays import read_arrays, write_arrays
from sobert.dosa.bags import Tfidf
from sobert.dosa.linked import Target
from sobert.dosa.neighbours import link_shares
from sobert.dosa.places import Places, Scores
from sobert.dosa.signals import Batch, Features, Signal

CLASSIFIER_FILE = "classifier.safetensors"
RANK = 256
EPOCHS, BATCH_SIZE, MIN_STEPS = 3, 512, 30
LEARNING_RATE, TERM_LEARNING_RATE = 3e-3, 8e-3
DROPOUT = 0.3
VECTOR_SCALE = 8  # brings a unit vector's numbers to the size that a layer's initial weights expect
WHOLE_PAGE_SHARE = 0.5


class Classifier(Signal):
    def __init__(self, places: Places, arrays: dict[str, NDArray]) -> None:
        self.places, self.arrays = places, arrays
        self.questions = int(arrays["seen"][0])
        self.tfidf = Tfidf(arrays["hashes"], arrays["rarity"])
        self.terms = arrays["terms"].astype(np.float32)

    @classmethod
    def fit(cls, places: Places, batch: Batch, targets: Sequence[list[Target]]) -> Self:
        tfidf = Tfidf.fit(batch.bags)
        shares = link_shares(targets, places.size, False) + WHOLE_PAGE_SHARE * link_shares(targets, places.size, True)
        nodes = np.unique(shares.indices).astype(np.int64)
        centre = batch.vectors.mean(0)
        network = _Network(len(tfidf.hashes), len(centre), [nodes, places.section[nodes], places.page[nodes]])
        network.fit(tfidf.rows(batch.bags), (batch.vectors - centre) * VECTOR_SCALE, shares[:, nodes])
        with torch.no_grad():
            arrays = {
                "terms": network.terms.half().numpy(),
                "projection": network.projection.weight.T.numpy() * VECTOR_SCALE,
                "places": network.places().numpy(),
                "bias": network.bias.detach().numpy(),
            }
        return cls(places, {**arrays, **vars(tfidf), "centre": centre, "nodes": nodes, "seen": np.array([len(batch)])})

    @classmethod
    def load(cls, folder: Path, places: Places) -> Self:
        return cls(places, read_arrays(folder / CLASSIFIER_FILE))

    def save(self, folder: Path) -> None:
        write_arrays(folder / CLASSIFIER_FILE, self.arrays)

    def features(self, batch: Batch) -> Iterator[Features]:
        """Chances count as so many links as there were questions, so a classifier that saw few says little."""
        arrays, places = self.arrays, self.places
        hidden = self.tfidf.rows(batch.bags) @ self.terms + (batch.vectors - arrays["centre"]) @ arrays["projection"]
        for chances in softmax(hidden @ arrays["places"].T + arrays["bias"], axis=1):
            links = np.zeros(places.size, np.float32)
            links[arrays["nodes"]] = chances * self.questions
            yield {
                "class": np.log1p(links),
                "section_class": np.log1p(places.total(links, places.section)),
                "page_class": np.log1p(places.total(links, places.page)),
            }


class _Network(nn.Module):
    """A place's vector is the sum of its own, its section's and its page's, so that rare ones learn from the rest."""

    def __init__(self, terms: int, width: int, levels: list[NDArray]) -> None:
        super().__init__()
        self.terms = nn.Parameter(torch.zeros(terms, RANK))
        self.projection = nn.Linear(width, RANK, bias=False)
        self.owners = [torch.from_numpy(np.unique(level, return_inverse=True)[1]) for level in levels]
        self.levels = nn.ParameterList(0.03 * torch.randn(int(owners.max()) + 1, RANK) for owners in self.owners)
        self.bias = nn.Parameter(torch.zeros(len(levels[0])))

    def places(self) -> Tensor:
        pairs = zip(self.levels, self.owners, strict=True)
        return torch.stack([level.index_select(0, owners) for level, owners in pairs]).sum(0)

    def forward(self, words: sparse.csr_array, vectors: Scores) -> Tensor:
        def thinned(values: Tensor) -> Tensor:
            return functional.dropout(values, DROPOUT)

        columns, starts = (torch.from_numpy(array).long() for array in (words.indices, words.indptr[:-1]))
        weights = thinned(torch.from_numpy(words.data))
        hidden = functional.embedding_bag(columns, self.terms, starts, mode="sum", per_sample_weights=weights)
        return thinned(hidden + self.projection(thinned(torch.from_numpy(vectors)))) @ self.places().T + self.bias

    def fit(self, words: sparse.csr_array, vectors: Scores, shares: sparse.csr_array) -> None:
        self.bias.data = torch.from_numpy(np.log(shares.sum(axis=0)))
        others = [parameter for parameter in self.parameters() if parameter is not self.terms]
        groups: list[dict[str, Any]] = [{"params": [self.terms], "lr": TERM_LEARNING_RATE}, {"params": others}]
        optimizer = torch.optim.Adam(groups, LEARNING_RATE, fused=True)
        size = min(BATCH_SIZE, math.ceil(EPOCHS * len(vectors) / MIN_STEPS))
        batches = [rows.numpy() for _ in range(EPOCHS) for rows in torch.randperm(len(vectors)).split(size)]
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
        for rows in batches:
            optimizer.zero_grad()
            functional.cross_entropy(
                self(words[rows], vectors[rows]), torch.from_numpy(shares[rows].toarray())
            ).backward()
            optimizer.step()
            schedule.step()
