"""The commands that turn dumps into tables, corpora and task data."""

import argparse
from typing import Any

from sobert.commands.options import add_command, comma_list
from sobert.commands.output import print_report

_SOURCE = "a dump: a folder, an XML file, a .7z, a URL or a site's name"


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "dump", _dump, "convert a dump's tables to Parquet")
    parser.add_argument("source", metavar="SOURCE", help=_SOURCE)
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--tables", type=comma_list, help="such as posts,comments (default: all)")
    parser.add_argument("--min-score", type=int, metavar="N")
    _add_filters(parser)

    parser = add_command(
        commands, "corpus", _corpus, "build the pretraining corpus: answers with their comments", pushes=True
    )
    parser.add_argument("source", metavar="SOURCE", nargs="+", help=_SOURCE)
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--include-question", action="store_true", help="put the question before each answer")
    parser.add_argument("--exclude-ids", nargs="+", metavar="FILE", help="drop these posts, such as a task's test set")
    parser.add_argument("--min-score", type=int, metavar="N", help="of an answer (default: 1)")
    parser.add_argument("--min-comments", type=int, metavar="N", help="on an answer (default: 1)")
    parser.add_argument("--validation-share", type=float, metavar="SHARE", help="of the threads")
    parser.add_argument("--tokenizer", metavar="NAME", help="a folder or a Hub id: makes the length histogram exact")
    parser.add_argument("--seed", type=int)
    _add_filters(parser)

    parser = add_command(commands, "mine", _mine, "mine a task's training data from a dump", pushes=True)
    parser.add_argument(
        "task", metavar="TASK", choices=("obsoletion", "quality", "closed", "alignment"), help="%(choices)s"
    )
    parser.add_argument("source", metavar="SOURCE", help=_SOURCE)
    parser.add_argument("--out", required=True, metavar="FILE", help=".jsonl, .jsonl.gz, .csv or .parquet")
    _add_filters(parser)
    group = parser.add_argument_group("obsoletion")
    group.add_argument("--heuristics", type=comma_list, help="default: all that the dump has the tables for")
    group = parser.add_argument_group("quality and closed")
    group.add_argument("--per-label", type=int, metavar="N", help="at most this many questions of each label")
    group.add_argument("--seed", type=int)
    group.add_argument("--hq-min-score", type=int, metavar="N", help="quality (default: 30)")
    group.add_argument("--lq-max-score", type=int, metavar="N", help="quality (default: -1)")
    group.add_argument("--min-edits", type=int, metavar="N", help="quality: by others, for LQ_EDIT (default: 2)")
    group = parser.add_argument_group("alignment")
    group.add_argument("--docs", metavar="SITE", help="the site's URL, a built site, or pypi:NAME")
    group.add_argument("--base-url", type=comma_list, metavar="URL", help="where the site is or was published")
    group.add_argument("--min-score", type=int, metavar="N", help="of the answers whose links count")

    parser = add_command(commands, "sheet", _sheet, "draw mined obsoletion candidates as a sheet to label")
    parser.add_argument("candidates", metavar="CANDIDATES")
    parser.add_argument("--out", required=True, metavar="CSV")
    parser.add_argument("--size", type=int, metavar="N", help="rows, equally from each heuristic (default: 1000)")
    parser.add_argument("--seed", type=int)

    parser = add_command(
        commands, "labels", _labels, "read labelled sheets back: Cohen's kappa and a training file", pushes=True
    )
    parser.add_argument("sheets", metavar="SHEET", nargs="+", help="one a labeller")
    parser.add_argument("--out", metavar="FILE", help="write the rows on which the labellers agree")


def _add_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tags", type=comma_list, help="keep threads with any of these, such as python,flask")
    parser.add_argument("--since", metavar="DATE", help="such as 2020-01-31")
    parser.add_argument("--until", metavar="DATE", help="exclusive")


def _dump(**options: Any) -> None:
    from sobert.dump import export_dump

    print_report(export_dump(**options))


def _corpus(**options: Any) -> None:
    from sobert.dump import write_corpus

    print_report(write_corpus(**options).report)


def _mine(**options: Any) -> None:
    from sobert.dump import write_mined

    if "docs" in options and not options["docs"].startswith(("http://", "https://")):
        from sobert.dosa import Docs

        options["docs"] = Docs.load(options["docs"])
    print_report(write_mined(**options))


def _sheet(**options: Any) -> None:
    from sobert.dump import write_sheet

    print_report(write_sheet(**options))


def _labels(sheets: list[str], out: str | None = None) -> None:
    from sobert.dump import merge_sheets, read_sheet, sheet_agreement

    report = sheet_agreement(*sheets) if len(sheets) == 2 else {"labelled": [len(read_sheet(s)) for s in sheets]}
    print_report(report | ({"written": merge_sheets(sheets, out)} if out else {}))
