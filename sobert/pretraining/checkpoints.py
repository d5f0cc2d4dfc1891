"""A run's folder: whose it is, and checkpoints that are whole or absent."""

import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers.trainer_utils import get_last_checkpoint, rotate_checkpoints

from sobert.errors import InputError
from sobert.storage import check_output_directory, read_manifest, write_manifest

FORMAT_VERSION = 1
MANIFEST = "pretraining.json"

# On CPU ranks, transformers 5.17 loads the optimiser onto `cpu:0`, a place that torch.load does not know.
torch.serialization.register_package(
    15, lambda storage: None, lambda storage, place: storage if place.startswith("cpu:") else None
)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.staging = path / ".saving"
        """Everything is written here first, then renamed into place."""

    def manifest(self) -> dict[str, Any] | None:
        """That of the run in the folder, if any. A folder that holds anything else is refused."""
        if (self.path / MANIFEST).exists():
            return read_manifest(self.path / MANIFEST, "pretraining", FORMAT_VERSION)
        check_output_directory(self.path, MANIFEST, in_place=True)
        return None

    def check_is_same_run(self, settings: dict[str, Any]) -> None:
        manifest = self.manifest()
        if not manifest or not (manifest["metrics"] or self.last_checkpoint()):
            return  # a run that failed before its first save left nothing to protect
        earlier = manifest["settings"]
        if changed := [name for name in earlier if name in settings and earlier[name] != settings[name]]:
            name = changed[0]
            raise InputError(
                f"{self.path} holds another run ({name} is {earlier[name]} there and {settings[name]} here); "
                "give a new folder, or the same options to resume."
            )

    def record(self, run: dict[str, Any], metrics: dict[str, Any] | None = None) -> None:
        """`run` holds the `settings` and where the model comes from. `metrics` marks the run as finished."""
        write_manifest(self.path / MANIFEST, "pretraining", FORMAT_VERSION, **run, metrics=metrics)

    def last_checkpoint(self) -> str | None:
        return get_last_checkpoint(str(self.path))

    def clear_staging(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)

    def publish(self) -> None:
        """Move what is staged into the folder. `config.json` goes last, since it makes the folder look like a model."""
        for staged in sorted(self.staging.iterdir(), key=lambda entry: entry.name == "config.json"):
            target = self.path / staged.name
            if target.is_dir():
                shutil.rmtree(target)
            staged.replace(target)
        self.staging.rmdir()

    def keep_latest(self, count: int | None, best: str | None) -> None:
        rotate_checkpoints(str(self.path), save_total_limit=count, best_model_checkpoint=best)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """An event that SIGTERM or Ctrl-C sets, in place of ending the process. A second Ctrl-C interrupts at once."""
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def request_stop(number: int, frame: Any) -> None:
        if requested.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        requested.set()

    previous = {number: signal.signal(number, request_stop) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
