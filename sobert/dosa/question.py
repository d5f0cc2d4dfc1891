"""A question, cut to the parts that rankers read."""

import re
from dataclasses import dataclass

from sobert.text import CODE_END, CODE_START, EMAIL, URL, WORD_JOINER, Post, post_parts, to_text

MAX_CHARACTERS = 30_000  # Stack Exchange's own limit on a post
MAX_TITLE_CHARACTERS = 300

_CODE_BLOCK = re.compile(f"{CODE_START}([^<]*(?:<(?!/code>)[^<]*)*\n){CODE_END}")
_MARKERS = re.compile("|".join(map(re.escape, (CODE_START, CODE_END, URL, EMAIL, WORD_JOINER))))


@dataclass(frozen=True)
class Question:
    title: str
    #: The body without its code blocks.
    prose: str
    code: str

    @classmethod
    def read(cls, post: Post, format: str | None = None) -> "Question":
        """With no title, the first line of prose stands for it."""
        title, body, format = post_parts(post, format)
        text = to_text(body[:MAX_CHARACTERS], format)
        code = without_markers("\n".join(_CODE_BLOCK.findall(text)))
        prose = without_markers(_CODE_BLOCK.sub("", text)).strip()
        title = without_markers(to_text(title[:MAX_CHARACTERS], "plain"))
        if not title:
            title, _, prose = prose.partition("\n")
        if len(title) > MAX_TITLE_CHARACTERS:
            cut = title.rfind(" ", 0, MAX_TITLE_CHARACTERS) + 1 or MAX_TITLE_CHARACTERS
            title, prose = title[:cut], f"{title[cut:]}\n{prose}"
        return cls(title.strip(), prose.strip(), code.strip())

    @property
    def text(self) -> str:
        """The most telling parts first, since models read only the start."""
        return "\n".join(filter(None, (self.title, self.prose, self.code)))

    def __bool__(self) -> bool:
        return any(character.isalnum() for character in self.text)


def without_markers(text: str) -> str:
    return _MARKERS.sub("", text)
