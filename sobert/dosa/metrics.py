"""hit@k of ranked links at four levels of the docs' tree."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sobert.dosa.docs import Docs

LEVELS = ("chapter", "page", "section", "entry")
CUTOFFS = (1, 5)

Links = Sequence[str]


def lift(docs: Docs, link: str, *, gold: bool = False) -> dict[str, int | str] | None:
    """The link's value at each level that it names, or None if the site has no such place."""
    index = docs.find(link)
    if index is None:
        return None
    node = docs.nodes[index]
    place: dict[str, int | str] = {"chapter": node.chapter, "page": node.page}
    if link.partition("#")[2] or not gold:  # a person's link to a whole page says nothing about the section
        place["section"] = docs.section_of(index)
    if node.kind == "entry":
        place["entry"] = index
    return place


def score_links(docs: Docs, gold: Sequence[Links], predicted: Sequence[Links]) -> dict[str, Any]:
    """The share of questions with a gold value among their first k distinct values, for each level with any gold.

    `baseline` is the same for always answering with the commonest gold values.
    """
    gold_places = [[lift(docs, link, gold=True) for link in links] for links in gold]
    places = [[lift(docs, link) for link in links] for links in predicted]
    scores, baseline, questions = {}, {}, {}
    for level in LEVELS:
        pairs = []
        for wanted_places, ranked_places in zip(gold_places, places, strict=True):
            if wanted := dict.fromkeys(place[level] for place in wanted_places if place and level in place).keys():
                # A link that does not exist uses up a rank.
                values = (place.get(level) if place else object() for place in ranked_places)
                pairs.append((wanted, [value for value in dict.fromkeys(values) if value is not None]))
        questions[level] = len(pairs)
        commonest = [value for value, _ in Counter(value for wanted, _ in pairs for value in wanted).most_common()]
        for k in CUTOFFS if pairs else ():
            scores[f"{level}@{k}"] = _share([not wanted.isdisjoint(ranking[:k]) for wanted, ranking in pairs])
            baseline[f"{level}@{k}"] = _share([not wanted.isdisjoint(commonest[:k]) for wanted, _ in pairs])
    return {
        **scores,
        "invalid": _share([place is None for row in places for place in row]),
        "questions": questions,
        "unresolved_gold_links": sum(place is None for row in gold_places for place in row),
        "baseline": baseline,
    }


def _share(outcomes: Sequence[bool]) -> float:
    return round(sum(outcomes) / max(len(outcomes), 1), 4)
