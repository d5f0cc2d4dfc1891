"""A table as a set of Parquet files, written and read a piece at a time."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from sobert.errors import InputError, first_line

ROW_GROUP_BYTES = 8 << 20  # in memory; a reader holds a few of these at once
ROW_GROUPS_A_FILE = 128
_REMEDY = "delete its folder and make it again"


class ShardWriter:
    """Writes `NAME-00000.parquet`, ... in a thread of its own, so that compressing overlaps with producing."""

    def __init__(self, folder: Path, name: str, schema: pa.Schema) -> None:
        self.rows = 0
        self._folder, self._name, self._schema = folder, name, schema
        self._waiting = schema.empty_table()
        self._row_groups = 0
        self._file: pq.ParquetWriter | None = None
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def write(self, rows: pa.Table) -> None:
        self.rows += len(rows)
        self._waiting = pa.concat_tables([self._waiting, rows])
        if self._waiting.get_total_buffer_size() >= ROW_GROUP_BYTES:
            self._flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None and (len(self._waiting) or self._writing is None):
                self._flush()
            if self._writing:
                self._writing.result()
        finally:
            self._thread.shutdown()
            if self._file:
                self._file.close()

    def _flush(self) -> None:
        if self._writing:
            self._writing.result()
        self._writing = self._thread.submit(self._write_row_group, self._waiting)
        self._waiting = self._schema.empty_table()

    def _write_row_group(self, rows: pa.Table) -> None:
        number, groups_in_file = divmod(self._row_groups, ROW_GROUPS_A_FILE)
        if self._file is None or groups_in_file == 0:
            if self._file:
                self._file.close()
            self._file = pq.ParquetWriter(
                self._folder / f"{self._name}-{number:05d}.parquet",
                self._schema,
                compression="zstd",
                use_dictionary=[name for name in self._schema.names if name.endswith(("license", "site", "split"))],
                write_statistics=[field.name for field in self._schema if pa.types.is_primitive(field.type)],
                write_page_checksum=True,
            )
        self._file.write_table(rows)
        self._row_groups += 1


def write_shards(folder: Path, schema: pa.Schema, batches: Iterable[pa.Table]) -> int:
    with ShardWriter(folder, "part", schema) as writer:
        for batch in batches:
            writer.write(batch)
    return writer.rows


def count_rows(files: Iterable[Path]) -> int:
    rows = 0
    for file in files:
        try:
            rows += pq.read_metadata(file).num_rows
        except (pa.ArrowException, OSError) as error:
            raise _damaged(file, error) from None
    return rows


def whole_shards(folder: Path, rows: int) -> list[Path]:
    """The folder's Parquet files, which must hold the number of rows that its manifest promises."""
    files = sorted(file for file in folder.glob("*.parquet") if not file.name.startswith("."))
    found = count_rows(files)
    if found != rows or not files:
        raise InputError(f"{folder} holds {found:,} rows of {rows:,}, so files were lost or changed; make it again")
    return files


def read_shards(files: Iterable[Path], columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    for file in files:
        try:
            with pq.ParquetFile(file, page_checksum_verification=True) as reader:
                for group in range(reader.num_row_groups):
                    yield reader.read_row_group(group, columns)
        except (pa.ArrowException, OSError) as error:
            raise _damaged(file, error) from None


def _damaged(file: Path, error: Exception) -> InputError:
    return InputError(f"{file} is not a whole Parquet file ({first_line(error)}); {_REMEDY}")
