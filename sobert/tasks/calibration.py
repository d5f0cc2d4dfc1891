"""Make a model's probabilities mean what they say, on its validation data and at another site's class rates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from sobert.errors import InputError

LEAST_EXAMPLES = 20


def fit_temperature(logits: np.ndarray, gold: np.ndarray, weights: np.ndarray) -> float:
    """The divisor of the logits with the least log loss. `weights` are the examples'."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    # As in Platt's method, each label is slightly in doubt. Otherwise a small set with no error asks for certainty.
    doubt = 1 / (len(gold) + 2)
    targets = np.eye(logits.shape[1])[gold] * (1 - doubt) + doubt / logits.shape[1]

    def loss(log_temperature: float) -> float:
        return float(-(weights[:, None] * targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-2, 3), method="bounded").x))


@torch.no_grad()
def divide_logits(network: Any, temperature: float) -> None:
    """Put the temperature into the last layer, so that whatever runs the model gets calibrated logits."""
    layers = [part for part in network.modules() if isinstance(part, torch.nn.Linear)]
    last = next(layer for layer in reversed(layers) if layer.out_features == network.config.num_labels)
    for parameter in last.parameters():
        parameter.div_(temperature)


def rate_correction(assumed: Mapping[str, float], rates: Mapping[str, float] | str) -> np.ndarray:
    """What to add to logits that assume some class rates, to get those for `rates` (Bayes' rule).

    `rates` is `balanced`, or some labels' shares. The other labels divide the rest as they did.
    """
    if rates == "balanced":
        rates = dict.fromkeys(assumed, 1 / len(assumed))
    if not isinstance(rates, Mapping):
        raise InputError(f"The class rates are {rates!r}; give `balanced`, or labels with their shares.")
    spelling = {label.casefold(): label for label in assumed}
    for label, rate in rates.items():
        if str(label).casefold() not in spelling:
            raise InputError(f"There is a class rate for {label!r}; the model's labels are {', '.join(assumed)}.")
        if not isinstance(rate, int | float) or not 0 < rate < 1:
            raise InputError(f"The class rate of {label} is {rate!r}; give a share between 0 and 1.")
    given = {spelling[str(label).casefold()]: rate for label, rate in rates.items()}
    rest, others = 1 - sum(given.values()), sum(rate for label, rate in assumed.items() if label not in given)
    if rest <= 0 if others else abs(rest) > 0.02:
        raise InputError(f"The class rates add up to {1 - rest:.3g}; make all the labels' rates add up to 1.")
    return np.log([given[label] / rate if label in given else rest / others for label, rate in assumed.items()])


def fit_span_scores(scores: np.ndarray, right: np.ndarray, gold_count: int) -> dict[str, float]:
    """Platt's line from a span's score to the chance that it is right, and the least chance worth reporting."""
    from sklearn.linear_model import LogisticRegression

    line = LogisticRegression().fit(_log_odds(scores)[:, None], right)
    if line.coef_[0, 0] <= 0:
        return {}
    fitted = {"slope": float(line.coef_[0, 0]), "intercept": float(line.intercept_[0])}
    # A span adds to the expected F1 when its chance is above half of that F1.
    return fitted | {"threshold": float(right.sum() / (len(right) + gold_count))}


def span_chance(score: float, calibration: Mapping[str, float]) -> float:
    if not calibration:
        return score
    return float(1 / (1 + np.exp(-calibration["slope"] * _log_odds(score) - calibration["intercept"])))


def _log_odds(probability: Any) -> Any:
    return np.log(probability + 1e-6) - np.log(1 - probability + 1e-6)
