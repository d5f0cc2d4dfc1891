"""What a source is, and where each of its tables lies."""

import os
import re
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from tqdm.auto import tqdm

from sobert.download import download
from sobert.dump.archive import Archive
from sobert.dump.cache import cache_entry
from sobert.dump.schema import SCHEMAS, find_table, xml_name
from sobert.dump.xml_rows import BLOCK_BYTES, root_table
from sobert.errors import InputError
from sobert.storage import StrPath, cache_directory, digest, file_identity, making, read_manifest

DEFAULT_MIRROR = "https://archive.org/download/stackexchange"
EXPORT_MANIFEST, EXPORT_VERSION = "dump.json", 1

_SITE = re.compile(
    r"(?:[a-z0-9-]+\.){1,2}stackexchange\.com|(?:[a-z]+\.){0,2}"
    r"(?:(?:stackoverflow|superuser|serverfault|askubuntu|stackapps)\.com|mathoverflow\.net)"
)
_TABLE_ARCHIVE = re.compile(rf"(.+)-({'|'.join(map(xml_name, SCHEMAS))})\.7z", re.IGNORECASE)
_SEVEN_ZIP_MAGIC = b"7z\xbc\xaf\x27\x1c"
_SOURCES = "give a dump's folder, XML file or .7z, its URL, or a site's name such as iota.stackexchange.com"


@dataclass(frozen=True)
class Location:
    """An XML file, a member of an archive, or with `rows` a folder of exported Parquet."""

    path: Path
    member: str | None = None
    rows: int | None = None

    def __str__(self) -> str:
        return f"{self.path}, {self.member}" if self.member else str(self.path)

    def identity(self) -> str:
        files = [self.path] if self.rows is None else sorted(self.path.glob("*.parquet"))
        return digest([file_identity(file) for file in files], self.member)


class Source:
    """One site's dump. Nothing is downloaded or unpacked until a table is asked for."""

    def __init__(self, source: StrPath) -> None:
        if not isinstance(source, str | os.PathLike) or not os.fspath(source):
            raise InputError(f"{reprlib.repr(source)} is not a source; {_SOURCES}")
        self.given = os.fspath(source)
        self._found: dict[str, Location] = {}
        self._path = Path(source).expanduser()
        self._url = _url_of(source) if isinstance(source, str) and not os.path.exists(self._path) else None
        if self._url is None and not self._path.exists():
            raise InputError(f"{self.given}: no such file or folder; {_SOURCES}")
        self._name = _file_name(self._url) if self._url else Path(os.path.abspath(self._path)).name
        self._one_table = _TABLE_ARCHIVE.fullmatch(self._name)

    @cached_property
    def site(self) -> str:
        if self._export:
            return str(self._export["site"])
        if self._one_table:
            return self._one_table[1]
        if self._url is None and self._name.lower().endswith(".xml"):
            return self._path.resolve().parent.name
        if self._url is None and self._path.is_dir() and self._contents:
            archive = next(iter(self._contents.values())).path
            if archive.suffix.lower() == ".7z" and archive.parent == self._path:
                return Source(archive).site
        return re.sub(r"\.7z$", "", self._name, flags=re.IGNORECASE)

    def tables(self) -> list[str]:
        """The tables in the source as it was named."""
        if self._url and self._one_table:
            return list(SCHEMAS) if _SITE.fullmatch(self.given.lower()) else [str(find_table(self._one_table[2]))]
        return [table for table in SCHEMAS if table in self._contents]

    def find(self, table: str) -> Location | None:
        """Where a table is. Stack Overflow's archive of one table leads to those beside it."""
        if not self._one_table or (self._url is None and (self._path.is_dir() or table in self._contents)):
            return self._contents.get(table)
        if table not in self._found:
            name = f"{self._one_table[1]}-{xml_name(table)}.7z"
            if self._url:
                url = self._url if name.lower() == self._name.lower() else self._url.replace(self._name, name)
                files = [_fetch(url)]
            else:
                files = [file for file in self._path.parent.iterdir() if file.name.lower() == name.lower()]
            self._found.update(_index(files))
        return self._found.get(table)

    def locate(self, table: str, why: str = "") -> Location:
        if location := self.find(table):
            return location
        name = xml_name(table)
        raise InputError(
            f"{self.given} has no {name} table (it has {', '.join(map(xml_name, self.tables()))}); "
            f"give a folder or .7z that also holds {name}.xml{why and ', '}{why}"
        )

    def refuse_to_replace(self, out: StrPath) -> None:
        if self._url is None and self._path.resolve().is_relative_to(Path(out).resolve()):
            raise InputError(f"{out} is or holds the source, which writing would replace; give another place to write")

    @cached_property
    def _export(self) -> dict[str, Any] | None:
        manifest = self._path / EXPORT_MANIFEST
        return read_manifest(manifest, "dump", EXPORT_VERSION) if not self._url and manifest.is_file() else None

    @cached_property
    def _contents(self) -> dict[str, Location]:
        if self._export:
            return {table: Location(self._path / table, rows=rows) for table, rows in self._export["tables"].items()}
        path = _fetch(self._url) if self._url else self._path
        contents = _folder_contents(path) if path.is_dir() else _index([path])
        if not contents:
            raise InputError(f"{self.given} is no Stack Exchange dump: it has no table such as Posts.xml; {_SOURCES}")
        return contents


def _url_of(source: str) -> str | None:
    if source.lower().startswith(("http://", "https://")):
        return source
    if not _SITE.fullmatch(site := source.lower()):
        return None
    mirror = (os.environ.get("SOBERT_DUMP_MIRROR") or DEFAULT_MIRROR).rstrip("/")
    return f"{mirror}/{site}-Posts.7z" if site == "stackoverflow.com" else f"{mirror}/{site}.7z"


def _file_name(url: str) -> str:
    return re.sub(r"[^\w.-]", "_", unquote(PurePosixPath(urlsplit(url).path).name)).strip(".")[-100:] or "dump"


def _fetch(url: str) -> Path:
    return download(url, cache_directory("dump", "downloads", digest(url)) / _file_name(url), refresh=True)


def _table_of(file_name: str) -> str | None:
    """The table in `Posts.xml`, `site/posts.xml` or `stackoverflow.com-Posts.xml`."""
    stem, _, suffix = re.split(r"[/\\]", file_name)[-1].rpartition(".")
    if suffix.lower() != "xml" or stem.startswith("."):
        return None
    return find_table(stem) or find_table(stem.rpartition("-")[2])


def _folder_contents(folder: Path) -> dict[str, Location]:
    files = sorted(file for file in folder.iterdir() if file.is_file() and not file.name.startswith("."))
    extracted = _index(file for file in files if _table_of(file.name))
    archives = [file for file in files if file.suffix.lower() == ".7z"]
    if extracted:  # a whole site's archive beside its XML may be of another date or site, so it fills no gaps
        archives = [file for file in archives if _TABLE_ARCHIVE.fullmatch(file.name)]
    return _index(archives) | extracted


def _index(files: Iterable[Path]) -> dict[str, Location]:
    found: dict[str, Location] = {}
    for table, location in (pair for file in files for pair in _file_contents(file)):
        if table in found:
            raise InputError(
                f"two files hold the {xml_name(table)} table ({found[table]} and {location}); "
                "give one site's archive or folder as a source"
            )
        found[table] = location
    return found


def _file_contents(file: Path, nested: bool = False) -> Iterator[tuple[str, Location]]:
    with file.open("rb") as opened:
        head = opened.read(BLOCK_BYTES)
    if not head.startswith(_SEVEN_ZIP_MAGIC):
        if table := _table_of(file.name) or root_table(head, str(file)):
            yield table, Location(file)
        return
    archive = Archive(file)
    for member in archive.members:
        if table := _table_of(member.name):
            yield table, Location(file, member.name)
    inner = [member.name for member in archive.members if member.name.lower().endswith(".7z")]
    if inner and not nested:
        for unpacked in _unpack(archive, inner):
            yield from _file_contents(unpacked, nested=True)


def _unpack(archive: Archive, names: list[str]) -> list[Path]:
    """An inner archive's index is at its end, so it has to lie on disk. It stays compressed."""
    entry = cache_entry("inner-archives", digest(file_identity(archive.path)))
    with making(entry) as folder:
        if folder:
            with tqdm(desc=archive.path.name, total=archive.bytes_to_decode(names), unit="B", unit_scale=True) as bar:
                for number, (name, blocks) in enumerate(archive.read(names, bar.update)):
                    with (folder / f"{number}-{_file_name(name)}").open("wb") as file:
                        file.writelines(blocks)
    return sorted(entry.iterdir())
