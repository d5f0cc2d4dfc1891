"""Which files of a saved model, aligner or tokenizer go to the Hub, and in what form."""

import json
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

from sobert.errors import InputError
from sobert.hub.cards import CARD
from sobert.hub.model_cards import ADAPTER, PRETRAINING, model_card
from sobert.hub.privacy import is_local, public_settings
from sobert.hub.upload import OWN_FOLDERS, Contents
from sobert.saved import FOREIGN_FILES, MANIFEST
from sobert.storage import may_be_hub_id, written_files

# What makes a folder each kind of artefact, in the order of testing.
_MARKERS = {
    MANIFEST: "model",
    "labels.json": "DOSA model",
    PRETRAINING: "pretrained model",
    "config.json": "model",
    "tokenizer_config.json": "tokenizer",
}
_SETTINGS = (MANIFEST, PRETRAINING, ADAPTER, "config.json", "tokenizer_config.json", "generation_config.json")
# In a folder that does not list what we wrote, these are the model's. The rest may be anything of the user's.
_MODEL_FILES = (
    *(*_SETTINGS, "*.safetensors", "*.safetensors.index.json", "tokenizer.json", "special_tokens_map.json"),
    *("added_tokens.json", "vocab.json", "vocab.txt", "merges.txt", "*.model", "chat_template.jinja"),
    *("labels.json", "docs.json", "loss.png"),
)
# A trainer's state holds paths, and its checkpoints hold pickles.
_KEPT_BACK = (*FOREIGN_FILES, ".*", "*/.*", "*checkpoint-*/*", "runs/*", "*trainer_state.json", CARD, f"*/{CARD}")
_REPLACES = ("*.safetensors", "*.safetensors.index.json", f"*{ADAPTER}", MANIFEST, PRETRAINING, "labels.json")


def folder_contents(folder: Path, base_model: str | None) -> Contents:
    marker = next((name for name in _MARKERS if (folder / name).is_file()), None)
    if marker is None:
        raise InputError(f"{folder} holds no model, aligner, tokenizer or corpus; give a folder that sobert wrote.")
    if base_model is not None and not may_be_hub_id(base_model):
        raise InputError(f"The base model {base_model} is not an id on the Hub; upload it, and give its OWNER/NAME.")
    found = (file for part in OWN_FOLDERS for file in (folder / part).glob("*") if _matches(file.name, _MODEL_FILES))
    names = written_files(folder) or [file.relative_to(folder).as_posix() for file in found]
    files: dict[str, Path | bytes] = {
        name: folder / name for name in sorted(names) if not _matches(name, _KEPT_BACK) and (folder / name).is_file()
    }
    settings = {
        name: _settings(folder / name, base_model if "/" not in name or name.endswith(ADAPTER) else None)
        for name in files
        if Path(name).name in _SETTINGS
    }
    files |= {name: (json.dumps(fields, indent=2) + "\n").encode() for name, fields in settings.items()}

    if marker == PRETRAINING and not settings[marker].get("metrics"):
        raise InputError(f"The run in {folder} is not finished; resume it, or give one of its checkpoints.")
    is_aligner = settings.get(MANIFEST, {}).get("task") == "alignment"
    kind = "aligner" if is_aligner else "adapter" if ADAPTER in files else _MARKERS[marker]
    if kind not in ("tokenizer", "aligner") and not any(name.endswith(".safetensors") for name in files):
        raise InputError(f"{folder} has no safetensors weights; load the model and call its save_pretrained.")
    card = partial(model_card, kind, folder, settings, list(files))
    return Contents(kind, files, card, () if kind == "tokenizer" else _REPLACES, is_part=kind == "tokenizer")


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _settings(file: Path, base_model: str | None) -> dict[str, Any]:
    try:
        fields = dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged ({error}); restore it, or save the model again.") from None
    if file.name == ADAPTER:
        fields["base_model_name_or_path"] = base = base_model or fields.get("base_model_name_or_path")
        if not base or is_local(base):
            raise InputError(
                f"This adapter needs its base model, {base}, which is not on the Hub; "
                "upload that and give its id as base_model (--base-model), or merge the adapter."
            )
    elif base_model and file.name in (MANIFEST, PRETRAINING):
        fields["base_model"] = base_model
    return public_settings(fields)
