"""Open a user's model, from a folder or the Hub, running none of its code and failing with one clear line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging as transformers_logging

from sobert.errors import InputError, first_line
from sobert.model.configuration import MEGATRON_MODEL_TYPE, SOBertConfig
from sobert.storage import StrPath

# RoBERTa and its kin number their positions from 2.
_POSITION_OFFSET = 2


@contextmanager
def _opening(name: StrPath, part: str) -> Iterator[None]:
    path = Path(name)
    looks_local = path.is_absolute() or str(name).startswith(".") or len(path.parts) > 2 or path.exists()
    if looks_local and not path.is_dir():
        raise InputError(f"{name} is not a folder; give a model's folder or its name on the Hub.")
    # The load report lists a new head as missing, which is the point of fine-tuning and only alarms.
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"Cannot open the {part} of {name} ({first_line(error)}); give a model's folder or its name on the Hub."
        ) from error
    finally:
        transformers_logging.set_verbosity(verbosity)


def load_config(name: StrPath, **fields: Any) -> PreTrainedConfig:
    """A MegatronBert checkpoint gets a `SOBertConfig`, so that it runs on the fast path."""
    with _opening(name, "configuration"):
        config = AutoConfig.from_pretrained(name, trust_remote_code=False, **fields)
        if config.model_type == MEGATRON_MODEL_TYPE:
            return SOBertConfig.from_pretrained(name, **fields)
        return config


def load_model(model_class: Any, name: StrPath, config: PreTrainedConfig | None = None, **options: Any) -> PreTrainedModel:
    """`model_class` is an Auto class or one of ours. A new head is fine; an encoder with missing layers is not."""
    config = config or load_config(name)
    with _opening(name, "weights"):
        model, report = model_class.from_pretrained(
            name, config=config, trust_remote_code=False, output_loading_info=True, **options
        )
    if lost := sorted(key for key in report["missing_keys"] if ".layer" in f".{key}" and "head" not in key):
        raise InputError(f"{name} lacks {len(lost)} encoder weights, such as {lost[0]}; copy or download it again.")
    return model


def load_tokenizer(name: StrPath) -> PreTrainedTokenizerBase:
    with _opening(name, "tokenizer"):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} has no tokenizer files; save the model's tokenizer beside it.")
    return tokenizer


def readable_length(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> int:
    """The most tokens that the model takes in one document."""
    positions = getattr(config, "max_position_embeddings", None) or 512
    if positions % 64 == _POSITION_OFFSET:
        positions -= _POSITION_OFFSET
    return min(positions, tokenizer.model_max_length)
