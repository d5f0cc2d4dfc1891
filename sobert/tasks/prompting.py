"""The paper's prompted baseline: an instruction model, local or at an OpenAI-compatible endpoint, names the label."""

import json
import os
import random
import re
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest
from typing import Any

import requests
import torch
from requests.adapters import HTTPAdapter, Retry
from tqdm.auto import tqdm
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from sobert.errors import InputError, first_line
from sobert.model.loading import cache_argument, load_config, load_for_inference
from sobert.records import Record
from sobert.tasks.classification import Classification, spelt_as
from sobert.tasks.metrics import class_scores
from sobert.tasks.reading import classifier_text
from sobert.text import WORD_JOINER

Messages = list[dict[str, str]]
Answerer = Callable[[Messages, list[str]], str]

SAMPLES = 250
KEY_VARIABLE = "SOBERT_API_KEY"
UNREADABLE = "(no label)"

_POST_CHARACTERS, _SHOT_CHARACTERS = 1500, 500
_TIMEOUT_SECONDS = 120
# The forms of chat models' control tokens, which a post must not be able to write.
_CONTROL = re.compile(r"<(?=\||/?s>|/?(?:start|end)_of_|[be]os>|extra_id_|\uff5c)|\[(?=/?INST\])")


def sample(examples: list[Record], size: int, seed: int) -> list[Record]:
    return random.Random(seed).sample(examples, min(size, len(examples)))


def prompted_scores(
    task: Classification, answer: Answerer, training: list[Record], examples: list[Record], shots: int, seed: int
) -> dict[str, Any]:
    """A reply that names no label counts as wrong."""
    labels, shuffled = task.labels_of(training), sample(training, len(training), seed)
    task.check_labels(labels, examples)
    labelled = list(zip(shuffled, spelt_as(labels, shuffled), strict=True))
    by_label = ([pair for pair in labelled if pair[1] == label] for label in labels)
    turns: Messages = []
    for example, label in list(filter(None, chain(*zip_longest(*by_label))))[:shots]:
        turns += [_asking(task, labels, example, _SHOT_CHARACTERS), {"role": "assistant", "content": label}]
    said = [
        label_in(answer([*turns, _asking(task, labels, example, _POST_CHARACTERS)], labels), labels)
        for example in tqdm(examples, desc=f"Prompting for {task.name}, {shots}-shot", delay=1)
    ]
    scores = class_scores(said, spelt_as(labels, examples), ignored=UNREADABLE)
    return {"examples": len(examples), "unreadable": said.count(UNREADABLE), **scores}


def _asking(task: Classification, labels: list[str], post: Record, most: int) -> dict[str, str]:
    text = classifier_text(post, notices=task.reading.get("notices", True))[:most]
    quoted = json.dumps(_CONTROL.sub(rf"\g<0>{WORD_JOINER}", text), ensure_ascii=False)
    choices = f"Answer with one of these labels and nothing else: {'; '.join(labels)}."
    return {"role": "user", "content": f"Here is a post, as a JSON string:\n{quoted}\n\n{task.question} {choices}"}


def label_in(reply: str, labels: Sequence[str]) -> str:
    """The first label that the reply names; of two that start together, the longer."""
    spelling = {label.casefold(): label for label in labels}
    pattern = "|".join(map(re.escape, sorted(spelling, key=len, reverse=True)))
    found = re.search(rf"(?<!\w)(?:{pattern})(?!\w)", reply.rpartition("</think>")[2].casefold())
    return spelling[found[0]] if found else UNREADABLE


def endpoint_answerer(model: str, endpoint: str) -> Answerer:
    """The key has a variable of its own, so that no other service's key is ever sent to `endpoint`."""
    url, session = endpoint.rstrip("/").removesuffix("/chat/completions") + "/chat/completions", requests.Session()
    retry = Retry(4, connect=1, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=None)
    session.mount(url, HTTPAdapter(max_retries=retry))
    if key := os.environ.get(KEY_VARIABLE):
        session.headers["Authorization"] = f"Bearer {key}"

    def answer(messages: Messages, labels: list[str]) -> str:
        try:
            body: dict[str, Any] = {"model": model, "messages": messages, "temperature": 0}
            response = session.post(url, json=body, timeout=_TIMEOUT_SECONDS)
            response.raise_for_status()
            return str(response.json()["choices"][0]["message"]["content"] or "")
        except (requests.RequestException, LookupError, TypeError) as error:
            raise InputError(
                f"{url} gave no chat completion ({first_line(error)}); check the address, the model's name, "
                f"and the key in {KEY_VARIABLE}."
            ) from error

    return answer


class LocalAnswerer:
    """Gives the label that the model finds likeliest a token, since small models seldom keep to a format."""

    def __init__(self, name: str) -> None:
        self.is_seq2seq = load_config(name).is_encoder_decoder
        self.model, self.tokenizer = load_for_inference(
            AutoModelForSeq2SeqLM if self.is_seq2seq else AutoModelForCausalLM, name
        )

    @torch.inference_mode()
    def __call__(self, messages: Messages, labels: list[str]) -> str:
        if self.tokenizer.chat_template:
            prompt = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        else:
            prompt = self.tokenizer("\n".join(turn["content"] for turn in messages) + "\n", verbose=False).input_ids
        endings = self.tokenizer(labels, add_special_tokens=False).input_ids
        if positions := getattr(self.model.config, "max_position_embeddings", None):
            prompt = prompt[max(map(len, endings)) - positions :]
        inputs = torch.tensor([prompt], device=self.model.device)
        # The prompt is read once, and each label goes on from it.
        if self.is_seq2seq:
            state = self.model.get_encoder()(inputs)
        else:
            state = self.model(inputs[:, :-1], use_cache=True, logits_to_keep=1)[cache_argument(self.model)]

        def loss(ending: list[int]) -> float:
            targets = inputs.new_tensor([ending])
            if self.is_seq2seq:
                return float(self.model(encoder_outputs=state, labels=targets).loss)
            logits = self.model(
                inputs.new_tensor([[prompt[-1], *ending[:-1]]]), **{cache_argument(self.model): state}
            ).logits
            state.crop(-len(ending))
            return float(torch.nn.functional.cross_entropy(logits[0].float(), targets[0]))

        return min(zip(map(loss, endings), labels, strict=True))[1]
