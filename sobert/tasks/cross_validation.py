"""Score a recipe on data too small to spare a test set, beside TF-IDF with logistic regression."""

import logging
from collections import Counter
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold

from sobert.errors import InputError
from sobert.records import Record
from sobert.storage import StrPath
from sobert.tasks.classification import Classification, probabilities, spelt_as
from sobert.tasks.metrics import class_scores, probability_scores
from sobert.tasks.reading import classifier_text
from sobert.tasks.results import Scores
from sobert.tasks.splits import threads_of
from sobert.tasks.task import SEED, name_of
from sobert.tasks.tuned import checked_dtype

logger = logging.getLogger(__name__)


def cross_validate(
    task: Classification, data: Any, model: StrPath | None, folds: int, format: str | None, dtype: str, **options: Any
) -> Scores:
    splits, precision = task.examples(data, format), checked_dtype(dtype)
    threads = threads_of(list(chain.from_iterable(rows for name, rows in splits.items() if name != "test")))
    examples = list(chain.from_iterable(threads))
    if not examples:
        raise InputError(f"{name_of(data)} has only a test split; give training data.")
    labels = task.labels_of(examples)
    gold = spelt_as(labels, examples)
    rarest, count = Counter(gold).most_common()[-1]
    if not 2 <= folds <= count:
        raise InputError(f"Cannot make {folds} folds, with {count} rows of {rarest!r}; give from 2 to that many.")

    if len(threads) < folds:
        raise InputError(f"Cannot make {folds} folds of {len(threads)} threads; give fewer folds, or more threads.")
    groups = [number for number, thread in enumerate(threads) for _ in thread]
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=options.get("seed", SEED))
    names = ("model", "balanced", "tfidf", "tfidf_balanced")
    chances = {name: np.zeros((len(examples), len(labels))) for name in names}
    for number, (train, test) in enumerate(splitter.split(examples, gold, groups), 1):
        logger.info("fold %d of %d", number, folds)
        training, testing = ([examples[at] for at in part] for part in (train, test))
        with TemporaryDirectory() as folder:
            tuned = task.fit({"train": training}, model, Path(folder), **options)
        tuned.model.to(precision)
        outputs, cells = task.outputs(tuned, testing), np.ix_(test, [labels.index(label) for label in tuned.labels])
        chances["model"][cells] = probabilities(tuned, outputs, None)
        chances["balanced"][cells] = probabilities(tuned, outputs, "balanced")
        chances["tfidf"][cells], chances["tfidf_balanced"][cells] = _tfidf(task, tuned.labels, training, testing)

    scores = probability_scores(chances.pop("model"), gold, labels, Counter(gold))
    others = {name: class_scores([labels[best] for best in rows.argmax(1)], gold) for name, rows in chances.items()}
    return Scores({"task": task.name, "folds": folds, "examples": len(gold), **scores, **others})


def _tfidf(task: Classification, labels: list[str], training: list[Record], testing: list[Record]) -> list[np.ndarray]:
    """Probabilities from words and word pairs, without and with class weights."""
    notices = task.reading.get("notices", True)
    texts, new_texts = ([classifier_text(row, notices=notices) for row in rows] for rows in (training, testing))
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True, max_features=20_000)
    counts, gold = words.fit_transform(texts), [labels.index(label) for label in spelt_as(labels, training)]
    models = (LogisticRegression(C=3, class_weight=weights, max_iter=1000) for weights in (None, "balanced"))
    return [model.fit(counts, gold).predict_proba(words.transform(new_texts)) for model in models]
