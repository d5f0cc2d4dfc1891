"""Teach a ranker from linked questions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from sobert.dosa.classifier import Classifier
from sobert.dosa.combiner import Candidates, Combiner
from sobert.dosa.linked import Target
from sobert.dosa.methods import FEWEST_TO_COMBINE
from sobert.dosa.metrics import score_links
from sobert.dosa.neighbours import Neighbours
from sobert.dosa.ranker import Ranker
from sobert.dosa.signals import Batch

FOLDS = 5
#: Questions beyond these add little to the combiner.
MOST_TO_COMBINE = 10_000
VALIDATION_SHARE = 0.15

Targets = Sequence[list[Target]]


def learn(ranker: Ranker, parts: Sequence[str], batch: Batch, targets: Targets) -> dict[str, Any]:
    """Add the parts that learn from links and, given enough questions, a combiner. Returns its validation scores."""
    scores = {}
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.manual_seed(0)
        if len(batch) >= FEWEST_TO_COMBINE:
            scores = _combine(ranker, parts, batch, targets)
        _fit_parts(ranker, parts, batch, targets)
    return scores


def _fit_parts(ranker: Ranker, parts: Sequence[str], batch: Batch, targets: Targets) -> None:
    if "neighbours" in parts:
        ranker.add("neighbours", Neighbours.fit(ranker.places, batch, targets))
    if "classifier" in parts:
        ranker.add("classifier", Classifier.fit(ranker.places, batch, targets))


def _combine(ranker: Ranker, parts: Sequence[str], batch: Batch, targets: Targets) -> dict[str, Any]:
    folds = np.array_split(np.arange(len(batch)), FOLDS)[-(MOST_TO_COMBINE * FOLDS // len(batch) + 1) :]
    folds = [fold[-MOST_TO_COMBINE:] for fold in folds]
    wanted = [targets[row] for fold in folds for row in fold]
    found = _unseen_candidates(ranker, parts, batch, targets, folds)
    names, candidates = zip(*tqdm(found, "Ranking linked questions", len(wanted), delay=1, leave=False), strict=True)
    values = torch.from_numpy(np.stack([each.values for each in candidates]))
    gold = np.array([each.gold(linked, ranker.places) for each, linked in zip(candidates, wanted, strict=True)])
    held_out = int(len(wanted) * VALIDATION_SHARE)
    ranker.combiner = Combiner(names[0])
    ranker.combiner.fit(values, torch.from_numpy(gold), held_out)
    with torch.no_grad():
        chances = ranker.combiner(values[-held_out:]).exp().numpy()
    return _validate(ranker, candidates[-held_out:], chances, wanted[-held_out:])


def _unseen_candidates(
    ranker: Ranker, parts: Sequence[str], batch: Batch, targets: Targets, folds: list[np.ndarray]
) -> Iterator[tuple[list[str], Candidates]]:
    """The combiner must see what the parts say of questions that they did not learn, as those of its users are."""
    for fold in folds:
        others = np.setdiff1d(np.arange(len(batch)), fold).tolist()
        _fit_parts(ranker, parts, batch.take(others), [targets[row] for row in others])
        for features in ranker.features(batch.take(fold.tolist())):
            yield list(features), Candidates.of(features, list(features), ranker.weigh(features), ranker.places)


def _validate(
    ranker: Ranker, candidates: Sequence[Candidates], chances: np.ndarray, targets: Targets
) -> dict[str, Any]:
    nodes = ranker.docs.nodes
    predicted = []
    for each, own in zip(candidates, chances, strict=True):
        everywhere = np.zeros(len(nodes), np.float32)
        everywhere[each.nodes] = own
        predicted.append([nodes[node].link for node in ranker.places.ranked_by_section(everywhere, 20, 1).nodes])
    gold = [
        [nodes[t.node].page + ("" if t.whole_page else f"#{nodes[t.node].anchor}") for t in found] for found in targets
    ]
    scores = score_links(ranker.docs, gold, predicted)
    return {name: value for name, value in scores.items() if name not in ("invalid", "unresolved_gold_links")}
