"""DOSA: a causal language model that names the section for a question, decoding through a trie of the labels."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from transformers import AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerBase

from sobert.dosa.decoding import LabelSearch
from sobert.dosa.docs import Docs
from sobert.dosa.question import Question
from sobert.dosa.trie import LabelTrie, TrieLogitsProcessor
from sobert.dosa.windows import Label, label_nodes
from sobert.errors import InputError
from sobert.hub import Pushable
from sobert.model.loading import load_for_inference, quietly, save_model
from sobert.saved import saved_folder
from sobert.storage import atomic_directory, public_name, read_manifest, write_manifest

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M"
LABELS_FILE = "labels.json"
FORMAT_VERSION = 2
PROMPT = "\nSection:"
MAX_LENGTH = 48
TOKEN_CHARACTERS = 50  # no token is longer, so the rest of a huge text need not be tokenized
_SETTINGS = ("prompt", "max_length", "titles_only", "base_model")


class DOSAModel(Pushable):
    """A language model, its tokenizer and the labels that it may generate. It reads `max_length` tokens of a text."""

    def __init__(
        self,
        language_model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        labels: Sequence[Label],
        *,
        prompt: str = PROMPT,
        max_length: int = MAX_LENGTH,
        titles_only: bool = False,
        base_model: str | None = None,
    ) -> None:
        self.language_model = language_model
        self.tokenizer = tokenizer
        self.labels = list(labels)
        self.prompt = prompt
        self.max_length = max_length
        self.titles_only = titles_only
        self.base_model = base_model
        self.trie = LabelTrie.from_labels([label.text for label in self.labels], tokenizer, prompt)
        self._search = LabelSearch(language_model, self.trie)

    def __repr__(self) -> str:
        return f"DOSAModel({self.base_model!r}, {len(self.labels)} labels)"

    @classmethod
    def from_docs(cls, docs: Docs, model: str | Path = DEFAULT_MODEL, *, depth: int = 2) -> Self:
        """An untuned model with the labels of `docs`: the paper's constrained decoding alone."""
        labels = list(dict.fromkeys(label_nodes(docs, depth)))
        language_model, tokenizer = load_for_inference(AutoModelForCausalLM, model, dtype=torch.float32)
        return cls(language_model, tokenizer, labels, base_model=public_name(model))

    @classmethod
    def from_pretrained(cls, name: str | Path, **hub_options: Any) -> Self:
        """Open a folder from `save_pretrained`, or the same on the Hub."""
        folder = saved_folder(name, LABELS_FILE, **hub_options)
        stored = read_manifest(folder / LABELS_FILE, kind="dosa-model", version=FORMAT_VERSION)
        labels = [Label(**label) for label in stored["labels"]]
        language_model, tokenizer = load_for_inference(AutoModelForCausalLM, folder)
        settings = {key: stored[key] for key in _SETTINGS if key in stored}  # format 1 has only the first two
        return cls(language_model, tokenizer, labels, **settings)

    def save_pretrained(self, folder: str | Path) -> None:
        """Write an ordinary causal LM folder, with the labels beside the weights."""
        with atomic_directory(folder, marker=LABELS_FILE) as partial:
            save_model(self.language_model, self.tokenizer, partial)
            labels = [vars(label) for label in self.labels]
            fields: dict[str, Any] = {**{key: getattr(self, key) for key in _SETTINGS}, "labels": labels}
            write_manifest(partial / LABELS_FILE, kind="dosa-model", version=FORMAT_VERSION, **fields)

    def logits_processor(self) -> TrieLogitsProcessor:
        """For calling `language_model.generate` yourself, on prompts from `encode`."""
        return TrieLogitsProcessor(self.trie)

    def text_of(self, question: Question) -> str:
        """What to give the model. One that learned from titles does worse when a body follows."""
        return question.title if self.titles_only and question.title else question.text

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's prompt: its first tokens, then the cue after which a label follows."""
        options = {"add_special_tokens": False, "split_special_tokens": True}
        squeezed = [" ".join(text.split())[: self.max_length * TOKEN_CHARACTERS] for text in texts]
        rows = self.tokenizer(squeezed, truncation=True, max_length=self.max_length, **options)["input_ids"]
        cue = self.tokenizer(self.prompt, **options)["input_ids"]
        start = [token for token in self.tokenizer("")["input_ids"] if token == self.tokenizer.bos_token_id][:1]
        return [start + row + cue for row in rows]

    def rank(self, text: str, top_k: int = 20) -> list[tuple[Label, float]]:
        """Exactly the likeliest labels, each once, with their probabilities, which sum to 1 over all labels."""
        if top_k < 1:
            raise InputError(f"top_k is {top_k}; give 1 or more")
        (prompt,) = self.encode([text])
        return [(self.labels[label], math.exp(score)) for label, score in self._search.best(prompt, top_k)]

    def generate(self, text: str, *, constrained: bool = True) -> str:
        """The label by greedy decoding. Without the constraint it is whatever the model writes, and may not exist."""
        prompt = torch.tensor(self.encode([text]), device=self.language_model.device)
        end = self.trie.eos_token_id
        with quietly():
            output = self.language_model.generate(
                prompt,
                attention_mask=torch.ones_like(prompt),
                logits_processor=[self.logits_processor()] if constrained else [],
                max_new_tokens=self.trie.depth,
                do_sample=False,
                repetition_penalty=1.0,
                eos_token_id=end,
                pad_token_id=end,
            )
        written = self.tokenizer.decode(output[0, prompt.shape[1] :], skip_special_tokens=True)
        return written.strip().partition("\n")[0]
