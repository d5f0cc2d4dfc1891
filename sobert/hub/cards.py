"""A repository's README: what it holds, how to use it, how it scored, and whom to credit."""

import html
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from huggingface_hub import CardData, RepoCard

from sobert import __version__

CARD = "README.md"
POSTS_CREDIT = (
    "Made from posts and comments by the users of [Stack Exchange](https://stackexchange.com) sites, who license them "
    "under [CC BY-SA](https://stackoverflow.com/help/licensing) 2.5, 3.0 or 4.0, by their date. "
    "Keep this credit, and share what you adapt from those posts under the same licence."
)
DOCS_CREDIT = "Holds text from a documentation site, which stays under that site's own licence."

_START, _END = "<!-- sobert writes from here -->", "<!-- to here, and keeps what you add outside -->"
_MARKDOWN = re.compile(r"([\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_]))")


@dataclass(frozen=True)
class Card:
    title: str
    summary: str
    snippet: str
    facts: Mapping[str, Any]
    credits: tuple[str, ...]
    metadata: Mapping[str, Any]
    scores: Mapping[str, Any] = field(default_factory=dict)
    picture: str | None = None

    def tagged(self, tags: Iterable[str]) -> "Card":
        return replace(self, metadata={**self.metadata, "tags": [*self.metadata.get("tags", ()), *tags]})

    def render(self, earlier: str = "") -> str:
        """The README. Of an `earlier` one, what a person wrote is kept."""
        old = RepoCard(earlier if earlier.startswith("---") else f"---\n{{}}\n---\n{earlier}", True)
        before, _, rest = old.text.partition(_START)
        after = rest.partition(_END)[2]
        if not rest:
            before, after = "", before
        metadata = old.data.to_dict() | dict(self.metadata)
        tags = [*(old.data.get("tags") or ()), "sobert", *self.metadata.get("tags", ())]
        front = CardData(**metadata | {"tags": list(dict.fromkeys(tags))}).to_yaml()
        parts = [f"---\n{front}\n---", before.strip(), _START, *self._sections(), _END, after.strip()]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _sections(self) -> Iterator[str]:
        yield f"# {_escaped(self.title)}"
        yield f"{self.summary} Made with sobert {__version__}."
        yield f"```python\n{self.snippet.strip()}\n```"
        yield "## About"
        yield _table(self.facts)
        if self.scores:
            yield "## Scores"
            yield "Measured on data that was held out from training."
            yield _table(self.scores)
        if self.picture:
            yield f"![{self.picture}]({self.picture})"
        yield "## Credit"
        yield from self.credits


def _table(values: Mapping[str, Any]) -> str:
    rows = (f"| {_escaped(name)} | {_escaped(value)} |" for name, value in _rows(values, ""))
    return "\n".join(["| | |", "|---|---|", *rows])


def _rows(values: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        name = f"{prefix}{key}"
        if value is None or value in ({}, []):
            continue
        if not isinstance(value, Mapping):
            yield name, _shown(value)
        elif any(isinstance(inner, Mapping) for inner in value.values()):
            yield from _rows(value, f"{name}: ")
        else:
            yield name, "; ".join(f"{key}: {shown}" for key, shown in _rows(value, ""))


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ("; " if any(isinstance(inner, list) for inner in value) else ", ").join(map(_shown, value))
    return f"{value:.4g}" if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)


def _escaped(text: str) -> str:
    # Labels and names come from the user's files, and must stay text.
    return _MARKDOWN.sub(r"\\\1", html.escape(" ".join(text.split()), quote=False))
