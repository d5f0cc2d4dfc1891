"""Train the byte-level BPE tokenizer, and teach our markers to any other."""

import heapq
import logging
import random
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from sobert.errors import InputError
from sobert.hub import push_to_hub
from sobert.model.corpus_texts import open_corpus
from sobert.model.sizes import PAPER_VOCABULARY
from sobert.storage import StrPath, atomic_directory, check_output_directory, written_files
from sobert.text import CLS, CONTROL_TOKENS, MARKER, MARKERS, MASK, PAD, SEP

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
SAMPLE_CHARACTERS = 300_000_000
_TEXTS_MEASURED = 1000
_FILE = "tokenizer.json"
SMALLEST_VOCABULARY = 256 + len(CONTROL_TOKENS) + len(MARKERS)

# Unlike GPT-2's pattern, a word keeps the `.` or `_` before it and punctuation keeps the line ends after it, which
# suits code. Runs are capped, since BPE is quadratic in a piece's length and posts hold hashes and base64.
_PIECE = "|".join(
    [
        r"'(?:[sdmt]|ll|ve|re)(?!\p{L})",
        r"[ ._]?[\p{L}\p{M}]{1,64}",
        r" ?\p{N}{1,4}",
        r" ?[^\s\p{L}\p{M}\p{N}]{1,64}\n{0,4}",
        r"\s{1,128}(?!\S)",
        r"\s{1,128}",
    ]
)


def train_tokenizer(
    corpus: Any,
    out: StrPath | None = None,
    *,
    vocab_size: int = PAPER_VOCABULARY,
    sample_characters: int = SAMPLE_CHARACTERS,
    max_length: int = 2048,
    seed: int = 0,
    format: str | None = None,
) -> PreTrainedTokenizerFast:
    """Train on a seeded sample of the corpus's training texts. A small corpus is used whole, and may give fewer tokens.

    `corpus` is a `Dataset`, a list of texts, or the path of a corpus or a dump, or a data set on the Hub.
    """
    if vocab_size < SMALLEST_VOCABULARY:
        raise InputError(
            f"vocab_size {vocab_size} cannot hold the bytes and markers; use {SMALLEST_VOCABULARY} or more."
        )
    if out is not None:
        is_earlier_tokenizer = set(written_files(Path(out))) == {_FILE, "tokenizer_config.json"}
        check_output_directory(out, _FILE if is_earlier_tokenizer else None)
    texts = open_corpus(corpus, format)
    unseen: list[str] = []
    sample = _sample(_training_texts(texts, unseen), sample_characters, seed)
    if not sample:
        sample, unseen = _sample((text for text, _ in texts), sample_characters, seed), []
    if not sample:
        raise InputError(f"{texts.name} holds no text; give a corpus with a `text` column, or a dump.")
    logger.info("Training a tokenizer on %s texts", f"{len(sample):,}")

    backend = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(_PIECE), "isolated"), as_bytes])
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size - len(MARKERS),
        min_frequency=2,
        # A word carries its leading space, so the mask that stands for one must take that space too.
        special_tokens=[AddedToken(token, lstrip=token == MASK, special=True) for token in CONTROL_TOKENS],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(map(MARKER.split, sample), trainer)
    backend.post_processor = processors.Sequence(
        [
            processors.ByteLevel(add_prefix_space=False, trim_offsets=True),
            processors.TemplateProcessing(
                single=f"{CLS} $A {SEP}",
                pair=f"{CLS} $A {SEP} $B {SEP}",
                special_tokens=[(token, backend.token_to_id(token)) for token in (CLS, SEP)],
            ),
        ]
    )
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=PAD,
        cls_token=CLS,
        sep_token=SEP,
        mask_token=MASK,
        model_max_length=max_length,
        model_input_names=["input_ids", "attention_mask"],
        clean_up_tokenization_spaces=False,
    )
    add_markers(tokenizer)
    # transformers keeps this in tokenizer_config.json, where the card finds it.
    tokenizer.init_kwargs["sobert_training"] = {
        "version": FORMAT_VERSION,
        "tokens": len(tokenizer),
        "training_data": {"from": list(texts.sources) or None, "texts": len(sample)},
        "validation": _density(tokenizer, unseen),
    }
    # A subclass would write its own name into the folder, which transformers alone could then not open.
    tokenizer.push_to_hub = partial(push_to_hub, tokenizer)
    if out is not None:
        with atomic_directory(out, _FILE) as folder:
            tokenizer.save_pretrained(folder)
    return tokenizer


def add_markers(tokenizer: PreTrainedTokenizerBase) -> None:
    """Make each marker one token. They are not special tokens, so decoding keeps them."""
    tokenizer.add_tokens([AddedToken(marker, normalized=False, special=False) for marker in MARKERS])


def _training_texts(texts: Iterable[tuple[str, bool]], unseen: list[str]) -> Iterator[str]:
    """Some of the held-out texts go to `unseen`."""
    for text, held_out in texts:
        if not held_out:
            yield text
        elif len(unseen) < _TEXTS_MEASURED:
            unseen.append(text)


def _density(tokenizer: PreTrainedTokenizerFast, texts: list[str]) -> dict[str, Any]:
    encodings = tokenizer.backend_tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    size = sum(len(text.encode()) for text in texts)
    return {"texts": len(texts), "bytes_a_token": size / sum(map(len, encodings))} if texts else {}


def _sample(texts: Iterable[str], characters: int, seed: int) -> list[str]:
    """A uniform sample of at most `characters`, in one pass: the texts that draw the highest numbers."""
    draw = random.Random(seed).random
    kept: list[tuple[float, str]] = []
    size, bar = 0, 0.0
    for text in texts:
        if (number := draw()) > bar:
            heapq.heappush(kept, (number, text))
            size += len(text)
            while size > characters and len(kept) > 1:
                bar, dropped = heapq.heappop(kept)
                size -= len(dropped)
    return [text for _, text in kept]
