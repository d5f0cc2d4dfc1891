"""Find what was saved, on disk or on the Hub: a model's or an aligner's folder, the task that it names, or data."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from sobert.errors import InputError, first_line
from sobert.storage import StrPath, may_be_hub_id

MANIFEST = "sobert.json"
HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")
# Neither uploaded nor downloaded: pickles and code, which we never run, and other frameworks' copies of the weights.
FOREIGN_FILES = (
    *("*.bin", "*.pt", "*.pth", "*.pkl", "*.pickle", "*.ckpt", "*.joblib", "*.py"),
    *("*.h5", "*.msgpack", "*.onnx", "*.ot"),
)

_DATA_FILES = ("*.parquet", "*.jsonl", "*.jsonl.gz", "*.csv", "*.csv.gz", "*.tsv")
_REMEDY = "give a folder that sobert wrote, or its id on the Hub."


def saved_folder(name: StrPath, marker: str = MANIFEST, **hub_options: Any) -> Path:
    """The folder `name`, or the Hub repository `name` or `name@revision`, which must hold the file `marker`.

    `hub_options` are `revision`, `token`, `cache_dir`, `local_files_only` and `force_download`.
    """
    _check_options(hub_options)
    folder = Path(name).expanduser()
    if (folder / marker).is_file():
        return folder
    if folder.exists():
        if marker == MANIFEST:
            raise InputError(
                f"{name} is not fine-tuned for a task (it has no {MANIFEST}); "
                "give a folder that `sobert finetune` wrote, or its id on the Hub."
            )
        raise InputError(f"{name} has no {marker}; {_REMEDY}")
    if not is_repository(name):
        raise InputError(f"{name}: no such folder; {_REMEDY}")
    return hub_snapshot(str(name), marker, ignore_patterns=list(FOREIGN_FILES), **hub_options)


def saved_task(name: StrPath, **hub_options: Any) -> str:
    path = saved_folder(name, **hub_options) / MANIFEST
    try:
        return str(json.loads(path.read_bytes())["task"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged: it names no task; restore it, or fine-tune again.") from None


def saved_data(name: Any, **hub_options: Any) -> Any:
    """For a data set on the Hub, its one data file, or else its folder. Anything else is returned as it is."""
    _check_options(hub_options)
    if not is_repository(name) or Path(name.lower()).suffix in (".gz", ".7z", ".xml", ".txt", ".json"):
        return name
    if any(Path(name.lower()).match(pattern) for pattern in _DATA_FILES):
        return name  # a mistyped path
    folder = hub_snapshot(name, None, repo_type="dataset", allow_patterns=[*_DATA_FILES, "corpus.json"], **hub_options)
    files = [file for pattern in _DATA_FILES for file in folder.rglob(pattern)]
    if not files:
        raise InputError(f"The data set {name} has no Parquet, JSON Lines or CSV file; give another.")
    if (folder / "corpus.json").exists():
        return folder
    parents = {file.parent for file in files}
    return files[0] if len(files) == 1 else parents.pop() if len(parents) == 1 else folder


def pinned(name: StrPath) -> StrPath:
    """`name` for transformers' loaders, which do not know the form `owner/model@revision`."""
    if is_repository(name) and "@" in str(name):
        return hub_snapshot(str(name), None, ignore_patterns=list(FOREIGN_FILES))
    return name


def is_repository(name: Any) -> bool:
    """Whether `name` is nothing on disk and has the form `owner/name` or `owner/name@revision`."""
    if not isinstance(name, str) or Path(name).exists():
        return False
    repo_id = name.partition("@")[0]
    return "/" in repo_id and may_be_hub_id(repo_id)


def hub_snapshot(name: str, marker: str | None, **options: Any) -> Path:
    """The cached copy of a repository. `options` are `snapshot_download`'s."""
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils import tqdm

    class SlowDownloadsBar(tqdm):
        def __init__(self, *args: Any, **settings: Any) -> None:
            super().__init__(*args, **settings | {"delay": 2, "leave": False})

    repo_id, _, revision = name.partition("@")
    options["revision"] = options.get("revision") or revision or None
    download = partial(snapshot_download, repo_id, tqdm_class=SlowDownloadsBar, **options)
    try:
        # The marker first, so that a wrong id does not fetch a whole model.
        if not marker or Path(download(allow_patterns=[marker]), marker).is_file():
            return Path(download())
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{repo_id} has no revision {options['revision']}; give a branch, tag or commit.") from error
    except errors.RepositoryNotFoundError as error:
        raise InputError(
            f"{name} is neither on disk nor on the Hub for you; check the name, and for a private repository "
            "run `hf auth login` or set HF_TOKEN."
        ) from error
    except errors.LocalEntryNotFoundError as error:
        raise InputError(
            f"{name} is neither on disk nor in the cache, and the Hub is out of reach or switched off; "
            "check the name, or go online once to download it."
        ) from error
    except Exception as error:  # the Hub's client has no common base for its errors
        raise InputError(f"Cannot download {name} ({first_line(error)}); try again, or give a folder.") from error
    raise InputError(f"{name} on the Hub has no {marker}; {_REMEDY}")


def _check_options(hub_options: dict[str, Any]) -> None:
    if unknown := [name for name in hub_options if name not in HUB_OPTIONS]:
        raise InputError(f"`{unknown[0]}` is not an option here; those of the Hub are {', '.join(HUB_OPTIONS)}.")
