"""Train the default task models and aligners, and upload each to NAMESPACE/sobert-NAME on the Hub.

Options that are not listed here, such as --preset quick, go to `sobert finetune` for the four tasks.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from sobert import InputError, cli
from sobert.hub.upload import Repository
from sobert.saved import MANIFEST, is_repository
from sobert.tasks import POST_TASKS

SITES = {"python": "https://docs.python.org/3/", "flask": "pypi:flask"}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("namespace", metavar="NAMESPACE", help="your account or organisation")
    for task in POST_TASKS:
        parser.add_argument(f"--{task}", metavar="DATA", help=f"the training data for {task} (default: skip it)")
    for site, docs in SITES.items():
        parser.add_argument(f"--{site}-docs", metavar="SITE", default=docs, help="or none (default: %(default)s)")
        parser.add_argument(f"--{site}-links", metavar="DATA", help="questions from `sobert mine alignment`")
    parser.add_argument("--out", default="runs/publish", metavar="DIR", help="a model that is here is only uploaded")
    parser.add_argument("--public", action="store_true", help="make new repositories public (default: private)")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    namespace, training = parser.parse_known_args(argv)
    options = vars(namespace)
    jobs = {task: [task, "--data", options[task], *training] for task in POST_TASKS if options[task]}
    for site in SITES:
        docs, links = options[f"{site}_docs"], options[f"{site}_links"]
        if docs != "none":
            jobs[f"aligner-{site}"] = ["alignment", "--docs", docs, *(["--data", links] if links else [])]

    # What can be wrong with a name or the token shows before hours of training.
    for data in filter(None, (options[name] for name in (*POST_TASKS, *(f"{site}_links" for site in SITES)))):
        if not Path(data).exists() and not is_repository(data):
            parser.error(f"{data} does not exist")
    try:
        Repository(f"{namespace.namespace}/sobert").check_token()
    except InputError as error:
        parser.error(str(error))

    for name, job in jobs.items():
        folder = Path(namespace.out, name)
        commands = [] if (folder / MANIFEST).exists() else [["finetune", job[0], "--out", str(folder), *job[1:]]]
        commands.append(["push", str(folder), f"{namespace.namespace}/sobert-{name}", *["--public"] * namespace.public])
        for command in commands:
            if status := cli.main(command):
                return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
