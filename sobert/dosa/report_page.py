"""A maintainer's report as one HTML page, with no script and nothing to load."""

import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

STYLE = """
:root { color-scheme: light dark; font: 16px/1.45 system-ui, sans-serif; }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; width: 100%; }
th, td { padding: .4rem .6rem; text-align: left; vertical-align: top; border-bottom: 1px solid #8884; }
td { overflow-wrap: anywhere; }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
ul { margin: 0; padding-left: 1.1rem; }
small, footer { opacity: .75; }
footer { margin: 2rem 0; }
"""
NUMBERS = ("Questions", "Views", "Confidence")


def render_page(report: Mapping[str, Any]) -> str:
    """`report` is what `report.json` holds. Every text in it comes from strangers."""
    title = escape(f"Questions tagged {' or '.join(report['tags'])} on {report['site']}")
    sections, unanswered = report["most_asked_sections"], report["most_viewed_unanswered"]
    asked = [
        (
            _link(section["heading"], section["url"]),
            f"{section['questions']:,}",
            f"{section['views']:,}",
            f"<ul>{''.join(f'<li>{_question(post)}</li>' for post in section['examples'])}</ul>",
        )
        for section in sections
    ]
    gaps = [
        (
            _question(post),
            "" if post["views"] is None else f"{post['views']:,}",
            _link(post["nearest_heading"], post["nearest_url"]),
            f"{post['confidence']:.2f}",
        )
        for post in unanswered
    ]
    shown = [*unanswered, *(post for section in sections for post in section["examples"])]
    licences = escape(", ".join(sorted({post["license"] for post in shown})))
    return f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{STYLE}</style>
<h1>{title}</h1>
<p>Of {report["questions"]:,} questions, the docs seem to answer {report["answerable"]:,}
and to leave <a href="#unanswered">{report["unanswered"]:,} unanswered</a>.
These are a model's estimates: read a question before you act on it.
Each question's links are in <a href="questions.jsonl">questions.jsonl</a>.</p>
<h2 id="sections">The sections most asked about</h2>
<p>A question that the docs seem to answer counts for the section of its best link.
All are in <a href="sections.csv">sections.csv</a>.</p>
{_table(("Section", "Questions", "Views", "Most viewed"), asked)}
<h2 id="unanswered">The most viewed questions that the docs do not answer</h2>
<p>Confidence is the estimated chance that they do. All are in <a href="unanswered.csv">unanswered.csv</a>.</p>
{_table(("Question", "Views", "Nearest place", "Confidence"), gaps)}
<footer>The questions' titles are by their authors on {escape(report["site"])}, who are named on each question's page,
under {licences or "CC BY-SA"}.</footer>
</html>
"""


def _link(text: str, url: str | None) -> str:
    is_safe = url and re.match(r"(https?|file)://", url, re.IGNORECASE)
    return f'<a href="{escape(url or "")}">{escape(text)}</a>' if is_safe else escape(text)


def _question(post: Mapping[str, Any]) -> str:
    notes = [*([] if post["url"] else [f"post {post['id']}"]), *["closed"] * post["closed"]]
    return _link(post["title"] or "Untitled", post["url"]) + (f" <small>({', '.join(notes)})</small>" if notes else "")


def _table(columns: tuple[str, ...], rows: Sequence[Iterable[str]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        styles = (' class="number"' * (column in NUMBERS) for column in columns)
        return (
            f"<tr>{''.join(f'<{tag}{style}>{cell}</{tag}>' for style, cell in zip(styles, cells, strict=True))}</tr>\n"
        )

    return (
        f"<table>\n{line('th', columns)}{''.join(line('td', row) for row in rows)}</table>" if rows else "<p>None.</p>"
    )
