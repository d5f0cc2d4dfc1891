"""The text that a classifier reads of a post."""

import re
from collections.abc import Sequence
from functools import cache

from sobert.text import TITLE_NOTICE, Post, post_parts, to_text

# What a site puts above a closed question, as it stands in the model's text.
_BANNER = re.compile(
    r"\A(?:possible duplicates?|this question already has (?:an answer|answers) here):[ \n]?.*\n"
    r"(?:.*\(\d+ answers?\)\n|\d+ answers?\n|Closed .{1,40}\n)*",
    re.I,
)
_SENTENCE_END = re.compile(r"(?<=[.?!]) (?=[A-Z<])|\n")
_MOST_CUE_SENTENCES = 3
_CUE_REACH = 150


def classifier_text(post: Post, format: str | None = None, *, notices: bool = True, cues: Sequence[str] = ()) -> str:
    """Without `notices`, what closing adds to a question is dropped. Sentences with `cues` are repeated at the top.

    There the model finds them, however long the post is.
    """
    title, body, format = post_parts(post, format)
    title, body = to_text(title, "plain"), to_text(body, format)
    if not notices:
        title, body = TITLE_NOTICE.sub("", title), _BANNER.sub("", body)
    text = "\n".join(filter(None, (title, body)))
    first = " ".join(cue_sentences(text, cues)[:_MOST_CUE_SENTENCES])
    return text if not first or text.startswith(first) else f"{first}\n{text}"


def cue_sentences(text: str, cues: Sequence[str]) -> list[str]:
    """The sentences that hold a cue, by the order of `cues`. Long ones are cut down to the words around it."""
    if not cues:
        return []
    pattern, found = _pattern(tuple(cues)), []
    for sentence in _SENTENCE_END.split(text):
        if best := min(pattern.finditer(sentence), key=lambda cue: cue.lastindex or 0, default=None):
            found.append(
                (best.lastindex, sentence[max(best.start() - _CUE_REACH, 0) : best.end() + _CUE_REACH].strip())
            )
    return list(dict.fromkeys(sentence for _, sentence in sorted(found, key=lambda pair: pair[0] or 0)))


@cache
def _pattern(cues: tuple[str, ...]) -> re.Pattern[str]:
    """A cue is the start of a word or phrase, in any letter case."""
    return re.compile(rf"\b(?:{'|'.join(f'({re.escape(cue)})' for cue in cues)})", re.I)
