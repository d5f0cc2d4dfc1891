import pytest
import torch

from sobert.dosa import DOSAModel, training
from sobert.dosa.windows import cut_windows, label_nodes


@pytest.fixture(params=["gpt2", "llama"])
def new_dosa(request, make_model, tokenizer, docs):
    return lambda: DOSAModel(make_model(request.param), tokenizer, list(dict.fromkeys(label_nodes(docs, depth=4))))


def exhaustive(dosa, text):
    """Each label's probability, from one whole forward pass a label."""
    (prompt,) = dosa.encode([text])
    sequences, chances = dosa.trie.sequences, {}
    for label, sequence in zip(dosa.labels, sequences, strict=True):
        logits = dosa.language_model(torch.tensor([[*prompt, *sequence]])).logits[0, len(prompt) - 1 :]
        chances[label] = 1.0
        for place, token in enumerate(sequence):
            allowed = sorted({other[place] for other in sequences if other[:place] == sequence[:place]})
            chances[label] *= logits[place, allowed].softmax(0)[allowed.index(token)].item()
    return chances


def test_ranking_equals_exhaustive_scoring_with_no_duplicates(new_dosa):
    dosa = new_dosa()
    expected = exhaustive(dosa, "Why is my tea bitter?")
    ranking = dosa.rank("Why is my tea bitter?", top_k=100)
    assert len(ranking) == len(dosa.labels)
    assert dict(ranking) == pytest.approx(expected, rel=1e-3)
    assert [label for label, _ in dosa.rank("Why is my tea bitter?", 3)] == sorted(expected, key=expected.get)[:-4:-1]


def test_saving_keeps_the_labels_and_the_ranking(new_dosa, tmp_path):
    dosa = new_dosa()
    dosa.save_pretrained(tmp_path / "model")
    loaded = DOSAModel.from_pretrained(tmp_path / "model")
    assert loaded.labels == dosa.labels
    assert dict(loaded.rank("boil")) == pytest.approx(dict(dosa.rank("boil")), rel=1e-4)


def test_a_typed_end_of_text_stays_text(new_dosa):
    dosa = new_dosa()
    assert dosa.tokenizer.eos_token_id not in dosa.encode(["what is <|endoftext|>"])[0]


def test_the_loss_equals_the_stock_loss_on_unpadded_rows(new_dosa):
    model = new_dosa().language_model
    examples = [{"input_ids": [5, 6, 7, 8, 9, 10], "labels": [9, 10]}, {"input_ids": [1, 2, 3, 4], "labels": [2, 3, 4]}]
    batch = training.collate(examples, pad_token_id=0)
    labels = batch.pop("labels")
    first = model(torch.tensor([examples[0]["input_ids"]]), labels=torch.tensor([[-100] * 4 + [9, 10]])).loss
    second = model(torch.tensor([examples[1]["input_ids"]]), labels=torch.tensor([[-100, 2, 3, 4]])).loss
    assert training.label_loss(model(**batch), labels).item() == pytest.approx((2 * first + 3 * second).item() / 5)


def test_accumulated_steps_equal_one_large_batch(new_dosa, docs):
    def weights_after(size, steps):
        dosa = new_dosa()
        options = {"max_steps": 1, "optim": "sgd", "learning_rate": 0.1, "warmup_steps": 0, "max_grad_norm": 0}
        arguments = training.read_arguments(
            per_device_train_batch_size=size, gradient_accumulation_steps=steps, bf16=False, **options
        )
        training.train(dosa, cut_windows(docs, depth=4)[:8], arguments)
        return torch.nn.utils.parameters_to_vector(dosa.language_model.parameters())

    whole = weights_after(8, 1)
    assert not torch.allclose(whole, torch.nn.utils.parameters_to_vector(new_dosa().language_model.parameters()))
    torch.testing.assert_close(weights_after(1, 8), whole)
