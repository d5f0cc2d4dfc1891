import json

import pytest
from transformers import TextClassificationPipeline, pipeline

from sobert.cli import main
from sobert.tasks import obsoletion

POSTS = ["<p>The <code>f</code> call is <b>deprecated</b>.</p>", "The `f` call works well.", "", "word " * 500]


def test_the_pipeline_the_command_and_predict_agree(classifier, tmp_path, capsys):
    expected = obsoletion.predict(classifier, POSTS, class_rates={"obsolete": 0.2})
    classify = pipeline("text-classification", str(classifier), class_rates={"obsolete": 0.2})
    found = classify(POSTS, top_k=None, batch_size=2, truncation=True)
    assert [{row["label"]: row["score"] for row in rows} for rows in found] == [row["scores"] for row in expected]
    assert [rows[0].get("truncated", False) for rows in found] == [False, False, False, True]

    (tmp_path / "posts.jsonl").write_text("\n".join(json.dumps({"text": post}) for post in POSTS))
    main(["predict", str(classifier), "--input", str(tmp_path / "posts.jsonl"), "--class-rates", "obsolete=0.2"])
    printed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert printed == [{"id": number, **row} for number, row in enumerate(expected)]


def test_results_have_the_stock_shapes(classifier):
    ours = pipeline("text-classification", str(classifier))
    stock = TextClassificationPipeline(model=ours.model, tokenizer=ours.tokenizer)

    def labels(result):
        return result["label"] if isinstance(result, dict) else [labels(part) for part in result]

    for posts in "It works well.", ["It works well.", "It is deprecated."], {"text": "It works well."}:
        for options in {}, {"top_k": None}, {"top_k": 1}:
            assert labels(ours(posts, **options)) == labels(stock(posts, **options))
    assert ours([]) == []
    assert next(ours(post for post in POSTS))["label"] == "obsolete"
    assert ours("It works well, and so on and so on.", max_length=8)[0]["truncated"]
    assert "truncated" not in ours("It works well, and so on and so on.")[0]


@pytest.mark.parametrize("task", ["text-classification", "token-classification"])
def test_other_models_get_the_stock_pipeline(pretrained, task):
    assert type(pipeline(task, str(pretrained.path))).__module__.startswith("transformers.")


def test_a_saved_pipeline_opens_and_the_wrong_one_is_named(classifier, tmp_path):
    pipeline("text-classification", str(classifier)).save_pretrained(tmp_path / "saved")
    assert obsoletion.predict(tmp_path / "saved", POSTS) == obsoletion.predict(classifier, POSTS)
    with pytest.raises(ValueError, match="text-classification"):
        pipeline("ner", str(classifier))
