import json
import random
import subprocess
import sys

import pytest
from datasets import ClassLabel, Dataset, List
from hypothesis import given
from hypothesis import strategies as st
from transformers import pipeline

from sobert import InputError
from sobert.tasks import ner
from sobert.tasks.conll import read_conll
from sobert.tasks.prose import prose_of, split_chunk

NAMES = {"Language": ["C++", "Python", "Java"], "Library_Function": ["os.path.join", "json.loads"]}


@pytest.fixture(scope="module")
def model(pretrained, tmp_path_factory):
    folder, draw, sentences = tmp_path_factory.mktemp("ner"), random.Random(0), []
    for _ in range(300):
        words = [
            (word, "O")
            for word in draw.choices(
                ["use", "in", "or", "see", "the", "with", ",", ".", "x", "&"], k=draw.choice([6, 20, 80])
            )
        ]
        for kind, names in NAMES.items():
            words.insert(draw.randrange(len(words) + 1), (draw.choice(names), f"B-{kind}"))
        sentences.append("".join(f"{word}\t{tag}\r\n" for word, tag in words))
    (folder / "train.txt").write_text("\t\r\n".join(sentences))
    return ner.finetune(folder, pretrained, out=folder / "model", num_train_epochs=5)


@pytest.mark.parametrize(
    "post",
    [
        "use os.path.join in C++, or see the x.",
        '<p>use &amp; <a title="C++"><code>os.path.join</code></a> in <b>C++</b></p><pre>Java\n</pre>',
        "[use](http://a.org/C++) `os.path.join` in **C++**\r\n\r\n    Java\r\n",
        "use the x " * 300 + "os.path.join in C++",
    ],
    ids=["plain", "html", "markdown", "long"],
)
def test_spans_count_characters_of_the_post_as_given(model, post):
    found = [(e["start"], e["end"], e["label"]) for e in ner.predict(model, post)["entities"]]
    function, language = post.rindex("os.path.join"), post.rindex("C++")
    assert found == [(function, function + 12, "Function"), (language, language + 3, "Language")]


@given(
    st.lists(st.sampled_from(["Python", "C++", "<p>", "`", " ", "\n", "&lt;", "é", "😀", "http://a.b"])).map("".join)
)
def test_spans_are_ordered_and_inside_any_post(model, post):
    edges = [edge for entity in ner.predict(model, post)["entities"] for edge in (entity["start"], entity["end"])]
    assert [0, *edges, len(post)] == sorted([0, *edges, len(post)])


def test_a_bad_line_is_named(tmp_path):
    (tmp_path / "a.txt").write_text("a\tO\nb\tNoun\n")
    with pytest.raises(InputError, match=r"a\.txt, line 2 has no BIO tag"):
        ner.load(tmp_path / "a.txt")


@pytest.mark.parametrize("flags", [[], ["--html"]])
def test_the_corpus_and_the_score_match_the_reference_scorer(shared_data, pretrained, tmp_path, flags):
    assert ner.load(shared_data / "ner").num_rows == {"train": 9263, "validation": 2936, "test": 3108}
    gold = tmp_path / "part.txt"
    gold.write_text("".join((shared_data / "ner" / "train.txt").read_text().splitlines(keepends=True)[:12_000]))
    model = ner.finetune(
        {"train": ner.load(gold)["train"]}, pretrained, out=tmp_path / "model", learning_rate=2e-3, num_train_epochs=10
    )

    def scorer(*paths):
        command = [sys.executable, shared_data.parent / "scorers" / "score_ner.py", gold, *paths, *flags]
        return [json.loads(line) for line in subprocess.check_output(command).splitlines()]

    sentences = scorer()
    said = [
        json.dumps(row | result)
        for row, result in zip(sentences, ner.predict(model, sentences, "html" if flags else "plain"), strict=True)
    ]
    (tmp_path / "said.jsonl").write_text("\n".join(said))
    theirs = scorer(tmp_path / "said.jsonl")[0]["f1"]
    assert theirs > 0.05
    assert ner.evaluate(model, {"test": read_conll(gold)}, code_marks=bool(flags))["span_f1"] == pytest.approx(
        theirs, abs=2e-3
    )


def words(post):
    return [(word.text, word.is_code) for sentence in prose_of(post).sentences for word in sentence]


def test_typed_text_reads_as_the_corpus_does():
    typed = "I can't get today's date (in \"UTC\") from now(), C++ or .NET..."
    assert words(typed) == words("I ca n't get today 's date ( in \" UTC \" ) from now() , C++ or .NET . . .")


@given(st.text("ab'\"()[].,;s", min_size=1))
def test_splitting_keeps_every_character(chunk):
    assert "".join(split_chunk(chunk)) == chunk
    assert all(split_chunk(chunk))


def test_code_marks_are_the_same_in_every_format():
    expected = [("use", False), ("a", True), ("b", True), (".", False)]
    plain = {"text": "use a b.", "format": "plain", "code_spans": [[4, 7]]}
    assert words("<p>use <code>a b</code>.</p><pre>c</pre>") == words("use `a b`.") == words(plain) == expected


def test_the_pipeline_agrees_and_a_notebook_escapes(model):
    post = "<p>use <code>json.loads</code> in Java &amp; <script>x</script></p>"
    result = ner.predict(model, post)
    tagger = pipeline("ner", model.model, tokenizer=model.tokenizer, aggregation_strategy="simple")
    assert [e["text"] for e in result["entities"]] == ["json.loads", "Java"]
    assert [tuple(e.values()) for e in tagger(post)] == [
        (e["label"], e["score"], e["text"], e["start"], e["end"]) for e in result["entities"]
    ]
    assert tagger(["", " "]) == [[], []]
    assert "<script>" not in result._repr_html_()


def test_every_form_of_entities_gives_the_same_spans(tmp_path):
    spans = [{"start": 4, "end": 12, "label": "Language"}]
    tagged = Dataset.from_dict({"tokens": [["use", "Python", "3"]], "ner_tags": [[0, 1, 2]]})
    tagged = tagged.cast_column("ner_tags", List(ClassLabel(names=["O", "B-Language", "I-Language"])))
    (tmp_path / "a.csv").write_text(f'text,entities\nuse Python 3,"{spans}"\n')
    (tmp_path / "b.csv").write_text("tokens;ner_tags\n['use', 'Python', '3'];['O', 'B-Language', 'I-Language']")
    for data in tagged, tmp_path / "a.csv", tmp_path / "b.csv", [{"text": "use Python 3", "entities": spans}]:
        assert ner.load(data)["train"][0]["entities"] == spans


def test_another_scheme_of_types_is_refused(model):
    with pytest.raises(InputError, match="Row 1 has the type 'PER'; use the model's: Function, Language"):
        ner.evaluate(model, [{"text": "Ada", "entities": [{"start": 0, "end": 3, "label": "PER"}]}])


@pytest.mark.parametrize("code", ["<img>", "<a href=x>", "&nbsp;", "handlers[name](arg)", "file:///tmp/a.txt"])
def test_markup_inside_inline_code_has_its_place(code):
    post = f"See [this](http://a.b) `{code}` here"
    prose = prose_of(post)
    marked = [word for word in prose.sentences[0] if word.is_code]
    assert post[prose.places[marked[0].start, 0] : prose.places[marked[-1].start + len(marked[-1].text) - 1, 1]] == code


def test_a_file_with_one_document_start_is_still_split(tmp_path):
    (tmp_path / "a.txt").write_text("-DOCSTART- O\n\n" + "".join(f"v{n} B-Version\n\n" for n in range(10)))
    assert ner.load(tmp_path / "a.txt").num_rows == {"train": 8, "validation": 2}
