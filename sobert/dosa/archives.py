"""Unpack a stranger's zip or tar: regular files only, inside one folder, up to a limit."""

import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from sobert.errors import InputError, first_line

MAX_BYTES = 2**30
MAX_FILES = 200_000
# zipfile raises RuntimeError for a password or an unknown compression.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


def unpack(archive: Path, folder: Path, label: str, suffixes: tuple[str, ...] = ("",)) -> Path:
    """Write the archive's regular files, and no links, under `folder`. Returns the folder at their top."""
    written = 0
    folder.mkdir(parents=True, exist_ok=True)
    try:
        for count, (name, content) in enumerate(_members(archive), 1):
            path = PurePosixPath(name.replace("\\", "/"))
            if path.is_absolute() or ".." in path.parts:
                raise InputError(f"{label}: its file {name!r} points outside the archive; do not use it")
            if count > MAX_FILES:
                raise InputError(f"{label}: holds over {MAX_FILES:,} files; give the site's folder instead")
            # A colon names a drive or a stream on Windows.
            if content and name.endswith(suffixes) and ":" not in name and "__MACOSX" not in path.parts:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with (folder / path).open("wb") as file:
                    written = copy_at_most(content, file, label, written=written)
    except _DAMAGE as error:
        raise InputError(f"{label}: cannot be unpacked ({first_line(error)}); give a whole zip or tar") from None
    return top_folder(folder)


def top_folder(folder: Path) -> Path:
    top = list(folder.iterdir())
    return top[0] if len(top) == 1 and top[0].is_dir() else folder


def copy_at_most(source: IO[bytes], target: IO[bytes], label: str, limit: int | None = None, written: int = 0) -> int:
    """Copy all of `source`, and return the bytes written so far."""
    limit = limit or MAX_BYTES
    while block := source.read(1 << 20):
        written += target.write(block)
        if written > limit:
            raise InputError(f"{label}: is larger than {limit:,} bytes; give the site's folder instead")
    return written


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for member in tar:
                yield member.name, tar.extractfile(member) if member.isreg() else None
    else:
        with zipfile.ZipFile(archive) as bundle:
            for item in bundle.infolist():
                regular = not item.is_dir() and not stat.S_ISLNK(item.external_attr >> 16)
                yield item.filename, bundle.open(item) if regular else None
