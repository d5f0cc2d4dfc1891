"""The model that a run starts from: a new SOBert, or any masked language model with our markers added."""

import hashlib
import math
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForMaskedLM, PreTrainedModel

from sobert.errors import InputError
from sobert.model.configuration import SOBertConfig
from sobert.model.heads import SOBertForMaskedLM
from sobert.model.loading import load_model, load_tokenizer
from sobert.model.sizes import padded_vocabulary, size_named
from sobert.model.tokenizer import add_markers
from sobert.storage import StrPath
from sobert.text import MARKERS

_NEIGHBOURS = (-1, 1, -2, 2)
_NEIGHBOUR_LOGIT = 16.0
_POSITION_AMPLITUDE = 2.0


def masking_tokenizer(name: StrPath) -> Any:
    """The tokenizer at `name`, with our markers."""
    tokenizer = load_tokenizer(name)
    if tokenizer.mask_token_id is None or tokenizer.pad_token_id is None or not tokenizer.is_fast:
        raise InputError(f"{name} has no fast tokenizer with mask and padding tokens; give a masked language model.")
    add_markers(tokenizer)
    return tokenizer


def new_model(size: str, tokenizer: Any, max_length: int, log_frequencies: np.ndarray) -> SOBertForMaskedLM:
    """A SOBert that starts as the corpus's unigram model, with some heads looking at neighbouring tokens."""
    config = SOBertConfig.for_size(
        size,
        vocab_size=padded_vocabulary(len(tokenizer)),
        max_position_embeddings=max(max_length, size_named(size).positions),
        pad_token_id=tokenizer.pad_token_id,
    )
    model: Any = SOBertForMaskedLM(config)
    with torch.no_grad():
        bias = model.get_output_embeddings().bias
        bias.fill_(2 * log_frequencies.min())  # the rows that pad the vocabulary are no tokens
        bias[: len(log_frequencies)] = torch.from_numpy(log_frequencies)
        for layer in model.bert.encoder.layer:
            # As in Megatron-LM, the residual stream's variance then does not grow with depth.
            for output in (layer.attention.output, layer.output):
                output.dense.weight /= math.sqrt(2 * config.num_hidden_layers)
        _look_at_neighbours(model)
    return model


def _look_at_neighbours(model: Any) -> None:
    """Start half of the heads attending to nearby tokens.

    With random position embeddings, masked-LM loss stays at the unigram model's until attention finds word order,
    which takes most of a small run. So one head's worth of the width holds sinusoids of the position, and a head's
    query rotates them by its offset. Only initial values change: the architecture stays MegatronBert's.
    """
    config, embeddings = model.config, model.bert.embeddings
    head = config.hidden_size // config.num_attention_heads
    frequencies = torch.logspace(math.log10(2.5), math.log10(math.pi / config.max_position_embeddings), head // 2)
    angles = torch.arange(config.max_position_embeddings)[:, None] * frequencies
    amplitude = _POSITION_AMPLITUDE * config.initializer_range
    embeddings.word_embeddings.weight[:, :head] = 0
    embeddings.token_type_embeddings.weight.zero_()
    embeddings.position_embeddings.weight.zero_()
    embeddings.position_embeddings.weight[:, :head] = amplitude * torch.stack([angles.cos(), angles.sin()], -1).flatten(
        1
    )

    position_power = amplitude**2 * head / 2
    variance = (position_power + config.initializer_range**2 * (config.hidden_size - head)) / config.hidden_size
    gain = math.sqrt(_NEIGHBOUR_LOGIT * math.sqrt(head) * variance / position_power)
    for layer in model.bert.encoder.layer:
        attention = layer.attention.self
        for number in range(config.num_attention_heads // 2):
            turn = frequencies * _NEIGHBOURS[number % len(_NEIGHBOURS)]
            rotations = torch.stack([turn.cos(), -turn.sin(), turn.sin(), turn.cos()], -1).view(-1, 2, 2)
            rows = slice(number * head, (number + 1) * head)
            attention.query.weight[rows, :head] = gain * torch.block_diag(*rotations)
            attention.key.weight[rows, :head] = gain * torch.eye(head)


def continued_model(name: StrPath, config: Any, tokenizer: Any) -> PreTrainedModel:
    """The masked language model at `name`. A new marker starts as the mean of the tokens that spelt it."""
    if isinstance(config, SOBertConfig):
        config.attention_probs_dropout_prob = 0.0
    model = load_model(AutoModelForMaskedLM, name, config, new_head=True, dtype=torch.float32)
    original = load_tokenizer(name)
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    output = model.get_output_embeddings()
    tables: set[Any] = {
        model.get_input_embeddings().weight,
        getattr(output, "weight", None),
        getattr(output, "bias", None),
    }
    with torch.no_grad():
        for marker in MARKERS:
            spelling = original.encode(marker, add_special_tokens=False)
            for table in tables - {None}:
                table[tokenizer.convert_tokens_to_ids(marker)] = table[spelling].mean(0)
    return model


def set_dropout(model: PreTrainedModel, probability: float) -> None:
    """For this run alone: the saved configuration keeps its dropout, which fine-tuning needs."""
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = probability


def fingerprint(model: PreTrainedModel) -> str:
    """Names a continued model by its embeddings, since its path may change or hold other weights later."""
    weights = model.get_input_embeddings().weight.detach()[:256].cpu().numpy()
    return f"{model.config.model_type} {hashlib.sha256(weights.tobytes()).hexdigest()[:12]}"
