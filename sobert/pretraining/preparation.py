"""A corpus → its tokenizer and rows, in the cache. The first process to ask does the work and the others wait."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from sobert import __version__
from sobert.model.corpus_texts import CorpusTexts
from sobert.model.loading import load_tokenizer
from sobert.model.tokenizer import train_tokenizer
from sobert.pretraining import packing
from sobert.pretraining.packing import RowLayout, Rows
from sobert.storage import atomic_directory, cache_directory, digest


def _cached(kind: str, key: str, write: Callable[[Path], object]) -> Path:
    folder = cache_directory(kind) / digest(key, __version__)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with atomic_directory(folder) as partial:
                write(partial)
    return folder


def tokenizer_for(texts: CorpusTexts, vocab_size: int) -> Any:
    def write(folder: Path) -> None:
        train_tokenizer(texts, vocab_size=vocab_size).save_pretrained(folder)

    return load_tokenizer(_cached("tokenizers", digest(texts.identity, vocab_size), write))


def rows_for(texts: CorpusTexts, tokenizer: Any, layout: RowLayout) -> tuple[Rows, Rows]:
    """The training rows and the held-out rows."""
    key = digest(texts.identity, tokenizer.backend_tokenizer.to_str(), vars(layout), packing.FORMAT_VERSION)
    folder = _cached("rows", key, lambda partial: packing.write_rows(texts, tokenizer, layout, partial))
    return Rows(folder, "train"), Rows(folder, "validation")
