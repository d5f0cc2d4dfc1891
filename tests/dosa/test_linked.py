import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sobert.dosa import Aligner, Docs
from sobert.dosa.combiner import CANDIDATES, Combiner
from sobert.dosa.linked import LinkResolver
from sobert.dosa.page import Node
from sobert.dosa.places import Places
from sobert.tasks import alignment

#: Words that the site lacks, so that only linked questions can say where they lead.
TOPICS = {
    "guide/tea.html#matcha": "ceremony chasen bamboo",
    "guide/care.html#example": "crust chalky deposits",
    "api.html#kettle.Kettle.keep_warm": "thermos lukewarm overnight",
}


def linked_questions(count):
    choose = random.Random(0)
    filler = ["why", "please", "today", "quickly", "broken", "new", "my", "help"]
    return [
        {"title": " ".join(choose.sample(words.split(), 2) + choose.sample(filler, 3)), "links": [link]}
        for link, words in choose.choices(list(TOPICS.items()), k=count)
    ]


@pytest.mark.parametrize(
    ("link", "outcome", "found"),
    [
        ("guide/tea.html#matcha", "found", "guide/tea.html#matcha"),
        ("http://www.k.example/en/0.9/guide/tea/#matcha", "found", "guide/tea.html#matcha"),
        ("https://k.example/2/Guide/Tea.html?highlight=x", "found", "guide/tea.html"),
        ("https://old.example/docs/guide/tea.html#matcha:~:text=Whisk", "found", "guide/tea.html#matcha"),
        ("https://k.example/1.0/reference.html#kettle.Kettle.boil", "moved", "api.html#kettle.Kettle.boil"),
        ("guide/tea.html#oolong", "anchor_gone", "guide/tea.html"),
        ("https://k.example/1.0/guide/api/", "failed", None),
        ("https://k.example/en/2.x/", "found", "index.html"),
        ("gone.html#matcha", "failed", None),
        ("https://k.example/3/gone/index.html", "failed", None),
        ("https://other.example/api.html#other.Thing", "failed", None),
        ("https://other.example/api.html", "failed", None),
        ("https://[broken", "failed", None),
    ],
)
def test_links_to_other_versions_are_resolved_and_counted(docs, link, outcome, found):
    resolver = LinkResolver(docs.published_at("https://k.example/en/stable/"), [link])
    assert resolver.resolve(link) == (outcome, found)
    assert {name: count for name, count in resolver.counts.items() if count} == {outcome: 1}


@pytest.mark.parametrize(("method", "count"), [("hybrid", 250), ("hybrid", 15), ("neighbours", 15), ("classifier", 30)])
def test_linked_questions_teach_what_the_docs_do_not_say(docs, tmp_path, method, count):
    rows = [*linked_questions(count), {"title": "lost", "links": ["gone.html"]}, {"title": "none", "links": []}]
    trained = alignment.finetune(docs, out=tmp_path / "out", data=rows, method=method)
    answers = trained.align(list(TOPICS.values()))
    assert [answer["links"][0] for answer in answers] == list(TOPICS)
    assert Aligner.from_pretrained(tmp_path / "out").align(list(TOPICS.values())) == answers

    manifest = json.loads((tmp_path / "out" / "sobert.json").read_text())
    assert manifest["training_data"].items() >= {"questions": count, "links_found": count, "links_failed": 1}.items()
    if count == 250:
        assert manifest["validation"]["section@1"] > 0.9 > manifest["validation"]["baseline"]["section@1"]
    else:
        assert "validation" not in manifest
    ours = [file for file in (tmp_path / "out").iterdir() if file.is_file()]
    assert not [file for file in ours if b"chasen" in file.read_bytes()]


@pytest.mark.parametrize("links", [["guide/tea.html#matcha"], ["guide/tea.html"]])
def test_one_linked_question_does_not_drown_the_docs(docs, tmp_path, links):
    trained = alignment.finetune(docs, out=tmp_path / "out", data=[{"title": "chasen", "links": links}])
    assert trained.align("remove limescale with vinegar")["links"][0] == "guide/care.html#example"


@given(st.integers(0, 10_000), st.sampled_from([0.05, 1]))
def test_a_ranking_keeps_both_the_sections_and_the_entries_in_order(docs, seed, evenness):
    places = Places(docs)
    chances = (np.random.default_rng(seed).dirichlet([evenness] * len(docs)) * 0.99 + 1e-9).astype(np.float32)
    ranking = places.ranked_by_section(chances, len(docs), 1)
    assert sorted(ranking.nodes) == list(range(len(docs)))
    assert ranking.scores == sorted(ranking.scores, reverse=True)
    sections = places.total(chances, places.section)[list(dict.fromkeys(places.section[ranking.nodes]))].tolist()
    entries = [chances[node] for node in ranking.nodes if not places.is_section[node]]
    assert sections == sorted(sections, reverse=True)
    assert entries == sorted(entries, reverse=True)
    assert places.ranked_by_section(chances, 3, 1).scores == ranking.scores[:3]


def test_thousands_of_unlikely_places_do_not_outweigh_the_candidates():
    nodes = [Node("a.html", f"n{i}", "section" if i else "page", "n", 0 if i else None) for i in range(3000)]
    scores = np.linspace(1, 0, len(nodes), dtype=np.float32)
    chances = Combiner([]).chances({}, scores, Places(Docs(nodes)))
    assert (chances[:CANDIDATES].sum(), chances.sum()) == pytest.approx((0.9, 1))
    assert (np.diff(chances) < 0).all()
