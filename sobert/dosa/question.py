"""A question, cut to the parts that rankers read."""

import re
from dataclasses import dataclass

from sobert.text import CODE_END, CODE_START, EMAIL, URL, WORD_JOINER, Post, post_parts, to_text

MAX_CHARACTERS = 30_000  # Stack Exchange's own limit on a post
MAX_TITLE_CHARACTERS = 300

_CODE_BLOCK = re.compile(f"{CODE_START}([^<]*(?:<(?!/code>)[^<]*)*\n){CODE_END}")
_MARKERS = re.compile("|".join(map(re.escape, (CODE_START, CODE_END, URL, EMAIL, WORD_JOINER))))
_SENTENCE = re.compile(r"[^.!?:\n]*[.!?:\n]*\s*")
_SMALL_TALK = frozenset(
    """a advance afternoon all am and any anyone appreciated at be been beginner can day dear english evening everybody
    everyone fairly first folks following for forum friends good greetings guys have hello help here hey hi hope i if
    in is it m me morning my need new newbie noob please pretty problem question quick simple since so some someone
    sorry stack stackoverflow overflow stuck stupid thank thanks the there this to ve very with would yesterday
    you""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Question:
    title: str
    #: The body without its code blocks.
    prose: str
    code: str

    @classmethod
    def read(cls, post: Post, format: str | None = None) -> "Question":
        """With no title, the first line of prose stands for it, after any greeting."""
        title, body, format = post_parts(post, format)
        text = to_text(body[:MAX_CHARACTERS], format)
        code = without_markers("\n".join(_CODE_BLOCK.findall(text)))
        prose = without_markers(_CODE_BLOCK.sub("", text)).strip()
        title = without_markers(to_text(title[:MAX_CHARACTERS], "plain"))
        if not title:
            title, _, prose = _after_greeting(prose).partition("\n")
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


def _after_greeting(prose: str) -> str:
    """From the first sentence that is more than small talk, if there is one."""
    sentences = _SENTENCE.finditer(prose)
    telling = (found for found in sentences if not _SMALL_TALK.issuperset(re.findall(r"\w+", found[0].lower())))
    start = next((found.start() for found in telling), 0)
    return prose[start:] if start and prose[start - 1].isspace() else prose


def without_markers(text: str) -> str:
    return _MARKERS.sub("", text)
