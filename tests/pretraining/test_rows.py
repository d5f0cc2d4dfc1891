import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sobert
from sobert.model.corpus_texts import open_corpus
from sobert.pretraining.masking import MaskedRows
from sobert.pretraining.packing import RowLayout, best_fit_rows, like_length_rows
from sobert.pretraining.preparation import rows_for


@given(st.lists(st.integers(1, 40), max_size=60))
def test_rows_hold_each_document_once_and_fit(lengths):
    for arrange, size in [(best_fit_rows, sum), (like_length_rows, lambda row: len(row) * max(row))]:
        rows = arrange(lengths, 40)
        assert sorted(index for row in rows for index in row) == list(range(len(lengths)))
        assert all(size([lengths[index] for index in row]) <= 40 for row in rows)


def test_best_fit_leaves_little_room():
    lengths = np.random.default_rng(0).lognormal(5, 1, 5000).clip(3, 2048).astype(int).tolist()
    assert sum(lengths) / (2048 * len(best_fit_rows(lengths, 2048))) > 0.99


@pytest.fixture(scope="module")
def corpus(sample_dump):
    texts = open_corpus(sample_dump)
    return texts, sobert.train_tokenizer(texts, vocab_size=400)


@pytest.mark.parametrize("packed", [True, False])
def test_an_epoch_holds_every_token_of_long_documents(corpus, packed):
    texts, tokenizer = corpus
    train, _ = rows_for(texts, tokenizer, RowLayout(max_length=32, row_tokens=64, packed=packed))
    rows = pickle.loads(pickle.dumps(MaskedRows(train, len(train), tokenizer, probability=0.15, seed=0)))
    batch = rows.collate(list(rows))
    original = batch["input_ids"].where(batch["labels"] == -100, batch["labels"])
    expected = Counter(i for text, held_out in texts if not held_out for i in tokenizer.encode(text)[1:-1])
    assert Counter(i for i in original.flatten().tolist() if i not in tokenizer.all_special_ids) == expected
    assert batch["lengths"].max() <= 32
    real = original != tokenizer.pad_token_id
    if packed:
        assert ((batch["position_ids"] == 0) & real).equal(original == tokenizer.cls_token_id)
        assert batch["position_ids"].min() == 0
    else:
        assert batch["attention_mask"].bool().equal(real)


def test_masks_follow_berts_rule_and_change_each_epoch(corpus):
    texts, tokenizer = corpus
    train, _ = rows_for(texts, tokenizer, RowLayout(128, 128, packed=True))
    rows = MaskedRows(train, 10 * len(train), tokenizer, probability=0.15, seed=0)
    batch = rows.collate(list(rows))
    chosen = batch["labels"] != -100
    shown, labels = batch["input_ids"][chosen], batch["labels"][chosen]
    assert chosen.sum() / batch["lengths"].sum() == pytest.approx(0.15, abs=0.01)
    assert (shown == tokenizer.mask_token_id).float().mean() == pytest.approx(0.8, abs=0.02)
    assert (shown == labels).float().mean() == pytest.approx(0.1, abs=0.02)
    assert set(labels.tolist()).isdisjoint(tokenizer.all_special_ids)
    assert len({row.numpy().tobytes() for row in batch["input_ids"]}) == len(rows)
    assert (rows[3]["labels"] == batch["labels"][3, : len(rows[3]["labels"])].numpy()).all()
