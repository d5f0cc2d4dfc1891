"""Tokenize a corpus once and arrange it into rows on disk, which training maps into memory.

A split is three flat arrays: its tokens in row order, where each document ends, and where each row ends.
"""

import bisect
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from tqdm.auto import tqdm

from sobert.errors import InputError
from sobert.model.corpus_texts import CorpusTexts
from sobert.storage import read_manifest, write_manifest

FORMAT_VERSION = 1
MANIFEST = "rows.json"
SPLITS = ("train", "validation")

# Rows are filled from this many documents at a time, which bounds memory and still leaves under 1% unused.
_DOCUMENTS_AT_ONCE = 8192
_TEXTS_AT_ONCE = 512


@dataclass(frozen=True)
class RowLayout:
    max_length: int
    """Of a document. A longer text is split."""
    row_tokens: int
    packed: bool
    """A row is documents end to end; otherwise it is documents of like length, each padded to the longest."""


def best_fit_rows(lengths: Sequence[int], capacity: int) -> list[list[int]]:
    """Best-fit decreasing: each document, longest first, joins the fullest row that has room for it."""
    rows: list[list[int]] = []
    room: list[tuple[int, int]] = []
    for document in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        at = bisect.bisect_left(room, (lengths[document], 0))
        if at == len(room):
            free, row = capacity, len(rows)
            rows.append([])
        else:
            free, row = room.pop(at)
        rows[row].append(document)
        bisect.insort(room, (free - lengths[document], row))
    return rows


def like_length_rows(lengths: Sequence[int], capacity: int) -> list[list[int]]:
    """Groups of documents of like length that fit `capacity` once padded to their longest."""
    rows: list[list[int]] = []
    for document in sorted(range(len(lengths)), key=lambda i: -lengths[i]):
        if rows and (len(rows[-1]) + 1) * lengths[rows[-1][0]] <= capacity:
            rows[-1].append(document)
        else:
            rows.append([document])
    return rows


class _SplitWriter:
    def __init__(self, stem: Path, layout: RowLayout, vocabulary: int, files: ExitStack) -> None:
        self.layout = layout
        self.tokens, self.document_ends, self.row_ends = (
            files.enter_context(open(stem.with_suffix(suffix), "wb"))  # noqa: SIM115
            for suffix in (".tokens", ".documents", ".rows")
        )
        self.counts = np.zeros(vocabulary, np.int64)
        self.totals = {"tokens": 0, "documents": 0, "rows": 0}
        self.content = hashlib.sha256()
        self.waiting: list[np.ndarray] = []

    def add(self, document: np.ndarray) -> None:
        self.waiting.append(document)
        if len(self.waiting) == _DOCUMENTS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        if not self.waiting:
            return
        arrange = best_fit_rows if self.layout.packed else like_length_rows
        rows = arrange([len(document) for document in self.waiting], self.layout.row_tokens)
        documents = [self.waiting[index] for row in rows for index in row]
        tokens = np.concatenate(documents)
        self.tokens.write(tokens.tobytes())
        self.document_ends.write(_ends(map(len, documents), self.totals["tokens"]))
        self.row_ends.write(_ends(map(len, rows), self.totals["documents"]))
        self.content.update(tokens.tobytes())
        self.counts += np.bincount(tokens, minlength=len(self.counts))
        for name, count in {"tokens": len(tokens), "documents": len(documents), "rows": len(rows)}.items():
            self.totals[name] += count
        self.waiting = []


def _ends(sizes: Iterator[int], start: int) -> bytes:
    return (start + np.fromiter(sizes, np.int64).cumsum()).astype("<i8").tobytes()


def _documents(texts: CorpusTexts, tokenizer: Any, max_length: int, dtype: str) -> Iterator[tuple[np.ndarray, bool]]:
    """Each text between the tokenizer's own start and end tokens, a long one cut into equal parts."""
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.no_truncation()
    backend.no_padding()
    backend.encode_special_tokens = True  # a post that mentions `<mask>` or `</s>` stays text
    probe = backend.encode("a")
    inside = [at for at, special in enumerate(probe.special_tokens_mask) if not special]
    opening, closing = np.array(probe.ids[: inside[0]], dtype), np.array(probe.ids[inside[-1] + 1 :], dtype)
    room = max_length - len(opening) - len(closing)

    stream = iter(tqdm(texts, desc="Tokenizing", delay=1, unit=" texts", unit_scale=True, mininterval=1))
    while batch := list(islice(stream, _TEXTS_AT_ONCE)):
        encodings = backend.encode_batch_fast([text for text, _ in batch], add_special_tokens=False)
        for encoding, (_, held_out) in zip(encodings, batch, strict=True):
            ids = np.array(encoding.ids, dtype)
            for part in np.array_split(ids, -(-len(ids) // room)) if len(ids) else ():
                yield np.concatenate([opening, part, closing]), held_out


def write_rows(texts: CorpusTexts, tokenizer: Any, layout: RowLayout, folder: Path) -> None:
    dtype = "<u2" if len(tokenizer) <= 2**16 else "<u4"
    with ExitStack() as files:
        train, validation = writers = [_SplitWriter(folder / split, layout, len(tokenizer), files) for split in SPLITS]
        for document, held_out in _documents(texts, tokenizer, layout.max_length, dtype):
            (validation if held_out else train).add(document)
        for writer in writers:
            writer.flush()
    for split, writer in zip(SPLITS, writers, strict=True):
        if not writer.totals["rows"]:
            raise InputError(
                f"{texts.name} has no {split} text; give a corpus of two threads or more, with some in each split."
            )
    np.save(folder / "counts.npy", train.counts)
    splits = {
        split: writer.totals | {"content": writer.content.hexdigest()[:24]}
        for split, writer in zip(SPLITS, writers, strict=True)
    }
    write_manifest(folder / MANIFEST, "rows", FORMAT_VERSION, dtype=dtype, layout=vars(layout), splits=splits)


class Rows:
    """One split of a folder that `write_rows` filled."""

    def __init__(self, folder: Path, split: str) -> None:
        manifest = read_manifest(folder / MANIFEST, "rows", FORMAT_VERSION)
        self.folder, self.split = folder, split
        self.layout = RowLayout(**manifest["layout"])
        self.summary: dict[str, Any] = manifest["splits"][split]
        self._tokens, self._document_ends, self._row_ends = (
            np.memmap(folder / f"{split}.{suffix}", dtype, "r", shape=self.summary[suffix])
            for suffix, dtype in [("tokens", manifest["dtype"]), ("documents", "<i8"), ("rows", "<i8")]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # A loader's worker process maps the files itself; pickling the arrays would copy them.
        return type(self), (self.folder, self.split)

    def __len__(self) -> int:
        return len(self._row_ends)

    def __getitem__(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The row's tokens, and the lengths of its documents."""
        first = self._row_ends[row - 1] if row else 0
        start = self._document_ends[first - 1] if first else 0
        ends = np.array(self._document_ends[first : self._row_ends[row]])
        return np.array(self._tokens[start : ends[-1]], np.int64), np.diff(ends, prepend=start)

    def unigram_log_probabilities(self, unpredicted: Sequence[int]) -> np.ndarray:
        """Of each token in the training split, with add-one smoothing."""
        counts = np.load(self.folder / "counts.npy")
        counts[list(unpredicted)] = 0
        return np.log((counts + 1) / (counts + 1).sum())
