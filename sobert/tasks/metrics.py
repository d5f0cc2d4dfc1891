"""`evaluate` metrics that need no network."""

from collections import Counter
from typing import Any

import datasets
import evaluate
from sklearn import metrics


def _info(description: str, value: Any) -> evaluate.MetricInfo:
    features = datasets.Features({"predictions": value, "references": value})
    return evaluate.MetricInfo(description=description, citation="", features=features)


class ClassScores(evaluate.Metric):
    """`macro` counts each class alike, as the paper's formulas do; `weighted` counts each by its support."""

    def _info(self) -> evaluate.MetricInfo:
        return _info(
            "Accuracy, and precision, recall and F1 by class and averaged both ways.", datasets.Value("string")
        )

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, Any]:
        report = metrics.classification_report(references, predictions, output_dict=True, zero_division=0)
        averages = {average: _named(report.pop(f"{average} avg")) for average in ("macro", "weighted")}
        return {
            "accuracy": report.pop("accuracy"),
            **{f"{average}_{name}": value for average, scores in averages.items() for name, value in scores.items()},
            "classes": {label: _named(row) | {"support": int(row["support"])} for label, row in report.items()},
        }


def _named(row: dict[str, float]) -> dict[str, float]:
    return {"precision": row["precision"], "recall": row["recall"], "f1": row["f1-score"]}


class SpanScores(evaluate.Metric):
    """A span is right when both its ends and its type are."""

    def _info(self) -> evaluate.MetricInfo:
        span = {"start": datasets.Value("int64"), "end": datasets.Value("int64"), "label": datasets.Value("string")}
        return _info("Precision, recall and F1 of entity spans.", datasets.List(span))

    def _compute(self, predictions: list[Any], references: list[Any]) -> dict[str, Any]:
        said, gold = (
            {(span["label"], text, span["start"], span["end"]) for text, spans in enumerate(texts) for span in spans}
            for texts in (predictions, references)
        )
        right_by, said_by, gold_by = (Counter(span[0] for span in spans) for spans in (said & gold, said, gold))
        return {
            **{f"span_{name}": value for name, value in _rates(len(said & gold), len(said), len(gold)).items()},
            "classes": {
                label: _rates(right_by[label], said_by[label], gold_by[label]) | {"support": gold_by[label]}
                for label in sorted(said_by | gold_by)
            },
        }


def _rates(right: int, said: int, gold: int) -> dict[str, float]:
    return {"precision": right / max(said, 1), "recall": right / max(gold, 1), "f1": 2 * right / max(said + gold, 1)}
