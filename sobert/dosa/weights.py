"""The weights that all sites share. benchmarks/alignment_weights.py fits those of the docs' parts and `confidence`."""

from collections.abc import Collection

from sobert.dosa.methods import DOCS_PARTS, LINKED_PARTS, PARTS

WEIGHTS: dict[str, dict[str, float]] = {
    "bm25": {"bm25": 1.73, "section_bm25": 0.54, "page_bm25": 1.45},
    "dense": {"cosine": 3.86, "mean_cosine": 5.84, "section_cosine": 3.04},
    "names": {"api_name": 1.58, "page_api_name": 0.64},
    "prior": {
        "linked_from": 0.34,
        "section_linked_from": 0.2,
        "length": 0.42,
        "page_examples": 0.82,
        "section_size": -0.12,
        "depth": -0.57,
        "page_top": -0.66,
        "release_notes": -1.16,
    },
    "neighbours": {"meaning": 0.5, "words": 0.2},
    "classifier": {"class": 0.6},
    "dosa": {"dosa": 0.3},
}
CONFIDENCE = {"constant": -1.39, "evidence": 0.58, "missing_words": -0.72}
CONFIDENCE_BY_WORDS = {"constant": -1.9, "title_match": 5.9}
#: With so many linked questions, what the docs themselves say counts half.
HALVING_QUESTIONS = 3_000


def weights_of(parts: Collection[str], linked_questions: int = 0) -> dict[str, float]:
    of_docs = 1 / (1 + (linked_questions / HALVING_QUESTIONS) ** 0.5)
    factors = {part: of_docs if part in DOCS_PARTS else 1 for part in PARTS}
    for pair in ({"bm25", "dense"}, set(LINKED_PARTS)):
        if len(present := pair & set(parts)) == 1:  # each pair shares much of its evidence
            factors[present.pop()] *= 2
    return {name: weight * factors[part] for part in parts for name, weight in WEIGHTS[part].items()}
