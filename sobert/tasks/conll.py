"""Read CoNLL files: a word and its BIO tag on each line, and an empty line after each sentence."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from sobert.errors import InputError
from sobert.records import Record, read_text
from sobert.tasks.spans import BIO_TAG, spans_of_tags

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
_CODE_MARK_COLUMN = 3


def read_conll(path: Path) -> Iterator[Record]:
    """Each sentence, its words joined by spaces, with its entities and its code marks as character spans."""
    thread = post = None
    content = read_text(path)
    # One such line only opens the file, whose sentences must not all count as one post.
    has_posts = content.count("-DOCSTART-") != 1
    lines = enumerate(re.split(r"\r\n?|\n", content), 1)
    for is_sentence, group in groupby(lines, key=lambda line: bool(line[1].strip())):
        if not is_sentence:
            continue
        numbered = list(group)
        place = f"{path}, line {numbered[0][0]}"
        words, tags, marks = zip(*(_columns(line, path, number) for number, line in numbered), strict=True)
        text = " ".join(words)
        if words[0] in ("Question_ID", "Answer_to_Question_ID"):
            thread = words[-1]
        if _HEADER.fullmatch(words[0]):
            post = f"{path.name}:{numbered[0][0]}" if has_posts else None
        elif _PLACEHOLDER not in text:
            code = [[span["start"], span["end"]] for span in spans_of_tags(words, marks)]
            row = {"text": text, "format": "plain", "thread_id": thread, "post": post, "code_spans": code}
            yield Record(row | {"entities": spans_of_tags(words, tags)}, place)


def _columns(line: str, path: Path, number: int) -> tuple[str, str, str]:
    """The word, its entity tag, and a tag for whether its author marked it as code."""
    cells = [cell.strip() for cell in (line.rstrip().split("\t") if "\t" in line else line.split())]
    if len(cells) < 2 or not BIO_TAG.fullmatch(cells[1]):
        raise InputError(
            f"{path}, line {number} has no BIO tag in its second column; write a word, a tab, and O, B-Type or I-Type."
        )
    kind = _TYPES.get(cells[1][2:], cells[1][2:])
    is_code = len(cells) > _CODE_MARK_COLUMN and cells[_CODE_MARK_COLUMN].endswith("Code_Block")
    return cells[0], f"{cells[1][0]}-{kind}" if kind else "O", "I-code" if is_code else "O"
