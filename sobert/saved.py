"""Find the folder of a fine-tuned model or an aligner, on disk or on the Hub, and the task that it names."""

import json
from pathlib import Path

from sobert.errors import InputError
from sobert.storage import StrPath, may_be_hub_id

MANIFEST = "sobert.json"
_REMEDY = "give a folder that `sobert finetune` wrote, or its id on the Hub."


def saved_folder(name: StrPath) -> Path:
    folder = Path(name).expanduser()
    if (folder / MANIFEST).is_file():
        return folder
    if folder.exists():
        raise InputError(f"{name} is not fine-tuned for a task (it has no {MANIFEST}); {_REMEDY}")
    if not may_be_hub_id(name) or "/" not in str(name):
        raise InputError(f"{name}: no such folder; {_REMEDY}")
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        hf_hub_download(str(name), MANIFEST)  # so that a wrong id does not fetch a whole model
        return Path(snapshot_download(str(name), allow_patterns=["*.json", "*.safetensors", "*.txt", "*.model"]))
    except Exception as error:  # the Hub's client has no common base for its errors
        raise InputError(
            f"{name}: no such folder, and the Hub did not give it ({type(error).__name__}); {_REMEDY}"
        ) from error


def saved_task(name: StrPath) -> str:
    path = saved_folder(name) / MANIFEST
    try:
        return str(json.loads(path.read_bytes())["task"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged: it names no task; restore it, or fine-tune again.") from None
