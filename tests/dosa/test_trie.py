import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sobert.dosa import LabelTrie, TrieLogitsProcessor
from sobert.errors import InputError

EOS, VOCABULARY = 0, 12
# Few tokens, so that labels often share prefixes or are prefixes of each other.
label_sets = st.lists(
    st.lists(st.integers(1, 4), min_size=1, max_size=4).map(tuple), min_size=1, max_size=8, unique=True
)
prompts = st.lists(st.lists(st.integers(1, VOCABULARY - 1), min_size=1, max_size=5), min_size=1, max_size=3)
STRATEGIES = {
    "greedy": {},
    "sampling": {"do_sample": True, "top_k": 2, "temperature": 3.0, "num_return_sequences": 3},
    "beams": {"num_beams": 3, "num_return_sequences": 3},
    "more beams than labels": {"num_beams": 10, "num_return_sequences": 10},
    "sampled beams": {"do_sample": True, "num_beams": 3, "num_return_sequences": 3},
    "rival processors": {"do_sample": True, "min_new_tokens": 3, "no_repeat_ngram_size": 1},
}


@pytest.fixture(scope="module")
def model(make_model):
    return make_model(vocab_size=VOCABULARY, eos=EOS)


def generate(model, processor, rows, **options):
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, EOS, "left")
    torch.manual_seed(0)
    output = model.generate(
        ids, attention_mask=ids != EOS, logits_processor=[processor], max_new_tokens=processor.trie.depth, **options
    )
    return output[:, ids.shape[1] :]


@given(label_sets, st.lists(st.integers(0, 4), max_size=6))
def test_allowed_tokens_equal_a_plain_search(labels, prefix):
    ended = [[*label, EOS] for label in labels]
    expected = {label[len(prefix)] for label in ended if label[: len(prefix)] == prefix and len(label) > len(prefix)}
    scores = torch.arange(VOCABULARY, dtype=torch.float)[None]
    result = TrieLogitsProcessor(LabelTrie(labels, EOS), prompt_length=1)(torch.tensor([[7, *prefix]]), scores)[0]
    assert {token: score for token, score in enumerate(result.tolist()) if score > -torch.inf} == {
        token: token for token in expected or {EOS}
    }


@pytest.mark.filterwarnings("ignore:Unfeasible length")
@pytest.mark.parametrize("strategy", STRATEGIES)
@settings(max_examples=20)
@given(label_sets, prompts)
def test_generate_yields_only_labels(model, strategy, labels, rows):
    trie = LabelTrie(labels, EOS)
    generated = generate(model, TrieLogitsProcessor(trie), rows, **STRATEGIES[strategy])
    spelled = [tuple(row[: row.index(EOS)]) for row in generated.tolist()]
    # Sampling beams draws without replacement, so `generate` fills the slots beyond the last label by itself.
    may_run_out = strategy == "sampled beams" and len(labels) < 3
    assert may_run_out or set(spelled) <= set(labels)
    assert spelled[0] in labels
    assert trie.identify(generated).tolist() == [labels.index(label) if label in labels else -1 for label in spelled]


@settings(max_examples=20)
@given(label_sets, prompts)
def test_left_padding_and_reuse_change_nothing(model, labels, rows):
    trie = LabelTrie(labels, EOS)
    processor = TrieLogitsProcessor(trie)
    together = trie.identify(generate(model, processor, rows)).tolist()
    assert [trie.identify(generate(model, processor, [row])).item() for row in rows] == together


def test_labels_are_tokenized_as_they_follow_the_prompt(tokenizer):
    trie = LabelTrie.from_labels(["JSON", "JSON Support", "<|endoftext|>"], tokenizer, prompt="Section:")
    assert [*tokenizer.encode("Section:"), *trie.sequences[1][:-1]] == tokenizer.encode("Section: JSON Support")
    assert tokenizer.decode(trie.sequences[2][:-1]) == " <|endoftext|>"
    with pytest.raises(InputError, match="ends with a space"):
        LabelTrie.from_labels(["JSON"], tokenizer, prompt="Section: ")


@pytest.mark.parametrize(
    ("sequences", "message"), [([], "at least one"), ([[]], "empty"), ([[1, EOS]], "end-of-text"), ([[1], [1]], "same")]
)
def test_impossible_labels_are_refused(sequences, message):
    with pytest.raises(InputError, match=message):
        LabelTrie(sequences, EOS)
