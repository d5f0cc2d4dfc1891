import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import sobert
from sobert.model.corpus_texts import open_corpus
from sobert.model.tokenizer import _sample
from sobert.text import MARKERS, to_text


@pytest.fixture(scope="module")
def tokenizer(sample_dump, tmp_path_factory):
    out = tmp_path_factory.mktemp("tokenizer")
    sobert.train_tokenizer(sample_dump, out, vocab_size=700)
    return AutoTokenizer.from_pretrained(out)


@given(st.lists(st.text() | st.sampled_from([*MARKERS, "    ", "\t", "\r\n", " .", " 's", "a" * 200])).map("".join))
def test_any_text_survives(tokenizer, text):
    assert tokenizer.decode(tokenizer.encode(text), skip_special_tokens=True) == text


def test_markers_are_single_tokens_that_a_post_cannot_type(tokenizer):
    assert len(tokenizer) == 700
    assert tokenizer.unk_token is None
    assert [tokenizer.tokenize(marker) for marker in MARKERS] == [[marker] for marker in MARKERS]
    reserved = [*tokenizer.all_special_tokens, *MARKERS]
    assert set(tokenizer.tokenize(to_text(" ".join(reserved), "plain"))).isdisjoint(reserved)
    assert tokenizer.encode("a [MASK]") == tokenizer.encode("a[MASK]")


def test_training_is_repeatable_from_any_form_of_corpus(tokenizer, sample_dump):
    assert sobert.train_tokenizer(sobert.build_corpus(sample_dump), vocab_size=700).get_vocab() == tokenizer.get_vocab()


def test_the_sample_is_bounded_seeded_and_spread():
    texts = [f"{number:05}" for number in range(10_000)]
    sample = _sample(texts, 5_000, seed=1)
    assert len(sample) == 1_000
    assert 400 < sum(text < "05000" for text in sample) < 600
    assert sample == _sample(texts, 5_000, seed=1) != _sample(texts, 5_000, seed=2)
    assert sorted(_sample(texts, 50_000, seed=1)) == texts


def test_a_corpus_with_no_split_holds_out_whole_threads():
    rows = [{"thread_id": n % 500 + 1, "title": f"{n % 500}", "answers": [f"<p>{n % 500}</p>"]} for n in range(1500)]
    texts = list(open_corpus(rows))
    train, held_out = ({text for text, side in texts if side == wanted} for wanted in (False, True))
    assert len(texts) == 3000
    assert 10 < len(held_out) < 50
    assert train.isdisjoint(held_out)


@pytest.mark.parametrize(
    ("text", "format", "expected"),
    [
        ("<p>See <b>http://a.org</b></p>", None, "See [URL]"),
        ("a *b* http://a.org", None, "a *b* [URL]"),
        ("a *b* http://a.org", "markdown", "a b [URL]"),
        ("<code>a *b*</code><RS>c", None, "<code>a *b*</code><RS>c"),
    ],
)
def test_a_text_column_is_prepared_once(text, format, expected):
    for source in ([text], {"text": [text]}, pandas.DataFrame({"id": [1], "text": [text]})):
        assert [found for found, _ in open_corpus(source, format)] == [expected]


def test_only_a_split_name_holds_a_file_out(tmp_path):
    for name in ("devops", "dev-1", "train"):
        (tmp_path / f"{name}.csv").write_text(f"text\n{name}\n")
    assert dict(open_corpus(tmp_path)) == {"devops": False, "dev-1": True, "train": False}


def test_a_corpus_built_with_no_validation_still_has_some(sample_dump, tmp_path):
    sobert.build_corpus(sample_dump, out=tmp_path, validation_share=0)
    assert {held_out for _, held_out in open_corpus(tmp_path)} == {False, True}


def test_mistyped_sources_are_not_taken_for_texts():
    with pytest.raises(sobert.InputError, match="nope-1"):
        open_corpus(["nope-1.7z", "nope-2.7z"])


def test_an_empty_corpus_is_refused(tmp_path):
    with pytest.raises(sobert.InputError, match="holds no text"):
        sobert.train_tokenizer(["", " "], tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_an_earlier_tokenizer_is_replaced_but_not_a_models(tmp_path):
    texts = ["one two three"] * 3 + ["four five six", "four five seven"]
    for size in (280, 270):
        sobert.train_tokenizer(texts, tmp_path / "bpe", vocab_size=size)
    assert len(AutoTokenizer.from_pretrained(tmp_path / "bpe")) == 270
    AutoTokenizer.from_pretrained(tmp_path / "bpe").save_pretrained(tmp_path / "model")
    with pytest.raises(sobert.InputError, match="already holds other files"):
        sobert.train_tokenizer(texts, tmp_path / "model")
