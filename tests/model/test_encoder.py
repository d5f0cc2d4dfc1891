import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, PeftModel, get_peft_model
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close
from transformers import DataCollatorWithFlattening

from sobert import (
    InputError,
    SOBertConfig,
    SOBertForMaskedLM,
    SOBertForSequenceClassification,
    SOBertForTokenClassification,
    SOBertModel,
)
from sobert.model.attention import DocumentAttention
from sobert.model.encoder import SOBertLayer
from sobert.model.sizes import SIZES

HEADS = [SOBertForMaskedLM, SOBertForSequenceClassification, SOBertForTokenClassification]
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def pack(lengths):
    documents = [torch.randint(1, 50, (1, length)) for length in lengths]
    row = DataCollatorWithFlattening()([{"input_ids": document[0].tolist()} for document in documents])
    return documents, {"input_ids": row["input_ids"], "position_ids": row["position_ids"]}


def labels_for(input_ids):
    return torch.where(torch.arange(input_ids.shape[1]) % 3 == 0, input_ids, -100)


def gradients(model, **inputs):
    model.zero_grad()
    loss = model(**inputs).loss
    loss.backward()
    return [loss.detach(), *(parameter.grad.clone() for parameter in model.parameters())]


@pytest.mark.parametrize("head", HEADS)
@given(
    lengths=st.lists(st.integers(1, 16), min_size=1, max_size=5),
    how=st.sampled_from(["fast", "ones", "plain", "padded"]),
)
def test_a_packed_document_has_the_logits_it_has_alone(fields, head, lengths, how):
    model = head(SOBertConfig(**fields)).eval()
    documents, row = pack(lengths)
    if how in ("ones", "padded"):
        row["attention_mask"] = torch.ones_like(row["input_ids"])
    if how == "padded":
        row = {name: torch.nn.functional.pad(values, (0, 3)) for name, values in row.items()}
    together = model(**row, output_attentions=how == "plain").logits.flatten(0, -2)
    alone = torch.cat([model(document).logits.flatten(0, -2) for document in documents])
    assert len(together) == len(alone) + 3 * (how == "padded" and head is not SOBertForSequenceClassification)
    assert_close(together[: len(alone)], alone, **CLOSE)


def test_the_fast_path_has_the_plain_paths_gradient(fields):
    model = SOBertForMaskedLM(SOBertConfig(**fields))
    _, row = pack([5, 16, 9])
    row["labels"] = labels_for(row["input_ids"])
    assert model.train()(**row).logits.shape == (10, 50)
    fast = gradients(model, **row)
    assert model.eval()(**row).logits.shape == (1, 30, 50)
    assert_close(fast, gradients(model, **row, output_attentions=True), **CLOSE)
    assert_close(fast, gradients(model.train(), **row, output_hidden_states=True), **CLOSE)
    model.gradient_checkpointing_enable()
    assert_close(fast, gradients(model, **row), **CLOSE)


def test_a_batch_with_no_label_has_no_loss(fields):
    _, row = pack([4])
    found = gradients(SOBertForMaskedLM(SOBertConfig(**fields)), **row, labels=torch.full((1, 4), -100))
    assert all(not values.any() for values in found)


@pytest.mark.parametrize("head", HEADS)
def test_accumulated_batches_have_the_whole_batchs_loss(fields, head):
    model, ids = head(SOBertConfig(**fields)), torch.randint(1, 50, (8, 6))
    labels = torch.randint(0, 2, (8,) if head is SOBertForSequenceClassification else (8, 6))
    labels[torch.rand(labels.shape) < 0.4] = -100
    items = (labels != -100).sum()
    parts = sum(model(ids[[row]], labels=labels[[row]], num_items_in_batch=items).loss for row in range(8))
    assert_close(parts, model(ids, labels=labels).loss)


def test_a_layer_with_the_gpu_kernel_traces_whole_and_once(fields):
    """The meta device checks the kernel's arguments and shapes, which is all that can be done without a GPU."""
    with torch.device("meta"):
        layer = SOBertLayer(SOBertConfig(**fields)).bfloat16()
        hidden = torch.empty(2, 8, 32, dtype=torch.bfloat16, requires_grad=True)
    counter = CompileCounterWithBackend("aot_eager")
    layer.compile(fullgraph=True, backend=counter)
    for documents in (3, 5):
        edges = torch.empty(documents + 1, dtype=torch.int32, device="meta")
        torch._dynamo.maybe_mark_dynamic(edges, 0)
        layer(hidden, DocumentAttention(edges, longest=8, has_varlen_kernel=True))[0].sum().backward()
    assert hidden.grad.shape == hidden.shape
    assert counter.frame_count == 1


@pytest.mark.parametrize("size", SIZES)
def test_sizes_count_their_parameters(size):
    with torch.device("meta"):
        counted = SOBertForMaskedLM(SOBertConfig.for_size(size)).num_parameters()
    assert counted == SIZES[size].parameters
    if size in ("base", "large"):
        assert round(counted / 1e6, 1) == {"base": 125.7, "large": 762.4}[size]


def test_outputs_and_limits(fields):
    model, ids = SOBertModel(SOBertConfig(**fields)), torch.randint(1, 50, (2, 7))
    output = model(ids, output_hidden_states=True, output_attentions=True)
    assert [state.shape for state in output.hidden_states] == [(2, 7, 32)] * 3
    assert [weights.shape for weights in output.attentions] == [(2, 4, 7, 7)] * 2
    assert_close(model(inputs_embeds=model.get_input_embeddings()(ids), return_dict=False)[0], output[0], **CLOSE)
    with pytest.raises(InputError, match="17 tokens and the model reads 16"):
        model(torch.ones(1, 17, dtype=torch.long))
    with pytest.raises(InputError, match="upgrade sobert"):
        SOBertConfig(sobert_format=2)


def test_resized_embeddings_stay_tied_and_reload(fields, tmp_path):
    model, ids = SOBertForMaskedLM(SOBertConfig(**fields)).eval(), torch.randint(1, 50, (1, 5))
    before = model(ids).logits
    model.resize_token_embeddings(55)
    model.save_pretrained(tmp_path)
    reloaded = SOBertForMaskedLM.from_pretrained(tmp_path)
    assert reloaded.get_output_embeddings().weight is reloaded.get_input_embeddings().weight
    assert reloaded(ids).logits.shape == (1, 5, 55)
    assert_close(reloaded(ids).logits[..., :50], before)


def test_a_lora_adapter_reloads_to_the_same_predictions(fields, tmp_path):
    SOBertForMaskedLM(SOBertConfig(**fields)).save_pretrained(tmp_path / "base")
    ids = torch.randint(1, 50, (3, 5))
    base = SOBertForSequenceClassification.from_pretrained(tmp_path / "base")
    tuned = get_peft_model(base, LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)).eval()
    tuned.save_pretrained(tmp_path / "adapter")
    base = SOBertForSequenceClassification.from_pretrained(tmp_path / "base")
    reloaded = PeftModel.from_pretrained(base, tmp_path / "adapter")
    assert_close(reloaded(ids).logits, tuned(ids).logits)
    assert_close(reloaded.merge_and_unload()(ids).logits, tuned(ids).logits, **CLOSE)


def test_the_whole_model_compiles_into_one_graph(fields):
    model = SOBertForMaskedLM(SOBertConfig(**fields)).eval()
    _, row = pack([5, 9])
    row["attention_mask"] = torch.ones_like(row["input_ids"])
    assert_close(torch.compile(model, fullgraph=True, backend="eager")(**row).logits, model(**row).logits, **CLOSE)


@pytest.mark.slow
def test_compiled_layers_have_the_plain_gradient(fields):
    from sobert.pretraining.trainer import compile_layers

    model = SOBertForMaskedLM(SOBertConfig(**fields)).train()
    rows = [row | {"labels": labels_for(row["input_ids"])} for _, row in (pack([5, 16, 9]), pack([15, 15]))]
    plain = [gradients(model, **row) for row in rows]
    compile_layers(model)
    assert_close([gradients(model, **row) for row in rows], plain, **CLOSE)
