import json
import random

import pandas
import pytest
from datasets import ClassLabel, Dataset
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from transformers import pipeline

from sobert import InputError, to_text
from sobert.records import Record
from sobert.tasks import closed, obsoletion, quality
from sobert.tasks.splits import hold_out


def posts(count, seed):
    draw = random.Random(seed)
    for number in range(count):
        verdict, label = draw.choice([("is deprecated", "obsolete"), ("works well", "not obsolete")])
        yield {"id": number, "text": f"<p>The <code>f{draw.randrange(999)}</code> call {verdict}.</p>", "label": label}


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write(tmp_path_factory.mktemp("data") / "posts.jsonl", posts(100, seed=0))


@pytest.fixture(scope="module")
def model(pretrained, data):
    obsoletion.finetune(data, pretrained, out=data.parent / "model")
    return data.parent / "model"


def test_it_learns_and_scores_as_scikit_learn_does(model):
    rows = list(posts(60, seed=1))
    for row in rows[:6]:
        row["label"] = "obsolete"
    report = obsoletion.evaluate(model, rows)
    gold, results = [row["label"] for row in rows], obsoletion.predict(model, rows)
    said = [result["label"] for result in results]
    assert 1 > report["accuracy"] > 0.85 > report["baseline"]["accuracy"]
    assert report["macro_f1"] == pytest.approx(metrics.f1_score(gold, said, average="macro"))
    assert report["weighted_precision"] == pytest.approx(metrics.precision_score(gold, said, average="weighted"))
    assert report["log_loss"] == pytest.approx(
        metrics.log_loss(gold, [r["scores"]["obsolete"] for r in results]), abs=1e-4
    )


def test_its_own_file_is_scored_on_the_held_out_part(model, data):
    report = obsoletion.evaluate(model, data)
    assert (report["split"], report["examples"]) == ("validation", 20)
    assert json.loads((model / "sobert.json").read_text())["validation"]["log_loss"] == pytest.approx(
        report["log_loss"]
    )


def test_predictions_ignore_format_and_company_and_match_the_pipeline(model):
    texts = [
        "<p>Use <code>x</code></p>\n<p>It is <b>deprecated</b></p>",
        "word " * 500,
        "",
        "Use `x`\r\n\r\nIt is **deprecated**",
    ]
    results = obsoletion.predict(model, texts)
    assert [result["truncated"] for result in results] == [False, True, False, False]
    assert results[3]["scores"] == pytest.approx(results[0]["scores"], abs=1e-5)
    assert obsoletion.predict(model, texts[0])["scores"] == pytest.approx(results[0]["scores"], abs=1e-5)
    stock = pipeline("text-classification", str(model))(to_text(texts[0]), top_k=None)
    assert {row["label"]: row["score"] for row in stock} == pytest.approx(results[0]["scores"], abs=1e-5)
    assert obsoletion.predict(model, []) == []


def test_a_hub_encoder_fine_tunes_through_the_same_code(data, tmp_path):
    tuned = obsoletion.finetune(data, "sentence-transformers/all-MiniLM-L6-v2", out=tmp_path, num_train_epochs=3)
    assert tuned.manifest["validation"]["accuracy"] > 0.9


def test_the_trainer_can_evaluate_and_keep_the_best_epoch(pretrained, data, tmp_path):
    options = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True}
    obsoletion.finetune(data, pretrained, out=tmp_path, num_train_epochs=2, **options)
    state = json.loads((tmp_path / "checkpoint-10" / "trainer_state.json").read_text())
    assert obsoletion.evaluate(tmp_path, data)["log_loss"] == pytest.approx(state["best_metric"], abs=0.02)


def test_a_task_model_can_start_another_task(model, tmp_path):
    rows = [{"text": f"{label} {number}", "label": label} for label in "abc" for number in range(5)]
    assert quality.finetune(rows, model, out=tmp_path, max_steps=1).labels == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "a"}, "line 2 has no label"),
        ({"content": "a", "label": "obsolete"}, "line 2 has no `text`"),
        ({"text": "a", "label": "maybe"}, "line 2 has the label 'maybe'; use one of not obsolete, obsolete"),
    ],
)
def test_bad_rows_are_named(model, tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        obsoletion.evaluate(model, write(tmp_path / "a.jsonl", [{"text": "a", "label": " Obsolete"}, row]))


def test_tables_are_read_as_rows(model):
    rows = list(posts(5, seed=2))
    table = pandas.DataFrame(rows)
    assert (
        obsoletion.predict(model, table)
        == obsoletion.predict(model, table.to_dict("list"))
        == obsoletion.predict(model, rows)
    )
    assert obsoletion.evaluate(model, table)["examples"] == 5


def test_posts_with_no_text_are_refused(pretrained, tmp_path):
    with pytest.raises(InputError, match="hold no text"):
        quality.finetune([{"text": "", "label": 0.0}, {"text": " ", "label": 1}], pretrained, out=tmp_path)


def test_the_wrong_model_is_named(model, pretrained):
    with pytest.raises(InputError, match="is for obsoletion, not quality"):
        quality.predict(model, "a")
    with pytest.raises(InputError, match="not fine-tuned for a task"):
        quality.predict(pretrained.path, "a")


def test_class_label_columns_give_their_names():
    dataset = Dataset.from_dict({"text": list("abcdefghij"), "label": [0, 1] * 5})
    loaded = quality.load(dataset.cast_column("label", ClassLabel(names=["hq", "other"])))
    assert sorted(loaded["validation"]["label"]) == ["HQ", "other"]


@given(st.lists(st.tuples(st.integers(1, 30), st.sampled_from("ab")), min_size=1, max_size=60), st.integers(0, 9))
def test_no_thread_is_on_two_sides_and_train_keeps_every_label(rows, seed):
    examples = [
        Record({"thread_id": str(t), "title": "", "text": str(n), "label": label}, "")
        for n, (t, label) in enumerate(rows)
    ]
    train, validation = hold_out(examples, seed).values()
    assert len(train) + len(validation) == len(rows)
    assert {row["thread_id"] for row in train}.isdisjoint(row["thread_id"] for row in validation)
    assert {row["label"] for row in train} == {label for _, label in rows}


@pytest.mark.parametrize(
    ("task", "path", "rows", "labels"),
    [(obsoletion, "obsoletion", 941, 2), (quality, "quality/kaggle-excerpt.csv", 1655, 2), (closed, "closed", 537, 5)],
)
def test_the_public_files_load_as_they_are(shared_data, task, path, rows, labels):
    loaded = task.load(shared_data / path)
    assert len(loaded["train"]) + len(loaded["validation"]) == rows
    assert len(set(loaded["validation"]["label"])) == labels
    assert loaded["train"].column_names == ["id", "thread_id", "title", "text", "format", "label"]
