"""The chance that the docs answer a question at all: a logistic function of a few clues."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from sobert.dosa.lexical import BM25
from sobert.dosa.methods import DOCS_PARTS
from sobert.dosa.question import Question
from sobert.dosa.signals import Features
from sobert.dosa.weights import CONFIDENCE, CONFIDENCE_BY_WORDS, WEIGHTS


def confidence(features: Features, lexical: BM25, question: Question) -> float:
    """A method that lacks a part of the hybrid goes by the title's words alone."""
    if all(name in features for part in DOCS_PARTS for name in WEIGHTS[part]):
        weights, found = CONFIDENCE, clues(features, lexical, question)
    else:
        weights, found = CONFIDENCE_BY_WORDS, {"constant": 1, "title_match": lexical.title_match(question)}
    return float(expit(sum(weight * found[name] for name, weight in weights.items())))


def clues(features: Features, lexical: BM25, question: Question) -> dict[str, float]:
    """How much better the site matches than its prior expects, and what of the title its likely pages lack.

    Linked questions play no part: all of them have an answer, so they cannot tell what one without looks like.
    """
    scores = {part: np.sum([w * features[name] for name, w in WEIGHTS[part].items()], 0) for part in DOCS_PARTS}
    total = np.sum(list(scores.values()), 0)
    return {
        "constant": 1,
        "evidence": float(logsumexp(total) - logsumexp(scores["prior"])),
        "missing_words": float(softmax(total) @ lexical.missing_words(question)),
    }
