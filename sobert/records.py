"""Rows of a user's JSON Lines, CSV or Parquet file, each knowing where it came from."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from sobert.errors import InputError, first_line
from sobert.storage import StrPath

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
CSV_SUFFIXES = (".csv", ".tsv")
SUFFIXES = (*JSON_SUFFIXES, *CSV_SUFFIXES, ".parquet")

# A CSV's header is its first row that names one of these.
_HEADER_NAMES = frozenset({"id", "text", "title", "body", "bodymarkdown", "label", "tokens"})
_HEADER_SEARCH_LINES = 30
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_BLOCK_BYTES = 2**20
_SEPARATORS = ",;\t|"


class Record(dict[str, Any]):
    """A row with lower-case keys, and its `place` for error messages."""

    def __init__(self, row: Mapping[str, Any], place: str) -> None:
        super().__init__((str(key).strip().lower(), value) for key, value in row.items())
        self.place = place


def suffix_of(path: StrPath) -> str:
    """The suffix that says what a file holds: `.jsonl` for `Train.JSONL.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def split_named(name: str) -> str | None:
    """The split that a name's first word gives: `validation` for `dev-1.jsonl`, and none for `devops.jsonl`."""
    return _SPLITS.get(re.split(r"[^a-z]", name.lower())[0])


def as_rows(data: Any) -> Any:
    """The rows of a pandas table or a mapping of columns, over which a loop would get the names. Else `data`."""
    if hasattr(data, "iterrows"):
        return data.astype(object).where(data.notna(), None).to_dict("records")
    if isinstance(data, Mapping) and any(isinstance(data.get(name), list) for name in ("text", "title", "body")):
        return [dict(zip(data, values, strict=True)) for values in zip(*data.values(), strict=True)]
    return data


def read_records(path: StrPath) -> Iterator[Record]:
    """The file's rows, in order and without the empty ones."""
    path = _existing_file(path)
    suffix = suffix_of(path)
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not named as JSON Lines, CSV or Parquet; use one of {', '.join(SUFFIXES)}.")
    reader = _json_records if suffix in JSON_SUFFIXES else _csv_records if suffix in CSV_SUFFIXES else _parquet_records
    return reader(path)


def read_text(path: StrPath) -> str:
    """A text file as editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252."""
    return "".join(_lines(_existing_file(path)))


def _lines(path: Path) -> Iterator[str]:
    from bs4 import UnicodeDammit

    with _opened(path) as file:
        # A zero byte means UTF-16, which cannot be cut at a newline's byte.
        while block := file.read(_BLOCK_BYTES):
            block += file.read() if b"\0" in block else file.readline()
            text = UnicodeDammit(block, user_encodings=["utf-8", "windows-1252"]).unicode_markup
            yield from io.StringIO(text, newline="")


def _existing_file(path: StrPath) -> Path:
    if not Path(path).is_file():
        raise InputError(
            f"{path} {'is a folder' if Path(path).is_dir() else 'does not exist'}; give the path of a file."
        )
    return Path(path)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}); copy or compress it again.") from None


def _json_records(path: Path) -> Iterator[Record]:
    try:
        with _opened(path) as file:
            for number, line in enumerate(io.TextIOWrapper(file, encoding="utf-8-sig"), 1):
                if line.strip():
                    yield _json_record(line, f"{path}, line {number}")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, which JSON Lines requires; save it as UTF-8.") from None


def _json_record(line: str, place: str) -> Record:
    try:
        row = json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(f"{place} is not a JSON object ({error.msg}); write one whole object a line.") from None
    if not isinstance(row, dict):
        raise InputError(f"{place} is not a JSON object; write one object a line.")
    return Record(row, place)


def _csv_records(path: Path) -> Iterator[Record]:
    if not any(map(str.strip, _lines(path))):
        return
    csv.field_size_limit(2**31 - 1)  # a post is often longer than the default 128 KiB
    lines = _lines(path)
    header_line, separator, header = _find_header(lines, path)
    rows = csv.reader(lines, delimiter=separator, strict=True)
    place = f"{path}, line {header_line + 1}"
    try:
        for cells in rows:
            if any(cell.strip() for cell in cells):
                if any(cells[len(header) :]):
                    raise InputError(
                        f"{place} has {len(cells)} cells under a header of {len(header)}; "
                        f"put text that holds {separator!r} in double quotes."
                    )
                yield Record({name: cell for name, cell in zip(header, cells, strict=False) if name}, place)
            place = f"{path}, line {header_line + rows.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{place} is not valid CSV ({error}); close its quotes, and double those inside.") from None


def _find_header(lines: Iterator[str], path: Path) -> tuple[int, str, list[str]]:
    """Read up to and including the header: its line number, its separator and its names."""
    for number, line in enumerate(islice(lines, _HEADER_SEARCH_LINES), 1):
        readings = {s: [cell.strip().lower() for cell in next(csv.reader([line], delimiter=s))] for s in _SEPARATORS}
        separator = max(readings, key=lambda s: len(_HEADER_NAMES.intersection(readings[s])))
        header = readings[separator]
        if _HEADER_NAMES.isdisjoint(header):
            continue
        if repeated := [name for name in header if name and header.count(name) > 1]:
            raise InputError(f"{path}, line {number} has two columns named {repeated[0]!r}; rename one.")
        while not header[-1]:
            header.pop()
        return number, separator, header
    raise InputError(f"{path} has no header row; name its columns, among them `text`, or `title` and `body`.")


def _parquet_records(path: Path) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        rows = (row for batch in pq.ParquetFile(path).iter_batches(1024) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield Record(row, f"{path}, row {number}")
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file ({first_line(error)}); copy or write it again.") from None
