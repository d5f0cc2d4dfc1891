import csv
import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from sobert.dosa import Docs
from sobert.dump import merge_sheets, mine, read_sheet, sheet_agreement, write_mined, write_sheet
from sobert.dump.mining.alignment import PublishedSite
from sobert.errors import InputError
from sobert.records import read_records
from sobert.text import post_text

CLOSED = {"ClosedDate": "2020-02-01T00:00:00"}


def column(task, site, name="label", **options):
    return {row["id"]: row[name] for row in mine(task, site.write(), **options)}


def test_closed_labels(site, tmp_path):
    site.asked(1000)
    for reason in (1, 2, 3, 4, 7, 101, 102, 103, 104, 105, 999):
        site.asked(reason, **CLOSED)
        site.event(reason, 10, 2, Comment=reason)
    site.asked(1001)  # reopened
    site.event(1001, 10, 2, Comment=101)
    site.event(1001, 11, 3)
    site.asked(1002, **CLOSED)  # closed twice, and listed out of order
    site.event(1002, 10, 5, Comment=104)
    site.event(1002, 10, 2, Comment=101)
    site.asked(1003, DeletionDate="2021-01-01T00:00:00")
    site.asked(1000000001, OwnerUserId=-1)
    site.question(1004)
    assert column("closed", site) == {
        2: "off topic",
        3: "not constructive",
        4: "not a real question",
        7: "too localized",
        102: "off topic",
        103: "unclear",
        104: "too broad",
        105: "opinion-based",
        1000: "open",
        1001: "open",
        1002: "too broad",
    }
    dropped = write_mined("closed", site.folder, tmp_path / "a.jsonl")["dropped"]
    assert dropped == {"duplicate": 2, "unknown_reason": 1, "deleted": 1, "watermark": 1, "no_first_revision": 1}
    assert len(column("closed", site, per_label=1)) == 7


def test_the_text_is_the_question_as_first_asked(site):
    site.asked(1, Title="Edited [closed]", Body="<p>Why was this closed?</p>", Tags="<a>", **CLOSED)
    site.event(1, 4, 2, Text="Edited [closed]")
    site.event(1, 5, 2, Text="Why was this closed?")
    site.event(1, 10, 3, Comment=102)
    site.question(2, Tags="<b>")
    site.event(2, 1, Text="Reposted [on hold]")
    site.event(2, 2, Text="> **Possible Duplicate:**  \r\n> [Other](/q/1)\r\n\r\n> my quote")
    rows = mine("closed", site.write())
    assert [(row["title"], row["body"], row["format"]) for row in rows] == [
        ("First title 1", "first *body*\n1", "markdown"),
        ("Reposted", "> my quote", "markdown"),
    ]
    assert list(column("closed", site, tags="b")) == [2]


def test_quality_labels(site):
    site.asked(1, Score=30)
    site.asked(2, Score=29)
    site.asked(3, Score=30)
    site.event(3, 6, 2)
    site.asked(4, Score=0, **CLOSED)
    site.asked(5, Score=30, **CLOSED)  # fits two labels
    editors = {6: [2, 3], 7: [2, 1], 8: [2, -1], 9: [2], 10: [2, 3], 11: [2, 3]}
    for id, users in editors.items():
        site.asked(id, Score=0 if id == 10 else -1, **(CLOSED if id == 11 else {}))
        for day, user in enumerate(users, 2):
            site.event(id, 4, day, UserId=user)
            site.event(id, 5, day, UserId=user)
    site.question(12, Score=-1, OwnerUserId=None)  # a deleted user edits their own question
    for day, kind in enumerate((1, 2, 5, 5), 1):
        site.event(12, kind, day, UserId=None, UserDisplayName="user9", Text="text")
    assert column("quality", site) == {1: "HQ", 4: "LQ_CLOSE", 6: "LQ_EDIT"}
    assert list(column("quality", site, hq_min_score=29, lq_max_score=0, min_edits=1)) == [1, 2, 4, 6, 7, 8, 9, 10]


def test_keyword_comments(site):
    site.question(1)
    site.question(2, Title="Is it Deprecated?")
    site.question(3, Body="<p>obsolete</p>")
    site.answer(10, 1, "DEPRECATED", "outdated", "obsolete now", "out of date", "old")
    site.answer(11, 1, "deprecated", Score=0)
    site.answer(12, 2, "outdated")
    site.answer(13, 3, "outdated")
    site.answer(14, 1, "outdated", DeletionDate="2021-01-01T00:00:00")
    site.add("Comments", PostId=1, Text="outdated")
    assert column("obsoletion", site, "heuristic") == {f"1-comment-{n}": "keyword_comment" for n in range(1, 5)}


def test_answers_edited_after_a_comment(site):
    def edited(id, new, comment="hm", comment_day=2):
        site.answer(id, 1)
        site.add("Comments", PostId=id, Text=comment, CreationDate=f"2020-01-0{comment_day}T00:00:00")
        site.event(id, 2, Text="Try\n\n    a")
        site.event(id, 5, 3, Text=new)

    site.question(1)
    edited(10, "Try\n\n    a" + "b" * 100)
    edited(11, "Try\n\n    a" + "b" * 99)
    edited(12, "prose " * 100 + "\n\n    a")
    edited(13, "    " + "b" * 200, comment_day=4)
    site.event(13, 5, 5, Text="typo\n\n    " + "b" * 200)
    edited(14, "    " + "b" * 200, comment="deprecated")
    edited(15, "    " + "b" * 200)
    site.event(15, 8, 4, Text="Try\n\n    a")
    expected = {"1-comment-5": "keyword_comment", "1-answer-10": "edited_after_comment"}
    assert column("obsoletion", site, "heuristic") == expected


def test_late_answers_need_only_the_posts(site, caplog):
    site.question(1)
    late = {"CreationDate": "2021-07-01T00:00:00", "Score": 2}
    for id, body in enumerate(
        ["<a>Bo</a>&#39;s answer", "Bo\u2019s answers", "answer by", "Accepted answer", "other answer"], 2
    ):
        site.answer(id, 1, Body=body, **late)
    site.answer(7, 1, Body="my answer", **late)
    site.answer(8, 1, Body="other answer", **late | {"Score": 1})
    site.answer(9, 1, Body="other answer", **late | {"CreationDate": "2021-06-30T00:00:00"})
    del site.tables["Comments"], site.tables["PostHistory"]
    assert column("obsoletion", site, "heuristic") == {f"1-answer-{id}": "late_answer" for id in range(2, 7)}
    assert "no Comments table, so keyword_comment is left out" in caplog.text
    with pytest.raises(InputError, match="no Comments table"):
        mine("obsoletion", site.folder, heuristics="keyword_comment")


@pytest.mark.parametrize(
    ("base", "url", "link"),
    [
        (
            "https://docs.python.org/3/",
            "http://docs.python.org/2.7/library/os.html?h=x#os.walk",
            "library/os.html#os.walk",
        ),
        ("https://docs.python.org/3/", "https://docs.python.org/release/2.5.2/a.html#%5Fb", "a.html#_b"),
        ("https://docs.python.org", "//DOCS.python.org/pt-br/3/a.html#", "a.html"),
        ("https://docs.python.org/3", "https://docs.python.org/3", "index.html"),
        ("https://docs.python.org/3/", "https://docs.python.org.example.com/3/a.html", None),
        ("https://docs.python.org/3/", "https://example.com/?docs.python.org/3/a.html", None),
        ("https://example.org/en/stable/", "https://example.org/en/1.1.x/db/models/#x", "db/models/#x"),
        ("https://example.org/docs/", "https://www.example.org/docs/0.12/api/", "api/"),
        ("https://example.org/docs/", "https://example.org/docs-old/api/", None),
    ],
)
def test_links_are_relative_to_any_version_of_the_site(base, url, link):
    assert PublishedSite(base).link(url) == link


def test_alignment_with_and_without_the_docs_tree(site, tmp_path):
    (tmp_path / "docs").mkdir()
    page = "<html><body><section id='top'><h1>Guide</h1><p>Some text.</p></section></body></html>"
    for name in ("index", "guide"):
        (tmp_path / "docs" / f"{name}.html").write_text(page)
    link = '<a href="https://example.org/en/2.0/{}">here</a>'.format
    site.question(1)
    site.answer(2, 1, Body=link("gone/"), Score=-1)
    site.answer(3, 1, Body=link("guide/#top") * 2)
    site.question(4, Body=link("guide/"))
    url = "https://example.org/en/latest/"
    assert column("alignment", site, "links", docs=url) == {1: ["guide/#top", "gone/"]}
    assert column("alignment", site, "links", docs=url, min_score=0) == {1: ["guide/#top"]}
    assert column("alignment", site, "links", docs=Docs.load(tmp_path / "docs"), base_url=url) == {
        1: ["guide.html#top"]
    }


@pytest.mark.parametrize("threads", [1500, pytest.param(None, marks=pytest.mark.slow)])
def test_alignment_recovers_the_real_links(shared_data, site, threads):
    with gzip.open(shared_data / "alignment" / "python-train.jsonl.gz") as lines:
        rows = [json.loads(line) for line in lines.readlines()[:threads]]
    for row in rows:
        site.question(row["id"], Title=row["title"], Body=row["body"])
        for body in row["answers"]:
            site.answer(10**8 + len(site.tables["Posts"]), row["id"], Body=body)
    mined = column("alignment", site, "links", docs="https://docs.python.org/3/")
    assert [row["id"] for row in rows if not set(row["links"]) <= set(mined[row["id"]])] == []


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.csv", "a.parquet"])
def test_every_format_gives_the_model_the_same_text(site, tmp_path, name):
    site.question(1)
    site.answer(2, 1, '=1+1, "outdated" caf\u00e9', "@bo it is obsolete")
    rows = mine("obsoletion", site.write(), out=tmp_path / name)
    assert list(map(post_text, read_records(tmp_path / name))) == list(map(post_text, rows)) == list(rows["text"])
    if name == "a.csv":
        assert not any(row["text"].startswith(("=", "@")) for row in read_records(tmp_path / name))


def test_bad_input(small_site, tmp_path):
    folder, out = small_site.write(), tmp_path / "a.jsonl"
    (folder / "PostHistory.xml").unlink()
    for task, target, options, message in [
        ("ner", out, {}, "cannot be mined"),
        ("closed", out, {}, "no PostHistory table"),
        ("closed", out, {"min_edits": 1}, "no option min_edits"),
        ("closed", tmp_path / "a.xlsx", {}, "which format"),
        ("alignment", out, {}, "give their base URL"),
    ]:
        with pytest.raises(InputError, match=message):
            write_mined(task, folder, target, **options)
    assert not out.exists()


def candidates(counts):
    texts = ["=SUM(A1)", "'@quoted", "- a\nb", 'say "caf\u00e9"', "'tis"]
    return [
        {"id": f"{n}-comment-{name}", "heuristic": name, "text": texts[n % 5], "format": "comment"}
        for name, count in counts.items()
        for n in range(count)
    ]


def label(sheet, out, labels, delimiter=","):
    with open(sheet, encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with open(out, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows({**row, "label": typed} for row, typed in zip(rows, labels, strict=False))
    return Path(out)


def test_a_sheet_samples_equally_and_reads_back_whole(tmp_path):
    rows, sheet = candidates({"a": 50, "b": 5, "c": 20}), tmp_path / "sheet.csv"
    assert write_sheet(rows, sheet, size=9) == {"a": 3, "b": 3, "c": 3}
    assert write_sheet(rows, sheet) == {"a": 5, "b": 5, "c": 5}
    assert not any(cell.startswith(("=", "-", "@")) for row in read_records(sheet) for cell in row.values())
    back = read_sheet(label(sheet, sheet, [" Yes", "NOT_OBSOLETE", "0", "obsolete", ""] * 3, ";"))
    assert [row["label"] for row in back] == ["obsolete", "not obsolete", "not obsolete", "obsolete"] * 3
    assert {(row["id"], row["text"]) for row in back} <= {(row["id"], row["text"]) for row in rows}
    with pytest.raises(InputError, match="already holds labels"):
        write_sheet(rows, sheet)
    with pytest.raises(InputError, match=r"sheet\.csv, line 2: 'maybe' is not a label"):
        write_sheet(rows, tmp_path / "new.csv") and read_sheet(label(tmp_path / "new.csv", sheet, ["maybe"]))


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=12))
def test_kappa_and_the_training_file(tmp_path_factory, pairs):
    folder = tmp_path_factory.mktemp("sheets")
    write_sheet(candidates({"a": len(pairs)}), folder / "sheet.csv")
    ours, theirs = zip(*pairs, strict=True)
    sheets = [label(folder / "sheet.csv", folder / f"{n}.csv", labels) for n, labels in enumerate((ours, theirs))]
    expected = pytest.approx(cohen_kappa_score(ours, theirs)) if len({*ours, *theirs}) == 2 else None
    assert sheet_agreement(*sheets)["kappa"] == expected
    merge_sheets(sheets, folder / "train.jsonl")
    agreed = sorted("obsolete" if a else "not obsolete" for a, b in pairs if a == b)
    assert sorted(row["label"] for row in read_records(folder / "train.jsonl")) == agreed
