"""Options that several commands share, and `TrainingArguments` fields from flags and YAML."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from sobert.errors import InputError, first_line

TRAINING_HELP = (
    "Any TrainingArguments field can follow the other arguments as a flag (--learning-rate 1e-4, --bf16 false), "
    "or go in the YAML file given to --config. A flag wins."
)


def add_command(
    commands: Any, name: str, run: Any, summary: str, *, trains: bool = False, pushes: bool = False
) -> argparse.ArgumentParser:
    """An option that is left out stays out of the namespace, so that the library's default is the only one.

    With `pushes`, the command takes --push-to-hub, and `main` uploads its --out once `run` has returned.
    """
    parser = commands.add_parser(
        name,
        help=summary,
        description=summary[0].upper() + summary[1:] + ".",
        epilog=TRAINING_HELP if trains else None,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parser.set_defaults(run=run)
    if trains:
        parser.add_argument("--config", metavar="YAML", help="training options")
        parser.set_defaults(flags=[])
    if pushes:
        group = parser.add_argument_group("the Hub")
        group.add_argument("--push-to-hub", metavar="REPO", help="then upload the result to this OWNER/NAME")
        add_public(group)
    return parser


def add_public(parser: Any) -> None:
    parser.add_argument("--public", action="store_true", help="make a new repository public (default: private)")


def comma_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        help="html, markdown, comment or plain (default: HTML if the text opens with a block tag, else Markdown)",
    )


def refuse(options: dict[str, Any], names: Iterable[str], reason: str) -> None:
    for name in names:
        if name in options:
            raise InputError(f"--{name.replace('_', '-')} {reason}; leave it out.")


def training_fields(arguments_class: type, flags: list[str], config: str | None) -> dict[str, Any]:
    """The fields that the user set, each with its field's type."""
    from transformers import HfArgumentParser

    class Parser(HfArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise InputError(f"{message}; see docs/commands.md for the training options.")

    parser = Parser(arguments_class, allow_abbrev=False, add_help=False)
    actions = {action.dest: action for action in reversed(parser._actions)}
    fields = {}
    for name, value in _read_yaml(config).items() if config else ():
        action = actions.get(name)
        # YAML reads 1e-4 as a string, and `eval_strategy: no` as false.
        if action and value is False and "no" in (action.choices or ()):
            value = "no"
        elif action and type(value) in (str, int, float):
            value = getattr(parser.parse_args([f"--{name}={value}"]), name)
        fields["from_model" if name == "from" else name] = value
    for action in parser._actions:
        action.default = argparse.SUPPRESS
    return fields | vars(parser.parse_args(flags))


def _read_yaml(path: str) -> dict[str, Any]:
    import yaml

    try:
        fields = yaml.safe_load(Path(path).read_bytes()) or {}
    except FileNotFoundError:
        raise InputError(f"{path} does not exist; give --config the path of a YAML file.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{place} is not YAML ({first_line(error)}); write one `name: value` a line.") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} is not a YAML mapping; write one `name: value` a line.")
    return {str(name).replace("-", "_"): value for name, value in fields.items()}
