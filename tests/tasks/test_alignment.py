import json
import math
import runpy
import subprocess
import sys
from pathlib import Path
from statistics import mean

import pandas as pd
import pytest

from sobert.dosa import Aligner, Docs, DOSAModel
from sobert.dosa.metrics import lift, score_links
from sobert.dosa.training import Recipe
from sobert.dosa.windows import cut_windows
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
    assert manifest.items() >= {"format": "sobert-aligner", "version": 2, "task": "alignment", "method": "bm25"}.items()
    scores = alignment.evaluate(tmp_path / "out", alignment.load(ROWS))
    assert (scores["section@1"], scores["entry@1"], scores["answerable_auc"]) == (0.5, 0, 1)
    assert scores["questions"] == {"chapter": 2, "page": 2, "section": 2, "entry": 1}
    assert (scores["baseline"]["entry@1"], scores["unresolved_gold_links"]) == (1, 1)
    assert alignment.predict(tmp_path / "out", ["matcha"], top_k=1)[0]["links"] == ["guide/tea.html#matcha"]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """A tiny GPT-2 with random weights and a tokenizer of the site's words."""
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel, set_seed

    set_seed(0)
    text = [str(vars(node)) for node in Docs.load(SITE)]
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2").train_new_from_iterator(
        text, 600, show_progress=False
    )
    folder = tmp_path_factory.mktemp("models") / "base"
    tokenizer.save_pretrained(folder)
    sizes = {"n_embd": 64, "n_layer": 2, "n_head": 2, "initializer_range": 0.1, "bos_token_id": 0, "eos_token_id": 0}
    GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), **sizes)).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("method", "epochs"), [("dosa", 15), ("hybrid+dosa", 3)])
def test_dosa_learns_the_site_and_linked_questions(method, epochs, base, tmp_path, capfd):
    options = {"num_train_epochs": epochs, "learning_rate": 3e-3, "frozen_layers": 0}
    data = [{"title": "zzz qqq", "links": ["guide/care.html#example"]}] * 20
    trained = alignment.finetune(SITE, out=tmp_path / "out", data=data, method=method, model=base, **options)
    assert capfd.readouterr().out == ""

    questions = ["how to remove limescale", "whisk matcha powder", "zzz qqq"]
    answers = alignment.predict(tmp_path / "out", questions)
    pages = [answer["links"][0].partition("#")[0] for answer in answers]
    assert (trained.method, pages) == (method, ["guide/care.html", "guide/tea.html", "guide/care.html"])
    if method == "dosa":
        with_body = alignment.predict(tmp_path / "out", {"title": questions[0], "body": "matcha matcha"})
        assert with_body["scores"] == answers[0]["scores"]
    assert [answer["links"] for answer in answers] == [answer["links"] for answer in trained.align(questions)]
    for file in (tmp_path / "out").rglob("[!.]*.*"):
        assert file.suffix in (".json", ".safetensors")
        assert str(base.parent.parent).encode() not in file.read_bytes()


@pytest.mark.parametrize(
    ("docs", "options", "message"),
    [
        (Path(__file__).parent, {"method": "dosa"}, "holds no documentation"),
        (SITE, {"method": "bm25", "learning_rate": 1}, "is for training DOSA"),
        (SITE, {"method": "dense", "data": ROWS}, "needs 200 linked questions"),
        (SITE, {"model": "distilbert/distilgpt2"}, "add --method dosa"),
        (SITE, {"method": "bm25", "data": ROWS}, "learns nothing"),
        (SITE, {"data": [{"title": "a", "links": ["other.html"]}]}, "no link into"),
        (SITE, {"data": [{"title": "?", "links": ["api.html"]}]}, "any words"),
        (SITE, {"method": "dosa", "supervision": "none"}, "no kind of supervision"),
        (SITE, {"method": "dosa", "model": "distilbert/distilgpt2", "frozen_layers": 6}, "give 0 to 5"),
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
    assert hybrid["answerable_auc"] > 0.75


def test_a_pandas_table_and_the_papers_form_score_as_links_do(tmp_path):
    aligner = Aligner.from_docs(SITE, "bm25")
    pd.DataFrame(ROWS).to_parquet(tmp_path / "q.parquet")
    table = pd.read_parquet(tmp_path / "q.parquet").rename(columns=str.title)
    assert alignment.evaluate(aligner, table) == alignment.evaluate(aligner, ROWS)
    assert list(alignment.load(table)["links"]) == [row["links"] for row in ROWS]

    (tmp_path / "q.csv").write_text("Title;Category;Sub-Category\nsencha;GUIDE;Green tea¶\nx;Guide;Cocoa\n", "utf-8")
    scores = alignment.evaluate(aligner, alignment.load(tmp_path / "q.csv"))
    assert (scores["section@1"], scores["questions"]["section"], scores["unresolved_gold_links"]) == (1, 1, 1)


def test_the_papers_tables(base, tmp_path):
    rows = [
        {"title": "Matcha. Whisk the powder until it foams.", "category": "Guide", "subcategory": "Brewing tea"},
        {"title": "Example. Remove limescale with vinegar.", "links": ["guide/care.html#example"]},
        ROWS[2],
    ]
    options = {"supervision": "windows", "num_train_epochs": 120, "learning_rate": 3e-3, "frozen_layers": 0}
    tables = alignment.ablate(SITE, rows, [base], out=tmp_path, **options)
    assert (list(tables.rows), tables.questions) == (["BM25", "base + CD", "base + WK", "DOSA(base)"], 2)
    perfect = {"precision": 1, "recall": 1, "accuracy": 1}
    assert tables.rows["BM25"]["sub-category"] == tables.rows["DOSA(base)"]["sub-category"] == perfect
    assert tables.rows["base + WK"]["sub-category"] == {**perfect, "hallucination": 0}
    assert tables.rows["base + CD"]["sub-category"]["accuracy"] < 1
    assert "| base + WK | 0.000 | 0.000 |" in str(tables).partition("Table II")[2]
    assert Aligner.from_pretrained(tmp_path / "base").dosa.base_model == "base"

    again = alignment.ablate(SITE, rows, [tmp_path / "base", tmp_path / "base" / "model"])
    assert again.rows["DOSA(base)"] == again.rows["DOSA(model)"] == tables.rows["DOSA(base)"]
    assert not [name for name in again.rows if name.endswith("CD")]  # the local model's path was not kept
    recorded = json.loads((tmp_path / "base" / "sobert.json").read_text())["training_data"]
    assert (
        recorded.items() >= {"sections": len(Docs.load(SITE).sections), "supervision": "windows", "epochs": 120}.items()
    )

    untrained = alignment.ablate(SITE, rows, [base], **options | {"learning_rate": 0, "num_train_epochs": 1})
    assert untrained.rows["base + WK"]["category"] == {"precision": 0, "recall": 0, "accuracy": 0, "hallucination": 1}


@pytest.mark.slow
@pytest.mark.parametrize("lora", [[], ["--lora"]])
def test_dosa_trains_on_two_ranks(base, lora, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "-m", "sobert"]
    command = ["finetune", "alignment", "--docs", SITE, "--method", "dosa", "--model", base, "--out", tmp_path / "out"]
    options = ["--supervision", "windows", "--max-steps", "3", "--per-device-train-batch-size", "4", *lora]
    result = subprocess.run([*launch, *map(str, command), *options], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {"model": str(tmp_path / "out")}
    scores = alignment.predict(tmp_path / "out", "matcha")["scores"]
    untuned = [chance for _, chance in DOSAModel.from_docs(Docs.load(SITE), base).rank("matcha")]
    assert scores != pytest.approx(untuned, abs=1e-3)


@pytest.mark.slow
def test_the_papers_gpt2_medium_trains_and_decodes():
    options = {"supervision": "windows", "max_steps": 6, "per_device_train_batch_size": 8, "learning_rate": 2e-4}
    docs = Docs.load(SITE)
    model = DOSAModel.from_docs(docs, "openai-community/gpt2-medium")

    def mean_log_chance():
        return mean(math.log(dict(model.rank(w.text, 100))[w.label]) for w in cut_windows(docs)[::4])

    before = mean_log_chance()
    Recipe(**options).tune(model, docs)
    assert mean_log_chance() > before
    assert model.generate("bitter tea") in {label.text for label in model.labels}


def test_a_folder_of_splits(tmp_path):
    (data := tmp_path / "data").mkdir()
    for name, row in {"train-0": ROWS[1], "train-1": ROWS[1], "dev": ROWS[0]}.items():
        (data / f"{name}.jsonl").write_text(json.dumps(row))
    aligner = alignment.finetune(SITE, out=tmp_path / "out", data=data)
    assert aligner.manifest["training_data"]["questions"] == 2
    for form in (data, alignment.load(data)):
        assert alignment.evaluate(aligner, form)["questions"] == {"chapter": 1, "page": 1, "section": 1, "entry": 0}
    (data / "dev.jsonl").unlink()
    with pytest.raises(InputError, match="no test or validation split, only train"):
        alignment.evaluate(aligner, data)


def test_the_teacher_uses_the_given_encoder(tmp_path):
    with pytest.raises(InputError, match="no-encoder"):
        Recipe().tune(None, Docs.load(SITE), encoder=tmp_path / "no-encoder")
