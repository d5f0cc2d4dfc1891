"""`evaluate` metrics that need no network."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import datasets
import evaluate
import numpy as np

NO_ENTITY = "O"

_RESAMPLES = 1000


def _info(description: str, value: Any) -> evaluate.MetricInfo:
    features = datasets.Features({"predictions": value, "references": value})
    return evaluate.MetricInfo(description=description, citation="", features=features)


class ClassScores(evaluate.Metric):
    """`macro` and `balanced` count each class alike, as the paper's formulas do; `weighted` counts by support."""

    def _info(self) -> evaluate.MetricInfo:
        description = "Accuracy, and precision, recall and F1 by class and averaged both ways."
        return _info(description, datasets.Value("string"))

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, Any]:
        labels, matrix = _confusion(zip(references, predictions, strict=True))
        right, said, gold = matrix.diagonal(), matrix.sum(0), matrix.sum(1)

        def macro_f1(cells: np.ndarray) -> np.ndarray:
            sizes = cells.sum(1) + cells.sum(2)
            return (2 * cells.diagonal(axis1=1, axis2=2) / np.maximum(sizes, 1)).sum(1) / (sizes > 0).sum(1)

        # Drawing examples with replacement is drawing the matrix's cells.
        drawn = np.random.default_rng(0).multinomial(matrix.sum(), matrix.ravel() / matrix.sum(), _RESAMPLES)
        return {
            **_averages(matrix),
            "macro_f1_interval": _interval(macro_f1(drawn.reshape(-1, *matrix.shape))),
            "classes": _by_class(labels, right, said, gold),
            "confusion": _as_table(labels, matrix),
        }


class SpanScores(evaluate.Metric):
    """A span is right when both its ends and its type are."""

    def _info(self) -> evaluate.MetricInfo:
        span = {"start": datasets.Value("int64"), "end": datasets.Value("int64"), "label": datasets.Value("string")}
        return _info("Precision, recall and F1 of entity spans.", datasets.List(span))

    def _compute(self, predictions: list[Any], references: list[Any]) -> dict[str, Any]:
        pairs, tallies = [], []
        for spans in zip(references, predictions, strict=True):
            gold, said = ({(span["start"], span["end"]): span["label"] for span in side} for side in spans)
            pairs += [(gold.get(place, NO_ENTITY), said.get(place, NO_ENTITY)) for place in gold | said]
            tallies.append((len(gold.items() & said.items()), len(said), len(gold)))
        labels, matrix = _confusion(pairs)
        classes = _by_class(labels, matrix.diagonal(), matrix.sum(0), matrix.sum(1))
        classes.pop(NO_ENTITY, None)

        kinds, counts = np.unique(tallies, axis=0, return_counts=True)
        drawn = np.random.default_rng(0).multinomial(len(tallies), counts / len(tallies), _RESAMPLES) @ kinds
        return {
            **{f"span_{name}": float(value) for name, value in _rates(*counts @ kinds).items()},
            "span_f1_interval": _interval(_rates(*drawn.T)["f1"]),
            "classes": classes,
            "confusion": _as_table(labels, matrix),
        }


def class_scores(said: Sequence[str], gold: Sequence[str], ignored: str | None = None) -> dict[str, float]:
    """`ClassScores`' averages alone. The answer `ignored` is wrong, but no class of its own."""
    labels, matrix = _confusion(zip(gold, said, strict=True))
    return _averages(matrix, np.array(labels) != ignored) if gold else {}


def probability_scores(
    probabilities: np.ndarray, gold: list[str], labels: list[str], training_counts: Mapping[str, int]
) -> dict[str, Any]:
    """`ClassScores` and the log loss, beside those of answering by the training labels' counts alone."""
    numbers, said = [labels.index(label) for label in gold], [labels[best] for best in probabilities.argmax(1)]
    rates = np.array([training_counts[label] for label in labels]) / sum(training_counts.values())
    majority = labels[rates.argmax()]
    return {
        "log_loss": _log_loss(probabilities[np.arange(len(gold)), numbers]),
        **ClassScores(keep_in_memory=True).compute(predictions=said, references=gold),
        "baseline": {
            "always": majority,
            "log_loss": _log_loss(rates[numbers]),
            **class_scores([majority] * len(gold), gold),
        },
    }


def _log_loss(chances: np.ndarray) -> float:
    return float(-np.log(np.maximum(chances, 1e-15)).mean())


def _confusion(pairs: Iterable[tuple[str, str]]) -> tuple[list[str], np.ndarray]:
    """The labels, and the counts with a row for each right label and a column for each predicted one."""
    counts = Counter(pairs)
    labels = sorted({label for pair in counts for label in pair})
    cells = [counts[gold, said] for gold in labels for said in labels]
    return labels, np.array(cells, np.int64).reshape(len(labels), len(labels))


def _as_table(labels: list[str], matrix: np.ndarray) -> dict[str, dict[str, int]]:
    return {label: dict(zip(labels, row, strict=True)) for label, row in zip(labels, matrix.tolist(), strict=True)}


def _rates(right: Any, said: Any, gold: Any) -> dict[str, Any]:
    return {
        "precision": right / np.maximum(said, 1),
        "recall": right / np.maximum(gold, 1),
        "f1": 2 * right / np.maximum(said + gold, 1),
    }


def _by_class(labels: list[str], right: np.ndarray, said: np.ndarray, gold: np.ndarray) -> dict[str, dict[str, float]]:
    columns = _rates(right, said, gold) | {"support": gold}
    return {label: {name: column[at].item() for name, column in columns.items()} for at, label in enumerate(labels)}


def _averages(matrix: np.ndarray, classes: Any = ...) -> dict[str, float]:
    gold = matrix.sum(1)[classes]
    rates = _rates(matrix.diagonal()[classes], matrix.sum(0)[classes], gold)
    return {
        "accuracy": float(matrix.trace() / gold.sum()),
        "balanced_accuracy": float(rates["recall"][gold > 0].mean()),
        **{f"macro_{name}": float(values.mean()) for name, values in rates.items()},
        **{f"weighted_{name}": float(np.average(values, weights=gold)) for name, values in rates.items()},
    }


def _interval(resampled: np.ndarray) -> list[float]:
    """The middle 95%."""
    return [float(end) for end in np.quantile(resampled, [0.025, 0.975])]
