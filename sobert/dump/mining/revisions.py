"""How much an answer's code changed. Worker processes import this module, so it stays light."""

from rapidfuzz.distance import Levenshtein

from sobert.text import code_blocks, to_text


def changed_enough(job: tuple[list[tuple[str, str]], int]) -> list[bool]:
    """For each pair of Markdown bodies, whether their code is at least the given Levenshtein distance apart."""
    pairs, distance = job
    return [Levenshtein.distance(_code(old), _code(new), score_cutoff=distance) >= distance for old, new in pairs]


def _code(markdown: str) -> str:
    return "".join(code_blocks(to_text(markdown, "markdown")))
