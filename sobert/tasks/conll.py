"""Read CoNLL files: a word and its BIO tag on each line, and an empty line after each sentence."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from sobert.errors import InputError
from sobert.records import Record, read_text

# StackOverflowNER's files have finer types than the 20 that its paper scores.
_TYPES: dict[str, str | None] = {
    **{f"Library_{kind}": kind for kind in ("Function", "Class", "Variable")},
    **{f"{kind}_Name": kind for kind in ("Function", "Class", "Variable")},
    "Organization": "Website",
    **dict.fromkeys(("Output_Block", "Error_Name", "Keyboard_IP", "Licence")),
}
# They also hold lines that are no sentences: where a post came from, and placeholders for its code blocks.
_HEADER = re.compile(r"(Answer_to_)?Question_(ID|URL)|Repository_(Name|Link)|Issue_(Event|Comment)_Link|-DOCSTART-")
_PLACEHOLDER = "omitted for annotation"
_TAG = re.compile(r"O|[BI]-\S+")


def read_conll(path: Path) -> Iterator[Record]:
    """Each sentence, its words joined by spaces, with its entities as character spans."""
    thread = None
    lines = enumerate(read_text(path).split("\n"), 1)
    for is_sentence, group in groupby(lines, key=lambda line: bool(line[1].strip())):
        if not is_sentence:
            continue
        numbered = list(group)
        words, tags = zip(*(_word_and_tag(line, f"{path}, line {number}") for number, line in numbered), strict=True)
        text = " ".join(words)
        if words[0] == "Question_ID":
            thread = words[-1]
        if not _HEADER.fullmatch(words[0]) and _PLACEHOLDER not in text:
            row = {"text": text, "format": "plain", "thread_id": thread, "entities": _spans(words, tags)}
            yield Record(row, f"{path}, line {numbered[0][0]}")


def _word_and_tag(line: str, place: str) -> tuple[str, str]:
    word, *columns = line.rstrip().split("\t") if "\t" in line else line.split()
    if not columns or not _TAG.fullmatch(columns[0].strip()):
        raise InputError(f"{place} has no BIO tag in its second column; write a word, a tab, and O, B-Type or I-Type.")
    return word, columns[0].strip()


def _spans(words: tuple[str, ...], tags: tuple[str, ...]) -> list[dict[str, Any]]:
    spans: list[dict[str, Any]] = []
    start, open_type = 0, None
    for word, tag in zip(words, tags, strict=True):
        kind = _TYPES.get(tag[2:], tag[2:]) or None
        if kind and tag[0] == "I" and kind == open_type:
            spans[-1]["end"] = start + len(word)
        elif kind:
            spans.append({"start": start, "end": start + len(word), "label": kind})
        start, open_type = start + len(word) + 1, kind
    return spans
