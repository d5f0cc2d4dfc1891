"""A post as HTML, Markdown or plain text → the model's text. The one path for corpus, tasks and inference.

The result has one line a block and single spaces in prose. Code sits inside `<code>…</code>` with its own
whitespace, and a code block ends in a newline. No other markup is left, so a model cannot tell the formats apart.
"""

import html
import re
from collections.abc import Mapping
from itertools import chain
from typing import Any

import cmarkgfm
from cmarkgfm.cmark import Options
from selectolax.lexbor import LexborHTMLParser, LexborNode

from sobert.errors import InputError

FORMATS = ("html", "markdown", "comment", "plain")
Post = str | Mapping[str, Any]
_OTHER_BODY_NAMES = frozenset(
    {
        "content",
        "question",
        "description",
        "html",
        "markdown",
        "body_html",
        "body_markdown",
        "question_body",
        "text_pair",
    }
)

RS, CODE_START, CODE_END, URL, EMAIL = MARKERS = ("<RS>", "<code>", "</code>", "[URL]", "[EMAIL]")
PAD, CLS, SEP, MASK = CONTROL_TOKENS = ("[PAD]", "[CLS]", "[SEP]", "[MASK]")

# A marker that the author typed gets this invisible character after its bracket, so that it stays ordinary text.
WORD_JOINER = "\u2060"
MARKER = re.compile("|".join(map(re.escape, MARKERS)))
_TYPED_MARKER = re.compile("|".join(map(re.escape, MARKERS + CONTROL_TOKENS)))

# Unicode reserves these non-characters for a program's own use. They are removed from the input.
_BREAK, _CODE_EDGE, _LESS_THAN, _LINE_START = "\ufdd0\ufdd1\ufdd2\ufdd3"
_UNWANTED = re.compile("[\x00\ud800-\udfff\ufdd0-\ufdd3\ufeff]")
_UNWANTED_REFERENCE = re.compile(r"&#(?:x0*fdd[0-3](?![0-9a-f])|0*6497[6-9](?!\d));?", re.I)

_BLOCK_TAGS = "p|pre|div|blockquote|ul|ol|li|dl|dt|dd|h[1-6]|hr|table|tr|section|article|html|body"
_OPENS_WITH_BLOCK = re.compile(rf"\s*(?:<!--.*?-->\s*)*+<(?:{_BLOCK_TAGS})(?:\s[^<>]*)?/?>", re.I | re.S)
_HAS_CODE, _HIDES_TEXT = re.compile("<(?:pre|code)", re.I), re.compile("<(?:script|style)", re.I)
_BLOCK_EDGE = re.compile(rf"<(?=/?(?:{_BLOCK_TAGS}|br|td|th)[\s/>])", re.I)

# The HTML that Stack Exchange honours inside Markdown. Any other tag is the author's text.
_PAIRED_TAGS = "a|b|blockquote|code|del|dd|dl|dt|em|h[1-3]|i|kbd|li|ol|p|pre|s|strike|strong|sub|sup|ul"
_MARKDOWN_ANGLE = re.compile(
    rf"<(?:(?P<tag>/?(?:{_PAIRED_TAGS}))(?=[\s>])|(?P<markup>/?(?:br|hr|img)[\s/>]|!--|(?:https?|ftp)://))?", re.I
)
_CLOSING_TAG = re.compile(r"<(/\w+)>")
_MAY_BE_MARKUP = re.compile(r"[`*_\\&]|\]\(|\[(?:meta-)?tag:|<(?:https?|ftp)://")
_TAG_LINK = re.compile(r"\[(?:meta-)?tag:([^\s\]]{1,35})\]")
# Posts written before Stack Exchange adopted CommonMark leave out the space: `##Heading`.
_TIGHT_HEADING = re.compile(
    r"(?<=<p>)#{1,6}(?=[^\s#\d])(?!include|define|import|pragma|if|!)([^\n]{1,200}?)#*(?:\n|</p>)"
)
# Renderers disagree on whether a typed `1)` starts a list, and a rendered list has no numbers in its text.
_LIST_MARK = re.compile(r"\n(?:(?:\d{1,2}[.)]|[-*+]) )+")
_SPOILER = re.compile(r"^( {0,3}>)!", re.M)

_URL_START = re.compile(r"(?=[hfwHFW])(?i:(?:https?|ftps?)://(?=[\w\[{%$])|(?<![\w.])www\.(?=[\w-]+\.\w))")
# A bracket, or what else ends a URL. An apostrophe does so unless a word goes on after it.
_URL_STOP = re.compile(rf"[()\[\]{{}}\s<>\"`{_CODE_EDGE}]|'(?!\w)|\Z")
_ADDRESS_START = re.compile(r"(?<![\w.+%-])[\w.+%-]{1,64}\Z")
# `git@host.com:path` is no address. In code only common top-level domains count, or `x@self.weight` would be one.
_ADDRESS_END, _ADDRESS_END_IN_CODE = (
    re.compile(rf"@(?:[a-z0-9-]{{1,63}}\.){{1,8}}(?:{top_level})(?![\w(-]|\.\w|:[\w/~])", re.I)
    for top_level in (
        "[a-z]{2,24}",
        "(?-i:[a-z]{2}|[A-Z]{2})|com|org|net|edu|gov|mil|int|info|biz|dev|app|xyz|pro|tech|email|online",
    )
)
# What a site adds to the title of a question that it has closed.
TITLE_NOTICE = re.compile(r"(?:\s?\[(?:closed|on hold|duplicate|migrated)\]){1,4}\s*\Z", re.I)
CODE = re.compile(f"{CODE_START}(.*?){CODE_END}", re.S)


def detect_format(post: str) -> str:
    """`html` for text that opens with a block tag, else `markdown`."""
    return "html" if _OPENS_WITH_BLOCK.match(post) else "markdown"


def check_format(format: str) -> str:
    if (name := str(format).strip().lower()) not in FORMATS:
        raise InputError(f"{format!r} is not a text format; use one of {', '.join(FORMATS)}.")
    return name


def to_text(post: str, format: str | None = None) -> str:
    """The model's text for one post, comment or title. `comment` is the inline Markdown of comments."""
    # Here and below, a quick test spares most posts a pattern's search: a corpus is tens of millions of calls.
    if not post.isascii() or "\0" in post:
        post = _UNWANTED.sub("", post)
    post = _UNWANTED_REFERENCE.sub(" ", post)
    if "\r" in post:
        post = post.replace("\r\n", "\n").replace("\r", "\n")
    format = check_format(format) if format else detect_format(post)
    if format == "plain":
        return _abstract(post.strip())
    if format == "comment":
        return _comment_text(post)
    return _html_text(post if format == "html" else _render_markdown(post))


def post_text(post: Post, format: str | None = None) -> str:
    """The model's text for a string, or for a row with `text`, or `title` and `body`. A row's `format` wins."""
    title, body, format = post_parts(post, format)
    return "\n".join(filter(None, (to_text(title, "plain"), to_text(body, format))))


def post_parts(post: Post, format: str | None = None) -> tuple[str, str, str | None]:
    """A post's title, its body and the body's format, as given."""
    if isinstance(post, str):
        return "", post, format
    place = getattr(post, "place", "A post")
    if not isinstance(post, Mapping) or not {"text", "title", "body", "bodymarkdown"} & post.keys():
        found = ", ".join(map(str, post)) if isinstance(post, Mapping) else type(post).__name__
        raise InputError(f"{place} has no `text`, nor `title` and `body` (found: {found}); name its columns so.")
    # A title alone is a post, but not beside a column that is plainly its body.
    for name in _OTHER_BODY_NAMES & post.keys():
        if name == "text_pair" or not {"text", "body", "bodymarkdown"} & post.keys():
            raise InputError(f"{place} has `{name}`, which would go unread; name its columns `title` and `body`.")
    if post.get("bodymarkdown"):
        format = "markdown"
    title, body = post.get("title") or "", post.get("text") or post.get("body") or post.get("bodymarkdown") or ""
    if not isinstance(title, str) or not isinstance(body, str):
        raise InputError(f"{place} has a title or text that is not a string; write it as one.")
    return title, body, post.get("format") or format


def code_blocks(text: str) -> list[str]:
    """The code, inline or in blocks, of a text that `to_text` made."""
    return CODE.findall(text)


def _comment_text(comment: str) -> str:
    comment = comment.replace("\n", " ")
    if not any(map(comment.__contains__, "`*_\\&[]<")) or not _MAY_BE_MARKUP.search(comment):
        return _abstract(_without_list_marks(_single_spaced(comment)))
    # Behind a first word nothing can start a block, and with `<` hidden nothing is a tag.
    hidden = re.sub(r"<(?!(?:https?|ftp)://)", _LESS_THAN, comment)
    rendered = cmarkgfm.markdown_to_html(f"{_LINE_START} {hidden}")
    return _html_text(_finish_markdown(rendered.replace(_LINE_START, "")))


def _render_markdown(markdown: str) -> str:
    closed = set(_CLOSING_TAG.findall(markdown.lower()))

    def hide_unless_markup(angle: re.Match[str]) -> str:
        tag = angle["tag"]
        is_markup = angle["markup"] or (tag and "/" + tag.lower().lstrip("/") in closed)
        return angle[0] if is_markup else _LESS_THAN + angle[0][1:]

    markdown = _MARKDOWN_ANGLE.sub(hide_unless_markup, _SPOILER.sub(r"\1", markdown))
    rendered = cmarkgfm.markdown_to_html_with_extensions(markdown, Options.CMARK_OPT_UNSAFE, ["table"])
    return _finish_markdown(_TIGHT_HEADING.sub(r"\1</p><p>", rendered))


def _finish_markdown(rendered: str) -> str:
    if "tag:" in rendered:
        pieces = re.split("(</?code[^>]*>)", rendered)
        pieces[::4] = [_TAG_LINK.sub(r"\1", prose) for prose in pieces[::4]]
        rendered = "".join(pieces)
    return rendered.replace(_LESS_THAN, html.escape("<"))


def _html_text(markup: str) -> str:
    tree = LexborHTMLParser(_BLOCK_EDGE.sub(_BREAK + "<", markup))
    if _HIDES_TEXT.search(markup):
        tree.strip_tags(["script", "style"])
    body = tree.body
    if body is None:
        return ""
    code = _take_code(body) if _HAS_CODE.search(markup) else []
    lines = map(_single_spaced, body.text().split(_BREAK))
    text = _abstract(_without_list_marks("\n".join(filter(None, lines))))
    if not code:
        return text
    marked = [f"{CODE_START}{_abstract(content, _ADDRESS_END_IN_CODE)}{CODE_END}" for content in code]
    return "".join(chain.from_iterable(zip(text.split(_CODE_EDGE), [*marked, ""], strict=True)))


def _take_code(body: LexborNode) -> list[str]:
    """The text of each outermost `<pre>` or `<code>`, which leaves `_CODE_EDGE` in the tree in its place."""
    code = []
    for node in body.css(":is(pre, code):not(pre *, code *)"):
        content, after = node.text().replace(_BREAK, "\n"), ""
        if node.tag == "pre":
            content, after = content.rstrip().lstrip("\n") + "\n", _BREAK
        node.replace_with((_CODE_EDGE if content.strip() else " ") + after)
        code.append(content)
    return [content for content in code if content.strip()]


def _without_list_marks(text: str) -> str:
    # A pattern that opens with a literal is searched far faster than one that opens with `^`.
    return _LIST_MARK.sub("\n", "\n" + text)[1:]


def _single_spaced(line: str) -> str:
    line = line.strip()
    return line if line.isprintable() and "  " not in line else " ".join(line.split())


def _abstract(text: str, address_end: re.Pattern[str] = _ADDRESS_END) -> str:
    """Disarm the markers that the author typed, then put ours in place of URLs and e-mail addresses."""
    if "<" in text or "[" in text:
        text = _TYPED_MARKER.sub(lambda typed: typed[0][0] + WORD_JOINER + typed[0][1:], text)
    if "://" in text or "ww." in text or "WW." in text:
        text = _replace_urls(text)
    return _replace_addresses(text, address_end) if "@" in text else text


def _replace_urls(text: str) -> str:
    pieces, done = [], 0
    while start := _URL_START.search(text, done):
        # A URL keeps the brackets that it opens, but not one that closes around it, nor its sentence's punctuation.
        depth = 0
        for stop in _URL_STOP.finditer(text, start.end()):
            depth += {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}.get(stop[0], -len(text))
            if depth < 0:
                break
        pieces += [text[done : start.start()], URL]
        done = start.end() + len(text[start.end() : stop.start()].rstrip(".,;:!?"))
    return "".join(pieces) + text[done:]


def _replace_addresses(text: str, address_end: re.Pattern[str]) -> str:
    # Searching from the `@` keeps this linear and skips the many `@name` replies at once.
    pieces, done = [], 0
    for end in address_end.finditer(text):
        if start := _ADDRESS_START.search(text, max(done, end.start() - 64), end.start()):
            pieces += [text[done : start.start()], EMAIL]
            done = end.end()
    return "".join(pieces) + text[done:]
