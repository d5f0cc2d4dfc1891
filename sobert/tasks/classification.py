"""Tasks that give a post one label."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from transformers import AutoModelForSequenceClassification

from sobert.errors import InputError
from sobert.records import Record
from sobert.storage import StrPath
from sobert.tasks.batches import Feature, logits_of
from sobert.tasks.calibration import LEAST_EXAMPLES, divide_logits, fit_temperature, rate_correction
from sobert.tasks.reading import classifier_text
from sobert.tasks.recipes import Recipe
from sobert.tasks.results import Label, Scores
from sobert.tasks.task import Task
from sobert.tasks.tuned import TaskModel
from sobert.text import Post

ClassRates = Mapping[str, float] | str | None

# No tokenizer gets this many characters into a token, on average, so what lies beyond need not be tokenized.
_CHARACTERS_A_TOKEN = 40


@dataclass
class Outputs:
    logits: np.ndarray
    truncated: list[bool]


@dataclass(frozen=True, kw_only=True)
class Classification(Task):
    known_labels: tuple[str, ...]
    """Their spelling and order. The training data decides which labels a model has, and may bring others."""
    question: str
    """The task, as a prompted model is asked it."""
    label_columns: tuple[str, ...] = ("label",)
    reading: Mapping[str, Any] = field(default_factory=dict)
    """`classifier_text`'s options."""
    auto_class = AutoModelForSequenceClassification
    predict_options = evaluate_options = ("class_rates",)

    def target(self, row: Record) -> dict[str, Any]:
        label = next((str(row[name]).strip() for name in self.label_columns if row.get(name) is not None), "")
        if label in ("", "nan"):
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

    def learn_from(self, examples: list[Record], recipe: Recipe) -> dict[str, Any]:
        labels = self.labels_of(examples)
        counts = Counter(spelt_as(labels, examples))
        return {
            "labels": labels,
            "reading": {
                name: value for name, value in self.reading.items() if name != "cues" or not recipe.as_published
            },
            "label_counts": {label: counts[label] for label in labels},
            "class_rates": {
                label: 1 / len(labels) if recipe.class_weights else counts[label] / len(examples) for label in labels
            },
        }

    def cross_validate(
        self,
        data: Any,
        model: StrPath | None = None,
        *,
        folds: int = 5,
        format: str | None = None,
        dtype: str = "float32",
        **options: Any,
    ) -> Scores:
        """Scores of each row by the model that did not train on it. `options` are `finetune`'s. A test split stays out.

        `balanced` scores the same models at equal class rates; `tfidf` and `tfidf_balanced` are logistic regressions.
        """
        from sobert.tasks.cross_validation import cross_validate

        return cross_validate(self, data, model, folds, format, dtype, **options)

    def check_labels(self, labels: list[str], examples: list[Record]) -> None:
        known = _by_folded_case(labels)
        for example in examples:
            if example["label"].casefold() not in known:
                raise InputError(f"{example.place} has the label {example['label']!r}; use one of {', '.join(labels)}.")

    def features(self, tuned: TaskModel, examples: list[Record]) -> list[Feature]:
        sequences, _ = _encode(tuned, examples, None)
        numbers = map(tuned.labels.index, spelt_as(tuned.labels, examples))
        return [{"input_ids": ids, "labels": number} for ids, number in zip(sequences, numbers, strict=True)]

    def outputs(self, tuned: TaskModel, posts: Sequence[Post], format: str | None = None) -> Outputs:
        sequences, truncated = _encode(tuned, posts, format)
        return Outputs(np.array(logits_of(tuned, sequences), np.float64), truncated)

    def predictions(
        self, tuned: TaskModel, outputs: Outputs, class_rates: ClassRates = None, **options: Any
    ) -> list[Label]:
        labels, rows = tuned.labels, probabilities(tuned, outputs, class_rates)
        return [
            Label(label=labels[row.argmax()], scores=dict(zip(labels, row.tolist(), strict=True)), truncated=was_cut)
            for row, was_cut in zip(rows, outputs.truncated, strict=True)
        ]

    def calibrate(self, tuned: TaskModel, examples: list[Record], outputs: Outputs) -> None:
        if len(examples) < LEAST_EXAMPLES:
            return
        gold = np.array([tuned.labels.index(label) for label in spelt_as(tuned.labels, examples)])
        # Each class counts as much as the model assumes, whatever its share of the validation data.
        weights = np.array(list(assumed_rates(tuned).values()))[gold] / np.bincount(gold)[gold]
        temperature = fit_temperature(outputs.logits, gold, weights)
        divide_logits(tuned.network, temperature)
        outputs.logits /= temperature
        tuned.manifest["calibration"] = {"temperature": temperature}

    def scores(
        self, tuned: TaskModel, examples: list[Record], outputs: Outputs, class_rates: ClassRates = None, **options: Any
    ) -> dict[str, Any]:
        from sobert.tasks.metrics import probability_scores

        gold, counts = spelt_as(tuned.labels, examples), tuned.manifest["label_counts"]
        scores = probability_scores(probabilities(tuned, outputs, class_rates), gold, tuned.labels, counts)
        return {"examples": len(gold), "truncated": sum(outputs.truncated), **scores}


def assumed_rates(tuned: TaskModel) -> dict[str, float]:
    """The class rates for which the model's probabilities hold. Format 1 recorded only the counts."""
    rates = tuned.manifest.get("class_rates") or tuned.manifest["label_counts"]
    return {label: rates[label] / sum(rates.values()) for label in tuned.labels}


def probabilities(tuned: TaskModel, outputs: Outputs, class_rates: ClassRates) -> np.ndarray:
    logits = outputs.logits + (rate_correction(assumed_rates(tuned), class_rates) if class_rates else 0)
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def spelt_as(labels: list[str], examples: list[Record]) -> list[str]:
    spelling = _by_folded_case(labels)
    return [spelling[example["label"].casefold()] for example in examples]


def _by_folded_case(labels: Iterable[str]) -> dict[str, str]:
    """`Obsolete` and `obsolete` are one label, spelt as it first was."""
    return {label.casefold(): label for label in reversed(list(labels))}


def _encode(tuned: TaskModel, posts: Sequence[Post], format: str | None) -> tuple[list[list[int]], list[bool]]:
    """Each post's tokens, and whether it was too long to read whole."""
    if not posts:
        return [], []
    reading, most = tuned.reading, _CHARACTERS_A_TOKEN * tuned.tokenizer.model_max_length
    texts = [classifier_text(post, format, **reading) for post in posts]
    encoded = tuned.tokenizer([text[:most] for text in texts], truncation=True, split_special_tokens=True)
    cuts = [bool(tokens.overflowing) or len(text) > most for tokens, text in zip(encoded.encodings, texts, strict=True)]
    return encoded["input_ids"], cuts
