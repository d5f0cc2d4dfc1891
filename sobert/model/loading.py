"""Open a user's model, from a folder or the Hub, running none of its code and failing with one clear line."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging as transformers_logging

from sobert.errors import InputError, first_line
from sobert.hardware import default_device
from sobert.model.configuration import MEGATRON_MODEL_TYPE, SOBertConfig
from sobert.saved import pinned
from sobert.storage import StrPath, may_be_hub_id

# RoBERTa and its kin number their positions from 2.
_POSITION_OFFSET = 2


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' bars, or its load report, which lists a new head as missing and only alarms."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    hook = transformers_logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        transformers_logging.set_tqdm_hook(hook)


@contextmanager
def _opening(name: StrPath, part: str) -> Iterator[StrPath]:
    """Yield what to give transformers for `name`, which may be `owner/model@revision`."""
    remedy, source = "give a model's folder or its name on the Hub.", pinned(name)
    if not Path(source).is_dir() and not may_be_hub_id(name):
        raise InputError(f"{name} is not a folder; {remedy}")
    try:
        with quietly():
            yield source
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError, UnpicklingError) as error:
        raise InputError(f"Cannot open the {part} of {name} ({first_line(error)}); {remedy}") from error


def save_model(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None, folder: Path, **options: Any) -> None:
    with quietly():
        model.save_pretrained(folder, **options)
        if tokenizer is not None:
            tokenizer.save_pretrained(folder)


def load_config(name: StrPath) -> PreTrainedConfig:
    """A MegatronBert checkpoint gets a `SOBertConfig`, so that it runs on the fast path."""
    with _opening(name, "configuration") as source:
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
        if config.model_type == MEGATRON_MODEL_TYPE:
            return SOBertConfig.from_pretrained(source)
        return config


def load_model(
    model_class: Any, name: StrPath, config: PreTrainedConfig | None = None, *, new_head: bool = False, **options: Any
) -> PreTrainedModel:
    """`model_class` is an Auto class or one of ours. Only a pooler may be missing or, with `new_head`, the head."""
    config = config or load_config(name)
    with _opening(name, "weights") as source:
        model, report = model_class.from_pretrained(
            source,
            config=config,
            trust_remote_code=False,
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
        )
    if source != name:  # an adapter records this, and the cache's path would mean nothing elsewhere
        model.name_or_path = name
    needed = f"{model.base_model_prefix}." if new_head else ""
    unloaded = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
    if lost := sorted(key for key in unloaded if key.startswith(needed) and "pooler" not in key):
        raise InputError(
            f"{name} lacks {len(lost)} weights that {type(model).__name__} needs, such as {lost[0]}; "
            "give a whole model of that kind."
        )
    return model


def load_for_inference(
    model_class: Any, name: StrPath, **options: Any
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """A whole model on the default device, and its tokenizer."""
    return load_model(model_class, name, **options).to(default_device()), load_tokenizer(name)


def load_tokenizer(name: StrPath) -> PreTrainedTokenizerBase:
    with _opening(name, "tokenizer") as source:
        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} has no tokenizer files; save the model's tokenizer beside it.")
    return tokenizer


def readable_length(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> int:
    """The most tokens that the model takes in one document."""
    positions = getattr(config, "max_position_embeddings", None) or 512
    if positions % 64 == _POSITION_OFFSET:
        positions -= _POSITION_OFFSET
    return min(positions, tokenizer.model_max_length)


def cache_argument(model: PreTrainedModel) -> str:
    """The name of a causal model's cache, which transformers changed within the versions that we support."""
    return "cache" if "cache" in inspect.signature(model.base_model.forward).parameters else "past_key_values"
