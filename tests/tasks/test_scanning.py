import json
import re
from xml.sax.saxutils import quoteattr

import pytest

from sobert.cli import main
from sobert.tasks import obsoletion
from sobert.tasks.scanning import cue_filter

OLD, FINE = "The <code>f1</code> call is deprecated.", "The <code>f2</code> call works well."


@pytest.fixture
def dump(tmp_path):
    def write(name, rows):
        lines = (" ".join(f"{key}={quoteattr(str(value))}" for key, value in row.items()) for row in rows)
        xml = "".join(f'<row {line} CreationDate="2020-01-01T00:00:00.000" Score="1" />\n' for line in lines)
        (folder / f"{name}.xml").write_text(f"<{name.lower()}>\n{xml}</{name.lower()}>")

    folder = tmp_path / "tea.stackexchange.com"
    folder.mkdir()
    question = {"Id": 1, "PostTypeId": 1, "Title": "Is it deprecated?", "Body": f"<p>{OLD}</p>", "Tags": "<tea>"}
    answers = [
        {"Id": number, "PostTypeId": 2, "ParentId": 1, "Body": f"<p>{body}</p>"}
        for number, body in [(2, OLD), (3, FINE), (4, FINE)]
    ]
    write("Posts", [question, *answers])
    comments = [(1, "The `f3` call is deprecated."), (3, "The `f3` call is deprecated."), (4, "It works well.")]
    write("Comments", [{"Id": 10 + post, "PostId": post, "Text": text} for post, text in comments])
    return folder


def test_an_answer_called_obsolete_is_kept_apart_from_one_that_warns(classifier, dump, capsys):
    found = obsoletion.scan(classifier, dump).to_list()
    assert [(row["url"], row["reason"]) for row in found] == [
        ("https://tea.stackexchange.com/a/3", "called_obsolete"),
        ("https://tea.stackexchange.com/a/2", "warns_of_old"),
    ]
    assert [(text["kind"], text["id"], text["text"]) for row in found for text in row["evidence"]] == [
        ("comment", 13, "The `f3` call is deprecated."),
        ("answer", 2, "The `f1` call is deprecated."),
    ]
    assert main(["scan", str(classifier), str(dump)]) == 0
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == found


def test_filters_and_a_dump_without_comments(classifier, dump):
    assert obsoletion.scan(classifier, dump, tags="coffee").to_list() == []
    assert len(obsoletion.scan(classifier, dump, prefilter=False, threshold=0)) == 3
    (dump / "Comments.xml").unlink()
    assert list(obsoletion.scan(classifier, dump, tags="tea")["id"]) == [2]


def test_the_filter_sees_through_markup():
    for text in "it is _deprecated_", "<b>No</b>\n<i>longer</i> works", "Out-of-date":
        assert re.search(cue_filter(obsoletion.CUES), text)
    assert not re.search(cue_filter(obsoletion.CUES), "a folder of placeholders")
