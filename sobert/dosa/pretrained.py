"""Hugging Face models, opened without their code or pickles and without the libraries' own chatter."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging as transformers_logging

from sobert.errors import InputError, first_line
from sobert.hardware import default_device


@contextmanager
def quietly() -> Iterator[None]:
    verbosity, had_bars = transformers_logging.get_verbosity(), transformers_logging.is_progress_bar_enabled()
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if had_bars:
            transformers_logging.enable_progress_bar()


def load_model(auto_class: Any, name: str | Path, **options: Any) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    try:
        with quietly():
            model, report = auto_class.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False, output_loading_info=True, **options
            )
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError, SafetensorError) as error:
        remedy = "give a model folder or a Hub id with safetensors weights"
        raise InputError(f"{name}: cannot load the model ({first_line(error)}); {remedy}") from error
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"{name}: has no weights for {missing[0]}; give a model that {auto_class.__name__} opens")
    return model.to(default_device()).eval(), tokenizer


def save_model(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    with quietly():
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
