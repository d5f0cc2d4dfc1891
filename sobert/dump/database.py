"""DuckDB over the cached Parquet, for joins that need not fit in memory."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from sobert.dump.cache import scratch_directory
from sobert.dump.parallel import thread_count
from sobert.dump.schema import ANSWER, QUESTION
from sobert.dump.sorting import sort_on_disk
from sobert.errors import InputError, first_line

_BATCH_ROWS = 2048
MAX_THREADS = 4
MEGABYTES_A_THREAD = 160  # beyond this DuckDB spills to the cache folder

# `removed` says why a post belongs in no corpus or task set. An answer goes with its question.
_POST_VIEWS = f"""
CREATE MACRO why_removed(id, owner_user_id, deletion_date) AS CASE
    WHEN id IN (1000000001, 1000000010) AND coalesce(owner_user_id, -1) = -1 THEN 'watermark'
    WHEN deletion_date IS NOT NULL THEN 'deleted'
END;
-- Every version of the licence has been CC BY-SA; dumps before 2020 do not say which.
CREATE MACRO license_of(content_license) AS coalesce(content_license, 'CC BY-SA');
CREATE VIEW all_questions AS
    SELECT *, why_removed(id, owner_user_id, deletion_date) AS removed FROM posts WHERE post_type_id = {QUESTION};
CREATE VIEW all_answers AS
    SELECT a.* REPLACE (q.tags AS tags), coalesce(a.parent_id, a.id) AS thread_id,
        coalesce(why_removed(a.id, a.owner_user_id, a.deletion_date), q.removed) AS removed
    FROM posts a LEFT JOIN all_questions q ON q.id = a.parent_id WHERE a.post_type_id = {ANSWER};
CREATE VIEW questions AS FROM all_questions WHERE removed IS NULL;
CREATE VIEW answers AS FROM all_answers WHERE removed IS NULL;
"""


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self.connection = connection
        self._scratch = scratch

    def run(self, query: str, **parameters: Any) -> duckdb.DuckDBPyConnection:
        return self.connection.execute(query, parameters)

    def number(self, query: str, **parameters: Any) -> Any:
        return self.run(query, **parameters).fetchall()[0][0]

    def counts(self, query: str) -> dict[str, int]:
        return dict(self.run(query).fetchall())

    def batches(self, query: str, *order: str) -> Iterator[pa.RecordBatch]:
        """The result, sorted by the columns in `order` and streamed."""
        unsorted = self.connection.sql(query).to_arrow_reader(_BATCH_ROWS)
        for rows in sort_on_disk(unsorted, order, self._scratch / "sorting.arrow"):
            yield from rows.to_batches(_BATCH_ROWS)

    def rows(self, query: str, *order: str) -> Iterator[dict[str, Any]]:
        return (row for batch in self.batches(query, *order) for row in batch.to_pylist())


@contextmanager
def open_database(tables: Mapping[str, list[Path]]) -> Iterator[Database]:
    """A database with a view of each table, and the views `questions` and `answers` of the posts still standing."""
    threads = min(thread_count(), MAX_THREADS)
    with scratch_directory() as scratch:
        config: dict[str, Any] = {
            "threads": threads,
            "memory_limit": f"{MEGABYTES_A_THREAD * max(threads, 2)}MB",
            "temp_directory": str(scratch),
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,
        }
        with duckdb.connect(config=config) as connection:
            try:
                # In a notebook without ipywidgets the bar is off already, and DuckDB refuses to have it set.
                with suppress(duckdb.InvalidInputException):
                    connection.execute("SET enable_progress_bar = false")
                connection.execute("SET TimeZone = 'UTC'")
                for table, files in tables.items():
                    connection.read_parquet([str(file) for file in files], hive_partitioning=False).create_view(table)
                connection.execute(_POST_VIEWS)
                yield Database(connection, scratch)
            except (RuntimeError, duckdb.InterruptException) as error:
                if "interrupted" not in str(error).lower():
                    raise
                raise KeyboardInterrupt from None  # DuckDB turns Ctrl-C into an error of its own
            except (duckdb.IOException, duckdb.InvalidInputException, duckdb.OutOfMemoryException) as error:
                raise InputError(
                    f"cannot join the tables in {tables['posts'][0].parent.parent} ({first_line(error)}); "
                    "free some disk space, or delete that folder if its files are damaged"
                ) from None
