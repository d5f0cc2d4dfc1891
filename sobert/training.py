"""What every training run shares: its arguments, and a `Trainer` that keeps standard output clean."""

import dataclasses
import difflib
import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from tqdm.auto import tqdm
from transformers import PrinterCallback, ProgressCallback, Trainer, TrainerCallback
from transformers.trainer import TRAINING_ARGS_NAME

from sobert.errors import InputError, first_line
from sobert.model.loading import quietly

logger = logging.getLogger(__name__)
Arguments = TypeVar("Arguments")

_UNPRINTED = frozenset({"total_flos", "epoch"})
_UNPRINTED_ENDINGS = ("_runtime", "samples_per_second", "steps_per_second")


def training_arguments(cls: type[Arguments], defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Arguments:
    """`cls`, a `TrainingArguments` class, from our defaults and the user's overrides."""
    known = [field.name for field in dataclasses.fields(cls) if field.init]  # type: ignore[arg-type]
    for name in overrides:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            remedy = f"did you mean `{close[0]}`?" if close else f"see the fields of {cls.__name__}."
            raise InputError(f"`{name}` is not a training option; {remedy}")
    if overrides.get("push_to_hub"):  # the Trainer would upload its working folder, and never the finished model
        raise InputError("`push_to_hub` is not supported; upload the finished folder with `hf upload`.")
    values = {"report_to": "none", "disable_tqdm": False, **defaults, **overrides}
    if overrides.get("fp16") and "bf16" not in overrides:
        values["bf16"] = False
    try:
        return cls(**values)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"The training options are not valid: {first_line(error)}") from error


class _Bar(ProgressCallback):
    """The stock bar, less its log lines, which go to standard output."""

    def on_prediction_step(self, *args: Any, **kwargs: Any) -> None:
        pass

    on_log = on_prediction_step


class _LogLines(TrainerCallback):
    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **kwargs: Any) -> None:
        shown = {
            name: f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
            for name, value in logs.items()
            if isinstance(value, int | float) and name not in _UNPRINTED and not name.endswith(_UNPRINTED_ENDINGS)
        }
        if state.is_world_process_zero and shown:
            with tqdm.external_write_mode(sys.stderr):
                logger.info("step %d: %s", state.global_step, ", ".join(f"{k} {v}" for k, v in shown.items()))


class QuietTrainer(Trainer):
    """Reports on standard error only, and leaves no pickle (which would hold local paths) in a model folder."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.remove_callback(PrinterCallback)
        if self.pop_callback(ProgressCallback):
            self.add_callback(_Bar)
        self.add_callback(_LogLines)

    def _save(self, output_dir: str | None = None, state_dict: dict[str, Any] | None = None) -> None:
        with quietly():
            super()._save(output_dir, state_dict)
        if self.args.should_save:
            Path(output_dir or self.args.output_dir, TRAINING_ARGS_NAME).unlink(missing_ok=True)
