import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode
from transformers import PrefixConstrainedLogitsProcessor, T5Config, T5ForConditionalGeneration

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


@pytest.mark.parametrize("vocabulary", [VOCABULARY, 1000], ids=["many allowed", "few allowed"])
@given(label_sets, st.integers(0, 6), st.data())
def test_allowed_tokens_equal_a_plain_search(vocabulary, labels, length, data):
    ended = [[*label, EOS] for label in labels]
    inside = st.sampled_from([(label + [EOS] * 6)[:length] for label in ended])
    prefixes = data.draw(st.lists(inside | st.lists(st.integers(0, 4), min_size=length, max_size=length), min_size=1))
    scores = torch.arange(len(prefixes) * vocabulary, dtype=torch.float).view(-1, vocabulary)
    given_scores = scores.clone()
    processor = TrieLogitsProcessor(LabelTrie(labels, EOS), prompt_length=1)
    result = processor(torch.tensor([[7, *prefix] for prefix in prefixes]), given_scores)
    assert torch.equal(given_scores, scores)  # `generate` returns them as its raw logits
    for prefix, before, after in zip(prefixes, scores.tolist(), result.tolist(), strict=True):
        allowed = {label[length] for label in ended if label[:length] == prefix and len(label) > length}
        possible = {token: score for token, score in enumerate(after) if score > -torch.inf}
        assert possible == ({token: before[token] for token in allowed} or {EOS: 0.0})


@pytest.mark.parametrize("vocabulary", [VOCABULARY, 1000], ids=["many allowed", "few allowed"])
@given(
    label_sets,
    st.lists(st.integers(0, 4), max_size=6),
    st.sampled_from([-torch.inf, torch.inf, torch.nan, 0.0]),
    st.sampled_from([torch.float32, torch.float16, torch.bfloat16]),
)
def test_every_row_can_be_sampled_whatever_the_scores(vocabulary, labels, prefix, value, dtype):
    processor = TrieLogitsProcessor(LabelTrie(labels, EOS), prompt_length=1)
    result = processor(torch.tensor([[7, *prefix]]), torch.full((1, vocabulary), value, dtype=dtype))
    assert result.dtype == dtype
    assert (result / 0.5).float().softmax(1).sum().item() == pytest.approx(1)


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
    assert set(spelled[:: len(spelled) // len(rows)]) <= set(labels)
    assert trie.identify(generated).tolist() == [labels.index(label) if label in labels else -1 for label in spelled]


@settings(max_examples=20)
@given(label_sets, prompts)
def test_left_padding_and_reuse_change_nothing(model, labels, rows):
    trie = LabelTrie(labels, EOS)
    processor = TrieLogitsProcessor(trie)
    together = trie.identify(generate(model, processor, rows)).tolist()
    assert [trie.identify(generate(model, processor, [row])).item() for row in rows] == together


@settings(max_examples=15)
@given(label_sets, prompts)
def test_beams_repeat_no_label_while_there_are_enough(model, labels, rows):
    trie = LabelTrie(labels, EOS)
    options = {"num_beams": len(labels), "num_return_sequences": len(labels)}
    found = trie.identify(generate(model, TrieLogitsProcessor(trie), rows, **options)).view(len(rows), -1)
    assert found.sort().values.tolist() == [list(range(len(labels)))] * len(rows)


@settings(max_examples=15)
@given(label_sets, prompts)
def test_the_stock_processor_decodes_the_same(model, labels, rows):
    trie, start = LabelTrie(labels, EOS), max(map(len, rows))

    def allowed(batch, row):
        prefix = tuple(row[start:].tolist())
        return [label[len(prefix)] for label in trie.sequences if label[:-1][: len(prefix)] == prefix] or [EOS]

    stock = PrefixConstrainedLogitsProcessor(allowed, num_beams=2)
    stock.trie = trie
    assert torch.equal(*(generate(model, one, rows, num_beams=2) for one in (TrieLogitsProcessor(trie), stock)))


@settings(max_examples=15)
@given(label_sets, st.lists(st.integers(1, 4), min_size=1, max_size=6))
def test_a_prompt_that_extends_the_last_one_starts_a_new_label(model, labels, more):
    processor = TrieLogitsProcessor(LabelTrie(labels, EOS))
    for length in range(len(more) + 1):
        assert processor.trie.identify(generate(model, processor, [[5, *more[:length]]])).item() >= 0


@settings(max_examples=10)
@given(label_sets)
def test_assisted_decoding_with_the_prompt_length(model, labels):
    trie, row = LabelTrie(labels, EOS), [1, 2, 3, 4, 1, 2]
    assisted = generate(model, TrieLogitsProcessor(trie, len(row)), [row], prompt_lookup_num_tokens=3)
    assert trie.identify(assisted).item() == trie.identify(generate(model, TrieLogitsProcessor(trie), [row])).item()


@pytest.mark.parametrize("beams", [1, 3])
def test_an_encoder_decoder_model(beams):
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "vocab_size": VOCABULARY}
    model = T5ForConditionalGeneration(T5Config(**sizes, eos_token_id=1, decoder_start_token_id=0)).eval()
    trie = LabelTrie([[2], [2, 3], [4, 4, 4]], eos_token_id=1)
    options = {"logits_processor": [TrieLogitsProcessor(trie)], "max_new_tokens": trie.depth, "num_beams": beams}
    assert trie.identify(model.generate(torch.tensor([[5, 6], [7, 8]]), **options)[:, 1:]).min() >= 0


def test_a_step_runs_the_same_operations_for_any_rows_and_labels():
    class Count(TorchFunctionMode):
        calls = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.calls += 1
            return function(*args, **kwargs or {})

    def calls(rows, labels):
        trie = LabelTrie([[1 + label // 100, 1 + label % 100] for label in range(labels)], EOS)
        arguments = torch.ones(rows, 2, dtype=torch.long), torch.zeros(rows, 10_000)
        with Count() as count:
            TrieLogitsProcessor(trie, prompt_length=1)(*arguments)
        return count.calls

    assert calls(rows=1, labels=2) == calls(rows=50, labels=5000)


@settings(max_examples=30)
@given(
    st.lists(st.text("ab Z.(_>é日", min_size=1, max_size=8).map(str.strip).filter(bool), min_size=1, unique=True),
    st.text("ab ?\n", max_size=8),
)
def test_a_label_has_the_tokens_that_it_has_after_any_question(tokenizer, labels, question):
    trie = LabelTrie.from_labels(labels, tokenizer, prompt="\nSection:")
    prompt = f"{question}\nSection:"
    for label, sequence in zip(labels, trie.sequences, strict=True):
        assert [*tokenizer.encode(prompt), *sequence[:-1]] == tokenizer.encode(f"{prompt} {label}")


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


def test_labels_that_do_not_fit_are_refused(tokenizer):
    for labels, message in [("JSON", "give a list"), (["JSON", " "], "empty"), (["Example", "Example"], "same tokens")]:
        with pytest.raises(InputError, match=message):
            LabelTrie.from_labels(labels, tokenizer)
    with pytest.raises(InputError, match="model's own tokenizer"):
        TrieLogitsProcessor(LabelTrie([[VOCABULARY]], EOS))(torch.tensor([[1]]), torch.zeros(1, VOCABULARY))
