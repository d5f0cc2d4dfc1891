"""A row's entities, as character spans of its text, from the forms in which people keep them."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

from sobert.errors import InputError
from sobert.records import Record
from sobert.text import Post, post_parts

BIO_TAG = re.compile(r"O|[BI]-\S+")
_TAG_COLUMNS = ("ner_tags", "tags", "labels")


def entities_of(row: Record) -> list[dict[str, Any]]:
    try:
        spans: list[dict[str, Any]] = [
            {"start": int(entity["start"]), "end": int(entity["end"]), "label": str(entity["label"])}
            for entity in _as_list(row["entities"])
        ]
    except (KeyError, TypeError, ValueError, SyntaxError):
        raise InputError(f"{row.place} has no `entities`; give a list of `start`, `end` and `label`.") from None
    length = len(source_text(row))
    if outside := [span for span in spans if not 0 <= span["start"] < span["end"] <= length]:
        raise InputError(f"{row.place} has an entity outside its text, {outside[0]}; count characters from 0.")
    spans.sort(key=lambda span: span["start"])
    if crossing := [second for first, second in pairwise(spans) if second["start"] < first["end"]]:
        raise InputError(f"{row.place} has an entity that overlaps another, {crossing[0]}; keep one of them.")
    return spans


def code_spans_of(row: Mapping[str, Any]) -> list[list[int]]:
    try:
        return [[int(start), int(end)] for start, end in _as_list(row.get("code_spans"))]
    except (TypeError, ValueError, SyntaxError):
        place = getattr(row, "place", "A post")
        raise InputError(f"{place} has unreadable `code_spans`; give a list of [start, end].") from None


def source_text(post: Post) -> str:
    """The text that offsets count. A title comes first, on a line of its own."""
    title, body, _ = post_parts(post)
    return f"{title}\n{body}" if title else body


def _as_list(cell: Any) -> list[Any]:
    """A CSV holds a list as JSON, or as Python prints it."""
    if not isinstance(cell, str):
        return [] if cell is None else list(cell)
    try:
        return list(json.loads(cell or "[]"))
    except ValueError:
        return list(ast.literal_eval(cell))


def tokens_as_text(row: Record) -> Record:
    """From the Hub's usual form: `tokens`, and a BIO tag for each."""
    try:
        words, tags = _as_list(row["tokens"]), _as_list(next(row[name] for name in _TAG_COLUMNS if name in row))
        if len(words) != len(tags) or not all(map(BIO_TAG.fullmatch, tags)):
            raise ValueError
        text = " ".join(words)
    except (StopIteration, TypeError, ValueError, SyntaxError):
        raise InputError(
            f"{row.place} lacks a BIO tag for each of its `tokens`; give `ner_tags` such as O, B-Type and I-Type."
        ) from None
    return Record(row | {"text": text, "format": "plain", "entities": spans_of_tags(words, tags)}, row.place)


def spans_of_tags(words: Sequence[str], tags: Sequence[str]) -> list[dict[str, Any]]:
    """The entities in the words once they are joined by spaces."""
    spans: list[dict[str, Any]] = []
    start, open_type = 0, ""
    for word, tag in zip(words, tags, strict=True):
        if tag == f"I-{open_type}":
            spans[-1]["end"] = start + len(word)
        elif tag != "O":
            spans.append({"start": start, "end": start + len(word), "label": tag[2:]})
        start, open_type = start + len(word) + 1, tag[2:]
    return spans


def joined(sentences: list[Record]) -> Record:
    """One example, with a line for each of these."""
    shifts = list(zip(accumulate((len(row["text"]) + 1 for row in sentences), initial=0), sentences, strict=False))
    columns = {
        "text": "\n".join(row["text"] for row in sentences),
        "entities": [
            entity | {"start": entity["start"] + shift, "end": entity["end"] + shift}
            for shift, row in shifts
            for entity in row["entities"]
        ],
        "code_spans": [[start + shift, end + shift] for shift, row in shifts for start, end in row["code_spans"]],
    }
    return Record(sentences[0] | columns, sentences[0].place)
