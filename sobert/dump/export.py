"""A dump as a folder of Parquet, which is itself a source."""

import shutil

from sobert.dump.filters import Filters, Names, When, split_names
from sobert.dump.parquet import count_rows, read_shards, write_shards
from sobert.dump.schema import SCHEMAS, table_named
from sobert.dump.sources import EXPORT_MANIFEST, EXPORT_VERSION, Source
from sobert.dump.tables import cached_tables
from sobert.storage import StrPath, atomic_directory, check_output_directory, write_manifest


def export_dump(
    source: StrPath,
    out: StrPath,
    tables: Names | None = None,
    *,
    tags: Names | None = None,
    since: When | None = None,
    until: When | None = None,
    min_score: int | None = None,
) -> dict[str, int]:
    """Write `tables`, by default all that the source has, under `out/posts/`, ... and return their row counts.

    Each filter applies to the tables that have what it tests; see `load_dump`.
    """
    dump, filters = Source(source), Filters.of(tags, since, until, min_score)
    check_output_directory(out, EXPORT_MANIFEST)
    dump.refuse_to_replace(out)
    names = list(dict.fromkeys(map(table_named, split_names(tables)))) or dump.tables()
    files = cached_tables(dump, names + ["posts"] * any(map(filters.needs_posts, names)))
    counts = {}
    with atomic_directory(out, EXPORT_MANIFEST) as folder:
        for table in names:
            (folder / table).mkdir()
            if any(filters.columns(table).values()):
                batches = filters.apply(dump, table, read_shards(files[table]))
                counts[table] = write_shards(folder / table, SCHEMAS[table], batches)
            else:
                counts[table] = count_rows(shutil.copyfile(file, folder / table / file.name) for file in files[table])
        applied = {**filters.parameters(), "min_score": min_score}
        write_manifest(folder / EXPORT_MANIFEST, "dump", EXPORT_VERSION, site=dump.site, tables=counts, filters=applied)
    return counts
