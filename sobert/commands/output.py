"""What the commands print: JSON for a program, and something readable for a terminal."""

import json
import sys
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sobert.dosa.answer import Answer

_LINKS_ON_A_TERMINAL = 5


def libraries_on_stderr() -> AbstractContextManager[Any]:
    """DeepSpeed, which accelerate imports wherever it is installed, logs to standard output."""
    return redirect_stdout(sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, default=str))


def print_report(report: Mapping[str, Any]) -> None:
    """One JSON object when piped, a table on a terminal."""
    if not sys.stdout.isatty():
        print_json(report)
        return
    rows = list(_table_rows(report, ""))
    width = max((len(name) for name, _ in rows), default=0)
    for name, value in rows:
        print(_printable(f"{name:<{width}}  {value}".rstrip()))


def _table_rows(report: Mapping[str, Any], indent: str) -> Iterator[tuple[str, str]]:
    for name, value in report.items():
        if not isinstance(value, Mapping):
            yield f"{indent}{name}", _cell(value)
        elif indent and not any(isinstance(inner, Mapping) for inner in value.values()):
            yield f"{indent}{name}", "  ".join(f"{key} {_cell(inner)}" for key, inner in value.items())
        else:
            yield f"{indent}{name}", ""
            yield from _table_rows(value, indent + "  ")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 100 else f"{value:.4f}"
    return f"{value:,}" if type(value) is int else "-" if value is None else str(value)


def print_answer(answer: "Answer", top_k: int | None = None) -> None:
    """The best links for one question: heading path, full URL, and an excerpt of the first."""
    lines = []
    for rank, (headings, url) in enumerate(zip(answer["headings"], answer["urls"], strict=True), 1):
        if rank <= (top_k or _LINKS_ON_A_TERMINAL):
            lines += [f"{rank}. {' > '.join(headings)}", f"   {url}"]
        if rank == 1:
            lines += textwrap.wrap(answer["excerpt"], 100, initial_indent="   | ", subsequent_indent="   | ")
    for line in [*lines, answer.verdict]:
        print(_printable(line))


def _printable(line: str) -> str:
    # Labels and headings come from files and sites, and must not steer the terminal.
    return "".join(character if character.isprintable() else " " for character in line)
