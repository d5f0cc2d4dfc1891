import json
import subprocess
import sys

import pytest
import torch
import transformers
from torch.testing import assert_close

import sobert
from sobert.model.loading import load_model

KINDS = ["Model", "ForMaskedLM", "ForSequenceClassification", "ForTokenClassification"]


def batch():
    mask = (torch.arange(9) < torch.tensor([[9], [4]])).long()
    return {
        "input_ids": torch.randint(1, 50, (2, 9)) * mask,
        "attention_mask": mask,
        "token_type_ids": 1 - mask.flip(1),
    }


def stock(kind, fields):
    model = getattr(transformers, f"MegatronBert{kind}")(transformers.MegatronBertConfig(**fields)).eval()
    with torch.no_grad():
        for parameter in model.parameters():  # or a bias left at zero would agree by accident
            parameter += 0.1 * torch.randn_like(parameter)
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_checkpoints_go_both_ways(fields, kind, tmp_path):
    theirs, inputs = stock(kind, fields), batch()
    theirs.save_pretrained(tmp_path / "theirs")
    ours = getattr(sobert, f"SOBert{kind}").from_pretrained(tmp_path / "theirs")
    assert_close(ours(**inputs).to_tuple(), theirs(**inputs).to_tuple(), atol=1e-4, rtol=0)

    ours.save_pretrained(tmp_path / "ours")
    assert json.loads((tmp_path / "ours" / "config.json").read_text())["model_type"] == "sobert"
    exported = type(theirs).from_pretrained(sobert.export_megatron(tmp_path / "ours", tmp_path / "back"))
    assert_close(exported.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("saved", ["Model", "ForPreTraining"])
@pytest.mark.parametrize("opened", KINDS[1:])
def test_any_checkpoint_gives_any_head_its_encoder(fields, saved, opened, tmp_path):
    theirs, inputs = stock(saved, fields), batch()
    theirs.config.save_pretrained(tmp_path)
    torch.save(theirs.state_dict(), tmp_path / "pytorch_model.bin")
    ours = load_model(getattr(transformers, f"AutoModel{opened}"), tmp_path, new_head=True)
    assert type(ours) is getattr(sobert, f"SOBert{opened}")
    assert_close(ours.bert(**inputs)[0], theirs.base_model(**inputs)[0], atol=1e-4, rtol=0)
    assert ours(**inputs).logits.isfinite().all()


def test_a_checkpoint_that_lacks_layers_is_refused(fields, tmp_path):
    model = stock("ForMaskedLM", fields)
    model.config.num_hidden_layers = 3
    model.save_pretrained(tmp_path)
    with pytest.raises(sobert.InputError, match="lacks 16 weights"):
        load_model(transformers.AutoModelForMaskedLM, tmp_path, new_head=True)


def run(code, *arguments):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout


FILL = "print(pipeline('fill-mask', sys.argv[1])('Use a [MASK] here.')[0]['token'])"


@pytest.mark.slow
def test_pipelines_open_ours_in_any_import_order_and_the_export_without_sobert(pretrained, tmp_path):
    sobert.export_megatron(pretrained.path, tmp_path / "plain")
    answers = {
        run(f"import sys, sobert; from transformers import pipeline; {FILL}", pretrained),
        run(f"import sys; from transformers import pipeline; import sobert; {FILL}", pretrained),
        run(f"import sys; from sobert import SOBertModel; from transformers import pipeline; {FILL}", pretrained),
        run(f"import sys; sys.modules['sobert'] = None; from transformers import pipeline; {FILL}", tmp_path / "plain"),
    }
    assert len(answers) == 1
    assert answers.pop().strip().isdigit()
