"""Words → the token sequences that a tagger reads, and its logits → entities."""

import re
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from sobert.tasks.offsets import NOWHERE
from sobert.tasks.prose import Prose, Word
from sobert.text import CODE_END, CODE_START

# An entity never starts or ends inside one of these, which keeps `os.path.join` and `C++` whole.
_NAME = re.compile(r"\w+(?:(?:\.|::|->)\w+)*(?:\+\+|#)?")


@dataclass(frozen=True)
class Window:
    """A token that is not the author's, such as a code mark, is read but not tagged."""

    input_ids: list[int]
    tagged: np.ndarray
    """The indices of the author's tokens. The other arrays have a row for each."""
    places: np.ndarray
    starts_name: np.ndarray


def encode(tokenizer: Any, runs: Sequence[tuple[Prose, list[Word]]], code_marks: bool) -> list[list[Window]]:
    """For each run of words its window, or several where the tokenizer's length is too short for one."""
    if not runs:
        return []
    # A SOBert was pretrained on our markers, and other models on Markdown.
    marks = (CODE_START, CODE_END) if CODE_START in tokenizer.get_added_vocab() else ("`", "`")
    texts, origins = zip(*(_spaced(words, marks if code_marks else None) for _, words in runs), strict=True)
    encodings = tokenizer(list(texts), truncation=True, split_special_tokens=True).encodings
    windows = []
    for (prose, _), text, origin, whole in zip(runs, texts, origins, encodings, strict=True):
        places = np.where(origin[:, None] == NOWHERE, NOWHERE, prose.places[origin])
        inside_name = np.zeros(len(text) + 1, bool)
        for name in _NAME.finditer(text):
            inside_name[name.start() + 1 : name.end()] = True
        windows.append([_window(part, places, inside_name) for part in (whole, *whole.overflowing)])
    return windows


def _spaced(words: list[Word], marks: tuple[str, str] | None) -> tuple[str, np.ndarray]:
    """The words, each behind a space so that its tokens are the same anywhere, and each character's origin."""
    pieces: list[str] = []
    origins: list[int] = []
    in_code = False
    for word in [*words, Word("", 0, False)]:
        if marks and word.is_code != in_code:
            pieces.append(marks[in_code])
            origins += [NOWHERE] * (len(pieces[-1]) + 1)
            in_code = word.is_code
        if word.text:
            pieces.append(word.text)
            origins += [NOWHERE, *range(word.start, word.start + len(word.text))]
    return " " + " ".join(pieces), np.array(origins)


def _window(encoding: Any, places: np.ndarray, inside_name: np.ndarray) -> Window:
    placed = np.flatnonzero(places[:, 0] != NOWHERE)
    first, past = np.searchsorted(placed, np.array(encoding.offsets).T)
    tagged = np.flatnonzero(first < past)
    first, last = placed[first[tagged]], placed[past[tagged] - 1]
    spans = np.stack([places[first, 0], places[last, 1]], axis=1)
    starts_name = ~inside_name[first]
    starts_name[1:] &= spans[1:, 0] >= spans[:-1, 1]  # one character may take several byte tokens
    starts_name[:1] = True
    return Window(encoding.ids, tagged, spans, starts_name)


def gold_tags(window: Window, entities: list[dict[str, Any]], numbers: dict[str, int], unknown: int) -> np.ndarray:
    """The tag of each of the author's tokens. `entities` are in order; `unknown` is for a type the model lacks."""
    tags = np.zeros(len(window.tagged), np.int64)
    first = bisect_right(entities, window.places[:, 0].min(initial=sys.maxsize), key=itemgetter("end"))
    past = bisect_left(entities, window.places[:, 1].max(initial=0), key=itemgetter("start"))
    for entity in entities[first:past]:
        inside = np.flatnonzero((window.places[:, 0] < entity["end"]) & (entity["start"] < window.places[:, 1]))
        tags[inside] = numbers.get(f"I-{entity['label']}", unknown)
        tags[inside[:1]] = numbers.get(f"B-{entity['label']}", unknown)
    return tags


def decode(window: Window, logits: np.ndarray, labels: list[str]) -> list[dict[str, Any]]:
    """The spans of the likeliest tags in which I follows its own type and no name is cut. `labels` is O, B, I, B, …"""
    if not len(window.tagged):
        return []
    firsts = np.flatnonzero(window.starts_name)
    lasts = np.append(firsts[1:], len(window.tagged)) - 1
    scores = _name_scores(logits[window.tagged], window.starts_name, firsts, lasts - firsts + 1)
    path = _best_path(scores)

    entities: list[dict[str, Any]] = []
    for at in np.flatnonzero(path).tolist():
        tag, end = path[at], int(window.places[lasts[at], 1])
        probability = float(np.exp(scores[at, tag]))
        if tag % 2:
            start = int(window.places[firsts[at], 0])
            entities.append({"start": start, "end": end, "label": labels[tag][2:], "score": probability})
        else:
            entities[-1] |= {"end": end, "score": entities[-1]["score"] * probability}
    return entities


def _name_scores(logits: np.ndarray, starts_name: np.ndarray, firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each name's log probabilities, from the mean over its tokens. Past the first, I speaks for B as well."""
    logits[~starts_name, 1::2] = logits[~starts_name, 2::2]
    means = np.add.reduceat(logits, firsts) / sizes[:, None]
    means -= means.max(1, keepdims=True)
    return means - np.log(np.exp(means).sum(1, keepdims=True))


def _best_path(scores: np.ndarray) -> np.ndarray:
    path = scores.argmax(1)
    previous = np.append(0, path[:-1])
    if not np.any((path > 0) & (path % 2 == 0) & ((previous + 1) // 2 != path // 2)):
        return path
    tags = np.arange(scores.shape[1])
    same_type = ((tags[:, None] + 1) // 2) == ((tags + 1) // 2)
    allowed = np.where((tags == 0) | (tags % 2 == 1) | same_type, 0, -np.inf)  # previous tag, next tag
    best, came_from = np.where(tags == 0, 0, -np.inf), []
    for row in scores:
        paths = best[:, None] + allowed
        came_from.append(paths.argmax(0))
        best = paths.max(0) + row
    path[-1] = best.argmax()
    for at in range(len(path) - 1, 0, -1):
        path[at - 1] = came_from[at][path[at]]
    return path
