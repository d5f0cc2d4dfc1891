"""Atomic outputs, the cache, and the versioned manifest that each stored format carries."""

import errno
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from sobert.errors import InputError

StrPath = str | os.PathLike[str]

_PARTIAL, _RANDOM_CHARACTERS, _LOCK = ".partial-", 8, ".lock"
# Lists what we wrote in a folder that a later run may replace.
_WRITTEN = ".sobert-written"


def cache_directory(*parts: str) -> Path:
    """A folder under `$SOBERT_CACHE`, which defaults to `sobert` in the Hugging Face cache."""
    root = os.environ.get("SOBERT_CACHE")
    if not root:
        from huggingface_hub.constants import HF_HOME

        root = os.path.join(HF_HOME, "sobert")
    path = Path(root, *parts).expanduser()
    path.mkdir(parents=True, exist_ok=True)
    return path


def is_first_process() -> bool:
    """False in all but one of the processes that torchrun or accelerate starts. That one writes and reports."""
    return os.environ.get("RANK", "0") == "0"


def file_identity(path: StrPath) -> tuple[str, int, int, int]:
    """A value that changes whenever the file does. The change time catches a copy that keeps the old mtime."""
    resolved = Path(path).resolve()
    status = resolved.stat()
    return str(resolved), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def may_be_hub_id(name: StrPath) -> bool:
    """Whether `name` is nothing on disk and has the form `model` or `owner/model`."""
    return isinstance(name, str) and bool(re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name)) and not os.path.exists(name)


def public_name(name: StrPath) -> str:
    """How a manifest names a model or data: by its id on the Hub or its last part, never by a local path."""
    is_id = isinstance(name, str) and not os.path.exists(name) and may_be_hub_id(name.partition("@")[0])
    return str(name) if is_id else Path(os.path.abspath(name)).name


def is_disk_full(error: BaseException | None, out: StrPath | None = None) -> bool:
    """Whether that caused `error`. Libraries written in Rust give only the system's words, and torch not even those."""
    if isinstance(error, RuntimeError) and out and Path(out).is_dir() and shutil.disk_usage(out).free < 1 << 20:
        return True
    full = (errno.ENOSPC, errno.EDQUOT)
    while error:
        if getattr(error, "errno", None) in full or any(os.strerror(code) in str(error) for code in full):
            return True
        error = error.__cause__ or error.__context__
    return False


def digest(*values: Any) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:24]


@contextmanager
def _partial(target: Path) -> Iterator[Path]:
    """A hidden name beside `target`, locked while in use, under which nothing is left afterwards."""
    from filelock import FileLock

    target.parent.mkdir(parents=True, exist_ok=True)
    _tidy_after_killed_writers(target.parent)
    partial = target.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:_RANDOM_CHARACTERS]}-{target.name}")
    lock = partial.with_name(partial.name + _LOCK)
    try:
        with FileLock(lock):
            try:
                yield partial
            finally:
                _tidy(partial)
    finally:
        lock.unlink(missing_ok=True)


@cache  # once a process, or writing many files would list their folder for each
def _tidy_after_killed_writers(folder: Path) -> None:
    from filelock import FileLock, Timeout

    for lock in folder.glob(f"{_PARTIAL}*{_LOCK}"):
        partial = lock.with_name(lock.name.removesuffix(_LOCK))
        with suppress(Timeout, OSError):
            # A writer makes its lock a moment before it holds it, and only then anything else.
            if partial.exists() or _earlier(partial).exists():
                with FileLock(lock, timeout=0):
                    _tidy(partial)
                lock.unlink(missing_ok=True)


def _earlier(partial: Path) -> Path:
    return partial.with_name(partial.name + "-earlier")


def _tidy(partial: Path) -> None:
    """Remove what is half written. An earlier output that was moved aside goes back, or hands over the user's files."""
    earlier = _earlier(partial)
    if earlier.exists():
        target = partial.with_name(partial.name[len(_PARTIAL) + _RANDOM_CHARACTERS + 1 :])
        if target.exists():
            _carry_over(earlier, target)
            shutil.rmtree(earlier, ignore_errors=True)
        else:
            earlier.rename(target)
    if partial.is_dir():
        shutil.rmtree(partial, ignore_errors=True)
    else:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_file(out: StrPath) -> Iterator[Path]:
    """Yield a path, with the same suffixes as `out`, that becomes `out` if the block succeeds."""
    target = Path(out).resolve()
    if target.is_dir():
        raise InputError(f"{out} is a folder; give the name of a file to write.")
    with _partial(target) as partial:
        yield partial
        partial.replace(target)


def check_output_directory(out: StrPath, marker: str | None = None, *, in_place: bool = False) -> None:
    """Refuse `out` unless it is absent, empty, or an earlier output: one that holds the file `marker`.

    Unless it is written `in_place`, it must also be a folder that another can replace.
    """
    target = Path(out).resolve()
    if not in_place and Path.cwd().is_relative_to(target):
        raise InputError(f"{out} is the working folder or holds it; give a folder inside it to write to.")
    nearest = next(folder for folder in target.parents if folder.exists())
    if not in_place and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot write to {out}, as {nearest} is no folder that you may change; give another.")
    if not target.exists():
        return
    if not target.is_dir():
        raise InputError(f"{out} is a file; give a new or empty folder to write to.")
    if not (marker and (target / marker).is_file()) and any(
        not name.startswith(_PARTIAL) for name in os.listdir(target)
    ):
        raise InputError(f"{out} already holds other files; give a new or empty folder, or remove this one.")


@contextmanager
def atomic_directory(out: StrPath, marker: str | None = None) -> Iterator[Path]:
    """Yield a folder that becomes `out` if the block succeeds.

    An earlier output, recognised by the file `marker`, is replaced, and what the user added to it stays.
    Any other non-empty `out` is refused.
    """
    check_output_directory(out, marker)
    target = Path(out).resolve()
    with _partial(target) as partial:
        partial.mkdir()
        yield partial
        check_output_directory(out, marker)
        if marker:
            (partial / _WRITTEN).write_text(json.dumps(sorted(_entries(partial))), encoding="utf-8")
        if target.exists():
            target.rename(_earlier(partial))
        partial.rename(target)


def written_files(folder: Path) -> list[str]:
    """What `atomic_directory` wrote in `folder`, as against what the user added. Empty if it kept no list."""
    listing = folder / _WRITTEN
    return list(json.loads(listing.read_bytes())) if listing.is_file() else []


def _entries(folder: Path) -> list[str]:
    return [entry.relative_to(folder).as_posix() for entry in folder.rglob("*")]


def _carry_over(earlier: Path, target: Path) -> None:
    for name in sorted(set(_entries(earlier)) - set(written_files(earlier))):
        if os.path.lexists(earlier / name) and not os.path.lexists(target / name):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (earlier / name).rename(target / name)


@contextmanager
def making(entry: Path) -> Iterator[Path | None]:
    """Yield a folder that becomes the cache's `entry` if the block succeeds, or None if another process has made it."""
    from filelock import FileLock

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


def write_manifest(path: StrPath, kind: str, version: int, **fields: Any) -> None:
    manifest = {"format": f"sobert-{kind}", "version": version, **fields}
    with atomic_file(path) as partial:
        partial.write_text(json.dumps(manifest, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_manifest(path: StrPath, kind: str, version: int) -> dict[str, Any]:
    """The manifest's fields. `version` is the newest that the caller can read."""
    try:
        manifest = json.loads(Path(path).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} does not exist; give the folder of a sobert {kind}.") from None
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}); restore it or make the {kind} again.") from None
    ours = isinstance(manifest, dict) and manifest.get("format") == f"sobert-{kind}"
    if not ours or not isinstance(manifest.get("version"), int):
        raise InputError(f"{path} does not describe a sobert {kind}; give the folder of one.")
    if manifest["version"] > version:
        raise InputError(
            f"{path} has {kind} format {manifest['version']} and this sobert reads up to {version}; upgrade sobert."
        )
    return manifest
