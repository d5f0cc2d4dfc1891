"""Tasks that give a post one label."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from transformers import AutoModelForSequenceClassification

from sobert.errors import InputError
from sobert.records import Record
from sobert.tasks.batches import Feature
from sobert.tasks.task import Task, TaskModel
from sobert.text import Post, post_text


def _by_folded_case(labels: Iterable[str]) -> dict[str, str]:
    """`Obsolete` and `obsolete` are one label, spelt as it first was."""
    return {label.casefold(): label for label in reversed(list(labels))}


@dataclass(frozen=True)
class Classification(Task):
    known_labels: tuple[str, ...] = ()
    """Their spelling and order. The training data decides which labels a model has, and may bring others."""
    label_columns: tuple[str, ...] = ("label",)
    auto_class = AutoModelForSequenceClassification

    def target(self, row: Record) -> dict[str, Any]:
        label = next((str(row[name]).strip() for name in self.label_columns if row.get(name) is not None), "")
        if not label:
            raise InputError(
                f"{row.place} has no label; give each row one, under `{'` or `'.join(self.label_columns)}`."
            )
        label = re.sub(r"^(\d+)\.0$", r"\1", label)  # pandas writes whole numbers so, in a column that had a gap
        return {"label": _by_folded_case(self.known_labels).get(label.casefold(), label)}

    def labels_of(self, examples: list[Record]) -> list[str]:
        found = set(_by_folded_case(example["label"] for example in examples).values())
        if len(found) < 2:
            raise InputError(f"Every training row from {examples[0].place} on is {found.pop()!r}; add another label.")
        return [label for label in self.known_labels if label in found] + sorted(found.difference(self.known_labels))

    def check_labels(self, labels: list[str], examples: list[Record]) -> None:
        known = _by_folded_case(labels)
        for example in examples:
            if example["label"].casefold() not in known:
                raise InputError(f"{example.place} has the label {example['label']!r}; use one of {', '.join(labels)}.")

    def priors(self, examples: list[Record]) -> dict[str, Any]:
        return {"label_counts": dict(Counter(_labels(self.labels_of(examples), examples)))}

    def features(self, tuned: TaskModel, examples: list[Record]) -> list[Feature]:
        sequences, _ = _encode(tuned.tokenizer, examples, None)
        numbers = map(tuned.model.config.label2id.get, _labels(tuned.labels, examples))
        return [{"input_ids": ids, "labels": number} for ids, number in zip(sequences, numbers, strict=True)]

    def predictions(self, tuned: TaskModel, posts: Sequence[Post], format: str | None) -> list[dict[str, Any]]:
        sequences, truncated = _encode(tuned.tokenizer, posts, format)
        labels, results = tuned.labels, []
        for logits, was_cut in zip(tuned.logits(sequences), truncated, strict=True):
            scores = dict(zip(labels, logits.softmax(-1).tolist(), strict=True))
            results.append({"label": max(scores, key=scores.__getitem__), "scores": scores, "truncated": was_cut})
        return results

    def scores(self, tuned: TaskModel, examples: list[Record]) -> dict[str, Any]:
        from sobert.tasks.metrics import ClassScores

        metric, gold = ClassScores(keep_in_memory=True), _labels(tuned.labels, examples)
        said = self.predict(tuned, examples)
        counts = tuned.manifest["label_counts"]
        majority = max(counts, key=counts.get)
        baseline = metric.compute(predictions=[majority] * len(gold), references=gold)
        losses = [-math.log(max(row["scores"][label], 1e-15)) for row, label in zip(said, gold, strict=True)]
        return {
            "examples": len(gold),
            "truncated": sum(row["truncated"] for row in said),
            "log_loss": sum(losses) / len(losses),
            **metric.compute(predictions=[row["label"] for row in said], references=gold),
            "baseline": {
                "always": majority,
                **{name: baseline[name] for name in ("accuracy", "macro_f1", "weighted_f1")},
            },
        }


def _labels(labels: list[str], examples: list[Record]) -> list[str]:
    spelling = _by_folded_case(labels)
    return [spelling[example["label"].casefold()] for example in examples]


def _encode(tokenizer: Any, posts: Sequence[Post], format: str | None) -> tuple[list[list[int]], list[bool]]:
    """Each post's tokens, and whether it was too long to read whole."""
    if not posts:
        return [], []
    texts = [post_text(post, format) for post in posts]
    encoded = tokenizer(texts, truncation=True, split_special_tokens=True)
    return encoded["input_ids"], [bool(encoding.overflowing) for encoding in encoded.encodings]
