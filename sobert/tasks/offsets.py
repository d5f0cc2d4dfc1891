"""Find each character of the model's text in the post as it was given."""

import html
import re

import numpy as np
from rapidfuzz.distance import Levenshtein

from sobert.text import MARKER, detect_format

NOWHERE = -1

_ATOM = re.compile(r"[^\W_]+|\S")
_ENTITY = r"(?P<entity>&#?\w{1,32};)"
_ADDRESS = r"(?i:https?|ftps?)://[^\s<>\"`)]+"
# What the model's text leaves out, and whose words must not be mistaken for the same words nearby.
_HIDDEN = {
    "html": re.compile(rf"{_ENTITY}|</?[a-zA-Z!][^<>]*>|{_ADDRESS}"),
    "plain": re.compile(_ADDRESS),
}
_HIDDEN_IN_MARKDOWN = re.compile(
    rf"(?P<code>``[^\n]{{1,500}}?``|`[^`\n]+`)|{_ENTITY}|<(?:a|img)\s[^<>]*>|</?(?:code|pre)>|</a>"
    rf"|\]\([^()\s]*\)|{_ADDRESS}"
)


def source_spans(text: str, post: str, format: str | None) -> np.ndarray:
    """For each character of `text`, which came from `post`, its start and end there.

    Whitespace and markers are `NOWHERE`.
    """
    visible, places = _visible(post, format or detect_format(post))
    ours = list(_ATOM.finditer(MARKER.sub(lambda marker: " " * len(marker[0]), text)))
    theirs = list(_ATOM.finditer(visible))
    numbers: dict[str, int] = {}
    sequences = ([numbers.setdefault(atom[0], len(numbers)) for atom in atoms] for atoms in (ours, theirs))
    origins = [NOWHERE] * len(text)
    # Of rapidfuzz's alignments, this is the one whose memory is linear.
    for block in Levenshtein.editops(*sequences).as_matching_blocks():
        for number in range(block.size):
            start, end = ours[block.a + number].span()
            origins[start:end] = range(*theirs[block.b + number].span())
    return np.vstack([places, [NOWHERE, NOWHERE]])[origins]


def _visible(post: str, format: str) -> tuple[str, np.ndarray]:
    """The post with its markup blanked and its entities decoded, and the span that each character came from."""
    pieces: list[str] = []
    starts: list[int] = []
    ends: list[int] = []
    done = 0
    for markup in _HIDDEN.get(format, _HIDDEN_IN_MARKDOWN).finditer(post):
        if markup.lastgroup == "code":  # in which markup is text
            continue
        shown = html.unescape(markup[0]) if markup.lastgroup == "entity" else " "
        pieces += [post[done : markup.start()], shown]
        starts += [*range(done, markup.start()), *[markup.start()] * len(shown)]
        ends += [*range(done + 1, markup.start() + 1), *[markup.end()] * len(shown)]
        done = markup.end()
    starts += range(done, len(post))
    ends += range(done + 1, len(post) + 1)
    return "".join(pieces) + post[done:], np.array([starts, ends], dtype=np.int64).T
