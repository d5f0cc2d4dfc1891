"""A site's tree as arrays, and the order in which to give its places once each has a chance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sobert.dosa.docs import Docs

Scores = NDArray[np.float32]
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Ranking:
    nodes: list[int]
    scores: list[float]
    #: The chance that the docs answer the question: a logistic fit on questions of which half have an answer.
    confidence: float


class Places:
    """For each node, the index of its page and of its section, and what it is."""

    def __init__(self, docs: Docs) -> None:
        self.size = len(docs)
        self.page = np.array([docs.find(node.page) for node in docs])
        self.section = np.array([docs.section_of(index) for index in range(self.size)])
        self.is_section = self.section == np.arange(self.size)
        self.is_note = np.array(docs.release_notes)
        #: A menu's heading has no text and no link of its own.
        self.is_offered = np.array([node.kind != "group" for node in docs])

    def total(self, values: NDArray, groups: Indices) -> Scores:
        """For each node, the sum of `values` over its group."""
        return np.bincount(groups, values, self.size).astype(np.float32)[groups]

    def highest(self, values: Scores, groups: Indices) -> Scores:
        """For each node, the highest of `values` in its group, and at least 0."""
        highest = np.zeros(self.size, np.float32)
        np.maximum.at(highest, groups, values)
        return highest[groups]

    def members(self, groups: NDArray) -> sparse.csr_array:
        """A matrix that sums rows into the node that `groups` names for each."""
        ones = np.ones(len(groups), np.float32)
        return sparse.csr_array((ones, (groups, np.arange(len(groups)))), shape=(self.size, len(groups)))

    def ranked(self, scores: Scores, top_k: int, confidence: float) -> Ranking:
        nodes = best(scores, top_k, self.is_offered)
        return Ranking(nodes.tolist(), scores[nodes].tolist(), confidence)

    def ranked_by_section(self, chances: Scores, top_k: int, confidence: float) -> Ranking:
        """Sections in the order of their chances with their entries' added, and entries in the order of their own.

        A section gives its turn to the next entry if that lies within it and is likelier than its own text.
        """
        scores = np.where(self.is_section, np.minimum(self.total(chances, self.section), 1), chances)
        sections = best(scores, top_k, self.is_section & self.is_offered).tolist()
        entries = best(chances, top_k, ~self.is_section).tolist()
        waiting = entries[::-1]
        for section in sections:
            while waiting and chances[waiting[-1]] > scores[section]:
                waiting.pop()
            if waiting and self.section[waiting[-1]] == section and chances[waiting[-1]] >= chances[section]:
                scores[waiting.pop()], scores[section] = scores[section], chances[section]
        nodes = sorted([*sections, *entries], key=lambda node: -scores[node])[:top_k]
        return Ranking(nodes, scores[nodes].tolist(), confidence)


def best(scores: NDArray, count: int, among: NDArray[np.bool_] | None = None) -> Indices:
    """The indices of the highest scores, best first. Of equal ones, the earlier comes first."""
    indices = np.arange(len(scores)) if among is None else np.flatnonzero(among)
    if count < len(indices):
        values = scores[indices]
        indices = indices[values >= np.partition(values, -count)[-count]]
    return indices[np.argsort(-scores[indices], kind="stable")[:count]]


def relative(scores: Scores) -> Scores:
    return scores / (scores.max() or 1)


def unit(vectors: Scores) -> Scores:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)
