"""Each page's code samples run as they are written, in order.

They run in a folder that holds a small stand-in under each name that they use. A path wins over a site's name and a
Hub id, so that also stands in for large downloads. Only the amount of training is cut.
"""

import doctest
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from lxml import etree
from transformers import TrainingArguments

import sobert
from sobert.cli import main
from sobert.dump import write_corpus, write_mined, write_sheet
from sobert.tasks.recipes import DEFAULT_BACKBONE, SMALL_BACKBONE

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|sh)\n((?s:.*?))^```|^    (sobert .*)", re.M)
# Its commands read data that is not in the repository.
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if page.name != "results.md" and BLOCK.search(page.read_text("utf-8"))
]


def samples(page):
    """Each Python block, and each `sobert` command. Launchers and run.py have tests of their own."""
    for kind, block, command in BLOCK.findall(page.read_text("utf-8")):
        if kind == "python":
            yield kind, block
        else:
            lines = (block or command).replace("\\\n", " ").splitlines()
            yield from (("sh", line) for line in lines if line.startswith("sobert "))


@pytest.fixture(scope="module")
def stand_ins(sample_dump, pretrained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    site = runpy.run_path(str(ROOT / "tests" / "dump" / "conftest.py"))["Site"](folder / "dump")
    for table in ("Posts", "Comments"):
        site.tables[table] = [dict(row.attrib) for row in etree.parse(sample_dump / f"{table}.xml").getroot()]
    for number, question in enumerate(row for row in site.tables["Posts"] if row["PostTypeId"] == "1"):
        site.event(question["Id"], 1, Text=question["Title"])
        site.event(question["Id"], 2, Text=question["Body"])
        if number % 3 == 0:
            site.event(question["Id"], 10, day=2, Comment="102")
            question["ClosedDate"] = "2020-01-02T00:00:00.000"
    site.add("Votes", PostId=2, VoteTypeId=2)
    dump = site.write()

    write_mined("obsoletion", dump, folder / "posts.jsonl")
    write_sheet(folder / "posts.jsonl", folder / "sheet.csv")
    sheet = (folder / "sheet.csv").read_text("utf-8-sig")
    (folder / "labelled.csv").write_text(re.sub(r"(?m)^(\d+-\w+-\d+),,", r"\1,yes,", sheet), "utf-8")
    return {
        **dict.fromkeys(("superuser.com", "askubuntu.com", "stackoverflow.com", "dumps/iota"), dump),
        **dict.fromkeys(("tiny", "MODEL", "answerdotai/ModernBERT-base"), pretrained.path),
        **dict.fromkeys(("ana.csv", "ben.csv"), folder / "labelled.csv"),
        **dict.fromkeys(("posts.jsonl", "test.jsonl"), folder / "posts.jsonl"),
        **dict.fromkeys(("linked.jsonl", "labelled.jsonl", "questions.jsonl"), ROOT / "tests/dosa/linked.jsonl"),
        "iota.stackexchange.com.7z": site.pack(),
        "corpus": write_corpus(dump).path,
        "posts.csv": ROOT / "examples" / "obsoletion.csv",
        "mmukh/SOBertBase": sobert.export_megatron(pretrained, folder / "megatron"),
        "python-docs/html": ROOT / "tests" / "dosa" / "site",
    }


@pytest.fixture
def little_training(monkeypatch):
    check = TrainingArguments.__post_init__

    def cut(arguments):
        arguments.max_steps = 2
        if hasattr(arguments, "tokens_per_step"):
            arguments.tokens_per_step = 2048
        check(arguments)

    monkeypatch.setattr(TrainingArguments, "__post_init__", cut)


def provide(name, source):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    (shutil.copytree if source.is_dir() else shutil.copy)(source, name)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_samples_run(page, stand_ins, pretrained, little_training, tmp_path, monkeypatch, request):
    if page.name == "hub.md":
        request.getfixturevalue("hub")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("runs"))
    for backbone in {DEFAULT_BACKBONE, SMALL_BACKBONE}:
        provide(backbone, pretrained.path)
    names = {"sobert": sobert}
    for kind, code in samples(page):
        for name, source in stand_ins.items():
            if not Path(name).exists() and re.search(rf'(?<!--out)(?<!--size)(?<!^sobert)[ "=]{name}(?![\w.-])', code):
                provide(name, source)
        if kind == "sh":
            assert main(shlex.split(code, comments=True)[1:]) == 0, code
        elif code.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            assert not doctest.DocTestRunner().run(test).failed, code
        else:
            exec(compile(code, page.name, "exec"), names)
