"""What tasks return: plain dictionaries, which also show themselves in a notebook. All text in them is escaped."""

import zlib
from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any

from sobert.display import html_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Label(dict[str, Any]):
    """`label`, `scores` and `truncated`."""

    def _repr_html_(self) -> str:
        note = " (the post was too long to read whole)" if self["truncated"] else ""
        rows = [(label, score) for label, score in sorted(self["scores"].items(), key=lambda pair: -pair[1])]
        return f"<p><b>{escape(self['label'])}</b>{note}</p>{html_table(['label', 'probability'], rows)}"


class Entities(dict[str, Any]):
    """`entities`, which a notebook highlights in the post."""

    def __init__(self, entities: list[dict[str, Any]], source: str) -> None:
        super().__init__(entities=entities)
        self.source = source

    def _repr_html_(self) -> str:
        pieces, done = [], 0
        for entity in self["entities"]:
            colour = f"hsl({zlib.crc32(entity['label'].encode()) % 360} 80% 85%)"
            pieces += [
                escape(self.source[done : entity["start"]]),
                f'<mark style="background:{colour};color:black;padding:2px 4px;border-radius:4px" '
                f'title="{entity["score"]:.2f}">{escape(entity["text"])} '
                f"<small><b>{escape(entity['label'])}</b></small></mark>",
            ]
            done = entity["end"]
        return f'<div style="white-space:pre-wrap;line-height:2">{"".join(pieces)}{escape(self.source[done:])}</div>'


class Scores(dict[str, Any]):
    """What `evaluate` and `cross_validate` measured."""

    def plot_confusion(self) -> "Figure":
        """The confusion matrix, with each row shaded by its shares."""
        from sobert.tasks.plots import confusion_figure

        return confusion_figure(self["confusion"])

    def _repr_html_(self) -> str:
        baseline = self.get("baseline", {})
        rows = [(name, value, baseline.get(name)) for name, value in self.items() if not isinstance(value, Mapping)]
        classes = [(label, *scores.values()) for label, scores in self["classes"].items()]
        return html_table(["", "model", f"always {baseline.get('always')}"], rows) + html_table(
            ["class", "precision", "recall", "F1", "support"], classes
        )
