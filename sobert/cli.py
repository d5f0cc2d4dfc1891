"""The `sobert` command: arguments in, one library call, output out. Heavy imports wait until a command needs them."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from sobert import __version__
from sobert.commands import alignment, data, hub, pretraining, report, tasks
from sobert.errors import InputError, TrainingError, first_line
from sobert.storage import is_disk_full, is_first_process


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sobert", description="Language models for Stack Overflow text, and links from questions to documentation."
    )
    parser.add_argument("--version", action="version", version=f"sobert {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in (data, pretraining, tasks, alignment, report, hub):
        group.add_commands(commands)
    return parser


def _configure_process() -> None:
    # Huge pages spare torch a page fault for every 4 KiB of each large tensor: a fifth of a training step on a CPU.
    if sys.platform == "linux":
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label must not crash a terminal that is not UTF-8
    # An exception, unlike the default, lets a half-written output be removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    logger = logging.getLogger("sobert")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.propagate = False
    logger.setLevel(logging.INFO if is_first_process() else logging.WARNING)


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    namespace, unknown = parser.parse_known_args(argv)
    options = vars(namespace)
    if unknown and options.get("text", "") is None and not unknown[0].startswith("--"):
        options["text"] = unknown.pop(0)  # argparse leaves an optional positional behind when a flag precedes it
    if "flags" in options:
        options["flags"] = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    _configure_process()
    try:
        with hub.pushing(options):
            options.pop("run")(**options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if is_disk_full(error, options.get("out")):
            out = options.get("out", "the output")
            message = f"the disk is full; make room for {out} and for the cache (SOBERT_CACHE), then run this again."
        elif isinstance(error, InputError | TrainingError | OSError):
            message = first_line(error)
        else:
            raise
        print(f"sobert: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("sobert: interrupted; run the same command again, and it reuses what it had stored.", file=sys.stderr)
        return 130
    return 0
