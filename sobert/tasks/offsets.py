"""Find each character of the model's text in the post as it was given."""

import html
import re

from rapidfuzz.distance import LCSseq

from sobert.text import EMAIL, URL, detect_format

Span = tuple[int, int]

_ATOM = re.compile(rf"{re.escape(URL)}|{re.escape(EMAIL)}|[^\W_]+|\S")
_ENTITY = r"(?P<entity>&#?\w{1,32};)"
_ADDRESS = r"\w{3,5}://[^\s<>\"`)]+"
# What the model's text leaves out, and whose words must not be mistaken for the same words nearby.
_HIDDEN = {
    "html": re.compile(rf"{_ENTITY}|</?[a-zA-Z!][^<>]*>|{_ADDRESS}"),
    "plain": re.compile(_ADDRESS),
}
_HIDDEN_IN_MARKDOWN = re.compile(rf"{_ENTITY}|</?(?:a|code|img|pre)\b[^<>]*>|\]\([^()\s]*\)|{_ADDRESS}")


def source_spans(text: str, post: str, format: str | None) -> list[Span | None]:
    """For each character of `text`, which came from `post`, its span there. Whitespace and markers have none."""
    visible, places = _visible(post, format or detect_format(post))
    ours, theirs = list(_ATOM.finditer(text)), list(_ATOM.finditer(visible))
    spans: list[Span | None] = [None] * len(text)
    numbers: dict[str, int] = {}
    sequences = ([numbers.setdefault(atom[0], len(numbers)) for atom in atoms] for atoms in (ours, theirs))
    for block in LCSseq.editops(*sequences).as_matching_blocks():
        for atom, found in zip(
            ours[block.a : block.a + block.size], theirs[block.b : block.b + block.size], strict=True
        ):
            spans[atom.start() : atom.end()] = places[found.start() : found.end()]
    return spans


def _visible(post: str, format: str) -> tuple[str, list[Span]]:
    """The post with its markup blanked and its entities decoded, and the span that each character came from."""
    pieces: list[str] = []
    places: list[Span] = []
    done = 0
    for markup in _HIDDEN.get(format, _HIDDEN_IN_MARKDOWN).finditer(post):
        shown = html.unescape(markup[0]) if markup.lastgroup == "entity" else " "
        pieces += [post[done : markup.start()], shown]
        places += [(at, at + 1) for at in range(done, markup.start())] + [markup.span()] * len(shown)
        done = markup.end()
    return "".join(pieces) + post[done:], places + [(at, at + 1) for at in range(done, len(post))]
