"""The commands that link questions to documentation."""

import argparse
import sys
from typing import Any

from sobert.commands.options import add_command, refuse
from sobert.commands.output import print_answer, print_json
from sobert.commands.posts import add_posts, input_rows, print_each
from sobert.errors import InputError

FINETUNE_OPTIONS = ("docs", "method", "base_url", "root", "depth")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "align", _align, "link questions to the documentation that answers them")
    add_posts(parser, "QUESTION")
    parser.add_argument("--model", metavar="DIR", help="an aligner from `sobert finetune alignment`")
    _add_docs(parser, "hybrid (default), or bm25, which loads no model")
    parser.add_argument("--top-k", type=int, metavar="N", help="links for each question (default: 20)")


def add_finetune_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("alignment")
    _add_docs(group, "hybrid (default), bm25, or dosa: the paper's language model")
    group.add_argument("--depth", type=int, metavar="N", help="levels of headings that dosa names (default: 2)")


def _add_docs(parser: Any, methods: str) -> None:
    parser.add_argument("--docs", metavar="SITE", help="a built Sphinx site, or pypi:NAME[==VERSION]")
    parser.add_argument("--method", help=methods)
    parser.add_argument("--base-url", metavar="URL", help="where the site is published")
    parser.add_argument("--root", metavar="PATH", help="take one part of the site, such as library/")


def _align(
    text: str | None, input: str | None = None, format: str | None = None, top_k: int | None = None, **options: Any
) -> None:
    from sobert.dosa import Aligner

    rows = input_rows(text, input)
    if "docs" in options:
        refuse(options, ["model"], "holds its own docs, so it does not go with --docs")
        aligner = Aligner.from_docs(**options)
    elif "model" in options:
        refuse(options, ["method", "root"], "is fixed when an aligner is made")
        aligner = Aligner.from_pretrained(options.pop("model"), **options)
    else:
        raise InputError("There are no docs to search; give --docs SITE or --model DIR.")
    limit = {} if top_k is None else {"top_k": top_k}
    if rows is not None:
        print_each(rows, lambda questions: aligner.align(questions, format, **limit))
    elif sys.stdout.isatty():
        print_answer(aligner.align(text or "", format, **limit), top_k)
    else:
        print_json(aligner.align(text or "", format, **limit))
