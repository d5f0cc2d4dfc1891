import csv
import json
from xml.sax.saxutils import quoteattr

import pytest
from lxml import html

from sobert.cli import main
from sobert.dosa import Aligner, report
from sobert.dosa.report_page import render_page
from sobert.errors import InputError

HOSTILE = '=cmd|<script>alert("zebra")</script>'
QUESTIONS = [  # id, views, tags, title
    (1, 10, "kettle", "Whisk matcha powder until it foams"),
    (2, 500, "kettle", "How do I whisk the matcha powder so that it foams?"),
    (3, 9000, "kettle", "Why does sencha green tea turn bitter?"),
    (4, 70, "kettle", "Kubernetes ingress timeout"),
    (5, 800, "kettle", HOSTILE),
    (6, None, "kettle", "???"),
    (7, 99999, "kettle-bell", "Whisk matcha"),
]


def write_dump(folder, body=""):
    rows = [
        f'<row Id="{id}" PostTypeId="1" CreationDate="202{id}-01-01T00:00:00" Tags="|{tag}|" Title={quoteattr(title)} '
        + (f'ViewCount="{views}" ' if views else "")
        + 'Body="" />'
        for id, views, tag, title in QUESTIONS
    ]
    rows.append(f'<row Id="8" PostTypeId="2" ParentId="1" Body={quoteattr(body)} />')
    rows.append('<row Id="9" PostTypeId="1" Tags="|kettle|" Title="Gone" DeletionDate="2020-01-01T00:00:00" />')
    folder.mkdir()
    (folder / "Posts.xml").write_text("<posts>\n" + "\n".join(rows) + "\n</posts>")
    return folder


@pytest.fixture
def dump(tmp_path):
    return write_dump(tmp_path / "cooking.stackexchange.com")


@pytest.fixture(scope="module")
def aligner(docs):
    return Aligner.from_docs(docs, "bm25", base_url="https://k.example/")


def read_lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def read_table(file):
    with file.open(encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


def test_the_three_findings(dump, aligner, tmp_path):
    out = tmp_path / "out"
    summary = report(dump, "Kettle", out, model=aligner, top=1)

    questions = read_lines(out / "questions.jsonl")
    assert [row["id"] for row in questions] == [3, 5, 2, 4, 1, 6]
    assert questions[0]["url"] == "https://cooking.stackexchange.com/q/3"
    assert questions[0]["links"] == aligner.align({"title": QUESTIONS[2][3], "body": ""}, "html", 5)["links"]
    assert [(row["link"], row["questions"], row["views"]) for row in read_table(out / "sections.csv")] == [
        ("guide/tea.html#matcha", "2", "510"),
        ("guide/tea.html#green", "1", "9000"),
    ]
    assert [row["id"] for row in read_table(out / "unanswered.csv")] == ["5", "4"]
    assert [summary[name] for name in ("questions", "answerable", "unanswered", "unreadable")] == [6, 3, 2, 1]
    assert [post["id"] for post in summary["most_asked_sections"][0]["examples"]] == [2, 1]
    assert len(summary["most_viewed_unanswered"]) == 1
    assert json.loads((out / "report.json").read_text()) == {"format": "sobert-report", "version": 1, **summary}


def test_posts_stay_text_and_link_to_their_source(dump, aligner, tmp_path):
    summary = report(dump, "kettle", tmp_path / "out", model=aligner)
    page = html.parse(tmp_path / "out" / "index.html")
    assert not page.xpath("//script")
    assert page.xpath("//a[@href='https://cooking.stackexchange.com/q/5']/text()") == [HOSTILE]
    assert page.xpath("//a[@href='https://k.example/guide/tea.html#matcha']")
    assert "CC BY-SA" in page.xpath("string(//footer)")
    assert read_table(tmp_path / "out" / "unanswered.csv")[0]["title"] == f"\ufeff{HOSTILE}"

    summary["most_asked_sections"][0] |= {"url": "javascript:alert(1)", "heading": HOSTILE}
    summary |= {"site": HOSTILE, "tags": [HOSTILE]}
    assert not html.fromstring(render_page(summary)).xpath("//script | //a[starts-with(@href, 'javascript')]")


@pytest.mark.parametrize(
    ("name", "body", "site", "host"),
    [
        ("stackoverflow-2014", "", None, "stackoverflow.com"),
        ("ru.stackoverflow.com", "", None, "ru.stackoverflow.com"),
        ("dba.meta.stackexchange.com_2024", "", None, "dba.meta.stackexchange.com"),
        ("tea-2020", "https://tea.stackexchange.com/a/1", None, "tea.stackexchange.com"),
        ("dump", "https://stackoverflow.com/a/1", None, None),
        ("dump", "", "https://Answers.example/", "answers.example"),
    ],
)
def test_the_questions_site_is_found_and_never_guessed(aligner, tmp_path, name, body, site, host):
    report(write_dump(tmp_path / name, body), "kettle", tmp_path / "out", model=aligner, site=site, max_questions=1)
    assert [row["url"] for row in read_lines(tmp_path / "out" / "questions.jsonl")] == [host and f"https://{host}/q/3"]


def test_the_command_with_docs_and_with_a_model(dump, site, aligner, tmp_path, capsys):
    aligner.save_pretrained(tmp_path / "model")
    command = ["report", str(dump), "--tag", "kettle", "--tag", "kettle-bell", "--since", "2024", "--out"]
    for options in (["--docs", str(site), "--method", "bm25"], ["--model", str(tmp_path / "model")]):
        assert main([*command, str(tmp_path / "out"), *options]) == 0
        printed = json.loads(capsys.readouterr().out)
        assert (printed["questions"], printed["page"]) == (4, str(tmp_path / "out" / "index.html"))


def test_bad_input_names_the_cause_and_writes_nothing(dump, aligner, site, tmp_path):
    good = {"source": dump, "tags": "kettle", "out": tmp_path / "out", "model": aligner}
    for change, message in [
        ({"tags": "ketle"}, "no question tagged 'ketle'.*such as kettle"),
        ({"tags": " "}, "needs a tag"),
        ({"since": 2030}, "in that period"),
        ({"model": None}, "either docs or a model"),
        ({"docs": site}, "either docs or a model"),
        ({"model": None, "docs": tmp_path / "absent"}, "no such folder"),
        ({"top": 0}, "1 or more"),
        ({"site": "not a host"}, "not a host"),
        ({"out": site}, "already holds other files"),
        ({"out": dump}, "holds the source"),
    ]:
        with pytest.raises(InputError, match=message):
            report(**good | change)
    assert not (tmp_path / "out").exists()
