import html
import xml.etree.ElementTree as ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sobert.errors import InputError
from sobert.text import CONTROL_TOKENS, FORMATS, RS, WORD_JOINER, code_blocks, detect_format, post_text, to_text

SAME_POST = [
    (
        "<p>Use <strong>this</strong>\none.</p>\n\n<p>Then go.</p>",
        "Use **this**\none.\n\nThen go.",
        "Use this one.\nThen go.",
    ),
    (
        "<p>Try:</p>\n<pre><code>if a &lt; b &amp;&amp; c &gt; d:\n    go()\n</code></pre>\n",
        "Try:\n\n    if a < b && c > d:\n        go()\n",
        "Try:\n<code>if a < b && c > d:\n    go()\n</code>",
    ),
    ('<pre class="lang-py"><code>\tx = 1</code></pre>', "```py\n\tx = 1\n```", "<code>\tx = 1\n</code>"),
    ("<p>A <code>List&lt;T&gt;</code>.</p>", "A `List<T>`.", "A <code>List<T></code>."),
    ("<p>A List&lt;String&gt; in a &lt;div&gt;</p>", "A List<String> in a <div>", "A List<String> in a <div>"),
    ("<p>the &lt;b&gt; tag</p>", "the <b> tag", "the <b> tag"),
    ('<p>See <a href="http://a.org/x">this</a></p>', "See [this][1]\n\n  [1]: http://a.org/x", "See this"),
    ("<ol>\n<li>one</li>\n<li>two</li>\n</ol>", "1. one\n2. two", "one\ntwo"),
    ("<h2>Edit</h2>\n<p>x</p>", "##Edit\nx", "Edit\nx"),
    ("<blockquote><p>a<br>\nb</p></blockquote>", "> a  \n> b", "a\nb"),
    ("<p>Press <kbd>Esc</kbd></p>", "Press <kbd>Esc</kbd>", "Press Esc"),
    ('<p><a class="post-tag" href="/t">c#</a></p>', "[tag:c#]", "c#"),
    ('<p>a <img src="http://a.org/i.png" alt="pic"> b</p>', "a ![pic](http://a.org/i.png) b", "a b"),
]


@pytest.mark.parametrize(("as_html", "as_markdown", "expected"), SAME_POST)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_html_and_markdown_give_one_text(as_html, as_markdown, expected, line_end):
    for post, format in [(as_html, "html"), (as_markdown, "markdown")]:
        assert to_text(post.replace("\n", line_end), format) == expected
        assert to_text(post.replace("\n", line_end)) == expected


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        ("see https://a.org/b?c=1&d=2.", "see [URL]."),
        ("(at http://a.org/Foo_(bar))", "(at [URL])"),
        ("www.example.com, then", "[URL], then"),
        ("WWW.EXAMPLE.COM", "[URL]"),
        ("get('http://a.org/x','http://b.org/y')", "get('[URL]','[URL]')"),
        ("starts with http:// always", "starts with http:// always"),
        ("mail jo.b+x@mail.example.co.uk.", "mail [EMAIL]."),
        ("mail josé@exemple.fr: now", "mail [EMAIL]: now"),
        ("jo@studio.photography", "[EMAIL]"),
    ],
)
def test_addresses_are_replaced(post, expected):
    assert to_text(post, "plain") == expected


@pytest.mark.parametrize(
    "code",
    [
        "@app.route('/')",
        "x\n@functools.wraps(f)",
        "user@host",
        "a @ b",
        "x@self.weight",
        "W@x.mT",
        "git@github.com:a/b",
    ],
)
def test_other_at_signs_stay(code):
    assert code_blocks(to_text(f"<pre><code>{html.escape(code)}\n</code></pre>")) == [code + "\n"]


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("# of rows in `Map<K, V>` or <b>x</b>", "# of rows in <code>Map<K, V></code> or <b>x</b>"),
        ("> see [docs](http://a.org) or <http://b.org>", "> see docs or [URL]"),
        ("@jo   _really_ my_var_name", "@jo really my_var_name"),
    ],
)
def test_a_comment_is_inline_markdown(comment, expected):
    assert to_text(comment, "comment") == expected


FRAGMENTS = [
    *CONTROL_TOKENS,
    RS,
    "&lt;RS&gt;",
    "[MA",
    "SK]",
    "<b>",
    "</b>",
    "<p>",
    "<pre>",
    "<code>",
    "</code>",
    "`",
    "\n",
]
FRAGMENTS += [
    "    ",
    "*",
    "a",
    "<table>",
    "<textarea>",
    "<!--",
    "&#xFDD1;",
    "\ufdd0",
    "http://a.b/",
    "\ud800",
    "\\",
    "<td>",
]


@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=14).map("".join))
def test_no_post_makes_a_control_token_or_unbalanced_code(post):
    for format in FORMATS:
        text = to_text(post, format)
        assert not [token for token in (*CONTROL_TOKENS, RS) if token in text]
        assert text.count("<code>") == text.count("</code>") == len(code_blocks(text))


def test_a_typed_marker_stays_readable():
    assert to_text("fill [MASK] or <RS>").replace(WORD_JOINER, "") == "fill [MASK] or <RS>"


def test_a_reference_to_our_own_sentinel_is_harmless():
    assert to_text("<p>a&#xFDD1;b <code>c</code></p>") == "a b <code>c</code>"


@given(st.lists(st.text("ab <>&*_#\t", min_size=1), min_size=1, max_size=5))
def test_code_keeps_its_characters(lines):
    code = "x\n" + "\n".join(lines) + "\nx\n"
    assert code_blocks(to_text(f"<pre><code>{html.escape(code)}</code></pre>")) == [code]
    assert code_blocks(to_text(f"```\n{code}```")) == [code]


def test_format_detection_and_rows():
    assert [detect_format(post) for post in (" <P>a", "<!-- x -->\n<pre>a", "<b>a</b>", "<param>")] == [
        *("html", "html", "markdown", "markdown")
    ]
    assert post_text({"title": "Why <T> *x*?", "body": "<p>b</p>"}) == "Why <T> *x*?\nb"
    assert post_text({"text": "*a*", "format": "plain"}, "markdown") == "*a*"
    with pytest.raises(InputError, match="found: content"):
        post_text({"content": "a"})
    with pytest.raises(InputError, match="not a text format"):
        to_text("a", "rst")


@pytest.mark.parametrize("site", ["iota-2020", "ai-2016"])
def test_real_posts_match_their_last_revision(shared_data, site):
    def rows(table):
        return ElementTree.parse(shared_data / "dumps" / site / f"{table}.xml").getroot()

    history = sorted(rows("PostHistory"), key=lambda row: row.get("CreationDate"))
    last = {
        row.get("PostId"): row.get("Text", "") for row in history if row.get("PostHistoryTypeId") in ("2", "5", "8")
    }
    posts = [row for row in rows("Posts") if row.get("PostTypeId") in ("1", "2") and row.get("Id") in last]
    same = sum(to_text(row.get("Body"), "html") == to_text(last[row.get("Id")], "markdown") for row in posts)
    assert same / len(posts) > 0.94
