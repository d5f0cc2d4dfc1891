"""The command for a docs site's maintainer."""

from pathlib import Path
from typing import Any

from sobert.commands.options import add_command, comma_list, refuse
from sobert.commands.output import print_report


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "report", _report, "find what a tag's questions ask of the docs, and the gaps")
    parser.add_argument("source", metavar="DUMP", help="a folder, an XML file, a .7z, a URL or a site's name")
    parser.add_argument(
        "--tag",
        "--tags",
        dest="tags",
        action="extend",
        type=comma_list,
        required=True,
        metavar="TAG",
        help="or several",
    )
    parser.add_argument("--out", required=True, metavar="DIR")
    parser.add_argument("--docs", metavar="SITE", help="a folder, an archive, a URL or pypi:NAME[==VERSION]")
    parser.add_argument("--model", metavar="DIR", help="or an aligner from `sobert finetune alignment`")
    parser.add_argument("--method", help="with --docs: as for `sobert align`")
    parser.add_argument("--root", metavar="PATH", help="with --docs: take one part of the site, such as library/")
    parser.add_argument("--base-url", metavar="URL", help="where the docs are published")
    parser.add_argument("--site", metavar="HOST", help="where the questions are, if the dump's name does not say")
    parser.add_argument("--since", metavar="DATE", help="such as 2020-01-31")
    parser.add_argument("--until", metavar="DATE", help="exclusive")
    parser.add_argument("--max-questions", type=int, metavar="N", help="take only the most viewed")
    parser.add_argument("--top", type=int, metavar="N", help="rows of each list on the page (default: 50)")
    parser.add_argument("--top-k", type=int, metavar="N", help="links for each question (default: 5)")


def _report(**options: Any) -> None:
    from sobert.dosa.reporting import PAGE, report

    if "docs" not in options:
        refuse(options, ["method", "root"], "goes with --docs")
    counts = {name: value for name, value in report(**options).items() if not isinstance(value, list)}
    print_report(counts | {"page": str(Path(options["out"], PAGE))})
