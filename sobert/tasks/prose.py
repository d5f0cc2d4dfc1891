"""A post → the words that a tagger reads, each knowing its place in the post and whether it was marked as code."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sobert.tasks.offsets import NOWHERE, source_spans
from sobert.tasks.spans import code_spans_of, source_text
from sobert.text import CODE, MARKER, Post, check_format, post_parts, to_text

_CHUNK = re.compile(r"\S+")
_OPENERS, _CLOSERS = "([{\"'“‘", ")]}\"'”’"  # noqa: RUF001
_STOPS = ".,;:?!"
_CLITIC = re.compile(r"(?<=\w)(?:n['’]t|['’](?:s|m|re|ve|ll|d))$", re.I)  # noqa: RUF001
_LONGEST_WORD = 200
_PASSAGE_CHARACTERS = 500


@dataclass(frozen=True)
class Word:
    text: str
    start: int
    """In the `Prose`'s text."""
    is_code: bool


Sentence = list[Word]


@dataclass(frozen=True)
class Prose:
    sentences: list[Sentence]
    places: np.ndarray
    """The start and end in `source_text` of each character that a word's `start` counts."""

    def passages(self) -> list[list[Sentence]]:
        """Runs of neighbouring sentences, short enough to be read at once."""
        passages: list[list[Sentence]] = []
        room = 0
        for sentence in self.sentences:
            size = sum(len(word.text) + 1 for word in sentence)
            if size > room:
                passages.append([])
                room = _PASSAGE_CHARACTERS
            passages[-1].append(sentence)
            room -= size
        return passages


def prose_of(post: Post, format: str | None = None) -> Prose:
    """The post less its code blocks. A row's `code_spans` mark code in a text that has no markup to do so."""
    title, body, format = post_parts(post, format)
    text, parts = "", []
    for part, part_format, shift in (title, "plain", 0), (body, format, len(title) + 1 if title else 0):
        if part:
            prepared = to_text(part, part_format)
            found = source_spans(prepared, part, part_format and check_format(part_format))
            parts += [np.where(found == NOWHERE, NOWHERE, found + shift), np.full((1, 2), NOWHERE)]
            text += prepared + "\n"
    places = np.vstack(parts) if parts else np.empty((0, 2), np.int64)

    is_code = np.zeros(len(text), bool)
    for code in CODE.finditer(text):
        is_code[code.start() : code.end()] = True
    if isinstance(post, Mapping) and (marked := code_spans_of(post)):
        in_source = np.zeros(len(source_text(post)) + 1, bool)
        for start, end in marked:
            in_source[start:end] = True
        is_code |= in_source[places[:, 0]]
    # Blanks, unlike cuts, leave every character where `places` has it.
    text = CODE.sub(lambda code: "\n" * len(code[0]) if "\n" in code[1] else f"{'':6}{code[1]}{'':7}", text)
    return Prose(list(_sentences(text, is_code.tolist())), places)


def _sentences(text: str, is_code: list[bool]) -> Iterator[Sentence]:
    for line in re.finditer(r"[^\n]+", text):
        sentence: Sentence = []
        for chunk in _CHUNK.finditer(text, *line.span()):
            follows_stop = bool(sentence) and sentence[-1].text in ".?!" and not sentence[-1].is_code
            is_overlong = bool(sentence) and chunk.start() - sentence[0].start > 2 * _PASSAGE_CHARACTERS
            if is_overlong or (follows_stop and chunk[0][0].isupper()):
                yield sentence
                sentence = []
            start = chunk.start()
            for word in split_chunk(chunk[0]):
                sentence.append(Word(word, start, is_code[start]))
                start += len(word)
        if sentence:
            yield sentence


def split_chunk(chunk: str) -> list[str]:
    """Part a word from the punctuation around it, as tagged corpora do: `(today's).` but not `f(x)` or `.NET`.

    Typed text and a corpus's then reach the model alike.
    """
    if chunk.isalnum() or len(chunk) > _LONGEST_WORD:
        return [chunk]
    before: list[str] = []
    after: list[str] = []
    while len(chunk) > 1 and not MARKER.fullmatch(chunk) and not _CLITIC.fullmatch("x" + chunk, 1):
        first, last = chunk[0], chunk[-1]
        if last in _STOPS and chunk.strip(last):
            after.append(last)
            chunk = chunk[:-1]
        elif first in _OPENERS and not _closes_early(chunk):
            before.append(first)
            chunk = chunk[1:]
        elif last in _CLOSERS and _is_unopened(chunk):
            after.append(last)
            chunk = chunk[:-1]
        elif clitic := _CLITIC.search(chunk):
            after.append(clitic[0])
            chunk = chunk[: clitic.start()]
        else:
            break
    return [*before, chunk, *reversed(after)]


def _closes_early(chunk: str) -> bool:
    """`(int)x` and `()` keep their opening bracket."""
    closer = _CLOSERS[_OPENERS.index(chunk[0])]
    at = chunk.find(closer, 1)
    return at == 1 or (at > 0 and closer in ")]}" and chunk[at + 1 : at + 2].isalnum())


def _is_unopened(chunk: str) -> bool:
    closer, opener = chunk[-1], _OPENERS[_CLOSERS.index(chunk[-1])]
    return chunk.count(closer) % 2 == 1 if closer == opener else chunk.count(closer) > chunk.count(opener)
