"""Dumps and corpora as `datasets` objects. Only this module imports that library."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
from datasets.builder import Key
from datasets.exceptions import DatasetGenerationError

from sobert.dump.cache import scratch_directory
from sobert.dump.corpus import Sources, write_corpus
from sobert.dump.filters import Filters, Names, When, split_names
from sobert.dump.mining.output import check_suffix, write_rows
from sobert.dump.mining.tasks import write_mined
from sobert.dump.parquet import read_shards
from sobert.dump.schema import SCHEMAS, table_named
from sobert.dump.sources import Source
from sobert.dump.tables import TABLE_VERSION, cached_tables, stream_table
from sobert.errors import InputError
from sobert.hub import Pushable
from sobert.storage import StrPath, cache_directory, digest, file_identity


def load_dump(
    source: StrPath,
    table: str = "posts",
    *,
    streaming: bool = False,
    tags: Names | None = None,
    since: When | None = None,
    until: When | None = None,
    min_score: int | None = None,
    columns: Names | None = None,
) -> datasets.Dataset | datasets.IterableDataset:
    """One table of a dump, typed and in the dump's order.

    `source` is a folder, an XML file, a .7z, a URL, a site's name, or a folder from `export_dump`.
    `tags` keeps the threads with any of them: their questions, answers, comments, votes and so on. `since`, `until`
    (exclusive) and `min_score` test each row's own date and score. `columns` keeps only those, which saves disk.
    """
    builder = DumpBuilder(source, table, Filters.of(tags, since, until, min_score), columns)
    if streaming:
        return builder.as_streaming_dataset("train")
    builder.convert()
    return builder.dataset()


def build_corpus(source: Sources, *, out: StrPath | None = None, **options: Any) -> datasets.Dataset:
    """Every sample of the corpus, train first, with its `split`. The options are those of `write_corpus`."""
    files = write_corpus(source, out, **options).files()
    return _ParquetBuilder("corpus", files, digest([file_identity(file) for file in files])).dataset()


def mine(task: str, source: StrPath, *, out: StrPath | None = None, **options: Any) -> datasets.Dataset:
    """A task's rows from a dump, also written to `out` if given. The options are those of `write_mined`."""
    if out is not None:
        check_suffix(out)
    with scratch_directory() as scratch:
        file = scratch / "rows.parquet"
        write_mined(task, source, file, **options)
        if out is not None:
            write_rows(out, pq.read_schema(file), (row for batch in read_shards([file]) for row in batch.to_pylist()))
        with file.open("rb") as opened:
            content = hashlib.file_digest(opened, "sha256").hexdigest()
        return _ParquetBuilder(task, [file], digest(content)).dataset()


class Posts(datasets.Dataset):
    """A `Dataset` whose `push_to_hub` starts private, writes a card with the credit, and leaves out posters' names.

    `map` and `filter` give a plain `Dataset`, for which `sobert.push_to_hub(dataset, repo_id)` does the same.
    """

    push_to_hub = Pushable.push_to_hub


class _Builder(datasets.ArrowBasedBuilder):
    """One split, `train`, cached under a key that covers the identity of the files behind it."""

    def __init__(self, name: str, schema: pa.Schema, key: str) -> None:
        self._schema = schema
        cache = str(cache_directory("dump", "datasets"))
        super().__init__(cache_dir=cache, dataset_name="sobert", config_name=name, config_id=f"{name}-{key}")

    def batches(self) -> Iterator[pa.Table]:
        raise NotImplementedError

    def dataset(self) -> datasets.Dataset:
        try:
            self.download_and_prepare()
        except DatasetGenerationError as error:
            raise error.__cause__ if isinstance(error.__cause__, InputError) else error from None
        if not self.info.splits["train"].num_examples:  # as_dataset refuses an empty split
            return Posts(self._schema.empty_table())
        plain = self.as_dataset("train")
        return Posts(plain.data, plain.info, plain.split, fingerprint=plain._fingerprint)

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=datasets.Features.from_arrow_schema(self._schema), license="CC BY-SA")

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        return [datasets.SplitGenerator(datasets.Split.TRAIN)]

    def _generate_tables(self) -> Iterator[tuple[Key, pa.Table]]:
        for number, batch in enumerate(self.batches()):
            yield Key(0, number), batch.select(self._schema.names)


class DumpBuilder(_Builder):
    """The `datasets` builder behind `load_dump`."""

    def __init__(
        self, source: StrPath, table: str = "posts", filters: Filters | None = None, columns: Names | None = None
    ) -> None:
        self._source, self._table, self._filters = Source(source), table_named(table), filters or Filters()
        schema = SCHEMAS[self._table]
        for name, column in self._filters.columns(self._table).items():
            if column is None:
                raise InputError(f"the {self._table} table has nothing for {name} to test; leave that filter out")
        names = list(dict.fromkeys(split_names(columns))) or schema.names
        if unknown := [name for name in names if name not in schema.names]:
            raise InputError(f"{self._table} has no column {unknown[0]!r}; choose from {', '.join(schema.names)}")
        self._needed = [self._table] + ["posts"] * self._filters.needs_posts(self._table)
        files = [self._source.locate(table).identity() for table in self._needed]
        key = digest(files, self._filters, names, TABLE_VERSION)
        super().__init__(self._table, pa.schema(map(schema.field, names)), key)

    def convert(self) -> None:
        """Put the table into the Parquet cache, with the posts in the same pass if a filter needs them."""
        cached_tables(self._source, self._needed)

    def batches(self) -> Iterator[pa.Table]:
        if self._filters.needs_posts(self._table):
            self.convert()
        return self._filters.apply(self._source, self._table, stream_table(self._source, self._table))


class _ParquetBuilder(_Builder):
    def __init__(self, name: str, files: list[Path], key: str) -> None:
        self._files = files
        super().__init__(name, pq.read_schema(files[0]), key)

    def batches(self) -> Iterator[pa.Table]:
        return read_shards(self._files)
