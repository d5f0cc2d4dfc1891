"""A corpus → its tokenizer and rows, in the cache. The first process to ask does the work and the others wait."""

from typing import Any

from sobert import __version__
from sobert.model.corpus_texts import CorpusTexts
from sobert.model.loading import load_tokenizer
from sobert.model.tokenizer import train_tokenizer
from sobert.pretraining.packing import FORMAT_VERSION, RowLayout, Rows, write_rows
from sobert.storage import cache_directory, digest, making


def tokenizer_for(texts: CorpusTexts, vocab_size: int) -> Any:
    entry = cache_directory("tokenizers") / digest(texts.identity, vocab_size, __version__)
    with making(entry) as folder:
        if folder:
            train_tokenizer(texts, vocab_size=vocab_size).save_pretrained(folder)
    return load_tokenizer(entry)


def rows_for(texts: CorpusTexts, tokenizer: Any, layout: RowLayout) -> tuple[Rows, Rows]:
    """The training rows and the held-out rows."""
    key = digest(texts.identity, tokenizer.backend_tokenizer.to_str(), vars(layout), FORMAT_VERSION, __version__)
    entry = cache_directory("rows") / key
    with making(entry) as folder:
        if folder:
            write_rows(texts, tokenizer, layout, folder)
    return Rows(entry, "train"), Rows(entry, "validation")
