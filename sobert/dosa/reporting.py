"""For a maintainer: what a tag's questions ask of the docs, and what the docs leave unanswered."""

import difflib
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pyarrow as pa
from tqdm.auto import tqdm

from sobert.dosa.aligner import Aligner
from sobert.dosa.docs import Docs
from sobert.dosa.report_page import render_page
from sobert.dump.database import Database, open_database
from sobert.dump.filters import HAS_TAG, IN_PERIOD, Filters, Names, When
from sobert.dump.mining.output import write_rows
from sobert.dump.sources import Source
from sobert.dump.tables import cached_tables
from sobert.errors import InputError
from sobert.storage import StrPath, atomic_directory, check_output_directory, write_manifest

logger = logging.getLogger(__name__)

Row = dict[str, Any]

FORMAT_VERSION = 1
MANIFEST, PAGE = "report.json", "index.html"
BATCH_SIZE = 256
EXAMPLES = 3
HOST = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)*\.[a-z]{2,}")
NETWORK_HOST = re.compile(
    r"(?<![a-z0-9.])(([a-z0-9]+\.){1,2}stackexchange(?=\.com)|([a-z]+\.)*(stackoverflow|superuser|serverfault|askubuntu))"
)

_TEXT, _NUMBER, _TEXTS = pa.string(), pa.int64(), pa.list_(pa.string())
_POST = {"id": _NUMBER, "url": _TEXT, "title": _TEXT, "views": _NUMBER, "score": _NUMBER, "closed": pa.bool_()}
_POST |= {"license": _TEXT, "confidence": pa.float64()}
_ANSWER = {"answerable": pa.bool_(), "links": _TEXTS, "urls": _TEXTS, "scores": pa.list_(pa.float64())}
QUESTIONS = pa.schema(_POST | _ANSWER | {"tags": _TEXTS, "error": _TEXT})
SECTIONS = pa.schema({"link": _TEXT, "url": _TEXT, "heading": _TEXT, "questions": _NUMBER, "views": _NUMBER})
UNANSWERED = pa.schema(_POST | {"nearest_link": _TEXT, "nearest_url": _TEXT, "nearest_heading": _TEXT})

_SELECTED = f"""
    CREATE TABLE selected AS SELECT id FROM questions WHERE {HAS_TAG} AND {IN_PERIOD}
    ORDER BY view_count DESC NULLS LAST, id LIMIT $most"""
_QUESTIONS = """
    SELECT id, coalesce(title, '') AS title, coalesce(body, '') AS body, view_count AS views, score, tags,
        closed_date IS NOT NULL AS closed, license_of(content_license) AS license, -coalesce(view_count, 0) AS rank
    FROM questions WHERE id IN (FROM selected)"""


def report(
    source: StrPath,
    tags: Names,
    out: StrPath,
    *,
    docs: StrPath | Docs | None = None,
    model: StrPath | Aligner | None = None,
    since: When | None = None,
    until: When | None = None,
    max_questions: int | None = None,
    site: str | None = None,
    top: int = 50,
    top_k: int = 5,
    **aligner_options: Any,
) -> Row:
    """Link a dump's questions with any of `tags` to the docs, write the findings under `out`, and return `report.json`.

    Give `docs` or a `model`. `aligner_options` go to `Aligner.from_docs` or `Aligner.from_pretrained`. `max_questions`
    keeps the most viewed. `site` is the host for links to the questions, `top` the length of the page's two lists.
    """
    if (docs is None) == (model is None):
        raise InputError("a report needs either docs or a model, which holds its own; give --docs SITE or --model DIR")
    for name, value in {"max_questions": max_questions, "top": top, "top_k": top_k}.items():
        if value is not None and value < 1:
            raise InputError(f"{name} is {value}; give 1 or more")
    if isinstance(model, Aligner) and aligner_options:
        raise InputError(f"{next(iter(aligner_options))} cannot change an aligner that is already made; leave it out")
    dump, filters = Source(source), Filters.of(tags, since, until)
    if not filters.tags:
        raise InputError("a report needs a tag; give one, such as --tag flask")
    host = None if site is None else _check_host(site)
    dump.refuse_to_replace(out)
    check_output_directory(out, MANIFEST)

    with open_database(cached_tables(dump, ["posts"])) as database:
        count = _select(database, dump, filters, max_questions)
        host = host or _find_host(database, dump)
        if docs is not None:
            aligner = Aligner.from_docs(docs, **aligner_options)  # type: ignore[arg-type]
        else:
            aligner = model if isinstance(model, Aligner) else Aligner.from_pretrained(model, **aligner_options)  # type: ignore[arg-type]
        findings = _Findings(aligner.docs)
        linked = _link(database.rows(_QUESTIONS, "rank", "id"), aligner, host, top_k)
        with atomic_directory(out, marker=MANIFEST) as folder:
            progress = tqdm(linked, desc="Linking questions", total=count, unit="question", delay=1)
            write_rows(folder / "questions.jsonl", QUESTIONS, map(findings.add, progress))
            sections = findings.sections()
            write_rows(folder / "sections.csv", SECTIONS, sections)
            write_rows(folder / "unanswered.csv", UNANSWERED, findings.unanswered)
            summary = {
                "site": host or dump.site,
                "tags": list(filters.tags),
                "method": aligner.method,
                "questions": count,
                "answerable": findings.asked.total(),
                "unanswered": len(findings.unanswered),
                "unreadable": findings.unreadable,
                "most_asked_sections": sections[:top],
                "most_viewed_unanswered": findings.unanswered[:top],
            }
            write_manifest(folder / MANIFEST, "report", FORMAT_VERSION, **summary)
            (folder / PAGE).write_text(render_page(summary), encoding="utf-8")
    return summary


@dataclass
class _Findings:
    """Takes the questions with the most viewed first, and keeps little of each."""

    docs: Docs
    asked: Counter[int] = field(default_factory=Counter)
    views: Counter[int] = field(default_factory=Counter)
    examples: dict[int, list[Row]] = field(default_factory=dict)
    unanswered: list[Row] = field(default_factory=list)
    unreadable: int = 0

    def add(self, question: Row) -> Row:
        best = self.docs.find(question["links"][0]) if question["links"] else None
        post = {name: question[name] for name in _POST}
        if best is None:
            self.unreadable += 1
        elif question["answerable"]:
            section = self.docs.section_of(best)
            self.asked[section] += 1
            self.views[section] += question["views"] or 0
            if len(self.examples.setdefault(section, [])) < EXAMPLES:
                self.examples[section].append(post)
        else:
            self.unanswered.append(post | {f"nearest_{name}": value for name, value in self.place(best).items()})
        return question

    def place(self, index: int) -> Row:
        heading = " > ".join(self.docs.headings(index))
        return {"link": self.docs.nodes[index].link, "url": self.docs.url(index), "heading": heading}

    def sections(self) -> list[Row]:
        order = sorted(self.asked, key=lambda section: (-self.asked[section], -self.views[section], section))
        return [
            self.place(section)
            | {"questions": self.asked[section], "views": self.views[section], "examples": self.examples[section]}
            for section in order
        ]


def _select(database: Database, dump: Source, filters: Filters, most: int | None) -> int:
    uses = database.counts("SELECT tag, count(*) FROM (SELECT unnest(tags) AS tag FROM questions) GROUP BY tag")
    for tag in filters.tags:
        if tag not in uses:
            commonest = sorted(uses, key=lambda name: (-uses[name], name))
            like = ", ".join(difflib.get_close_matches(tag, commonest) or commonest[:3]) or "none"
            raise InputError(f"{dump.given} has no question tagged {tag!r}; give one of its tags, such as {like}")
    database.run(_SELECTED, **filters.parameters(), most=most)
    if not (count := int(database.number("SELECT count(*) FROM selected"))):
        raise InputError(f"{dump.given} has no question tagged {' or '.join(filters.tags)} in that period; widen it")
    return count


def _link(questions: Iterable[Row], aligner: Aligner, host: str | None, top_k: int) -> Iterator[Row]:
    questions = iter(questions)
    while batch := list(islice(questions, BATCH_SIZE)):
        answers = aligner.align([{"title": row["title"], "body": row["body"]} for row in batch], "html", top_k)
        for row, answer in zip(batch, answers, strict=True):
            yield row | answer | {"url": host and f"https://{host}/q/{row['id']}"}


def _check_host(site: str) -> str:
    if not HOST.fullmatch(host := re.sub(r"^https?://|/$", "", site.strip().lower())):
        raise InputError(f"site {site!r} is not a host; give one such as stackoverflow.com")
    return host


def _find_host(database: Database, dump: Source) -> str | None:
    """A dump does not hold its address. Its name does, or a short name that its own posts' links bear out."""
    name = dump.site.lower()
    if named := NETWORK_HOST.search(name):
        return f"{named[1]}.com"
    short = re.split(r"[^a-z0-9.]", name)[0]
    host = "mathoverflow.net" if short.startswith("mathoverflow") else f"{short}.stackexchange.com"
    if database.number("SELECT count(*) FROM (FROM posts WHERE contains(body, $link) LIMIT 1)", link=f"//{host}/"):
        return host
    logger.warning(
        "%s does not say which site it is from, so questions get no link; give its host as --site", dump.given
    )
    return None
