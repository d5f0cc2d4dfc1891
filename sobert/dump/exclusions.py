"""The ids of posts to keep out of a corpus."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sobert.errors import InputError
from sobert.records import read_records, read_text
from sobert.storage import StrPath

Ids = int | StrPath | Iterable[int | StrPath]

_ID_COLUMNS = ("thread_id", "id", "postid", "post_id")
# Rows of the obsoletion task are named after their thread: 4601538-comment-2.
_POST_ID = re.compile(r"\s*(\d{1,18})(?:\.0|-(?:answer|comment)-[\w-]+)?\s*")


def post_ids(given: Ids) -> list[int]:
    """The ids among `given`, and those in the files among it, sorted."""
    items = [given] if isinstance(given, int | str | os.PathLike) else given
    return sorted({number for item in items for number in _ids_in(item)})


def _ids_in(item: int | StrPath) -> Iterator[int]:
    if not isinstance(item, os.PathLike) and (match := _POST_ID.fullmatch(str(item))):
        yield int(match[1])
        return
    path = Path(str(item))
    if not path.is_file():
        raise InputError(f"{item} is neither a post's id nor a file; give ids, or a task's data file, to exclude")
    if not (ids := list(_ids_in_file(path))):
        raise InputError(f"{path} holds no ids, so nothing would be kept out; give the whole file, or leave it out")
    yield from ids


def _ids_in_file(path: Path) -> Iterator[int]:
    if path.suffix.lower() in ("", ".txt"):
        for number, line in enumerate(read_text(path).splitlines(), 1):
            yield from (_post_id(word, f"{path}, line {number}") for word in line.replace(",", " ").split())
        return
    for record in read_records(path):
        value = next((record[name] for name in _ID_COLUMNS if record.get(name) not in (None, "")), None)
        yield _post_id(value, record.place)


def _post_id(value: object, place: str) -> int:
    if match := _POST_ID.fullmatch(str(value)):
        return int(match[1])
    raise InputError(f"{place}: {str(value)[:40]!r} is not a post's id; give whole numbers, as `thread_id` or `id`")
