"""Score a NER model on a CoNLL test file in each way that text may reach it. Needs `pip install nltk`.

python benchmarks/task_entities.py MODEL FOLDER [--dtype bfloat16]
"""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path

from nltk.tokenize.treebank import TreebankWordDetokenizer

from sobert.tasks import ner
from sobert.tasks.metrics import SpanScores


def as_typed(row):
    """The row spaced as people type, by a detokenizer that is not ours, or as it was if that changes its characters."""
    text = TreebankWordDetokenizer().detokenize(row["text"].split())
    old, new = ([at for at, character in enumerate(side) if character != " "] for side in (row["text"], text))
    if [row["text"][at] for at in old] != [text[at] for at in new]:
        return row
    moved = dict(zip(old, new, strict=True))
    entities = [e | {"start": moved[e["start"]], "end": moved[e["end"] - 1] + 1} for e in row["entities"]]
    return row | {"text": text, "entities": entities, "code_spans": []}


def lookup_f1(training, rows):
    """A trivial tagger: each word gets the type, or none, that it most often had alone in training."""

    def words(row):
        start = 0
        for word in row["text"].split(" "):
            yield word, start, start + len(word)
            start += len(word) + 1

    seen = defaultdict(Counter)
    for row in training:
        types = {(e["start"], e["end"]): e["label"] for e in row["entities"]}
        for word, start, end in words(row):
            seen[word][types.get((start, end))] += 1
    usual = {word: counts.most_common(1)[0][0] for word, counts in seen.items()}
    said = [[{"start": s, "end": e, "label": usual[w]} for w, s, e in words(row) if usual.get(w)] for row in rows]
    return SpanScores().compute(predictions=said, references=[row["entities"] for row in rows])["span_f1"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("folder", type=Path, help="with train and test files")
    parser.add_argument("--dtype")
    arguments = parser.parse_args()
    model, data = ner.load_model(arguments.model, arguments.dtype), ner.load(arguments.folder)
    rows = data["test"].to_list()
    print(json.dumps({"condition": "word lookup", "span_f1": lookup_f1(data["train"], rows)}), flush=True)
    for name, (given, options) in {
        "bare": (rows, {}),
        "code marks": (rows, {"code_marks": True}),
        "context": (rows, {"context": True}),
        "both": (rows, {"code_marks": True, "context": True}),
        "bare, typed": (list(map(as_typed, rows)), {}),
    }.items():
        scores = ner.evaluate(model, given, **options)
        shown = {key: scores[key] for key in ("span_precision", "span_recall", "span_f1", "span_f1_interval")}
        print(json.dumps({"condition": name, **shown, "word_weighted_f1": scores["words"]["weighted_f1"]}), flush=True)
