"""Write rows as JSON Lines, CSV or Parquet, atomically."""

import csv
import gzip
import io
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from sobert.errors import InputError
from sobert.storage import StrPath, atomic_file

SUFFIXES = (".jsonl", ".jsonl.gz", ".csv", ".csv.gz", ".parquet")
FORMULA_STARTS = ("=", "+", "-", "@")
# Put before a cell that a spreadsheet would run. `sobert.text` drops this character, so a model reads the same text.
INVISIBLE_GUARD = "\ufeff"


def check_suffix(out: StrPath, suffixes: tuple[str, ...] = SUFFIXES) -> None:
    if not Path(out).name.lower().endswith(suffixes):
        raise InputError(f"{out} does not say which format to write; end its name in {' or '.join(suffixes)}")


def write_rows(out: StrPath, schema: pa.Schema, rows: Iterable[dict[str, Any]], guard: str = INVISIBLE_GUARD) -> None:
    """Write the schema's columns of each row."""
    check_suffix(out)
    name = Path(out).name.lower()
    rows = ({column: row.get(column) for column in schema.names} for row in rows)
    with atomic_file(out) as path, ExitStack() as stack:
        if name.endswith(".parquet"):
            return _write_parquet(path, schema, rows)
        file: Any = stack.enter_context(path.open("wb"))
        if name.endswith(".gz"):  # with no name or time in the header, every run gives the same bytes
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        is_csv = name.removesuffix(".gz").endswith(".csv")
        text = stack.enter_context(io.TextIOWrapper(file, "utf-8-sig" if is_csv else "utf-8", newline=""))
        if is_csv:
            return _write_csv(text, schema, rows, guard)
        return text.writelines(json.dumps(row) + "\n" for row in rows)


def _write_parquet(path: Path, schema: pa.Schema, rows: Iterator[dict[str, Any]]) -> None:
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        while batch := list(islice(rows, 4096)):
            writer.write_table(pa.Table.from_pylist(batch, schema))


def _write_csv(file: IO[str], schema: pa.Schema, rows: Iterator[dict[str, Any]], guard: str) -> None:
    def cell(value: object) -> object:
        if isinstance(value, list):
            return json.dumps(value)
        return guard + value if isinstance(value, str) and needs_guard(value, guard) else value

    writer = csv.writer(file)
    writer.writerow(schema.names)
    writer.writerows(map(cell, row.values()) for row in rows)


def needs_guard(text: str, guard: str) -> bool:
    """Text that already looks guarded is guarded again, so that taking one guard off always gives the original."""
    return text.lstrip(guard).lstrip().startswith(FORMULA_STARTS)
