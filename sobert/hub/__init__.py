"""Publish anything that sobert makes on the Hugging Face Hub: private at first, with a card, and nothing personal."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sobert.errors import InputError

if TYPE_CHECKING:
    from huggingface_hub import CommitInfo

    from sobert.hub.upload import Contents

__all__ = ["Pushable", "push_to_hub"]


def push_to_hub(
    artefact: Any,
    repo_id: str,
    *,
    private: bool = True,
    token: str | bool | None = None,
    revision: str | None = None,
    commit_message: str | None = None,
    commit_description: str | None = None,
    create_pr: bool = False,
    base_model: str | None = None,
    tags: Sequence[str] = (),
) -> "CommitInfo":
    """Upload `artefact` and its card in one commit, whose URL is returned.

    Args:
        artefact: A folder or a data file that sobert wrote, a `Dataset`, or anything with `save_pretrained`.
        repo_id: `owner/name`, or `name` for your own account.
        private: For a new repository. One that exists keeps its visibility.
        token: By default the one from `hf auth login` or `HF_TOKEN`.
        revision: The branch to commit to, which is made if need be.
        commit_message: The commit's summary.
        commit_description: The rest of its message.
        create_pr: Open a pull request in place of committing.
        base_model: The Hub id of the model that this one was tuned from, if that was a local folder.
        tags: More tags for the card.
    """
    from sobert.dump.cache import scratch_directory
    from sobert.hub.upload import Repository

    repository = Repository(repo_id, token)
    with scratch_directory() as staging:
        if hasattr(artefact, "save_pretrained"):
            artefact.save_pretrained(staging / "saved")
            artefact = staging / "saved"
        contents = _contents(artefact, staging, base_model)
        return repository.commit(contents, private, revision, commit_message, commit_description, create_pr, tags)


class Pushable:
    """Gives `push_to_hub` to a class that has `save_pretrained(folder)` or is a path."""

    def push_to_hub(self, repo_id: str, **options: Any) -> "CommitInfo":
        """Upload to a private repository, with a card. The options are those of `sobert.push_to_hub`."""
        return push_to_hub(self, repo_id, **options)


def _contents(artefact: Any, staging: Path, base_model: str | None) -> "Contents":
    from sobert.hub import data, models

    if not isinstance(artefact, str | os.PathLike):
        return data.dataset_contents(artefact, staging)
    path = Path(artefact).expanduser()
    if not path.exists():
        raise InputError(f"{artefact} does not exist; give a folder or a data file that sobert wrote.")
    if path.is_file():
        return data.file_contents(path, staging)
    if (path / "corpus.json").is_file():
        return data.corpus_contents(path, staging)
    return models.folder_contents(path, base_model)
