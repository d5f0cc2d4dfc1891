"""Matching by meaning: a sentence encoder's vectors for the passages of each node."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from torch.nn.utils.rnn import pad_sequence
from tqdm.auto import tqdm
from transformers import AutoModel

from sobert.dosa.docs import Docs
from sobert.dosa.lexical import Scores
from sobert.dosa.windows import split_sentences
from sobert.errors import InputError, first_line
from sobert.hardware import has_native_bf16
from sobert.model.loading import load_for_inference, save_model
from sobert.pretraining.packing import like_length_rows
from sobert.storage import atomic_file, cache_directory, digest, file_identity

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
VECTORS_FILE = "passages.safetensors"
ENCODER_FOLDER = "encoder"
PASSAGES_VERSION = 1  # raise it when passages are cut differently, so that cached vectors are made again
PASSAGE_WORDS = 40
PASSAGE_TOKENS = 80
QUESTION_TOKENS = 128
#: Each node gets its first passage, and later ones for as long as the site stays within this many.
PASSAGE_BUDGET = 12_000
BATCH_TOKENS = 2048


class Encoder:
    """Mean-pooled unit vectors from any encoder that was trained for them."""

    def __init__(self, name: str | Path) -> None:
        self.model, self.tokenizer = load_for_inference(AutoModel, name, dtype=torch.float32)
        files = [file_identity(file) for file in sorted(Path(name).glob("*.*"))]
        self.identity = digest(str(name), getattr(self.model.config, "_commit_hash", None), files)

    @torch.inference_mode()
    def embed(self, texts: Sequence[str], max_length: int, *, indexing: bool = False) -> Scores:
        """Questions stay in fp32, so that an answer does not depend on the rest of its batch."""
        rows = self.tokenizer(list(texts), truncation=True, max_length=max_length, split_special_tokens=True)
        lengths = np.array([len(row) for row in rows["input_ids"]])
        vectors = np.empty((len(texts), self.model.config.hidden_size), np.float32)
        device = self.model.device
        progress = tqdm(
            desc="Indexing docs (once)",
            total=int(lengths.sum()),
            unit="token",
            unit_scale=True,
            disable=not indexing,
            mininterval=1,
        )
        with progress, torch.autocast(device.type, torch.bfloat16) if indexing and has_native_bf16() else nullcontext():
            for batch in like_length_rows(lengths.tolist(), BATCH_TOKENS):
                ids = pad_sequence([torch.tensor(rows["input_ids"][row]) for row in batch], batch_first=True)
                mask = (torch.arange(ids.shape[1]) < torch.from_numpy(lengths[batch, None])).long().to(device)
                hidden = self.model(input_ids=ids.to(device), attention_mask=mask).last_hidden_state.float()
                vectors[batch] = torch.nn.functional.normalize((hidden * mask[..., None]).sum(1)).cpu().numpy()
                progress.update(int(lengths[batch].sum()))
        return vectors


class DenseIndex:
    """`vectors[i]` belongs to the node `owners[i]`. They are kept in half precision."""

    def __init__(self, encoder: Encoder, vectors: NDArray[np.float16], owners: NDArray[np.int32], size: int) -> None:
        self.encoder = encoder
        self.vectors = vectors.astype(np.float32)
        self.owners = owners
        self.size = size
        centre = self.vectors.mean(0)
        self.usual_cosine = centre @ centre
        self.topic = centre / np.sqrt(self.usual_cosine)
        self.topical = self.vectors @ self.topic
        self.remaining_lengths = _remaining_length(self.topical)

    @classmethod
    def from_docs(cls, docs: Docs, model: str | Path | None = None) -> Self:
        encoder = Encoder(model or DEFAULT_ENCODER)
        name = digest(PASSAGES_VERSION, docs.fingerprint, encoder.identity)
        cached = cache_directory("docs", "vectors") / f"{name}.safetensors"
        if cached.exists():
            return cls._read(encoder, cached, docs)
        owners, passages = zip(*cut_passages(docs), strict=True)
        vectors = encoder.embed(passages, PASSAGE_TOKENS, indexing=True).astype(np.float16)
        index = cls(encoder, vectors, np.array(owners, np.int32), len(docs))
        index._write(cached)
        return index

    @classmethod
    def from_pretrained(cls, folder: Path, docs: Docs) -> Self:
        return cls._read(Encoder(folder / ENCODER_FOLDER), folder / VECTORS_FILE, docs)

    def save_pretrained(self, folder: Path) -> None:
        save_model(self.encoder.model, self.encoder.tokenizer, folder / ENCODER_FOLDER)
        self._write(folder / VECTORS_FILE)

    def score(self, texts: Sequence[str]) -> Iterator[tuple[Scores, float]]:
        """For each text, its cosine to each node's nearest passage, and its nearness to the site.

        The cosines leave out the direction that all passages share, the site's topic, which tells no node from
        another. Nearness keeps it: it is how far the best cosine lies above that of two passages drawn at random.
        """
        for vector in self.encoder.embed(texts, QUESTION_TOKENS):
            whole, topical = self.vectors @ vector, vector @ self.topic
            cosines = (whole - topical * self.topical) / (_remaining_length(topical) * self.remaining_lengths)
            scores = np.zeros(self.size, np.float32)
            np.maximum.at(scores, self.owners, cosines)
            yield scores, float(whole.max() - self.usual_cosine)

    @classmethod
    def _read(cls, encoder: Encoder, file: Path, docs: Docs) -> Self:
        try:
            stored = load_file(file)
        except (OSError, SafetensorError) as error:
            raise InputError(f"{file}: cannot be read ({first_line(error)}); delete it and index again") from None
        return cls(encoder, stored["vectors"], stored["owners"], len(docs))

    def _write(self, file: Path) -> None:
        with atomic_file(file) as partial:
            save_file({"vectors": self.vectors.astype(np.float16), "owners": self.owners}, partial)


def _remaining_length(removed: Scores) -> Scores:
    """The length of a unit vector once a component of this size is taken out."""
    return np.sqrt(np.maximum(1 - removed**2, 0.01))


def cut_passages(docs: Docs) -> list[tuple[int, str]]:
    """(node, text) for runs of whole sentences, each under its last two headings. Release notes get none."""
    passages = []
    for index, node in enumerate(docs):
        if docs.release_notes[index] and node.kind != "page":
            continue
        sentences = split_sentences(node)
        if node.kind in ("page", "section"):
            heading = ": ".join(docs.headings(index)[-2:])
        else:
            heading, sentences = node.title, sentences[1:]  # the signature is mostly punctuation
        runs: list[list[str]] = [[]]
        for sentence in sentences:
            if len(runs[-1]) >= PASSAGE_WORDS:
                runs.append([])
            runs[-1] += sentence.split()[: 2 * PASSAGE_WORDS]
        passages += [(place, index, f"{heading}. {' '.join(run)}") for place, run in enumerate(runs)]
    kept = max(PASSAGE_BUDGET, sum(place == 0 for place, _, _ in passages))
    return [(index, text) for _, index, text in sorted(passages)[:kept]]
