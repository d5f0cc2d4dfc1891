import shutil
from functools import partial

import pytest
import torch
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    TrainerCallback,
    pipeline,
)

from sobert import InputError
from sobert.cli import main
from sobert.model.unpadding import unpadded
from sobert.tasks import closed, ner, obsoletion, quality

SMALL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.parametrize("head", [AutoModelForSequenceClassification, AutoModelForTokenClassification])
@pytest.mark.parametrize("kind", ["bert", "distilbert", "electra", "modernbert", "roberta", "xlm-roberta"])
def test_a_batch_without_its_padding_has_the_same_logits_and_gradients(kind, head):
    sizes = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "pad_token_id": 1}
    own = {"modernbert": {"local_attention": 4, "classifier_pooling": "mean"}}.get(kind, {})
    torch.manual_seed(0)
    model = head.from_config(AutoConfig.for_model(kind, initializer_range=0.5, **sizes, **own)).eval()
    mask = (torch.arange(9) < torch.tensor([[3], [9], [6]])).long()
    batch = {"input_ids": torch.randint(2, 50, mask.shape).masked_fill(mask == 0, 1), "attention_mask": mask}

    def run():
        logits = model(**batch).logits
        logits = logits[mask.bool()] if logits.ndim == 3 else logits
        return logits, torch.autograd.grad(logits.square().sum(), model.get_input_embeddings().weight)

    expected = run()
    with unpadded(model):
        torch.testing.assert_close(run(), expected, atol=1e-3, rtol=1e-3)
    torch.testing.assert_close(run(), expected)


def test_a_weighted_step_does_not_depend_on_how_it_is_cut(pretrained):
    rows = [{"text": f"post {number}", "label": "ab"[number < 2]} for number in range(8)]
    options = {"max_steps": 1, "warmup_steps": 0, "optim": "sgd", "learning_rate": 1, "max_grad_norm": 0, "bf16": False}

    def bias(batch, class_weights):
        cut = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": 8 // batch}
        data = {"train": rows, "validation": rows}
        return quality.finetune(data, pretrained, class_weights=class_weights, **cut, **options).model.classifier.bias

    torch.testing.assert_close(bias(1, True), bias(8, True), atol=0.02, rtol=0)
    assert bias(8, False)[0] > bias(8, True)[0] + 0.1


def test_an_adapter_refuses_a_changed_backbone(pretrained, labelled, classifier, tmp_path):
    backbone = shutil.copytree(pretrained.path, tmp_path / "backbone")
    obsoletion.finetune(labelled, backbone, out=tmp_path / "adapter", lora=True, max_steps=1)
    shutil.copy(classifier / "model.safetensors", backbone)
    with pytest.raises(InputError, match="has changed since the adapter was trained"):
        obsoletion.load_model(tmp_path / "adapter")


def test_an_interrupted_run_keeps_its_checkpoints_and_resumes(pretrained, labelled, tmp_path):
    class Interrupt(TrainerCallback):
        def on_save(self, *parts, **named):
            raise KeyboardInterrupt

    run = partial(obsoletion.finetune, labelled, pretrained, max_steps=4, save_steps=2)
    with pytest.raises(KeyboardInterrupt):
        run(out=tmp_path / "out", callbacks=[Interrupt()])
    assert [path.name for path in tmp_path.iterdir()] == ["out-checkpoints"]
    resumed = run(resume_from_checkpoint=str(tmp_path / "out-checkpoints" / "checkpoint-2"))
    assert resumed.manifest["validation"]["log_loss"] == pytest.approx(run().manifest["validation"]["log_loss"])


def test_the_paper_preset_has_the_papers_values():
    found = [
        (recipe.batch_size, recipe.learning_rate, recipe.max_length, recipe.class_weights)
        for recipe in (module.task.recipe("paper") for module in (ner, quality, closed, obsoletion))
    ]
    assert found == [(16, 1e-4, 128, True), (32, 1e-5, 512, False), (32, 1e-5, 512, False), (32, 1e-4, 512, True)]
    assert ner.task.recipe("paper").fields(128, 10**6, 10**8, lora=False)["learning_rate"] == 1e-4
    with pytest.raises(InputError, match="use one of default, quick, paper"):
        ner.finetune("unread", preset="fast")


@pytest.mark.parametrize("backbone", [None, SMALL])
def test_an_adapter_reloads_and_merges_to_the_same_predictions(backbone, pretrained, posts, tmp_path):
    rows = [row | {"label": "abc"[row["id"] % 3]} for row in posts(120, seed=0)]
    tuned = quality.finetune(rows, backbone or pretrained, out=tmp_path / "adapter", lora=True, max_steps=5)
    assert not (tmp_path / "adapter" / "model.safetensors").exists()
    assert tuned.manifest["calibration"]["temperature"] != 1
    assert main(["merge", str(tmp_path / "adapter"), "--out", str(tmp_path / "merged")]) == 0

    expected = quality.predict(tuned, rows[0])["scores"]
    for model in tmp_path / "adapter", tmp_path / "merged", tuned.merge():
        assert quality.predict(model, rows[0])["scores"] == pytest.approx(expected, abs=1e-5)
    for folder in "adapter", "merged":
        found = pipeline("text-classification", str(tmp_path / folder))(rows[0]["text"], top_k=None)
        assert {row["label"]: row["score"] for row in found} == pytest.approx(expected, abs=1e-5)

    (tmp_path / "adapter" / "adapter_model.safetensors").rename(tmp_path / "adapter" / "adapter_model.bin")
    with pytest.raises(InputError, match=r"has no adapter_model\.safetensors"):
        quality.load_model(tmp_path / "adapter")
