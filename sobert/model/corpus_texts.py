"""Any corpus as a stream of texts that can be read again: a dump, corpus files, a `Dataset`, or plain strings."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

from sobert import dump
from sobert.errors import InputError
from sobert.records import SUFFIXES, read_records, suffix_of
from sobert.storage import digest, file_identity
from sobert.text import post_text, to_text

_VALIDATION_NAMES = ("validation", "dev", "test")
# A corpus with no split of its own gives up one thread in 20, until there are enough.
_HELD_OUT_ONE_IN = 20
_MOST_HELD_OUT = 10_000


class Sources(list[str]):
    """Names of dumps and corpora. In a plain list, strings that are no paths here are taken for texts."""


@dataclass(frozen=True)
class CorpusTexts:
    name: str
    identity: str
    """Changes whenever the corpus does."""
    _rows: Callable[[], Iterable[tuple[Any, str | None]]]

    def __iter__(self) -> Iterator[tuple[str, bool]]:
        """Each text, and whether it is held out for validation."""
        held_out: set[str] = set()
        for row, split in self._rows():
            row = {"text": row} if isinstance(row, str) else row
            texts = [text for text in _texts(row, self.name) if text.strip()]
            if split := split or row.get("split"):
                is_held_out = str(split).lower() in _VALIDATION_NAMES
            elif texts:
                thread = str(row.get("thread_id") or texts[0])
                drawn = not held_out or crc32(thread.encode(errors="replace")) % _HELD_OUT_ONE_IN == 0
                if drawn and len(held_out) < _MOST_HELD_OUT:
                    held_out.add(thread)
                is_held_out = thread in held_out
            for text in texts:
                yield text, is_held_out


def _texts(row: Mapping[str, Any], name: str) -> list[str]:
    """`text` is the model's text already, unless the row gives a `format`. A thread is raw posts."""
    if "text" in row and not row.get("format"):
        if not isinstance(row["text"], str | None):
            raise InputError(f"{getattr(row, 'place', name)} has a `text` that is not a string; write it as one.")
        return [row["text"] or ""]
    return [post_text(row), *(to_text(answer, row.get("format")) for answer in row.get("answers") or ())]


def open_corpus(source: Any) -> CorpusTexts:
    """A dump becomes a corpus first, with the paper's rules."""
    if isinstance(source, CorpusTexts):
        return source
    if isinstance(source, str | os.PathLike):
        return _open_paths([source])
    if isinstance(source, Sources):
        return _open_paths(source)
    splits = dict(source) if isinstance(source, Mapping) else {None: source}
    if all(hasattr(part, "_fingerprint") for part in splits.values()):
        fingerprints = [(name, part._fingerprint) for name, part in splits.items()]
    else:
        splits = {name: list(part) for name, part in splits.items()}
        if any(map(_is_path, splits.get(None, ())[:100])):
            return _open_paths(splits[None])
        fingerprints = list(splits.items())
    named = len(splits) > 1
    return CorpusTexts(
        "The corpus",
        digest(fingerprints),
        lambda: ((row, name if named else None) for name, part in splits.items() for row in part),
    )


def _is_path(item: Any) -> bool:
    return isinstance(item, os.PathLike) or (isinstance(item, str) and os.path.exists(item))


def _open_paths(sources: list[Any]) -> CorpusTexts:
    found = [(source, _corpus_files(Path(source))) for source in sources]
    files = [file for _, files in found for file in files]
    if dumps := [source for source, files in found if not files]:
        files += dump.write_corpus(dumps).files()
    held_out = {file for file in files if file.name.lower().startswith(_VALIDATION_NAMES)}

    def rows() -> Iterator[tuple[Any, str | None]]:
        for file in files:
            split = ("validation" if file in held_out else "train") if 0 < len(held_out) < len(files) else None
            yield from ((record, split) for record in read_records(file))

    return CorpusTexts(", ".join(map(str, sources)), digest([file_identity(file) for file in files]), rows)


def _corpus_files(path: Path) -> list[Path]:
    """The files of a corpus; none where `path` may be a dump."""
    if not path.is_dir():
        if suffix_of(path) not in SUFFIXES:
            return []
        read_records(path)  # refuses a missing file
        return [path]
    if (path / "corpus.json").exists():
        return dump.Corpus.open(path).files()
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
    if any(entry.suffix.lower() in (".xml", ".7z") or entry.name == "posts" for entry in entries):
        return []
    return [entry for entry in entries if suffix_of(entry) in SUFFIXES and entry.suffix != ".json"]
