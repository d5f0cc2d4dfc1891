"""The file in which a fine-tuned model or an aligner names its task. Imports nothing heavy."""

import json
from pathlib import Path
from typing import Any

from sobert.errors import InputError, first_line
from sobert.storage import StrPath, may_be_hub_id

MANIFEST = "sobert.json"


def manifest_path(model: StrPath) -> Path:
    """For a folder or a Hub id."""
    remedy = "give a folder that `sobert finetune` wrote, or such a model's name on the Hub."
    if Path(model, MANIFEST).is_file():
        return Path(model, MANIFEST)
    if Path(model).exists():
        raise InputError(f"{model} is not fine-tuned for a task (it has no {MANIFEST}); {remedy}")
    if not may_be_hub_id(model) or "/" not in str(model):
        raise InputError(f"{model} does not exist; {remedy}")
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(str(model), MANIFEST))
    except Exception as error:  # the Hub's client has a class for each cause, with no base in common
        raise InputError(f"{model} is no folder, and the Hub says: {first_line(error)}; {remedy}") from error


def task_of(model: StrPath) -> Any:
    """The module of the task that `model` was made for."""
    from sobert import tasks

    path = manifest_path(model)
    try:
        return getattr(tasks, json.loads(path.read_bytes())["task"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} names no task that this sobert has; restore the file, or upgrade sobert.") from None
