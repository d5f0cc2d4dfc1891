"""Draw a run's loss curves."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure


def loss_curves(log_history: Sequence[Mapping[str, Any]], unigram_loss: float | None = None) -> Figure:
    """`log_history` is the Trainer's."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for key, label, marker in [("loss", "training", ""), ("eval_loss", "validation (every chosen token hidden)", "o")]:
        if points := [(entry["step"], entry[key]) for entry in log_history if key in entry]:
            axes.plot(*zip(*points, strict=True), label=label, marker=marker, markersize=4)
    if unigram_loss is not None:
        axes.axhline(unigram_loss, color="grey", linestyle="--", label="unigram model, validation")
    axes.set(xlabel="step", ylabel="loss (nats a token)", title="Masked language modelling")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure
