"""One commit to a repository on the Hub."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi, errors, get_token
from huggingface_hub.utils import validate_repo_id

from sobert.errors import InputError, first_line
from sobert.hub.cards import CARD, Card

logger = logging.getLogger(__name__)

OWN_FOLDERS = ("", "encoder", "model")
"""Where our artefacts keep files. Any other folder of a repository is its owner's."""


@dataclass(frozen=True)
class Contents:
    """What one artefact puts in a repository."""

    name: str
    files: dict[str, Path | bytes]
    card: Callable[[str], Card]
    """From the repository's id."""
    replaces: tuple[str, ...] = ()
    """Patterns of an earlier upload's files that would be misread as part of this one."""
    repo_type: str = "model"
    is_part: bool = False
    """A tokenizer, which leaves the card of a model beside it alone."""


class Repository:
    """`name` is a repository's id, or `id@branch`."""

    def __init__(self, name: str, token: str | bool | None = None) -> None:
        self.id, _, self._branch = str(name).partition("@")
        self._api = HfApi(token=token, library_name="sobert")
        with self._explained():
            validate_repo_id(self.id)
            if not (isinstance(token, str) or get_token()):
                raise errors.LocalTokenNotFoundError

    def check_token(self) -> None:
        """Ask the Hub, without changing anything there."""
        with self._explained():
            account = self._api.whoami()
        if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
            raise InputError(f"Your token cannot write to {self.id}; run `hf auth login` with one that can.")

    def commit(
        self,
        contents: Contents,
        private: bool,
        revision: str | None,
        message: str | None,
        description: str | None,
        create_pr: bool,
        tags: Sequence[str],
    ) -> CommitInfo:
        revision = revision or self._branch or None
        with self._explained():
            # To the Hub, None means the owner's default, which is public.
            url = self._api.create_repo(
                self.id, repo_type=contents.repo_type, private=private is not False, exist_ok=True
            )
        card = contents.card(url.repo_id).tagged([tags] if isinstance(tags, str) else tags or ())
        place: dict[str, Any] = {"repo_id": url.repo_id, "repo_type": contents.repo_type}
        with self._explained():
            if revision and not revision.startswith("refs/pr/"):
                self._api.create_branch(**place, branch=revision, exist_ok=True)
            earlier = self._api.list_repo_files(**place, revision=revision)
            files = dict(contents.files)
            if not (contents.is_part and CARD in earlier and any(name.endswith(".safetensors") for name in earlier)):
                files[CARD] = card.render(self._card_text(place, revision) if CARD in earlier else "").encode()
            ours = (name for name in earlier if name not in files and name.rpartition("/")[0] in OWN_FOLDERS)
            stale = [name for name in ours if any(fnmatch(name, old) for old in contents.replaces)]
            if stale:
                logger.info("Replacing an earlier upload's %s", ", ".join(stale))
            if private is not False and self._api.repo_info(**place).private is False:
                logger.warning("%s is public already, and stays so", url.repo_id)
            commit = self._api.create_commit(
                **place,
                operations=[*map(CommitOperationDelete, stale), *(CommitOperationAdd(*f) for f in files.items())],
                commit_message=message or f"Upload {contents.name}",
                commit_description=description,
                revision=revision,
                create_pr=create_pr,
            )
        logger.info("Uploaded the %s: %s", contents.name, commit.pr_url or commit.commit_url)
        return commit

    def _card_text(self, place: dict[str, Any], revision: str | None) -> str:
        # In the user's cache, a snapshot of the card alone would become what offline mode takes for the repository.
        with TemporaryDirectory() as cache:
            file = self._api.hf_hub_download(**place, filename=CARD, revision=revision, cache_dir=cache)
            return Path(file).read_text("utf-8")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        login = "run `hf auth login`, or set HF_TOKEN, with a token that may write there."
        try:
            yield
        except errors.HFValidationError as error:
            raise InputError(f"{self.id!r} is not a repository's name; give OWNER/NAME.") from error
        except errors.LocalTokenNotFoundError as error:
            raise InputError(f"Uploading to {self.id} needs a token; {login}") from error
        except errors.OfflineModeIsEnabled as error:
            raise InputError(f"Cannot upload to {self.id} in offline mode; unset HF_HUB_OFFLINE.") from error
        except Exception as error:  # the Hub's client has no common base for its errors
            if getattr(getattr(error, "response", None), "status_code", None) in (401, 403):
                raise InputError(f"The Hub refused your token for {self.id}; {login}") from error
            cause = first_line(getattr(error, "server_message", None) or error)  # type: ignore[arg-type]
            raise InputError(f"Cannot upload to {self.id} ({cause}); check the connection and try again.") from error
