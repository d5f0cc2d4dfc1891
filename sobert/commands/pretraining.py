"""The commands that make a tokenizer and a pretrained model."""

from typing import Any

from sobert.commands.options import add_command, add_format, training_fields
from sobert.commands.output import libraries_on_stderr, print_report
from sobert.model.sizes import SIZES
from sobert.pretraining.budget import PRESETS, budget
from sobert.storage import is_first_process

_SOURCE = "a dump or a corpus"


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "tokenizer", _tokenizer, "train a BPE tokenizer", pushes=True)
    parser.add_argument("corpus", metavar="CORPUS", help=_SOURCE)
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--vocab-size", type=int, metavar="N", help="default: 50000")
    parser.add_argument("--sample-characters", type=int, metavar="N", help="the most to train on (default: 300 M)")
    parser.add_argument("--seed", type=int)
    add_format(parser)

    parser = add_command(
        commands, "pretrain", _pretrain, "pretrain a masked language model, or resume", trains=True, pushes=True
    )
    parser.add_argument("source", metavar="SOURCE", nargs="+", help=_SOURCE)
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--size", choices=SIZES, help="default: tiny")
    parser.add_argument("--from", dest="from_model", metavar="NAME", help="continue this model: a Hub id or a folder")
    parser.add_argument("--tokenizer", metavar="NAME", help="default: one trained on the corpus")
    parser.add_argument("--preset", choices=PRESETS, help="paper: 100,000 steps of 0.5 M tokens at length 2,048")
    parser.add_argument("--tokens-per-step", type=int, metavar="N", help="the batch, over all devices")
    parser.add_argument("--max-length", type=int, metavar="N", help="longer documents are split")
    add_format(parser)

    parser = add_command(commands, "budget", _budget, "work out a run's parameters, tokens, hours and cost")
    parser.add_argument("--size", choices=SIZES, help="default: base")
    parser.add_argument("--preset", choices=PRESETS, help="take the preset's tokens")
    parser.add_argument("--tokens", type=float, metavar="N", help="default: 20 a parameter")
    parser.add_argument("--tokens-per-second", type=float, metavar="N", help="on one device (default: the paper's)")
    parser.add_argument("--gpu-hours", type=float, metavar="N", help="in place of a speed")
    parser.add_argument("--price", type=float, metavar="DOLLARS", help="of one device for an hour (default: 1)")
    parser.add_argument("--speedup", type=float, metavar="N", help="of the priced device over the timed one")
    parser.add_argument("--devices", type=int, metavar="N")

    parser = add_command(
        commands, "export", _export, "write a SOBert as a MegatronBert, which needs no sobert", pushes=True
    )
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--out", required=True, metavar="DIR")


def _tokenizer(**options: Any) -> None:
    from sobert.model.tokenizer import train_tokenizer

    print_report({"tokenizer": options["out"], "tokens": len(train_tokenizer(**options))})


def _pretrain(source: list[str], flags: list[str], config: str | None = None, **options: Any) -> None:
    from sobert.model.corpus_texts import Sources
    from sobert.pretraining.arguments import PretrainingArguments
    from sobert.pretraining.run import pretrain

    with libraries_on_stderr():
        result = pretrain(Sources(source), **training_fields(PretrainingArguments, flags, config) | options)
    if is_first_process():
        print_report({"model": str(result.path), **result.metrics})


def _budget(**options: Any) -> None:
    print_report(budget(**options))


def _export(model: str, out: str) -> None:
    from sobert.model.megatron import export_megatron

    print_report({"model": str(export_megatron(model, out))})
