"""The commands that link questions to documentation."""

import argparse
import sys
from typing import Any

from sobert.commands.options import add_command, add_format, comma_list, refuse, training_fields
from sobert.commands.output import libraries_on_stderr, print_answer, print_json
from sobert.commands.posts import add_posts, input_rows, print_each
from sobert.errors import InputError
from sobert.storage import is_first_process

FINETUNE_OPTIONS = ("docs", "method", "encoder", "base_url", "root", "depth", "supervision", "frozen_layers")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "align", _align, "link questions to the documentation that answers them")
    add_posts(parser, "QUESTION")
    parser.add_argument("--model", metavar="DIR", help="an aligner from `sobert finetune alignment`, or its Hub id")
    _add_docs(parser)
    _add_method(parser, "bm25 (which loads no model), dense, names, prior")
    parser.add_argument("--top-k", type=int, metavar="N", help="links for each question (default: 20)")

    parser = add_command(commands, "ablate", _ablate, "make the DOSA paper's Tables I and II", trains=True)
    _add_docs(parser, required=True)
    labels = "questions with `links`, or with `category` and `subcategory`"
    parser.add_argument("--data", required=True, metavar="PATH", help=labels)
    parser.add_argument("--models", type=comma_list, metavar="A,B", help="causal language models, or DOSA aligners")
    parser.add_argument("--out", metavar="DIR", help="keep each trained model there, as an aligner")
    parser.add_argument("--json", action="store_true", help="print one JSON object, not Markdown")
    parser.add_argument("--lora", action="store_true", help="train through LoRA")
    _add_supervision(parser)
    add_format(parser)


def add_finetune_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("alignment")
    _add_docs(group)
    _add_method(group, "dosa (the paper's), bm25, dense, names, prior, neighbours, classifier")
    group.add_argument("--depth", type=int, metavar="N", help="levels of headings that dosa names (default: 2)")
    _add_supervision(group)


def _add_docs(parser: Any, required: bool = False) -> None:
    site = "a Sphinx or MkDocs site: a folder, an archive, a URL, or pypi:NAME[==VERSION]"
    parser.add_argument("--docs", required=required, metavar="SITE", help=site)
    parser.add_argument("--base-url", metavar="URL", help="where the site is published")
    parser.add_argument("--root", metavar="PATH", help="take one part of the site, such as library/")


def _add_method(parser: Any, others: str) -> None:
    parser.add_argument("--method", help=f"hybrid (default), {others}, or several joined by +")
    parser.add_argument("--encoder", metavar="NAME", help="the sentence encoder (default: all-MiniLM-L6-v2)")


def _add_supervision(parser: Any) -> None:
    kinds = "questions (default): windows and texts made to look like questions; or windows, as in the paper"
    parser.add_argument("--supervision", metavar="KIND", help=kinds)
    frozen = "dosa leaves the lowest N layers as they are (default: half; 0 trains every weight)"
    parser.add_argument("--frozen-layers", type=int, metavar="N", help=frozen)


def _ablate(flags: list[str], config: str | None = None, json: bool = False, **options: Any) -> None:
    from transformers import TrainingArguments

    from sobert.tasks import alignment

    with libraries_on_stderr():
        tables = alignment.ablate(**training_fields(TrainingArguments, flags, config) | options)
    if is_first_process() and json:
        print_json(vars(tables))
    elif is_first_process():
        print(tables)


def _align(
    text: str | None, input: str | None = None, format: str | None = None, top_k: int | None = None, **options: Any
) -> None:
    from sobert.dosa import Aligner

    rows = input_rows(text, input)
    if "docs" in options:
        refuse(options, ["model"], "holds its own docs, so it does not go with --docs")
        aligner = Aligner.from_docs(**options)
    elif "model" in options:
        refuse(options, ["method", "encoder", "root"], "is fixed when an aligner is made")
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
