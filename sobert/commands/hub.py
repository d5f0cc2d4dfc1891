"""The command that uploads a result to the Hub, and --push-to-hub on the commands that make one."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sobert.commands.options import add_command, add_public
from sobert.commands.output import print_report
from sobert.errors import InputError
from sobert.hub import push_to_hub
from sobert.storage import is_first_process


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "push", _push, "upload a model, an aligner, a tokenizer or data to the Hub")
    parser.add_argument("artefact", metavar="PATH", help="a folder or a data file that sobert wrote")
    parser.add_argument("repo_id", metavar="REPO", help="OWNER/NAME, or OWNER/NAME@BRANCH")
    parser.add_argument("--base-model", metavar="ID", help="the Hub id of the local model that this was tuned from")
    parser.add_argument("--commit-message", metavar="TEXT")
    parser.add_argument("--create-pr", action="store_true", help="open a pull request in place of committing")
    add_public(parser)


def _push(public: bool = False, **options: Any) -> None:
    print_report({"commit": push_to_hub(private=not public, **options).commit_url})


@contextmanager
def pushing(options: dict[str, Any]) -> Iterator[None]:
    """Take --push-to-hub out of a command's `options`, and upload its --out after the block."""
    if "push_to_hub" not in options:
        if "public" in options and "repo_id" not in options:
            raise InputError("--public is for an upload; add --push-to-hub REPO, or leave it out.")
        yield
        return
    repo_id, public = options.pop("push_to_hub"), options.pop("public", False)
    if not (out := options.get("out")):
        raise InputError("--push-to-hub uploads what --out names; give --out too.")
    if not is_first_process():
        yield
        return
    from sobert.hub.upload import Repository

    Repository(repo_id).check_token()  # a wrong name or a missing token must not come to light after hours of work
    yield
    try:
        push_to_hub(out, repo_id, private=not public)
    except InputError as error:
        again = shlex.join(["sobert", "push", out, repo_id, *["--public"] * public])
        raise InputError(f"{error} {out} is saved, and `{again}` uploads it.") from error
