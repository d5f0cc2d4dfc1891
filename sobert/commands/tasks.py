"""The commands that fine-tune, score and use task models."""

import argparse
from typing import Any

from sobert import tasks
from sobert.commands import alignment
from sobert.commands.options import add_command, add_format, comma_list, refuse, training_fields
from sobert.commands.output import libraries_on_stderr, print_json, print_report
from sobert.commands.posts import add_posts, input_rows, print_each
from sobert.errors import InputError
from sobert.saved import saved_task
from sobert.storage import is_first_process

_RECIPE_OPTIONS = ("preset", "max_length", "class_weights")
_USE_OPTIONS = ("split", "class_rates", "dtype", "code_marks", "context")
_DATA_HELP = "one file, a folder of train, dev and test files, or a data set on the Hub"


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "finetune", _finetune, "fine-tune a model for a task", trains=True, pushes=True)
    parser.add_argument("task", metavar="TASK", choices=tasks.NAMES, help="%(choices)s")
    parser.add_argument("--data", metavar="PATH", help=_DATA_HELP)
    parser.add_argument("--model", metavar="NAME", help="the model to start from: a Hub id or a folder")
    parser.add_argument("--out", required=True, metavar="DIR")
    _add_recipe(parser)
    alignment.add_finetune_options(parser)

    parser = add_command(commands, "merge", _merge, "make a LoRA adapter an ordinary model", pushes=True)
    parser.add_argument("model", metavar="ADAPTER")
    parser.add_argument("--out", required=True, metavar="DIR")

    parser = add_command(commands, "evaluate", _evaluate, "score a fine-tuned model or an aligner")
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--data", required=True, metavar="PATH", help=_DATA_HELP)
    parser.add_argument("--split", help="default: test, else validation")
    parser.add_argument("--code-marks", action="store_true", help="ner: show the model a CoNLL file's code marks")
    parser.add_argument("--context", action="store_true", help="ner: show it each sentence's neighbours")
    add_format(parser)
    _add_use(parser)

    parser = add_command(commands, "predict", _predict, "run a fine-tuned model on posts")
    parser.add_argument("model", metavar="MODEL")
    add_posts(parser, "TEXT")
    _add_use(parser)

    parser = add_command(commands, "scan", _scan, "list the answers of a dump that may be obsolete")
    parser.add_argument("model", metavar="MODEL", help="a model fine-tuned for obsoletion")
    parser.add_argument("source", metavar="SOURCE", help="a dump")
    parser.add_argument("--tags", type=comma_list, metavar="A,B", help="only threads with one of these tags")
    parser.add_argument("--since", metavar="DATE", help="only answers from this day on")
    parser.add_argument("--until", metavar="DATE", help="only answers before this day")
    parser.add_argument("--threshold", type=float, metavar="P", help="the least probability (default: 0.5)")
    parser.add_argument("--no-prefilter", dest="prefilter", action="store_false", help="read texts with no cue too")
    _add_use(parser)

    summary = "cross-validate a recipe, beside TF-IDF with logistic regression"
    parser = add_command(commands, "crossval", _cross_validate, summary, trains=True)
    parser.add_argument("task", metavar="TASK", choices=tasks.CLASS_TASKS, help="%(choices)s")
    parser.add_argument("--data", required=True, metavar="PATH", help=_DATA_HELP)
    parser.add_argument("--model", metavar="NAME", help="the model to start from: a Hub id or a folder")
    parser.add_argument("--folds", type=int, metavar="N", help="default: 5")
    _add_dtype(parser)
    _add_recipe(parser)

    parser = add_command(commands, "compare", _compare, "make the SOBert paper's table and plot", trains=True)
    parser.add_argument("--data", required=True, action="append", metavar="TASK=PATH", help="once for each task")
    parser.add_argument("--models", type=comma_list, metavar="A,B", help="backbones or pretraining checkpoints")
    parser.add_argument("--prompted", type=comma_list, metavar="A,B", help="instruction models, zero- and three-shot")
    parser.add_argument("--endpoint", metavar="URL", help="an OpenAI-compatible server that has the prompted models")
    parser.add_argument("--samples", type=int, metavar="N", help="rows to prompt with (default: 250)")
    parser.add_argument("--out", required=True, metavar="DIR")
    _add_recipe(parser)


def _add_recipe(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", help="default, quick (a small model, for CPUs) or paper")
    parser.add_argument("--lora", action="store_true", help="train a LoRA adapter, not the whole model")
    parser.add_argument("--max-length", type=int, metavar="N", help="the most tokens to read of a post")
    parser.add_argument("--class-weights", action=argparse.BooleanOptionalAction, help="weight rare labels up")
    add_format(parser)


def _add_dtype(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dtype", help="predict in float32 (default), or faster in bfloat16 or float16")


def _add_use(parser: argparse.ArgumentParser) -> None:
    rates_help = "correct probabilities to a site's class rates, such as open=0.94; or `balanced`"
    parser.add_argument("--class-rates", type=_class_rates, metavar="LABEL=P,…", help=rates_help)
    _add_dtype(parser)


def _class_rates(text: str) -> dict[str, float] | str:
    try:
        pairs = (item.rpartition("=") for item in comma_list(text))
        return text if text == "balanced" else {label.strip(): float(rate) for label, _, rate in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError("give `balanced`, or labels and shares such as open=0.94") from None


def _with_training_fields(flags: list[str], config: str | None = None, **options: Any) -> dict[str, Any]:
    if not flags and not config:
        return options
    from transformers import TrainingArguments

    return training_fields(TrainingArguments, flags, config) | options


def _finetune(task: str, **options: Any) -> None:
    options = _with_training_fields(**options)
    needed = "docs" if task == "alignment" else "data"
    if needed not in options:
        raise InputError(f"Fine-tuning for {task} needs --{needed}; see `sobert finetune --help`.")
    refuse(options, _RECIPE_OPTIONS if task == "alignment" else alignment.FINETUNE_OPTIONS, f"is not for {task}")
    with libraries_on_stderr():
        tuned = tasks.module_of(task).finetune(**options)
    if is_first_process():
        print_report({"model": options["out"], **getattr(tuned, "manifest", {}).get("validation", {})})


def _merge(model: str, out: str) -> None:
    if (task := saved_task(model)) not in tasks.POST_TASKS:
        raise InputError(f"{model} is for {task}; give an adapter for one of {', '.join(tasks.POST_TASKS)}.")
    with libraries_on_stderr():
        tasks.module_of(task).load_model(model).merge().save_pretrained(out)
    print_report({"model": out})


def _task_for(model: str, options: dict[str, Any]) -> Any:
    if (task := saved_task(model)) == "alignment":
        refuse(options, _USE_OPTIONS, "is not for an aligner")
    return tasks.module_of(task)


def _evaluate(model: str, **options: Any) -> None:
    with libraries_on_stderr():
        report = _task_for(model, options).evaluate(model, **options)
    print_report(report)


def _predict(model: str, text: str | None, input: str | None = None, **options: Any) -> None:
    rows, task = input_rows(text, input), _task_for(model, options)
    if hasattr(task, "load_model"):
        with libraries_on_stderr():
            model = task.load_model(model, options.pop("dtype", None))
    if rows is None:
        print_json(task.predict(model, text, **options))
    else:
        print_each(rows, lambda posts: getattr(task, "predict_each", task.predict)(model, posts, **options))


def _scan(**options: Any) -> None:
    with libraries_on_stderr():
        answers = tasks.obsoletion.scan(**options)
    for answer in answers:
        print_json(answer)


def _cross_validate(task: str, **options: Any) -> None:
    with libraries_on_stderr():
        report = tasks.module_of(task).cross_validate(**_with_training_fields(**options))
    print_report(report)


def _compare(data: list[str], **options: Any) -> None:
    if unnamed := [item for item in data if "=" not in item]:
        raise InputError(f"--data {unnamed[0]} names no task; write it as TASK=PATH, such as ner={unnamed[0]}.")
    with libraries_on_stderr():
        comparison = tasks.compare(dict(item.split("=", 1) for item in data), **_with_training_fields(**options))
    print(comparison)
