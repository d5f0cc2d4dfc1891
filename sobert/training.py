"""What every training run shares: its arguments, and a `Trainer` that keeps standard output clean."""

import atexit
import dataclasses
import difflib
import gc
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import torch
from tqdm.auto import tqdm
from transformers import PrinterCallback, ProgressCallback, Trainer, TrainerCallback
from transformers.trainer import TRAINING_ARGS_NAME

from sobert.errors import InputError, first_line
from sobert.model.loading import quietly
from sobert.storage import StrPath, atomic_directory, is_first_process

logger = logging.getLogger(__name__)
# accelerate imports DeepSpeed wherever it is installed, even for a run that does not use it.
logging.getLogger("DeepSpeed").addFilter(lambda record: "Setting accelerator to CPU" not in record.getMessage())
Arguments = TypeVar("Arguments")

_UNSUPPORTED = {
    # The Trainer would upload its working folder, and never the finished model.
    "push_to_hub": "use --push-to-hub REPO, or the result's push_to_hub().",
    "label_smoothing_factor": "leave it out.",
}
_LEAST = {
    "seed": 0,
    "data_seed": 0,
    "learning_rate": 0,
    "per_device_train_batch_size": 1,
    "per_device_eval_batch_size": 1,
    "gradient_accumulation_steps": 1,
}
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
        if name in _UNSUPPORTED and overrides[name]:
            raise InputError(f"`{name}` is not supported; {_UNSUPPORTED[name]}")
        if name in _LEAST and overrides[name] is not None and not overrides[name] >= _LEAST[name]:
            raise InputError(f"`{name}` is {overrides[name]}; give {_LEAST[name]} or more.")
    if overrides.get("deepspeed") and not find_spec("deepspeed"):
        raise InputError('DeepSpeed is not installed; run `pip install ".[deepspeed]"` in the clone of sobert.')
    values = {"report_to": "none", "disable_tqdm": False, **defaults, **overrides}
    if overrides.get("fp16") and "bf16" not in overrides:
        values["bf16"] = False
    with _checking_options():
        return cls(**values)


@contextmanager
def _checking_options() -> Iterator[None]:
    """transformers refuses a wrong option, or one whose package is absent, with errors of many kinds."""
    try:
        yield
    except (InputError, torch.OutOfMemoryError):
        raise
    except (TypeError, ValueError, ImportError, RuntimeError) as error:
        raise InputError(f"The training options cannot be used: {first_line(error)}") from error


@contextmanager
def output_directory(out: StrPath, marker: str) -> Iterator[Path]:
    """`atomic_directory` for the first of a launcher's processes. What the others write is thrown away."""
    with atomic_directory(out, marker) if is_first_process() else TemporaryDirectory() as folder:
        yield Path(folder)


@atexit.register
def _leave_process_group() -> None:
    # Otherwise gloo's threads may still be freeing tensors when Python ends, which aborts a finished run.
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
        gc.collect()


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

    def __init__(self, model: Any, args: Any, *parts: Any, **options: Any) -> None:
        # Several GPUs take a launcher. DataParallel cannot split a packed row, and would mis-scale our losses.
        args._n_gpu = min(args.n_gpu, 1)
        with _checking_options():
            super().__init__(model, args, *parts, **options)
        if args.fsdp and not self.is_fsdp_enabled:  # accelerate would quietly run without it
            raise InputError("FSDP needs GPUs and a launcher; start with torchrun, or leave it out.")
        self.remove_callback(PrinterCallback)
        if self.pop_callback(ProgressCallback):
            self.add_callback(_Bar)
        self.add_callback(_LogLines)

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        with _checking_options():
            return super().create_optimizer(*args, **kwargs)

    def train(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().train(*args, **kwargs)
        finally:  # so that an error starts on a line of its own
            for callback in self.callback_handler.callbacks:
                if isinstance(callback, _Bar) and callback.training_bar is not None:
                    callback.training_bar.close()

    def _load_from_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        with quietly():  # it would report tied weights, which are stored once, as missing
            super()._load_from_checkpoint(*args, **kwargs)

    def _save(self, output_dir: str | None = None, state_dict: dict[str, Any] | None = None) -> None:
        with quietly():
            super()._save(output_dir, state_dict)
        if self.args.should_save:
            Path(output_dir or self.args.output_dir, TRAINING_ARGS_NAME).unlink(missing_ok=True)
