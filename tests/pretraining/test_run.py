import json
import os
import signal

import pytest
import torch
import transformers
from safetensors.torch import load_file
from torch.testing import assert_close
from transformers import AutoModelForMaskedLM, AutoTokenizer, TrainerCallback, pipeline

import sobert
from sobert.pretraining.run import build_trainer
from sobert.text import MARKERS


class AtStep(TrainerCallback):
    def __init__(self, step, action):
        self.step, self.action, self.seen = step, action, []

    def on_step_end(self, args, state, control, model, **kwargs):
        self.seen.append(state.global_step)
        if state.global_step == self.step:
            self.action(model)


def test_a_run_beats_the_unigram_model_and_opens_in_transformers(pretrained):
    assert pretrained.metrics["eval_loss"] < pretrained.metrics["unigram_loss"] - 0.1
    assert isinstance(AutoModelForMaskedLM.from_pretrained(pretrained), sobert.SOBertForMaskedLM)
    assert len(pipeline("fill-mask", str(pretrained))("Use a [MASK] here.")) == 5
    logged = json.loads((pretrained.path / "trainer_state.json").read_text())["log_history"][0]
    assert all(logged[name] > 0 for name in ("loss", "tokens_per_second", "mfu", "seconds_left"))
    assert (pretrained.path / "loss.png").read_bytes().startswith(b"\x89PNG")
    assert not list(pretrained.path.rglob("*.bin"))


@pytest.mark.slow
def test_the_real_dump_beats_the_unigram_model(shared_data, tmp_path):
    result = sobert.pretrain(shared_data / "dumps" / "iota.stackexchange.com.7z", tmp_path, max_steps=150)
    assert result.metrics["eval_loss"] < result.metrics["unigram_loss"] - 0.3


def test_one_batch_of_eight_equals_eight_of_one(sample_dump, short_run, outcome, tmp_path):
    for rows in (8, 1):
        sobert.pretrain(sample_dump, tmp_path / str(rows), **short_run, per_device_train_batch_size=rows)
    assert_close(outcome(tmp_path / "1"), outcome(tmp_path / "8"), atol=1e-5, rtol=1e-5)


def test_the_paper_preset_is_half_a_million_tokens_on_any_devices(sample_dump, tmp_path):
    trainer, _ = build_trainer(sample_dump, tmp_path, preset="paper", vocab_size=400, peak_tflops=1)
    args = trainer.args
    assert args.per_device_train_batch_size * args.gradient_accumulation_steps * args.max_length == 524_288
    assert (args.max_steps, args.max_length, len(trainer.train_dataset)) == (100_000, 2048, 25_600_000)


def test_sigterm_saves_and_the_same_call_resumes(sample_dump, short_run, outcome, tmp_path):
    options = short_run | {"dropout": 0.1, "max_steps": 6}
    sobert.pretrain(sample_dump, tmp_path / "whole", **options)
    terminate = AtStep(3, lambda model: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(sobert.TrainingError, match="after saving step 3"):
        sobert.pretrain(sample_dump, tmp_path / "broken", callbacks=[terminate], **options)
    assert not (tmp_path / "broken" / "config.json").exists()
    for _ in range(2):
        sobert.pretrain(sample_dump, tmp_path / "broken", callbacks=[terminate], **options)
    assert terminate.seen == [1, 2, 3, 4, 5, 6]
    assert_close(outcome(tmp_path / "broken"), outcome(tmp_path / "whole"), atol=0, rtol=0)


def test_another_run_is_not_overwritten(sample_dump, short_run, tmp_path):
    sobert.pretrain(sample_dump, tmp_path / "run", **short_run)
    before = (tmp_path / "run" / "model.safetensors").read_bytes()
    with pytest.raises(sobert.InputError, match=r"another run \(seed is 42 there and 1 here"):
        sobert.pretrain(sample_dump, tmp_path / "run", **short_run, seed=1)
    with pytest.raises(sobert.InputError, match=r"another run \(corpus is"):
        sobert.pretrain([f"text {number}" for number in range(99)], tmp_path / "run", **short_run)
    with pytest.raises(sobert.InputError, match="already holds other files"):
        sobert.pretrain(sample_dump, tmp_path, **short_run)
    assert (tmp_path / "run" / "model.safetensors").read_bytes() == before


def test_a_run_that_saved_nothing_frees_its_folder(sample_dump, short_run, tmp_path):
    with pytest.raises(ZeroDivisionError):
        sobert.pretrain(sample_dump, tmp_path, callbacks=[AtStep(1, lambda model: 1 / 0)], **short_run)
    assert sobert.pretrain(sample_dump, tmp_path, **short_run | {"max_steps": 2}).metrics["steps"] == 2


def test_a_non_finite_loss_keeps_the_last_good_checkpoint(sample_dump, short_run, tmp_path):
    poison = AtStep(3, lambda model: model.bert.encoder.ln.weight.data.fill_(float("inf")))
    with pytest.raises(sobert.TrainingError, match=r"loss is nan at step 4; .*checkpoint-2 is the last good"):
        sobert.pretrain(sample_dump, tmp_path, callbacks=[poison], **short_run)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checkpoint-2", "pretraining.json"]
    assert all(
        weights.isfinite().all() for weights in load_file(tmp_path / "checkpoint-2" / "model.safetensors").values()
    )


def test_the_best_checkpoint_can_be_kept(sample_dump, short_run, outcome, tmp_path):
    ruin = AtStep(3, lambda model: model.get_output_embeddings().bias.data.mul_(-1))
    result = sobert.pretrain(sample_dump, tmp_path, callbacks=[ruin], load_best_model_at_end=True, **short_run)
    best, ruined, final = outcome(tmp_path)["eval_loss"]
    assert result.metrics["eval_loss"] == final == pytest.approx(best)
    assert best < ruined


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rte": 1}, "did you mean `learning_rate`"),
        ({"size": "huge"}, "not a model size"),
        ({"from_model": "/no/such/model"}, "is not a folder"),
        ({"tokens_per_step": 4096, "per_device_train_batch_size": 3}, "8 rows of 512"),
        ({"mask_probability": 15}, "between 0 and 1"),
        ({"learning_rate": -1}, "give 0 or more"),
        ({"label_smoothing_factor": 0.1}, "not supported"),
    ],
)
def test_bad_options_leave_no_folder(sample_dump, tmp_path, options, message):
    with pytest.raises(sobert.InputError, match=message):
        sobert.pretrain(sample_dump, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "name", ["FacebookAI/roberta-base", "answerdotai/ModernBERT-base", "google-bert/bert-base-uncased"]
)
def test_other_architectures_continue_with_our_markers(name, sample_dump, short_run, tmp_path):
    """The Hub's tokenizer and architecture, at a small size."""
    config = transformers.AutoConfig.from_pretrained(name)
    config.update({"hidden_size": 24, "intermediate_size": 24, "num_hidden_layers": 2, "initializer_range": 0.3})
    if hasattr(config, "layer_types"):
        config.layer_types = config.layer_types[:2]
    AutoModelForMaskedLM.from_config(config).save_pretrained(tmp_path / "start")
    AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path / "start")
    options = short_run | {"from_model": tmp_path / "start", "vocab_size": None}

    trainer, _ = build_trainer(sample_dump, tmp_path / "out", **options)
    batch = trainer.eval_dataset.collate([trainer.eval_dataset[0]])
    del batch["lengths"]
    model = trainer.model.eval()
    assert_close(trainer.compute_loss(model, batch, (batch["labels"] != -100).sum()), model(**batch).loss)

    result = sobert.pretrain(sample_dump, tmp_path / "out", **options)
    tokenizer, model = AutoTokenizer.from_pretrained(result), AutoModelForMaskedLM.from_pretrained(result)
    ids = tokenizer.encode("".join(MARKERS), return_tensors="pt")
    assert tokenizer.convert_ids_to_tokens(ids[0, 1:-1]) == list(MARKERS)
    assert model.config.model_type == config.model_type
    assert torch.isfinite(model(ids).logits).all()


def test_a_megatron_checkpoint_continues_packed(pretrained, sample_dump, tmp_path):
    sobert.export_megatron(pretrained.path, tmp_path / "megatron")
    trainer, _ = build_trainer(sample_dump, tmp_path / "out", from_model=tmp_path / "megatron", peak_tflops=1)
    assert trainer.train_dataset.rows.layout.packed
    assert_close(trainer.model.state_dict(), AutoModelForMaskedLM.from_pretrained(pretrained).state_dict())
