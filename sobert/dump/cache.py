"""Where dumps keep their cache entries and scratch files."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sobert.storage import cache_directory


def cache_entry(kind: str, key: str) -> Path:
    return cache_directory("dump", kind) / key


@contextmanager
def scratch_directory() -> Iterator[Path]:
    """A temporary folder on the cache's disk, since the system's is often small or in memory."""
    root = cache_directory("dump", "scratch")
    for lock in root.glob("*.lock"):  # a lock that can be taken belongs to a run that was killed
        with suppress(Timeout), FileLock(lock, timeout=0):
            shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    folder = root / uuid.uuid4().hex
    try:
        with FileLock(folder.with_suffix(".lock")):
            folder.mkdir()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            folder.with_suffix(".lock").unlink()
