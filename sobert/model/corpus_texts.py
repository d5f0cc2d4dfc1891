"""Any corpus as a stream of texts that can be read again: a dump, corpus files, a `Dataset`, or plain strings."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import crc32

from sobert import dump
from sobert.records import SUFFIXES, as_rows, read_records, split_named, suffix_of
from sobert.saved import saved_data
from sobert.storage import digest, file_identity, public_name
from sobert.text import MARKER, check_format, detect_format, post_parts, post_text, to_text

# A corpus with no split of its own gives up one thread in 20, until there are enough.
_HELD_OUT_ONE_IN = 20
_MOST_HELD_OUT = 10_000

SplitRows = Iterable[tuple[Any, str | None]]


class Sources(list[str]):
    """Names of dumps and corpora, which a plain list of strings need not be."""


@dataclass(frozen=True)
class CorpusTexts:
    name: str
    identity: str
    """Changes whenever the corpus does."""
    format: str | None
    _rows: Callable[[], SplitRows]
    sources: tuple[str, ...] = ()
    """For a model's card: the sites or the files' names."""

    def __iter__(self) -> Iterator[tuple[str, bool]]:
        """Each text, and whether it is held out for validation."""
        held_out: set[str] = set()
        for row, split in self._rows():
            row = {"text": row} if isinstance(row, str) else row
            texts = [text for text in _texts(row, self.format) if text.strip()]
            if split:
                is_held_out = split_named(split) in ("validation", "test")
            elif texts:
                thread = str(row.get("thread_id") or texts[0])
                drawn = not held_out or crc32(thread.encode(errors="replace")) % _HELD_OUT_ONE_IN == 0
                if drawn and len(held_out) < _MOST_HELD_OUT:
                    held_out.add(thread)
                is_held_out = thread in held_out
            for text in texts:
                yield text, is_held_out


def _texts(row: Mapping[str, Any], format: str | None) -> list[str]:
    """A row's post and its answers, as the model's text."""
    _, text, format = post_parts(row, format)
    if "text" in row and "comment_count" in row:  # a sample of our own corpus
        return [text]
    if "text" in row and not format and detect_format(text) != "html":
        # It may be the model's text already, in which Markdown's rules would eat the code's `*` and `_`.
        if MARKER.search(text):
            return [text]
        format = "plain"
    return [post_text(row, format), *(to_text(answer, format) for answer in row.get("answers") or ())]


def open_corpus(source: Any, format: str | None = None) -> CorpusTexts:
    """A dump becomes a corpus first, with the paper's rules."""
    if isinstance(source, CorpusTexts):
        return source
    format, source = format and check_format(format), as_rows(source)
    if isinstance(source, str | os.PathLike):
        return _open_paths([source], format)
    if isinstance(source, Sources) or (isinstance(source, list | tuple) and _are_sources(source[:100])):
        return _open_paths(source, format)
    splits = dict(source) if isinstance(source, Mapping) else {None: source}
    splits = {name: part if hasattr(part, "_fingerprint") else list(as_rows(part)) for name, part in splits.items()}
    identity = digest([(name, getattr(part, "_fingerprint", part)) for name, part in splits.items()], format)

    def rows() -> SplitRows:
        for name, part in splits.items():
            yield from ((row, name if len(splits) > 1 else _split_of(row)) for row in part)

    return CorpusTexts("The corpus", identity, format, rows)


def _split_of(row: Any) -> str | None:
    return row.get("split") if isinstance(row, Mapping) else None


def _are_sources(items: Any) -> bool:
    """Texts have spaces, and are no paths."""
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        return False
    one_word = all(len(str(item).split()) == 1 for item in items)
    return one_word or any(isinstance(item, os.PathLike) or os.path.exists(item) for item in items)


def _open_paths(sources: Any, format: str | None) -> CorpusTexts:
    found = [(source, _corpus_files(Path(saved_data(source)).expanduser())) for source in sources]
    files = [file for _, files in found for file in files]
    names = [name for source, files in found if files for name in _sites_of(files) or [public_name(source)]]
    if dumps := [source for source, files in found if not files]:
        from_dumps = dump.write_corpus(dumps).files()
        files, names = files + from_dumps, names + _sites_of(from_dumps)
    splits = [split_named(file.name) for file in files]
    names_give_splits = len(set(splits)) > 1 and not {"validation", "test"}.isdisjoint(splits)

    def rows() -> SplitRows:
        for file, split in zip(files, splits, strict=True):
            for record in read_records(file):
                if names_give_splits:
                    yield record, split or _split_of(record) or "train"
                else:  # files that are all of one split still need a part to validate on
                    yield record, None if split else _split_of(record)

    identity = digest([file_identity(file) for file in files], format)
    return CorpusTexts(", ".join(map(str, sources)), identity, format, rows, tuple(names))


def _sites_of(files: list[Path]) -> list[str]:
    folder = files[0].parent
    return list(dump.Corpus.open(folder).report["sites"]) if (folder / "corpus.json").exists() else []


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
    if any(entry.suffix.lower() in (".xml", ".7z") or entry.name == "dump.json" for entry in entries):
        return []
    return [entry for entry in entries if suffix_of(entry) in SUFFIXES and entry.suffix != ".json"]
