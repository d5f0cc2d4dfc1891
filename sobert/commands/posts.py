"""How a command takes posts, and prints one result for each."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import Any

from sobert.commands.options import add_format
from sobert.commands.output import print_json
from sobert.errors import InputError
from sobert.records import Record, read_records


def add_posts(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument("text", metavar=name, nargs="?", default=None)
    parser.add_argument("--input", metavar="FILE", help="JSON Lines, CSV or Parquet: id, and text or title and body")
    add_format(parser)


def input_rows(text: str | None, input: str | None) -> Iterator[Record] | None:
    if (text is None) == (input is None):
        raise InputError("Give either one text or --input FILE.")
    return None if input is None else read_records(input)


def print_each(rows: Iterator[Record], results_of: Callable[[Iterator[Record]], Iterable[dict[str, Any]]]) -> None:
    """A row with no id gets its number, from 0."""
    posts, named = tee(rows)
    for number, (result, row) in enumerate(zip(results_of(posts), named, strict=True)):
        print_json({"id": row.get("id", row.get("postid", number)), **result})
