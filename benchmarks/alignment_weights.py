"""Fit the weights in sobert/dosa/weights.py, which serve every site that has no linked questions.

    python benchmarks/alignment_weights.py PYTHON_SITE FLASK_SITE DATA/alignment

A conditional logit over all of a site's places, on the last 700 questions of python-train that link to an anchor and,
with twice their weight in all, the 120 linked ones of flask-dev. `confidence` is a logistic regression on all 240.
So the Flask figures of the product are optimistic, and this prints cross-validated ones.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from sobert.dosa import Aligner, weights
from sobert.dosa.confidence import clues
from sobert.dosa.metrics import score_links
from sobert.dosa.places import best
from sobert.dosa.question import Question
from sobert.records import read_records

NAMES = [name for part in ("bm25", "dense", "names", "prior") for name in weights.WEIGHTS[part]]
LIKELIEST, SAMPLED = 200, 100
PENALTY = 5e-3
FOLDS = 10


def features_of(aligner, rows):
    return aligner.ranker.features(aligner.ranker.batch([Question.read(row) for row in rows]))


def table(aligner, rows, whole_sections):
    """Each question's likeliest places, its gold ones, and a sample that stands for the rest."""
    places, random = aligner.ranker.places, np.random.default_rng(0)
    values, offsets, wanted = [], [], []
    for row, features in zip(rows, features_of(aligner, rows), strict=True):
        gold = [aligner.docs.find(link) for link in row["links"] if "#" in link]
        scores = aligner.ranker.weigh(features)
        scores[gold] = np.inf
        likeliest = best(scores, LIKELIEST)
        rest = np.setdiff1d(np.arange(places.size), likeliest)
        nodes = np.concatenate([likeliest, random.choice(rest, SAMPLED, replace=False)])
        values.append(np.stack([features[name][nodes] for name in NAMES], 1))
        offsets.append(np.repeat([0, np.log(len(rest) / SAMPLED)], [LIKELIEST, SAMPLED]))
        is_gold = np.isin(places.section[nodes] if whole_sections else nodes, gold)
        wanted.append(is_gold & (offsets[-1] == 0))
    return np.array(values), np.array(offsets, np.float32), np.array(wanted)


def fit(*shares_and_tables):
    spread = np.mean([values.std(1).mean(0) for _, (values, _, _) in shares_and_tables], 0) + 0.05

    def loss(scaled):
        total, gradient = PENALTY * scaled @ scaled, 2 * PENALTY * scaled
        for share, (values, offsets, wanted) in shares_and_tables:
            flat = values.reshape(-1, len(NAMES))
            chances = softmax((flat @ (scaled / spread).astype(np.float32)).reshape(offsets.shape) + offsets, 1)
            found = (chances * wanted).sum(1, keepdims=True) + 1e-12
            total -= share * np.log(found).mean()
            gradient += share * (chances - chances * wanted / found).ravel() @ flat / len(values) / spread
        return total, gradient

    return minimize(loss, np.zeros(len(NAMES)), jac=True, method="L-BFGS-B", tol=1e-6).x / spread


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("python_site", "flask_site", "data"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    python, flask = Aligner.from_docs(arguments.python_site), Aligner.from_docs(arguments.flask_site)
    training = read_records(arguments.data / "python-train.jsonl.gz")
    training = [row for row in training if any("#" in link for link in row["links"])][-700:]
    asked = list(read_records(arguments.data / "flask-dev.jsonl"))
    linked = [row for row in asked if row["links"]]
    python_table, flask_table = table(python, training, False), table(flask, linked, True)

    found = [
        [clues(features, flask.ranker.lexical, Question.read(row))[name] for name in weights.CONFIDENCE]
        for row, features in zip(asked, features_of(flask, asked), strict=True)
    ]
    answered, regression = [bool(row["links"]) for row in asked], LogisticRegression(C=100, fit_intercept=False)
    held_out = cross_val_predict(regression, found, answered, cv=FOLDS, method="decision_function")

    links = [None] * len(linked)
    for fold in range(FOLDS):
        others = np.arange(len(linked)) % FOLDS != fold
        fitted = fit((0.5, python_table), (1, [array[others] for array in flask_table]))
        flask.ranker.weights = dict(zip(NAMES, fitted.tolist(), strict=True))
        links[fold::FOLDS] = [answer["links"] for answer in flask.align(linked[fold::FOLDS])]
    report = {
        "weights": dict(zip(NAMES, fit((0.5, python_table), (1, flask_table)).round(2).tolist(), strict=True)),
        "confidence": dict(zip(weights.CONFIDENCE, regression.fit(found, answered).coef_[0].round(2), strict=True)),
        "flask_cross_validated": {
            **score_links(flask.docs, [row["links"] for row in linked], links),
            "answerable_auc": round(roc_auc_score(answered, held_out), 4),
        },
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
