import json
import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sobert.dosa import DOSAModel, LabelTrie, training
from sobert.dosa.decoding import LabelSearch, PlainReader, TreeReader
from sobert.dosa.supervision import Example, TitleWriter, weak_examples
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


def test_a_model_of_format_1_opens(new_dosa, tmp_path):
    dosa = new_dosa()
    dosa.save_pretrained(tmp_path / "old")
    stored = json.loads((tmp_path / "old" / "labels.json").read_bytes())
    kept = {key: stored[key] for key in ("format", "prompt", "max_length", "labels")}
    (tmp_path / "old" / "labels.json").write_text(json.dumps(kept | {"version": 1}))
    assert dict(DOSAModel.from_pretrained(tmp_path / "old").rank("tea")) == pytest.approx(dict(dosa.rank("tea")))


def test_ranking_equals_exhaustive_scoring_with_no_duplicates(new_dosa):
    dosa = new_dosa()
    expected = exhaustive(dosa, "Why is my tea bitter?")
    ranking = dosa.rank("Why is my tea bitter?", top_k=100)
    assert dosa._search.reader is TreeReader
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


@pytest.mark.parametrize("family", ["bloom", "granite"])
def test_a_model_that_cannot_attend_along_a_tree_is_ranked_exactly_too(family, make_model, tokenizer, docs):
    """Bloom's positions come from its mask, and Granite scales its logits."""
    model = make_model(family)
    model.config.logits_scaling = 4
    dosa = DOSAModel(model, tokenizer, list(dict.fromkeys(label_nodes(docs))))
    assert dict(dosa.rank("boil", 100)) == pytest.approx(exhaustive(dosa, "boil"), rel=1e-3)
    assert dosa._search.reader is PlainReader


@pytest.fixture(scope="module")
def small_model(make_model):
    return make_model("llama", vocab_size=8, eos=0)


@given(
    st.sets(st.lists(st.integers(1, 3), min_size=1, max_size=5).map(tuple), min_size=1, max_size=25), st.integers(1, 6)
)
def test_a_short_ranking_is_the_start_of_the_whole(small_model, labels, top_k):
    search = LabelSearch(small_model, LabelTrie(sorted(labels), eos_token_id=0))
    found = search.best([5, 6, 7], top_k)
    search.reader = PlainReader
    whole = search.best([5, 6, 7], 100)
    assert sorted(label for label, _ in whole) == list(range(len(labels)))
    assert torch.tensor([score for _, score in whole]).exp().sum() == pytest.approx(1, abs=1e-4)
    assert [score for _, score in found] == pytest.approx([score for _, score in whole[:top_k]], abs=1e-4)
    assert dict(found) == pytest.approx({label: dict(whole)[label] for label, _ in found}, abs=1e-4)


def test_only_the_constraint_keeps_an_untuned_model_to_the_labels(new_dosa):
    dosa = new_dosa()
    texts = {label.text for label in dosa.labels}
    assert dosa.generate("boil") in texts
    assert dosa.generate("boil", constrained=False) not in texts


def test_the_loss_equals_the_stock_loss_on_unpadded_rows(new_dosa):
    dosa = new_dosa()
    examples = [Example("tea", {dosa.labels[0]: 1}), Example("a longer text on kettles", {dosa.labels[-1]: 1})]
    rows = training.encode(dosa, examples, random.Random(0))
    batch = training.collate(rows, pad_token_id=0)
    targets = {name: batch.pop(name) for name in ("labels", "choices", "shares")}
    total = 0
    for row in rows:
        labels = [-100] * (len(row["input_ids"]) - len(row["labels"])) + list(row["labels"])
        loss = dosa.language_model(torch.tensor([row["input_ids"]]), labels=torch.tensor([labels])).loss
        total += loss.item() * len(row["labels"])
    expected = total / sum(len(row["labels"]) for row in rows)
    assert training.label_loss(dosa.language_model(**batch), targets).item() == pytest.approx(expected, rel=1e-5)


def test_a_lookalike_teaches_its_shares_until_one_label_is_left(new_dosa):
    dosa = new_dosa()
    for label, sequence in zip(dosa.labels, dosa.trie.sequences, strict=True):
        (row,) = training.encode(dosa, [Example("tea", {label: 1}, whole=False)], random.Random(0))
        starts = (torch.tensor([sequence[: len(row["labels"]) - cut]], dtype=torch.long) for cut in (0, 1))
        assert [dosa.trie.only_label[dosa.trie.walk(start)].item() >= 0 for start in starts] == [True, False]
    first, last = dosa.labels[0], dosa.labels[-1]
    (row,) = training.encode(dosa, [Example("tea", {first: 0.75, last: 0.25})], random.Random(0))
    assert row["shares"][0][:2] == [0.75, 0.25]
    assert row["shares"][-1][:2] == [1, 0]


def weights_after(dosa, docs, **options):
    fields = {
        "max_steps": 1,
        "optim": "sgd",
        "learning_rate": 0.1,
        "warmup_steps": 0,
        "max_grad_norm": 0,
        "bf16": False,
    }
    training.Recipe(**fields | options).train(dosa, weak_examples(docs, 4, "windows")[:8])
    return dict(dosa.language_model.named_parameters())


def test_accumulated_steps_equal_one_large_batch(new_dosa, docs):
    whole = weights_after(new_dosa(), docs, per_device_train_batch_size=8)
    split = weights_after(new_dosa(), docs, per_device_train_batch_size=1, gradient_accumulation_steps=8)
    torch.testing.assert_close(split, whole)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("options", [{}, {"frozen_layers": 0}, {"lora": True}])
def test_what_is_trained(family, options, make_model, tokenizer, docs):
    dosa = DOSAModel(make_model(family, layers=2), tokenizer, list(dict.fromkeys(label_nodes(docs, 4))))
    before = {name: weight.clone() for name, weight in dosa.language_model.named_parameters()}
    after = weights_after(dosa, docs, **options)
    assert list(after) == list(before)  # LoRA leaves an ordinary model
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    upper = {name for name in before if ".1." in name}
    matrices = {name for name in upper if before[name].ndim == 2}
    assert changed == (matrices if options.get("lora") else set(before) if options else upper)
    assert dict(dosa.rank("boil", 100)) == pytest.approx(exhaustive(dosa, "boil"), rel=1e-3)


def test_the_papers_supervision_is_every_window(docs):
    examples = weak_examples(docs, supervision="windows")
    assert [(example.text, *example.shares) for example in examples] == [(w.text, w.label) for w in cut_windows(docs)]


def test_a_made_up_title_comes_from_its_node(docs):
    writer = TitleWriter(docs, "", random.Random(0))
    titles = [writer.write(docs.find("guide/tea.html#matcha")) for _ in range(100)]
    assert sum(any(word in title.lower() for word in ("matcha", "whisk", "powder", "foams")) for title in titles) > 80
