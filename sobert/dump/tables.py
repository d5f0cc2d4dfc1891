"""A source's tables: streamed from XML, or converted once to Parquet in the cache."""

import shutil
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa
from tqdm.auto import tqdm

from sobert.dump.archive import Archive
from sobert.dump.cache import cache_entry
from sobert.dump.parquet import read_shards, whole_shards, write_shards
from sobert.dump.schema import SCHEMAS
from sobert.dump.sources import Location, Source
from sobert.dump.xml_rows import BLOCK_BYTES, read_xml
from sobert.errors import InputError
from sobert.storage import digest, making, read_manifest, write_manifest

TABLE_VERSION = 1  # raise it when the same XML would give other rows
_MANIFEST = "table.json"


def cached_tables(source: Source, tables: Iterable[str]) -> dict[str, list[Path]]:
    """Each table's Parquet files. Whatever is missing from the cache is converted in one pass over each file."""
    locations = {table: source.locate(table) for table in tables}
    entries = {table: _entry(table, location) for table, location in locations.items()}
    missing = {table: location for table, location in locations.items() if not _shards(location, entries[table])}
    with closing(_read_all(missing)) as stream:
        for table, batches in stream:
            with making(entries[table]) as folder:
                if folder:
                    rows = write_shards(folder, SCHEMAS[table], batches)
                    write_manifest(folder / _MANIFEST, "table", TABLE_VERSION, table=table, rows=rows)
    return {table: _shards(location, entries[table]) for table, location in locations.items()}


def stream_table(source: Source, table: str) -> Iterator[pa.Table]:
    """A table's rows in order: from Parquet if there is some, else straight from the XML, writing nothing."""
    location = source.locate(table)
    if files := _shards(location, _entry(table, location)):
        yield from read_shards(files)
        return
    with closing(_read_all({table: location}, quiet=True)) as stream:
        for _, batches in stream:
            yield from batches


def _entry(table: str, location: Location) -> Path:
    return cache_entry("tables", f"{table}-{digest(location.identity(), TABLE_VERSION)}")


def _shards(location: Location, entry: Path) -> list[Path]:
    if location.rows is not None:
        return whole_shards(location.path, location.rows)
    if entry.exists():
        try:
            return whole_shards(entry, read_manifest(entry / _MANIFEST, "table", TABLE_VERSION)["rows"])
        except InputError:  # someone has thinned out the cache
            shutil.rmtree(entry)
    return []


def _read_all(
    locations: dict[str, Location], quiet: bool = False
) -> Generator[tuple[str, Iterator[pa.Table]], None, None]:
    hidden = {"disable": True} if quiet else {}  # passing False would override $TQDM_DISABLE
    for path in dict.fromkeys(location.path for location in locations.values()):
        tables = {location.member: table for table, location in locations.items() if location.path == path}
        members = [member for member in tables if member]
        archive = Archive(path) if members else None
        total = archive.bytes_to_decode(members) if archive else path.stat().st_size
        with tqdm(desc=f"Reading {path.name}", total=total, unit="B", unit_scale=True, delay=1, **hidden) as bar:
            files = archive.read(members, bar.update) if archive else _read_file(path, bar.update)
            with closing(files):
                for member, blocks in files:
                    yield tables[member], read_xml(blocks, tables[member], str(Location(path, member)))


def _read_file(path: Path, advance: Callable[[int], object]) -> Generator[tuple[None, Iterator[bytes]], None, None]:
    def blocks() -> Iterator[bytes]:
        while block := file.read(BLOCK_BYTES):
            advance(len(block))
            yield block

    with path.open("rb") as file:
        yield None, blocks()
