"""The text of corpus samples. Worker processes import this module, so it stays light."""

from sobert.text import RS, post_text, to_text

QUESTION_PART, ANSWER_PART, COMMENT_PART = range(3)

Part = tuple[int, str | None, str | None]  # its kind, a title and the raw text


def sample_texts(samples: list[list[Part]]) -> list[str]:
    return [RS.join(map(_part_text, parts)) for parts in samples]


def _part_text(part: Part) -> str:
    kind, title, raw = part
    if kind == QUESTION_PART:
        return post_text({"title": title, "body": raw}, "html")
    return to_text(raw or "", "html" if kind == ANSWER_PART else "comment")
