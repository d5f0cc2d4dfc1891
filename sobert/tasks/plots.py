"""Draw scores."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

# Labels and model names are the user's text, in which `$` is no formula.
_PLAIN_TEXT: Any = {"text.parse_math": False}


@matplotlib.rc_context(_PLAIN_TEXT)
def confusion_figure(confusion: Mapping[str, Mapping[str, int]]) -> Figure:
    labels, counts = list(confusion), np.array([list(row.values()) for row in confusion.values()])
    shares, side = counts / np.maximum(counts.sum(1, keepdims=True), 1), 3 + 0.35 * len(labels)
    figure = Figure(figsize=(side + 0.5, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="predicted", ylabel="right")
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=8)
    return figure


@matplotlib.rc_context(_PLAIN_TEXT)
def comparison_figure(rows: Sequence[Mapping[str, Any]]) -> Figure:
    """A column for each task. What has no size, such as a baseline or an endpoint's model, is a level line."""
    rows = [row for row in rows if "sample" not in row["method"]]
    names = list(dict.fromkeys(row["task"] for row in rows))
    by_step = len({row["step"] for row in rows} - {None}) > 1
    measures = ["parameters", "step"] if by_step else ["parameters"]
    figure = Figure(figsize=(3.5 * len(names) + 3, 3.5 * len(measures)), layout="constrained")
    grid = figure.subplots(len(measures), len(names), squeeze=False)
    styles = dict(zip(dict.fromkeys(map(_name, rows)), zip(cycle("osD^v<>P*"), cycle(range(10))), strict=False))
    legend = {}
    for panels, measure in zip(grid, measures, strict=True):
        for axes, task in zip(panels, names, strict=True):
            score = "span_f1" if task == "ner" else "macro_f1"
            for row in (row for row in rows if row["task"] == task):
                marker, colour = styles[_name(row)]
                if row[measure] is not None:
                    legend[_name(row)] = axes.scatter(row[measure], row[score], marker=marker, color=f"C{colour}")
                elif row["parameters"] is None:
                    legend[_name(row)] = axes.axhline(row[score], color=f"C{colour}", linestyle="--")
            axes.set(title=task, xlabel=measure, ylabel=score.replace("_f1", " F1"), ylim=(-0.03, 1.03))
            axes.grid(alpha=0.3)
            if measure == "parameters":
                sizes = [row[measure] for row in rows if row[measure]] or [1e8]
                axes.set(xscale="log", xlim=(min(sizes) / 3, max(sizes) * 3))
                axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
                axes.xaxis.set_major_formatter(EngFormatter())
    figure.legend(legend.values(), legend, loc="outside right center", fontsize=8)
    return figure


def _name(row: Mapping[str, Any]) -> str:
    if row["method"] == "baseline":
        return "commonest label"
    return row["model"][-40:] + ("" if row["method"] == "fine-tuned" else f", {row['method']}")
