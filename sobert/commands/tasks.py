"""The commands that fine-tune, score and use task models and aligners."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import Any

from sobert import tasks
from sobert.commands.options import add_command, add_format, training_fields
from sobert.commands.output import libraries_on_stderr, print_answer, print_json, print_report
from sobert.errors import InputError
from sobert.records import Record, read_records
from sobert.saved import saved_task
from sobert.storage import is_first_process

_ALIGNMENT_OPTIONS = ("docs", "method", "base_url", "root", "depth")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "finetune", _finetune, "fine-tune a model for a task", trains=True)
    parser.add_argument("task", metavar="TASK", choices=tasks.__all__, help="%(choices)s")
    parser.add_argument("--data", metavar="PATH", help="one file, or a folder of train, dev and test files")
    parser.add_argument("--model", metavar="NAME", help="the model to start from: a Hub id or a folder")
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--max-length", type=int, metavar="N", help="tokens to read of a post (default: up to 512)")
    add_format(parser)
    group = parser.add_argument_group("alignment")
    _add_docs(group, "hybrid (default), bm25, or dosa: the paper's language model")
    group.add_argument("--depth", type=int, metavar="N", help="levels of headings that dosa names (default: 2)")

    parser = add_command(commands, "evaluate", _evaluate, "score a fine-tuned model or an aligner")
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--data", required=True, metavar="PATH")
    parser.add_argument("--split", help="default: test, else validation")
    add_format(parser)

    parser = add_command(commands, "predict", _predict, "run a fine-tuned model on posts")
    parser.add_argument("model", metavar="MODEL")
    _add_posts(parser, "TEXT")

    parser = add_command(commands, "align", _align, "link questions to the documentation that answers them")
    _add_posts(parser, "QUESTION")
    parser.add_argument("--model", metavar="DIR", help="an aligner from `sobert finetune alignment`")
    _add_docs(parser, "hybrid (default), or bm25, which loads no model")
    parser.add_argument("--top-k", type=int, metavar="N", help="links for each question (default: 20)")


def _add_docs(parser: Any, methods: str) -> None:
    parser.add_argument("--docs", metavar="SITE", help="a built Sphinx site, or pypi:NAME[==VERSION]")
    parser.add_argument("--method", help=methods)
    parser.add_argument("--base-url", metavar="URL", help="where the site is published")
    parser.add_argument("--root", metavar="PATH", help="take one part of the site, such as library/")


def _add_posts(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument("text", metavar=name, nargs="?", default=None)
    parser.add_argument("--input", metavar="FILE", help="JSON Lines, CSV or Parquet: id, and text or title and body")
    add_format(parser)


def _refuse(options: dict[str, Any], names: Iterable[str], reason: str) -> None:
    for name in names:
        if name in options:
            raise InputError(f"--{name.replace('_', '-')} {reason}; leave it out.")


def _finetune(task: str, flags: list[str], config: str | None = None, **options: Any) -> None:
    if flags or config:
        from transformers import TrainingArguments

        options = training_fields(TrainingArguments, flags, config) | options
    needed = "docs" if task == "alignment" else "data"
    if needed not in options:
        raise InputError(f"Fine-tuning for {task} needs --{needed}; see `sobert finetune --help`.")
    _refuse(
        options, ("data", "format", "max_length") if task == "alignment" else _ALIGNMENT_OPTIONS, f"is not for {task}"
    )
    with libraries_on_stderr():
        tuned = getattr(tasks, task).finetune(**options)
    if is_first_process():
        print_report({"model": options["out"], **getattr(tuned, "manifest", {}).get("validation", {})})


def _evaluate(model: str, **options: Any) -> None:
    task = _task_of(model)
    if task.__name__ == "sobert.tasks.alignment":
        _refuse(options, ["split"], "is not for an aligner")
    print_report(task.evaluate(model, **options))


def _predict(model: str, text: str | None, input: str | None = None, format: str | None = None) -> None:
    rows, task = _rows(text, input), _task_of(model)
    if rows is None:
        print_json(task.predict(model, text, format))
    else:
        _print_each(rows, lambda posts: getattr(task, "predict_each", task.predict)(model, posts, format))


def _align(
    text: str | None, input: str | None = None, format: str | None = None, top_k: int | None = None, **options: Any
) -> None:
    from sobert.dosa import Aligner

    rows = _rows(text, input)
    if "docs" in options:
        _refuse(options, ["model"], "holds its own docs, so it does not go with --docs")
        aligner = Aligner.from_docs(**options)
    elif "model" in options:
        _refuse(options, ["method", "root"], "is fixed when an aligner is made")
        aligner = Aligner.from_pretrained(options.pop("model"), **options)
    else:
        raise InputError("There are no docs to search; give --docs SITE or --model DIR.")
    limit = {} if top_k is None else {"top_k": top_k}
    if rows is not None:
        _print_each(rows, lambda questions: aligner.align(questions, format, **limit))
    elif sys.stdout.isatty():
        print_answer(aligner.align(text or "", format, **limit), top_k)
    else:
        print_json(aligner.align(text or "", format, **limit))


def _task_of(model: str) -> Any:
    if (task := saved_task(model)) not in tasks.__all__:
        raise InputError(f"{model} is for the task {task!r}, which this sobert lacks; upgrade sobert.")
    return getattr(tasks, task)


def _rows(text: str | None, input: str | None) -> Iterator[Record] | None:
    if (text is None) == (input is None):
        raise InputError("Give either one text or --input FILE.")
    return None if input is None else read_records(input)


def _print_each(rows: Iterator[Record], results_of: Callable[[Iterator[Record]], Iterable[dict[str, Any]]]) -> None:
    """A row with no id gets its number, from 0."""
    posts, named = tee(rows)
    for number, (result, row) in enumerate(zip(results_of(posts), named, strict=True)):
        print_json({"id": row.get("id", row.get("postid", number)), **result})
