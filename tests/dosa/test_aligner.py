import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from sobert.dosa import Aligner
from sobert.dosa.answer import Answer
from sobert.dosa.lexical import ApiNames, terms
from sobert.dosa.methods import name_method, read_method
from sobert.dosa.places import Places
from sobert.dosa.question import Question
from sobert.errors import InputError


@pytest.fixture(scope="module", params=["bm25", "hybrid"])
def aligner(request, docs):
    return Aligner.from_docs(docs, request.param, base_url="https://k.example/")


def test_an_answer_has_links_urls_headings_and_an_excerpt(aligner):
    answer = json.loads(json.dumps(aligner.align("Why does my sencha turn bitter?", top_k=5)))
    assert answer["links"][0] == "guide/tea.html#green"
    assert answer["urls"] == [f"https://k.example/{link}" for link in answer["links"]]
    assert answer["headings"][0] == ["Guide", "Brewing tea", "Green tea"]
    assert answer["excerpt"] == "Sencha turns bitter above 80 °C."
    assert len(set(answer["links"])) == len(answer["scores"]) == 5
    assert answer["scores"] == sorted(answer["scores"], reverse=True)


def test_confidence_tells_questions_that_the_docs_do_not_answer(aligner):
    answers = aligner.align(["remove limescale with vinegar", "segfault in my postgres replica"])
    assert [answer["answerable"] for answer in answers] == [True, False]


def test_the_hybrid_matches_meaning_with_no_shared_word(docs):
    assert Aligner.from_docs(docs).align("my electric cord is damaged")["links"][0] == "guide/care.html#id2"


def test_odd_rows_do_not_sink_a_batch(aligner):
    code = "<pre><code>k = Kettle()\nk.keep_warm()\n</code></pre>"
    rows = ["", {"title": None, "body": "<p> </p>"}, {"id": 3}, None, code, "matcha " * 1_000_000, {"title": "matcha"}]
    answers = aligner.align(rows)
    assert [bool(answer["links"]) for answer in answers] == [False] * 4 + [True] * 3
    assert all(answer["error"] and not answer["answerable"] for answer in answers[:4])
    assert answers[4]["links"][0] == "api.html#kettle.Kettle.keep_warm"
    assert answers[6]["links"] == aligner.align("matcha")["links"]
    assert aligner.align([]) == []


def test_a_pandas_table_is_read_by_rows(aligner):
    table = pd.DataFrame({"title": ["matcha", "vinegar", "vinegar"], "body": [None, "limescale", None]})
    assert [answer["links"][0] for answer in aligner.align(table)] == ["guide/tea.html#matcha"] + [
        "guide/care.html#example"
    ] * 2


def test_bad_calls_name_the_cause(aligner, docs, tmp_path):
    for call, message in [
        (lambda: aligner.align(" ?"), "no words"),
        (lambda: aligner.align([{"query": "tea"}]), "has no `text`"),
        (lambda: aligner.align("tea", top_k=0), "top_k"),
        (lambda: aligner.align(["tea"], format="rtf"), "not a text format"),
        (lambda: Aligner.from_docs(docs, "magic"), "not an alignment method"),
        (lambda: Aligner.from_docs(docs, "dosa"), "needs training"),
        (lambda: Aligner.from_docs(docs, "bm25+neighbours"), "needs linked questions"),
        (lambda: Aligner.from_docs(docs, "bm25", encoder="any/encoder"), "uses no encoder"),
        (lambda: Aligner.from_docs(docs, encoder=tmp_path), "Cannot open the"),
        (lambda: Aligner.from_pretrained(tmp_path / "absent"), "no such folder"),
        (lambda: Aligner.from_pretrained(tmp_path), r"has no sobert.json"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_a_saved_aligner_needs_neither_the_site_nor_the_cache(aligner, site, tmp_path, monkeypatch):
    local = Aligner.from_docs(site, aligner.method)
    local.save_pretrained(tmp_path / "saved")
    expected = local.align("bitter tea")
    assert Aligner.from_pretrained(tmp_path / "saved").align("bitter tea") == expected
    for file in (tmp_path / "saved").rglob("[!.]*.*"):
        assert file.suffix in (".json", ".safetensors")
        if file.suffix == ".json":
            assert not [path for path in (str(tmp_path), ".cache") if path in file.read_text("utf-8")]

    shutil.rmtree(site)
    monkeypatch.setenv("SOBERT_CACHE", str(tmp_path / "another-cache"))
    assert Aligner.from_pretrained(tmp_path / "saved").align("bitter tea") == {**expected, "urls": expected["links"]}


def test_vectors_are_reused_until_the_site_changes(site, capfd):
    def indexes():
        aligner = Aligner.from_docs(site)
        return "Indexing" in capfd.readouterr().err, aligner.align("my espresso")["links"][0]

    indexes()
    assert not indexes()[0]
    page = site / "guide" / "tea.html"
    page.write_text(page.read_text("utf-8").replace("Whisk the powder", "Pull a shot of coffee"), "utf-8")
    assert indexes() == (True, "guide/tea.html#matcha")


def test_bm25_does_not_import_torch(site, repository):
    code = "import sys, sobert.dosa as d; d.Aligner.from_docs(sys.argv[1], 'bm25').align('tea'); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code, os.fspath(site)], cwd=repository, capture_output=True, text=True
    )
    assert "sobert.dosa.aligner" in result.stdout.split()
    assert not {"torch", "transformers"} & set(result.stdout.split())


def test_names_count_whole_and_in_parts():
    assert terms("the JSONEncoder get_json") == ["jsonencod", "json", "encod", "get_json", "get", "json"]
    assert terms("POSTed URLs") == ["post", "url"]


def test_api_names_need_to_look_like_code(docs):
    def named(text):
        return [
            docs.nodes[index].title for index in ApiNames(docs, Places(docs)).score(Question.read(text)).nonzero()[0]
        ]

    assert named("why does `k.boil()` hang") == ["kettle.Kettle.boil"]
    assert named("how to boil and hold water") == []


@pytest.mark.parametrize("method", ["dense", "bm25+dense", "Prior + BM25", "bm25+names"])
def test_parts_rank_alone_and_together(docs, method):
    links = Aligner.from_docs(docs, method).align("Why does my sencha turn bitter?", top_k=1000)["links"]
    assert links[0] == "guide/tea.html#green"
    assert sorted(links) == sorted(node.link for node in docs)


def test_a_method_has_one_name():
    assert name_method(read_method("prior+names+dense+bm25")) == "hybrid"
    assert name_method(read_method("dosa+hybrid", linked=True)) == "hybrid+dosa"
    assert read_method("hybrid", linked=True)[-2:] == ("neighbours", "classifier")
    assert name_method(read_method("neighbors,dense", linked=True)) == "dense+neighbours"


def test_an_answer_shows_itself_with_the_sites_text_escaped(aligner):
    assert '<a href="https://k.example/guide/tea.html#green"' in aligner.align("bitter sencha")._repr_html_()
    assert "no words" in aligner.align(["", "tea"])[0]._repr_html_()
    fields = {"scores": [1, 0.5], "confidence": 0.1, "answerable": False, "excerpt": "<img src=x>"}
    urls = ['https://k.example/"onclick="x', "javascript:alert(1)"]
    shown = Answer(headings=[["<script>"], ["b"]], urls=urls, **fields)._repr_html_()
    assert not [raw for raw in ("<script>", "<img", '"onclick', "javascript:") if raw in shown]
    assert "&lt;script&gt;" in shown
    assert "may not answer" in shown


def test_a_greeting_is_no_title():
    assert (
        Question.read("Hi everyone, thanks in advance!\nWhy is tea bitter?\n\nI use sencha.").title
        == "Why is tea bitter?"
    )
    assert Question.read("Hello guys. I'm new here: tea is bitter").title == "tea is bitter"
    assert [Question.read(text).title for text in ("Hi!", "help.search fails", "matcha\n\nHi")] == [
        "Hi!",
        "help.search fails",
        "matcha",
    ]


def test_confidence_reads_bare_code_and_forgives_a_long_first_line(docs):
    aligner = Aligner.from_docs(docs)
    assert not aligner.align("```\nSELECT name FROM users JOIN orders USING (id) ORDER BY total;\n```")["answerable"]
    lacking = aligner.ranker.lexical.missing_words
    assert lacking(Question("", "", "SELECT name FROM users")).min() > 2
    assert lacking(Question(" ".join(f"zz{letter}q" for letter in "abcdefghijklmnop"), "", "")).max() == pytest.approx(
        8
    )
