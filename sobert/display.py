"""How results show themselves in a notebook. All text is escaped."""

import base64
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from typing import Any


def html_table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    lines = ["".join(f"<th>{escape(name)}</th>" for name in header)]
    lines += ["".join(f"<td>{escape(cell_text(value))}</td>" for value in row) for row in rows]
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def cell_text(value: Any) -> str:
    if isinstance(value, list):
        return " to ".join(map(cell_text, value))
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def summary_html(figures: Mapping[str, Any], picture: Path) -> str:
    """One row of figures above a PNG. The picture is embedded, since a browser cannot reach the kernel's files."""
    table = html_table(figures, [[f"{value:,}" if type(value) is int else value for value in figures.values()]])
    if not picture.is_file():
        return table
    source = f"data:image/png;base64,{base64.b64encode(picture.read_bytes()).decode()}"
    return f'{table}<img src="{source}" alt="{escape(picture.stem)}" style="max-width:100%">'
