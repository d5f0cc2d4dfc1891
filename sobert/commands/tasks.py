"""The commands that fine-tune, score and use task models and aligners."""

from typing import Any

from sobert import tasks
from sobert.commands import alignment
from sobert.commands.options import add_command, add_format, refuse, training_fields
from sobert.commands.output import libraries_on_stderr, print_json, print_report
from sobert.commands.posts import add_posts, input_rows, print_each
from sobert.errors import InputError
from sobert.saved import saved_task
from sobert.storage import is_first_process


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "finetune", _finetune, "fine-tune a model for a task", trains=True)
    parser.add_argument("task", metavar="TASK", choices=tasks.__all__, help="%(choices)s")
    parser.add_argument("--data", metavar="PATH", help="one file, or a folder of train, dev and test files")
    parser.add_argument("--model", metavar="NAME", help="the model to start from: a Hub id or a folder")
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--max-length", type=int, metavar="N", help="tokens to read of a post (default: up to 512)")
    add_format(parser)
    alignment.add_finetune_options(parser)

    parser = add_command(commands, "evaluate", _evaluate, "score a fine-tuned model or an aligner")
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--data", required=True, metavar="PATH")
    parser.add_argument("--split", help="default: test, else validation")
    add_format(parser)

    parser = add_command(commands, "predict", _predict, "run a fine-tuned model on posts")
    parser.add_argument("model", metavar="MODEL")
    add_posts(parser, "TEXT")


def _finetune(task: str, flags: list[str], config: str | None = None, **options: Any) -> None:
    if flags or config:
        from transformers import TrainingArguments

        options = training_fields(TrainingArguments, flags, config) | options
    needed = "docs" if task == "alignment" else "data"
    if needed not in options:
        raise InputError(f"Fine-tuning for {task} needs --{needed}; see `sobert finetune --help`.")
    refuse(
        options,
        ("data", "format", "max_length") if task == "alignment" else alignment.FINETUNE_OPTIONS,
        f"is not for {task}",
    )
    with libraries_on_stderr():
        tuned = getattr(tasks, task).finetune(**options)
    if is_first_process():
        print_report({"model": options["out"], **getattr(tuned, "manifest", {}).get("validation", {})})


def _evaluate(model: str, **options: Any) -> None:
    task = _task_of(model)
    if task.__name__ == "sobert.tasks.alignment":
        refuse(options, ["split"], "is not for an aligner")
    print_report(task.evaluate(model, **options))


def _predict(model: str, text: str | None, input: str | None = None, format: str | None = None) -> None:
    rows, task = input_rows(text, input), _task_of(model)
    if rows is None:
        print_json(task.predict(model, text, format))
    else:
        print_each(rows, lambda posts: getattr(task, "predict_each", task.predict)(model, posts, format))


def _task_of(model: str) -> Any:
    if (task := saved_task(model)) not in tasks.__all__:
        raise InputError(f"{model} is for the task {task!r}, which this sobert lacks; upgrade sobert.")
    return getattr(tasks, task)
