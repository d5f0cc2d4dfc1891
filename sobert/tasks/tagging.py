"""Tasks that mark spans of a post. The model tags each token as B-Type, I-Type or O."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoModelForTokenClassification

from sobert.errors import InputError
from sobert.model.heads import IGNORED
from sobert.records import SUFFIXES, Record, suffix_of
from sobert.tasks.batches import Feature, logits_of
from sobert.tasks.calibration import LEAST_EXAMPLES, fit_span_scores, span_chance
from sobert.tasks.conll import read_conll
from sobert.tasks.prose import Prose, Sentence, prose_of
from sobert.tasks.recipes import Recipe
from sobert.tasks.results import Entities
from sobert.tasks.spans import code_spans_of, entities_of, joined, source_text, tokens_as_text
from sobert.tasks.task import Task
from sobert.tasks.tuned import TaskModel
from sobert.tasks.windows import Window, decode, encode, gold_tags
from sobert.text import Post

logger = logging.getLogger(__name__)

_CONLL_SUFFIXES = (".txt", ".conll", ".bio")


@dataclass(frozen=True)
class _Reading:
    source: str
    prose: Prose
    windows: list[Window]
    logits: list[np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Tagging(Task):
    auto_class = AutoModelForTokenClassification
    suffixes = SUFFIXES + _CONLL_SUFFIXES
    evaluate_options = ("code_marks", "context")

    def read_file(self, path: Path) -> Iterable[Record]:
        return read_conll(path) if suffix_of(path) in _CONLL_SUFFIXES else super().read_file(path)

    def _example(self, row: Record, format: str | None) -> Record:
        if "tokens" in row and "text" not in row:
            row = tokens_as_text(row)
        return super()._example(row, format)

    def target(self, row: Record) -> dict[str, Any]:
        return {"entities": entities_of(row), "code_spans": code_spans_of(row), "post": row.get("post")}

    def learn_from(self, examples: list[Record], recipe: Recipe) -> dict[str, Any]:
        types = sorted({entity["label"] for example in examples for entity in example["entities"]})
        if not types:
            raise InputError(f"No training row from {examples[0].place} on has an entity; add some.")
        # A model is shown marks and neighbouring sentences only if its training data has them.
        posts = [prose_of(post).sentences for post in _whole_posts(examples)]
        context = sum(map(len, posts)) > 1.5 * len(posts)
        code_marks = any(word.is_code for sentences in posts for word in chain(*sentences))
        reading = {} if recipe.as_published else {"context": context, "code_marks": code_marks}
        return {"labels": ["O", *(f"{prefix}-{kind}" for kind in types for prefix in "BI")], "reading": reading}

    def check_labels(self, labels: list[str], examples: list[Record]) -> None:
        types = [label[2:] for label in labels[1::2]]
        found = {entity["label"]: example for example in reversed(examples) for entity in example["entities"]}
        # A rare type may well be missing from training, and then counts as missed. Another scheme is a mistake.
        if found and found.keys().isdisjoint(types):
            label, example = found.popitem()
            raise InputError(f"{example.place} has the type {label!r}; use the model's: {', '.join(types)}.")
        for label in sorted(found.keys() - types):
            logger.warning(
                "%s has the type %r, which the model lacks, so it counts as missed", found[label].place, label
            )

    def features(self, tuned: TaskModel, examples: list[Record]) -> list[Feature]:
        """Each passage with its `views`: whole or in sentences, with its code marks or without, as posts come."""
        posts, passages = _whole_posts(examples), []
        for post in posts:
            prose = prose_of(post)
            passages += [(post["entities"], prose, passage) for passage in _passages(tuned, prose)]
        numbers, views = {label: number for number, label in enumerate(tuned.labels)}, []
        for together in [True, False] if tuned.reading.get("context") else [False]:
            runs = [[list(chain(*passage))] if together else passage for _, _, passage in passages]
            flat = [(prose, words) for (_, prose, _), run in zip(passages, runs, strict=True) for words in run]
            for code_marks in [False, True] if tuned.reading.get("code_marks") else [False]:
                windows = iter(encode(tuned.tokenizer, flat, code_marks))
                views.append(
                    [
                        [_feature(window, entities, numbers) for window in chain(*islice(windows, len(run)))]
                        for (entities, _, _), run in zip(passages, runs, strict=True)
                    ]
                )
        return [{**choices[0][0], "views": choices} for choices in zip(*views, strict=True)]

    def outputs(self, tuned: TaskModel, posts: Sequence[Post], format: str | None = None) -> list[_Reading]:
        proses = [prose_of(post, format) for post in posts]
        runs = [[(prose, list(chain(*passage))) for passage in _passages(tuned, prose)] for prose in proses]
        encoded = iter(encode(tuned.tokenizer, list(chain(*runs)), tuned.reading.get("code_marks", False)))
        windows = [list(chain(*islice(encoded, len(run)))) for run in runs]
        logits = iter(logits_of(tuned, [window.input_ids for window in chain(*windows)]))
        return [
            _Reading(source_text(post), prose, its_windows, list(islice(logits, len(its_windows))))
            for post, prose, its_windows in zip(posts, proses, windows, strict=True)
        ]

    def predictions(self, tuned: TaskModel, outputs: list[_Reading], **options: Any) -> list[Entities]:
        labels, calibration, results = tuned.labels, tuned.manifest.get("calibration", {}), []
        for post in outputs:
            entities = []
            for window, logits in zip(post.windows, post.logits, strict=True):
                for entity in decode(window, logits, labels):
                    score, text = (
                        span_chance(entity["score"], calibration),
                        post.source[entity["start"] : entity["end"]],
                    )
                    if score >= calibration.get("threshold", 0):
                        entities.append(entity | {"score": score, "text": text})
            results.append(Entities(entities, post.source))
        return results

    def calibrate(self, tuned: TaskModel, examples: list[Record], outputs: list[_Reading]) -> None:
        scores, right = [], []
        for example, result in zip(examples, self.predictions(tuned, outputs), strict=True):
            for entity in result["entities"]:
                scores.append(entity["score"])
                right.append(_span(entity) in example["entities"])
        if min(sum(right), len(right) - sum(right)) >= LEAST_EXAMPLES:
            gold_count = sum(len(example["entities"]) for example in examples)
            tuned.manifest["calibration"] = fit_span_scores(np.array(scores), np.array(right), gold_count)

    def as_evaluated(
        self, examples: list[Record], code_marks: bool = False, context: bool = False, **options: Any
    ) -> list[Record]:
        """A corpus of sentences is read bare, unless its `code_marks`, or its posts for `context`, are asked for."""
        if code_marks and not any(example["code_spans"] for example in examples):
            raise InputError("These rows have no column of code marks; leave the option out, as markup always counts.")
        if not code_marks:
            examples = [Record(example | {"code_spans": []}, example.place) for example in examples]
        return _whole_posts(examples) if context else examples

    def scores(
        self, tuned: TaskModel, examples: list[Record], outputs: list[_Reading], **options: Any
    ) -> dict[str, Any]:
        from scipy.special import log_softmax

        from sobert.tasks.metrics import SpanScores, class_scores

        gold = [example["entities"] for example in examples]
        said = [list(map(_span, result["entities"])) for result in self.predictions(tuned, outputs)]
        gold_words, said_words = (list(chain(*map(_word_types, outputs, spans))) for spans in (gold, said))
        numbers, losses = {label: number for number, label in enumerate(tuned.labels)}, [np.empty(0)]
        for post, entities in zip(outputs, gold, strict=True):
            for window, logits in zip(post.windows, post.logits, strict=True):
                tags = gold_tags(window, entities, numbers, IGNORED)
                losses.append(-log_softmax(logits, axis=1)[window.tagged[tags != IGNORED], tags[tags != IGNORED]])
        spans = SpanScores(keep_in_memory=True).compute(predictions=said, references=gold)
        tables = {name: spans.pop(name) for name in ("classes", "confusion")}
        return {
            "examples": len(gold),
            **spans,
            "token_log_loss": float(sum(map(np.sum, losses)) / max(sum(map(len, losses)), 1)),
            "words": class_scores(said_words, gold_words),
            **tables,
            "baseline": {"always": "O", "span_f1": 0.0, "words": class_scores(["O"] * len(gold_words), gold_words)},
        }


def _span(entity: dict[str, Any]) -> dict[str, Any]:
    return {name: entity[name] for name in ("start", "end", "label")}


def _passages(tuned: TaskModel, prose: Prose) -> list[list[Sentence]]:
    return prose.passages() if tuned.reading.get("context") else [[sentence] for sentence in prose.sentences]


def _whole_posts(examples: list[Record]) -> list[Record]:
    """Neighbouring plain rows that name one `post` are its sentences."""

    def post_of(example: Record) -> Any:
        is_sentence = example["post"] is not None and example["format"] == "plain" and not example["title"]
        return (example["post"],) if is_sentence else id(example)

    return [joined(list(rows)) for _, rows in groupby(examples, post_of)]


def _feature(window: Window, entities: list[dict[str, Any]], numbers: dict[str, int]) -> Feature:
    labels = np.full(len(window.input_ids), IGNORED)
    labels[window.tagged] = gold_tags(window, entities, numbers, IGNORED)
    return {"input_ids": window.input_ids, "labels": labels.tolist()}


def _word_types(post: _Reading, entities: list[dict[str, Any]]) -> list[str]:
    types = ["O"] * (len(post.source) + 1)
    for entity in entities:
        types[entity["start"] : entity["end"]] = [entity["label"]] * (entity["end"] - entity["start"])
    return [types[post.prose.places[word.start, 0]] for word in chain(*post.prose.sentences)]
