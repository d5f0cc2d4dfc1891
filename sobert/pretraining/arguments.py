"""A run's options, and how its batch in tokens becomes rows, devices and accumulation."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import TrainingArguments

from sobert.errors import InputError
from sobert.hardware import precision_arguments
from sobert.model.configuration import SOBertConfig
from sobert.model.sizes import size_named
from sobert.pretraining.budget import CONTINUED, RECIPES, default_tokens, preset_fields
from sobert.pretraining.packing import RowLayout, Rows
from sobert.training import training_arguments

# Tokens in one forward pass: enough to keep the device busy. On a GPU, activations may take a quarter of its memory.
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 4_096, 65_536
_ACTIVATION_BYTES = 40  # a token, a layer and a unit of width, in mixed precision
# Beyond this many passes over a small corpus, a model gains little and starts to memorise it.
_MOST_EPOCHS = 40
_SHORTEST_DOCUMENT, _PAPER_LENGTH = 8, 2_048


@dataclass
class PretrainingArguments(TrainingArguments):
    """`TrainingArguments` and the fields below. `pretrain` and its command take them all."""

    tokens_per_step: int = field(default=524_288, metadata={"help": "The batch, over all devices and accumulation."})
    max_length: int | None = field(default=None, metadata={"help": "Longer documents are split. Default: the model's."})
    mask_probability: float = field(default=0.15, metadata={"help": "The share of tokens to predict."})
    vocab_size: int | None = field(default=None, metadata={"help": "Of a new tokenizer. Default: the size's."})
    dropout: float = field(default=0.0, metadata={"help": "Hidden dropout while a SOBert pretrains."})
    eval_tokens: int | None = field(default=None, metadata={"help": "The most that one evaluation reads."})
    compile_layers: bool | None = field(default=None, metadata={"help": "torch.compile. Default: on for CUDA."})
    peak_tflops: float | None = field(default=None, metadata={"help": "A device's peak, for MFU. Default: measured."})

    def __post_init__(self) -> None:
        if not 0 < self.mask_probability <= 1 or not 0 <= self.dropout < 1:
            raise InputError("mask_probability and dropout are shares; give numbers between 0 and 1.")
        if self.tokens_per_step < 1 or (self.max_length is not None and self.max_length < _SHORTEST_DOCUMENT):
            raise InputError(f"Give a tokens_per_step of 1 or more and a max_length of {_SHORTEST_DOCUMENT} or more.")
        super().__post_init__()


def pretraining_arguments(
    out: str, size: str | None, preset: str | None, given: Mapping[str, Any]
) -> PretrainingArguments:
    """`size` is None for a model that is pretrained already."""
    recipe = RECIPES[size] if size and size_named(size) else CONTINUED
    defaults = {
        "output_dir": out,
        "learning_rate": recipe.learning_rate,
        "tokens_per_step": recipe.tokens_per_step,
        "adam_beta2": 0.98,
        "adam_epsilon": 1e-6,
        "weight_decay": 0.01,
        "warmup_steps": 0.05,
        "eval_strategy": "steps",
        "save_total_limit": 2,
        "ddp_find_unused_parameters": False,
        **precision_arguments(),
        **preset_fields(preset),
    }
    if "num_train_epochs" in given:
        defaults.pop("max_steps", None)
    # The rows come shuffled and masked, and a non-finite loss must be seen, not averaged away.
    fixed = {"train_sampling_strategy": "sequential", "remove_unused_columns": False, "logging_nan_inf_filter": False}
    for name in [*fixed, "output_dir", "auto_find_batch_size", "resume_from_checkpoint", "ignore_data_skip"]:
        if name in given:
            raise InputError(f"Pretraining sets `{name}` itself; leave it out.")
    # Masking is far quicker than a step, and a worker that SIGTERM kills would end the run before it has saved.
    in_process = {
        "dataloader_num_workers": 0,
        "dataloader_prefetch_factor": None,
        "dataloader_persistent_workers": False,
    }
    return training_arguments(PretrainingArguments, defaults | fixed, {**given, **in_process})


def device_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def batch_tokens(config: Any, device: torch.device) -> int:
    """How many tokens of this model one device takes at a time."""
    if device.type != "cuda":
        return _CPU_BATCH_TOKENS
    activation_bytes = _ACTIVATION_BYTES * config.num_hidden_layers * config.hidden_size
    usable = torch.cuda.get_device_properties(device).total_memory // 4
    return min(_GPU_BATCH_TOKENS, usable // activation_bytes)


def row_layout(args: PretrainingArguments, config: Any, limit: int | None) -> RowLayout:
    """`limit` is the length that a continued model reads."""
    max_length = args.max_length or min(limit or config.max_position_embeddings, _PAPER_LENGTH)
    if limit and max_length > limit:
        raise InputError(f"max_length is {max_length:,} and the model reads {limit:,} tokens; lower it.")
    # Other architectures let packed documents attend to each other, so their rows are padded batches.
    if isinstance(config, SOBertConfig):
        return RowLayout(max_length, row_tokens=max_length, packed=True)
    device_tokens = min(batch_tokens(config, args.device) // 2, args.tokens_per_step // device_count())
    return RowLayout(max_length, row_tokens=max(max_length, 2 ** int(math.log2(max(device_tokens, 1)))), packed=False)


def plan_steps(
    args: PretrainingArguments, given: Mapping[str, Any], rows: Rows, size: str | None, config: Any
) -> dict[str, Any]:
    """The fields that depend on the corpus, the model and the devices, less those that the user gave."""
    row_tokens = rows.layout.row_tokens
    # Padded rows differ in length, so a batch of several would be mostly padding.
    most_tokens = batch_tokens(config, args.device) if rows.layout.packed else row_tokens
    batch, accumulation = _split_step(args, given, row_tokens, most_tokens)
    step_rows = batch * accumulation * device_count()
    if args.max_steps > 0:
        steps = args.max_steps
    elif "num_train_epochs" in given or size is None:
        steps = math.ceil(given.get("num_train_epochs", 1) * len(rows) / step_rows)
    else:
        steps = math.ceil(min(default_tokens(size) / row_tokens, _MOST_EPOCHS * len(rows)) / step_rows)
    if steps < 1:
        raise InputError("The run has no steps; give a max_steps or num_train_epochs above 0.")
    interval = min(math.ceil(steps / 10), 1000)
    defaults = {
        "per_device_eval_batch_size": batch,
        "logging_steps": min(math.ceil(steps / 20), 50),
        "eval_steps": interval,
        "save_steps": interval,
        "eval_tokens": min(16 * step_rows * row_tokens, 4_000_000),
    }
    return {
        **defaults,
        **{name: value for name, value in given.items() if value is not None},
        "per_device_train_batch_size": batch,
        "gradient_accumulation_steps": accumulation,
        "tokens_per_step": step_rows * row_tokens,
        "max_length": rows.layout.max_length,
        "max_steps": steps,
    }


def _split_step(
    args: PretrainingArguments, given: Mapping[str, Any], row_tokens: int, most_tokens: int
) -> tuple[int, int]:
    """The rows in one device's batch, and the batches in a step."""
    batch, accumulation = given.get("per_device_train_batch_size"), given.get("gradient_accumulation_steps")
    if batch and accumulation and "tokens_per_step" not in given:
        return batch, accumulation
    device_rows = math.ceil(max(1, round(args.tokens_per_step / row_tokens)) / device_count())
    if not batch:
        divisors = (rows for rows in range(max(1, most_tokens // row_tokens), 0, -1) if device_rows % rows == 0)
        batch = max(1, device_rows // accumulation) if accumulation else next(divisors)
    accumulation = accumulation or max(1, device_rows // batch)
    if batch * accumulation != device_rows and "tokens_per_step" in given:
        raise InputError(
            f"A step of {args.tokens_per_step:,} tokens is {device_rows} rows of {row_tokens:,} a device, not "
            f"{accumulation} batches of {batch}; change tokens_per_step, or leave the batch size and accumulation out."
        )
    return batch, accumulation
