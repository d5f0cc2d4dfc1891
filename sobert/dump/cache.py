"""Folders in the cache: each is made once, by one process, and is either whole or absent."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from sobert.storage import cache_directory


def cache_entry(kind: str, key: str) -> Path:
    return cache_directory("dump", kind) / key


@contextmanager
def making(entry: Path) -> Iterator[Path | None]:
    """Yield a folder that becomes `entry` if the block succeeds, or None if `entry` exists."""
    with FileLock(entry.with_name(entry.name + ".lock")):
        if entry.exists():
            yield None
            return
        # The name is fixed so that the gigabytes left by a killed run are reclaimed by the next.
        partial = entry.with_name(entry.name + ".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            yield partial
            partial.rename(entry)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
