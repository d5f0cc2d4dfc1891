"""DOSA: a causal language model that names the section for a question, decoding through a trie of the labels."""

import inspect
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerBase

from sobert.dosa.docs import Docs
from sobert.dosa.trie import LabelTrie, TrieLogitsProcessor
from sobert.dosa.windows import Label, label_nodes
from sobert.errors import InputError
from sobert.model.loading import load_for_inference, save_model
from sobert.storage import atomic_directory, read_manifest, write_manifest

DEFAULT_MODEL = "distilbert/distilgpt2"
LABELS_FILE = "labels.json"
FORMAT_VERSION = 1
PROMPT = "\nSection:"
MAX_LENGTH = 64
MIN_BEAMS = 10


class DOSAModel:
    """A language model, its tokenizer and the labels that it may generate. It reads `max_length` tokens of a text."""

    def __init__(
        self,
        language_model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        labels: Sequence[Label],
        *,
        prompt: str = PROMPT,
        max_length: int = MAX_LENGTH,
    ) -> None:
        self.language_model = language_model
        self.tokenizer = tokenizer
        self.labels = list(labels)
        self.prompt = prompt
        self.max_length = max_length
        self.trie = LabelTrie.from_labels([label.text for label in self.labels], tokenizer, prompt)

    @classmethod
    def from_docs(cls, docs: Docs, model: str | Path = DEFAULT_MODEL, *, depth: int = 2) -> Self:
        """An untuned model with the labels of `docs`: the paper's constrained decoding alone."""
        labels = list(dict.fromkeys(label_nodes(docs, depth)))
        language_model, tokenizer = load_for_inference(AutoModelForCausalLM, model, dtype=torch.float32)
        return cls(language_model, tokenizer, labels)

    @classmethod
    def from_pretrained(cls, folder: str | Path) -> Self:
        stored = read_manifest(Path(folder) / LABELS_FILE, kind="dosa-model", version=FORMAT_VERSION)
        labels = [Label(**label) for label in stored["labels"]]
        language_model, tokenizer = load_for_inference(AutoModelForCausalLM, folder)
        return cls(language_model, tokenizer, labels, prompt=stored["prompt"], max_length=stored["max_length"])

    def save_pretrained(self, folder: str | Path) -> None:
        """Write an ordinary causal LM folder, with the labels beside the weights."""
        with atomic_directory(folder, marker=LABELS_FILE) as partial:
            save_model(self.language_model, self.tokenizer, partial)
            labels = [vars(label) for label in self.labels]
            fields: dict[str, Any] = {"prompt": self.prompt, "max_length": self.max_length, "labels": labels}
            write_manifest(partial / LABELS_FILE, kind="dosa-model", version=FORMAT_VERSION, **fields)

    def logits_processor(self) -> TrieLogitsProcessor:
        """For calling `language_model.generate` yourself, on prompts from `encode`."""
        return TrieLogitsProcessor(self.trie)

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's prompt: its first tokens, then the cue after which a label follows."""
        options = {"add_special_tokens": False, "split_special_tokens": True}
        squeezed = [" ".join(text.split()) for text in texts]
        rows = self.tokenizer(squeezed, truncation=True, max_length=self.max_length, **options)["input_ids"]
        cue = self.tokenizer(self.prompt, **options)["input_ids"]
        start = [token for token in self.tokenizer("")["input_ids"] if token == self.tokenizer.bos_token_id][:1]
        return [start + row + cue for row in rows]

    @torch.inference_mode()
    def rank(self, text: str, top_k: int = 20) -> list[tuple[Label, float]]:
        """The likeliest labels, each once, with their probabilities, which sum to 1 over all labels.

        A beam search through the trie. The text is read once, each step chooses among the allowed tokens alone, and
        a beam ends as soon as one label is left below it.
        """
        if top_k < 1:
            raise InputError(f"top_k is {top_k}; give 1 or more")
        device = self.language_model.device
        trie = self.trie.to(device)
        inputs, cache = torch.tensor(self.encode([text]), device=device), None
        nodes, totals = inputs.new_zeros(1), torch.zeros(1, device=device)
        # transformers renamed this argument within the versions that we support.
        renamed = "cache" in inspect.signature(self.language_model.forward).parameters
        cache_name = "cache" if renamed else "past_key_values"
        found: list[tuple[float, int]] = []
        while len(nodes):
            output = self.language_model(input_ids=inputs, use_cache=True, logits_to_keep=1, **{cache_name: cache})
            rows, tokens, children = trie.edges(nodes)
            logits = output.logits[rows, -1, tokens].float()
            logits -= torch.zeros_like(totals).scatter_reduce(0, rows, logits, "amax", include_self=False)[rows]
            scores = totals[rows] + logits - torch.zeros_like(totals).index_add(0, rows, logits.exp()).log()[rows]

            labels = trie.only_label[children]
            ended = labels >= 0
            found += zip(scores[ended].tolist(), labels[ended].tolist(), strict=True)
            found = sorted(found, reverse=True)[:top_k]
            # A score only falls, so a beam below the last of a full ranking cannot enter it.
            floor = found[-1][0] if len(found) == top_k else -torch.inf
            alive = (~ended & (scores > floor)).nonzero()[:, 0]
            alive = alive[scores[alive].argsort(descending=True)[: max(top_k, MIN_BEAMS)]]
            nodes, totals, inputs, cache = children[alive], scores[alive], tokens[alive, None], output[cache_name]
            if len(alive):
                cache.reorder_cache(rows[alive])
        return [(self.labels[label], min(math.exp(score), 1.0)) for score, label in found]
