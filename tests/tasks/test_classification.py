import io
import json
import shutil

import pandas
import pytest
from datasets import ClassLabel, Dataset
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from sobert import InputError
from sobert.records import Record
from sobert.tasks import closed, obsoletion, quality
from sobert.tasks.splits import hold_out


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_it_learns_and_scores_as_scikit_learn_does(classifier, posts):
    rows = list(posts(60, seed=1))
    for row in rows[:6]:
        row["label"] = "obsolete"
    report = obsoletion.evaluate(classifier, rows)
    gold, results = [row["label"] for row in rows], obsoletion.predict(classifier, rows)
    said = [result["label"] for result in results]
    assert 1 > report["accuracy"] > 0.85 > report["baseline"]["accuracy"]
    assert report["macro_f1"] == pytest.approx(metrics.f1_score(gold, said, average="macro"))
    assert report["weighted_precision"] == pytest.approx(metrics.precision_score(gold, said, average="weighted"))
    assert report["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(gold, said))
    assert report["log_loss"] == pytest.approx(
        metrics.log_loss(gold, [r["scores"]["obsolete"] for r in results]), abs=1e-4
    )


def test_its_own_file_is_scored_on_the_held_out_part(classifier, labelled):
    report = obsoletion.evaluate(classifier, labelled)
    assert (report["split"], report["examples"]) == ("validation", 20)
    assert json.loads((classifier / "sobert.json").read_text())["validation"]["log_loss"] == pytest.approx(
        report["log_loss"]
    )


def test_predictions_ignore_format_and_company(classifier):
    texts = [
        "<p>Use <code>x</code></p>\n<p>It is <b>deprecated</b></p>",
        "word " * 500,
        "",
        "Use `x`\r\n\r\nIt is **deprecated**",
    ]
    results = obsoletion.predict(classifier, texts)
    assert [result["truncated"] for result in results] == [False, True, False, False]
    assert results[3]["scores"] == pytest.approx(results[0]["scores"], abs=1e-5)
    assert obsoletion.predict(classifier, texts[0])["scores"] == pytest.approx(results[0]["scores"], abs=1e-5)
    assert obsoletion.predict(classifier, []) == []


def test_a_hub_encoder_fine_tunes_through_the_same_code(labelled, tmp_path):
    tuned = obsoletion.finetune(labelled, "sentence-transformers/all-MiniLM-L6-v2", out=tmp_path, num_train_epochs=3)
    assert tuned.manifest["validation"]["accuracy"] > 0.9


def test_the_trainer_can_evaluate_and_keep_the_best_epoch(pretrained, labelled, tmp_path):
    options = {
        "per_device_train_batch_size": 16,
        "eval_strategy": "epoch",
        "save_strategy": "epoch",
        "load_best_model_at_end": True,
    }
    obsoletion.finetune(labelled, pretrained, out=tmp_path / "out", num_train_epochs=2, **options)
    state = json.loads((tmp_path / "out-checkpoints" / "checkpoint-10" / "trainer_state.json").read_text())
    assert state["best_metric"] == min(entry.get("eval_loss", 9) for entry in state["log_history"]) < 0.8


def test_a_task_model_can_start_another_task(classifier, tmp_path):
    rows = [{"text": f"{label} {number}", "label": label} for label in "abc" for number in range(5)]
    assert quality.finetune(rows, classifier, out=tmp_path, max_steps=1).labels == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": "a"}, "line 2 has no label"),
        ({"text": "a", "label": float("nan")}, "line 2 has no label"),
        ({"title": "a", "content": "b", "label": "obsolete"}, "line 2 has `content`, which would go unread"),
        ({"content": "a", "label": "obsolete"}, "line 2 has no `text`"),
        ({"text": "a", "label": "maybe"}, "line 2 has the label 'maybe'; use one of not obsolete, obsolete"),
    ],
)
def test_bad_rows_are_named(classifier, tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        obsoletion.evaluate(classifier, write(tmp_path / "a.jsonl", [{"text": "a", "label": " Obsolete"}, row]))


def test_tables_are_read_as_rows(classifier, posts):
    rows = list(posts(5, seed=2))
    table = pandas.DataFrame(rows)
    assert (
        obsoletion.predict(classifier, table)
        == obsoletion.predict(classifier, table.to_dict("list"))
        == obsoletion.predict(classifier, rows)
    )
    assert obsoletion.evaluate(classifier, table)["examples"] == 5


def test_posts_with_no_text_are_refused(pretrained, tmp_path):
    with pytest.raises(InputError, match="hold no text"):
        quality.finetune([{"text": "", "label": 0.0}, {"text": " ", "label": 1}], pretrained, out=tmp_path)


def test_the_wrong_model_is_named(classifier, pretrained):
    with pytest.raises(InputError, match="is for obsoletion, not quality"):
        quality.predict(classifier, "a")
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


@pytest.mark.parametrize("task", [quality, closed])
def test_what_closing_adds_to_a_question_does_not_reach_the_model(task, posts, pretrained):
    model = task.finetune(list(posts(10, seed=0)), pretrained, max_steps=1)
    asked = {"title": "Sort a list", "body": "How do I use `sort`?\r\n\r\n    x.sort()"}
    banner = '<blockquote><p><strong>Possible Duplicate:</strong><br>\n<a href="/q/1">Sorting</a></p></blockquote>'
    shown = {
        "title": "Sort a list [closed]",
        "body": f"{banner}<p>How do I use <code>sort</code>?</p><pre><code>x.sort()\n</code></pre>",
        "postcloseddate": "2012-01-01",
    }
    assert task.predict(model, shown) == task.predict(model, asked) != task.predict(model, asked | {"title": "Other"})


def test_a_cue_is_found_past_the_models_length(classifier):
    result = obsoletion.predict(classifier, "Call it.\n\n" * 400 + "The `f1` call is deprecated.")
    assert result["truncated"]
    assert result["scores"] != obsoletion.predict(classifier, "Call it.\n\n" * 400)["scores"]


def test_a_folder_of_format_1_opens_and_is_read_as_it_was(classifier, tmp_path):
    old = shutil.copytree(classifier, tmp_path / "old")
    manifest = json.loads((old / "sobert.json").read_text())
    kept = {name: manifest[name] for name in ("format", "task", "seed", "data", "label_counts")}
    (old / "sobert.json").write_text(json.dumps(kept | {"version": 1}))
    text = "Call it. It is deprecated."
    tuned = obsoletion.load_model(old)
    expected = tuned.model(**tuned.tokenizer(text, return_tensors="pt")).logits.softmax(-1)[0].tolist()
    assert list(obsoletion.predict(old, text)["scores"].values()) == pytest.approx(expected, abs=1e-5)
    assert obsoletion.predict(old, text, class_rates="balanced")["label"] in tuned.labels


def test_results_escape_their_text(pretrained):
    rows = [{"text": f"{label} {number}", "label": label} for label in ("<b>", "$a_$") for number in range(5)]
    model = quality.finetune(rows, pretrained, max_steps=1)
    scores = quality.evaluate(model, rows)
    for result in quality.predict(model, "a"), scores:
        assert "<td>&lt;b&gt;</td>" in result._repr_html_()
    scores.plot_confusion().savefig(io.BytesIO())


def test_training_rows_are_never_scored_silently(classifier, posts, caplog):
    rows = list(posts(100, seed=0))
    assert obsoletion.evaluate(classifier, rows[::-1])["examples"] == 20
    mixed = obsoletion.evaluate(classifier, rows[:20] + [row | {"text": row["text"] + "!"} for row in rows[:30]])
    assert 10 < mixed["seen_in_training"] <= 20
    assert "too high" in caplog.text
