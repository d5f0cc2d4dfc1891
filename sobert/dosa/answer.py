"""One question's answer: a plain dictionary that also shows itself in a notebook."""

import re
from html import escape
from typing import Any

LINKS_SHOWN = 5


class Answer(dict[str, Any]):
    @property
    def verdict(self) -> str:
        doubt = "" if self["answerable"] else ": these docs may not answer the question"
        return f"confidence {self['confidence']:.2f}{doubt}"

    def _repr_html_(self) -> str:
        if "error" in self:
            return f"<p>No links: {escape(self['error'])}</p>"
        items: list[str] = []
        for headings, url, score in list(zip(self["headings"], self["urls"], self["scores"], strict=True))[
            :LINKS_SHOWN
        ]:
            name = escape(" > ".join(headings))
            # A page's name comes from the site, and could be a script's URL.
            if re.match(r"(https?|file)://", url, re.IGNORECASE):
                name = f'<a href="{escape(url)}" target="_blank" rel="noopener">{name}</a>'
            excerpt = f"<blockquote>{escape(self['excerpt'])}</blockquote>" if self["excerpt"] and not items else ""
            items.append(f"<li>{name} <small>{score:.2f}</small>{excerpt}</li>")
        # The classes keep MathJax away from the dollar signs of shell examples.
        return f'<div class="tex2jax_ignore mathjax_ignore"><ol>{"".join(items)}</ol><p>{self.verdict}</p></div>'
