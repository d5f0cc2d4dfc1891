"""Matching by meaning: a sentence encoder's vectors for the passages of each node."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sobert.dosa.arrays import read_arrays, write_arrays
from sobert.dosa.docs import Docs
from sobert.dosa.encoder import Encoder
from sobert.dosa.places import Places, Scores, unit
from sobert.dosa.signals import Batch, Features, Signal
from sobert.dosa.windows import split_sentences
from sobert.storage import cache_directory, digest

VECTORS_FILE = "passages.safetensors"
PASSAGES_VERSION = 1  # raise it when passages are cut differently, so that cached vectors are made again
PASSAGE_WORDS = 40
PASSAGE_TOKENS = 80
#: Each node gets its first passage, and later ones for as long as the site stays within this many.
PASSAGE_BUDGET = 12_000


class DenseIndex(Signal):
    """`vectors[i]` belongs to the node `owners[i]`. They are kept in half precision.

    Cosines leave out the direction that all passages share, the site's topic, which tells no node from another.
    """

    def __init__(self, places: Places, vectors: NDArray[np.float16], owners: NDArray[np.int32]) -> None:
        self.places = places
        self.vectors = vectors.astype(np.float32)
        self.owners = owners
        self.topic = unit(self.vectors.mean(0))
        self.topical = self.vectors @ self.topic
        self.remaining_lengths = _remaining_length(self.topical)
        directions = (self.vectors - np.outer(self.topical, self.topic)) / self.remaining_lengths[:, None]
        self.node_means = _to_unit_mean(places.members(owners), directions)
        self.section_means = _to_unit_mean(places.members(places.section) @ self.node_means, directions)

    @classmethod
    def from_docs(cls, docs: Docs, places: Places, encoder: Encoder) -> Self:
        name = digest(PASSAGES_VERSION, docs.fingerprint, encoder.identity)
        cached = cache_directory("docs", "vectors") / f"{name}.safetensors"
        if not cached.exists():
            owners, passages = zip(*cut_passages(docs), strict=True)
            vectors = encoder.embed(passages, PASSAGE_TOKENS, "Indexing docs (once)").astype(np.float16)
            write_arrays(cached, {"vectors": vectors, "owners": np.array(owners, np.int32)})
        return cls(places, **read_arrays(cached))

    @classmethod
    def load(cls, folder: Path, places: Places) -> Self:
        return cls(places, **read_arrays(folder / VECTORS_FILE))

    def save(self, folder: Path) -> None:
        write_arrays(folder / VECTORS_FILE, {"vectors": self.vectors.astype(np.float16), "owners": self.owners})

    def features(self, batch: Batch) -> Iterator[Features]:
        for whole, topical in zip(batch.vectors @ self.vectors.T, batch.vectors @ self.topic, strict=True):
            cosines = (whole - topical * self.topical) / (_remaining_length(topical) * self.remaining_lengths)
            nearest = np.zeros(self.places.size, np.float32)
            np.maximum.at(nearest, self.owners, cosines)
            yield {
                "cosine": nearest,
                "mean_cosine": self.node_means @ cosines,
                "section_cosine": (self.section_means @ cosines)[self.places.section],
            }


def _to_unit_mean(members: sparse.csr_array, vectors: Scores) -> sparse.csr_array:
    """Scale each row so that it turns cosines to `vectors` into the cosine to the mean of its own."""
    return sparse.diags_array(1 / np.maximum(np.linalg.norm(members @ vectors, axis=1), 1e-3)) @ members


def _remaining_length(removed: Scores) -> Scores:
    """The length of a unit vector once a component of this size is taken out."""
    return np.sqrt(np.maximum(1 - removed**2, 0.01))


def cut_passages(docs: Docs) -> list[tuple[int, str]]:
    """(node, text) for runs of whole sentences, each under its last two headings. Release notes get none."""
    passages = []
    for index, node in enumerate(docs):
        if docs.release_notes[index] and node.kind != "page":
            continue
        sentences = split_sentences(node)
        if node.kind in ("page", "section"):
            heading = ": ".join(docs.headings(index)[-2:])
        else:
            heading, sentences = node.title, sentences[1:]  # the signature is mostly punctuation
        runs: list[list[str]] = [[]]
        for sentence in sentences:
            if len(runs[-1]) >= PASSAGE_WORDS:
                runs.append([])
            runs[-1] += sentence.split()[: 2 * PASSAGE_WORDS]
        passages += [(place, index, f"{heading}. {' '.join(run)}") for place, run in enumerate(runs)]
    kept = max(PASSAGE_BUDGET, sum(place == 0 for place, _, _ in passages))
    return [(index, text) for _, index, text in sorted(passages)[:kept]]
