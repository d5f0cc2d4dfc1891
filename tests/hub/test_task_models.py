import json

import pytest
from huggingface_hub import ModelCard

import sobert
from sobert.cli import main
from sobert.tasks import ner, obsoletion

POST = "`imp` is deprecated in Python 3.4; use importlib."


@pytest.mark.parametrize(("task", "data"), [(ner, "ner.conll"), (obsoletion, "obsoletion.csv")])
def test_a_task_model(task, data, pretrained, repository, uploaded):
    tuned = task.finetune(repository / "examples" / data, pretrained, max_steps=2)
    tuned.push_to_hub("me/task")
    _, card = uploaded("me/task")
    assert data in card
    score = "span_f1" if task.task.name == "ner" else "macro_f1"
    assert f"| {score} | {tuned.manifest['validation'][score]:.4g} |" in card
    assert task.predict("me/task", POST) == task.predict(tuned, POST)


def test_an_adapter_goes_up_once_its_base_is_on_the_hub(pretrained, repository, hub, uploaded, monkeypatch):
    tuned = obsoletion.finetune(repository / "examples" / "obsoletion.csv", pretrained, lora=True, max_steps=2)
    with pytest.raises(sobert.InputError, match="needs its base model"):
        tuned.push_to_hub("me/adapter")
    assert not hub.repos
    pretrained.push_to_hub("me/base")
    tuned.push_to_hub("me/adapter", base_model="me/base")
    files, card = uploaded("me/adapter")
    assert "model.safetensors" not in files
    assert ModelCard(card).data.base_model_relation == "adapter"

    monkeypatch.delenv("HF_TOKEN")
    expected = obsoletion.predict(tuned, POST)["scores"]
    assert obsoletion.predict("me/adapter", POST, token=hub.token)["scores"] == pytest.approx(expected, abs=1e-5)

    tuned.merge().push_to_hub("me/adapter", token=hub.token)
    assert not [name for name in hub.repo("me/adapter").files() if name.startswith("adapter")]
    assert obsoletion.predict("me/adapter", POST, token=hub.token)["scores"] == pytest.approx(expected, abs=1e-5)


def test_the_command_line_works_from_the_hub_alone(pretrained, repository, uploaded, tmp_path, capsys):
    pretrained.push_to_hub("me/base")
    sobert.push_to_hub(repository / "examples" / "closed.csv", "me/questions")
    command = "finetune closed --data me/questions --model me/base@main --lora --push-to-hub me/closed --max-steps 1"
    assert main([*command.split(), "--out", str(tmp_path / "closed")]) == 0
    assert ModelCard(uploaded("me/closed")[1]).data.base_model == "me/base"
    assert main(["predict", "me/closed", POST]) == 0
    assert len(json.loads(capsys.readouterr().out)["scores"]) == 5
