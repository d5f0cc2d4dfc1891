import json
import runpy
from pathlib import Path

import pytest

from sobert.dosa import Aligner, Docs
from sobert.dosa.metrics import lift, score_links
from sobert.errors import InputError
from sobert.tasks import alignment

SITE = Path(__file__).parent.parent / "dosa" / "site"
DEBIAN = {"flask": ("python-flask-doc", "flask-dev.jsonl"), "python": ("python3.11", "python-dev.jsonl.gz")}
ROWS = [
    {"id": 1, "title": "bitter sencha", "links": ["guide/tea.html#sencha"]},
    {"id": 2, "title": "limescale", "links": ["api.html#kettle.Kettle.boil", "gone.html"]},
    {"id": 3, "title": "postgres replica", "links": []},
]


def debian_site(name):
    site = Path("/usr/share/doc", DEBIAN[name][0], "html")
    if not site.is_dir():
        pytest.skip(f"Debian's {name} documentation is not installed at {site}")
    return site


@pytest.fixture(scope="module")
def scorer(shared_data):
    return runpy.run_path(str(shared_data.parent / "scorers" / "score_alignment.py"))


def test_finetune_evaluate_and_predict(tmp_path):
    alignment.finetune(SITE, out=tmp_path / "out", method="bm25")
    manifest = json.loads((tmp_path / "out" / "sobert.json").read_text())
    assert manifest == {"format": "sobert-aligner", "version": 1, "task": "alignment", "method": "bm25"}
    scores = alignment.evaluate(tmp_path / "out", alignment.load(ROWS))
    assert (scores["section@1"], scores["entry@1"], scores["answerable_auc"]) == (0.5, 0, 1)
    assert scores["questions"] == {"chapter": 2, "page": 2, "section": 2, "entry": 1}
    assert (scores["baseline"]["entry@1"], scores["unresolved_gold_links"]) == (1, 1)
    assert alignment.predict(tmp_path / "out", ["matcha"], top_k=1)[0]["links"] == ["guide/tea.html#matcha"]


def test_dosa_learns_the_site(tmp_path, capfd):
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel, set_seed

    set_seed(0)
    text = [str(vars(node)) for node in Docs.load(SITE)]
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2").train_new_from_iterator(
        text, 600, show_progress=False
    )
    tokenizer.save_pretrained(tmp_path / "base")
    sizes = {"n_embd": 64, "n_layer": 2, "n_head": 2, "initializer_range": 0.1, "bos_token_id": 0, "eos_token_id": 0}
    GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), **sizes)).save_pretrained(tmp_path / "base")
    capfd.readouterr()
    options = {"num_train_epochs": 40, "learning_rate": 3e-3}
    trained = alignment.finetune(SITE, out=tmp_path / "out", method="dosa", model=tmp_path / "base", **options)
    assert capfd.readouterr().out == ""

    questions = ["Example. Remove limescale with vinegar.", "Matcha. Whisk the powder until it foams."]
    answers = alignment.predict(tmp_path / "out", questions)
    assert [answer["links"][0] for answer in answers] == ["guide/care.html", "guide/tea.html"]
    assert [answer["links"] for answer in answers] == [answer["links"] for answer in trained.align(questions)]
    for file in (tmp_path / "out").rglob("[!.]*.*"):
        assert file.suffix in (".json", ".safetensors")
        assert str(tmp_path).encode() not in file.read_bytes()


@pytest.mark.parametrize(
    ("docs", "options", "message"),
    [
        (Path(__file__).parent, {"method": "dosa"}, "holds no documentation"),
        (SITE, {"method": "bm25", "learning_rate": 1}, "trains nothing"),
        (SITE, {"method": "dosa", "learning_rat": 1}, "did you mean `learning_rate`"),
        (SITE, {"method": "dosa", "depth": 0}, "depth is 0"),
    ],
)
def test_a_refused_run_writes_nothing(tmp_path, docs, options, message):
    with pytest.raises(InputError, match=message):
        alignment.finetune(docs, out=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_links_in_a_csv_cell(tmp_path):
    (tmp_path / "q.csv").write_text('Title,Links\na,"[""x.html#y"", ""z.html""]"\nb,x.html#y z.html\nc,[]\nd,\n')
    assert list(alignment.load(tmp_path / "q.csv")["links"]) == [["x.html#y", "z.html"]] * 2 + [[]] * 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "no questions"),
        ([{"title": "a"}], "row 1 has no `links`"),
        ([{"title": "a", "links": [1]}], "not strings"),
        ([{"title": "a", "links": ["other.html"]}], "no link into"),
    ],
)
def test_bad_data_names_the_cause(rows, message):
    with pytest.raises(InputError, match=message):
        alignment.evaluate(Aligner.from_docs(SITE, "bm25"), rows)


def test_flask_has_the_papers_chapters():
    docs = Docs.load(debian_site("flask"))
    assert (len(docs.chapters), len(docs.sections)) == (28, 439)


@pytest.mark.parametrize("name", DEBIAN)
def test_every_place_agrees_with_the_reference_outline(name, scorer, shared_data):
    docs = Docs.load(debian_site(name))
    outline = scorer["read_outline"](shared_data / "alignment" / f"{name}.outline.json.gz")
    links = [node.link for node in docs] + [f"{path}#{a}" for path, page in outline.items() for a in page["anchors"]]
    pairs = [(lift(docs, link), scorer["lift"](outline, link)) for link in links]
    assert all(ours and theirs and ours.keys() == theirs.keys() for ours, theirs in pairs)
    for level in scorer["LEVELS"]:
        values = {(ours.get(level), theirs.get(level)) for ours, theirs in pairs}
        assert len(values) == len({ours for ours, _ in values}) == len({theirs for _, theirs in values})


@pytest.mark.parametrize("name", DEBIAN)
def test_scores_equal_the_reference_scorers(name, scorer, shared_data):
    aligner = Aligner.from_docs(debian_site(name), "bm25")
    rows = scorer["read_rows"](shared_data / "alignment" / DEBIAN[name][1])[:240]
    ranked = [["gone.html"] * (row["id"] % 2) + aligner.align(row)["links"] for row in rows]
    outline = scorer["read_outline"](shared_data / "alignment" / f"{name}.outline.json.gz")
    expected = scorer["score"](outline, rows, {row["id"]: links for row, links in zip(rows, ranked, strict=True)})
    scores = score_links(aligner.docs, [row["links"] for row in rows], ranked)
    assert {key: scores[key] for key in expected} == expected


@pytest.mark.slow
def test_the_default_beats_bm25_and_the_baseline_on_flask(shared_data):
    data = shared_data / "alignment" / "flask-dev.jsonl"
    hybrid, bm25 = (alignment.evaluate(Aligner.from_docs(debian_site("flask"), m), data) for m in ("hybrid", "bm25"))
    assert hybrid["section@5"] > bm25["section@5"] > bm25["baseline"]["section@5"]
    assert hybrid["answerable_auc"] > 0.7
