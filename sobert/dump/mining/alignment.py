"""Questions, with the links into one documentation site that their answers hold."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Protocol
from urllib.parse import unquote

import pyarrow as pa
from selectolax.lexbor import LexborHTMLParser

from sobert.dump.database import Database
from sobert.dump.mining.miner import Miner, Row, schema_of
from sobert.dump.sources import Source
from sobert.errors import InputError

_URL = re.compile(
    r"\s*(?:(?:https?:)?//)?(?:www\.)?([\w-]+(?:\.[\w-]+)+(?::\d+)?)(/[^?#]*)?(?:\?[^#]*)?(?:#(.*))?", re.I
)
_VERSION = r"(?:v?\d+(?:\.(?:\d+|x))*(?:(?:a|b|rc|\.dev)\d*)?|latest|stable|dev|devel|master|main|current|py3k|release)"
# Two letters may also be a folder of the site, so a language other than English counts only before a version.
_EDITION = rf"(?:(?:(?:[a-z]{{2}}(?:[-_][a-z]{{2}})?/)?{_VERSION}/)+|en(?:[-_][a-z]{{2}})?/)+"

_THREADS = """
    SELECT id AS thread_id, coalesce(title, '') AS title, body, license_of(content_license) AS license, 0 AS part,
        0 AS rank, id
    FROM asked WHERE id IN (SELECT thread_id FROM linking)
    UNION ALL
    SELECT thread_id, NULL, body, NULL, 1, -score, id FROM linking
"""


class Docs(Protocol):
    """What is needed of a `sobert.dosa.Docs`."""

    base_url: str | None

    def find(self, link: str) -> int | None: ...


class PublishedSite:
    """A site's address, which also covers its other versions and languages, with or without TLS."""

    def __init__(self, url: str) -> None:
        parts = _URL.fullmatch(url) if "//" in url else None
        if not parts:
            raise InputError(f"{url!r} is not a URL; give the docs' address, such as https://docs.python.org/3/")
        self.host = parts[1].lower()
        folder = (parts[2] or "").removesuffix("index.html").rstrip("/") + "/"
        root = re.sub(rf"(?<=/){_EDITION}\Z", "", folder, flags=re.IGNORECASE)
        self._root = re.compile(f"{re.escape(root)}(?:{_EDITION})?", re.IGNORECASE)

    def link(self, url: str) -> str | None:
        """`url` relative to the site's root, or None if it leads elsewhere."""
        parts = _URL.fullmatch(url.strip())
        if not parts or parts[1].lower() != self.host:
            return None
        path = re.sub("/+", "/", unquote(parts[2] or "/"))
        root = self._root.match(path + "/")
        if not root:
            return None
        anchor = unquote(parts[3] or "").partition(":~:")[0]  # browsers append the highlighted words
        return (path[root.end() :] or "index.html") + (anchor and f"#{anchor}")


@dataclass(kw_only=True)
class AlignmentMiner(Miner):
    #: The site's URL. Or its tree, from `sobert.dosa.Docs.load`, and then only links that it has are kept.
    docs: str | Docs | None = None
    #: Where the site is or was published, if `docs` does not say.
    base_url: str | Iterable[str] = ()
    #: Links count only in answers with this score or more.
    min_score: int | None = None

    schema = schema_of(
        id=pa.int64(), thread_id=pa.int64(), title=pa.string(), body=pa.string(), links=pa.list_(pa.string())
    )
    counted = None

    def __post_init__(self) -> None:
        urls = [self.base_url] if isinstance(self.base_url, str) else list(self.base_url or ())
        self._tree = self.docs if not isinstance(self.docs, str) and hasattr(self.docs, "find") else None
        own_url = self._tree.base_url if self._tree else self.docs and str(self.docs)
        self._sites = [PublishedSite(url) for url in (own_url, *urls) if url]
        if not self._sites:
            raise InputError(
                "answers link to published docs; give their base URL (--base-url), such as https://docs.python.org/3/"
            )

    def tables(self, dump: Source) -> list[str]:
        return ["posts"]

    def rows(self, database: Database, dropped: Counter[str]) -> Iterator[Row]:
        query = """
            CREATE TABLE linking AS SELECT id, thread_id, body, score FROM answers
            WHERE regexp_matches(body, $hosts) AND coalesce(coalesce(score, 0) >= $min_score::BIGINT, true)
                AND thread_id IN (SELECT id FROM asked)"""
        hosts = "(?i)" + "|".join(site.host.replace(".", r"\.") for site in self._sites)
        database.run(query, hosts=hosts, min_score=self.min_score)
        posts = database.rows(_THREADS, "thread_id", "part", "rank", "id")
        for thread, (question, *answers) in groupby(posts, itemgetter("thread_id")):
            cited = dict.fromkeys(link for answer in answers for link in self._links(answer["body"]))
            places = [place for link in cited if (place := self._place(link))]
            dropped["links_not_in_docs"] += len(cited) - len(places)
            if places:
                yield {**question, "id": thread, "links": list(dict.fromkeys(places)), "format": "html"}

    def _links(self, body: str) -> Iterator[str]:
        for anchor in LexborHTMLParser(body).css("a[href]"):
            links = (site.link(anchor.attributes["href"] or "") for site in self._sites)
            if link := next(filter(None, links), None):
                yield link

    def _place(self, link: str) -> str | None:
        """The link as the tree spells it: a published site may serve `page/` for `page.html`."""
        if self._tree is None:
            return link
        page, mark, anchor = link.partition("#")
        pages = (page, page.rstrip("/") + ".html", page.rstrip("/") + "/index.html")
        return next((place for name in pages if self._tree.find(place := name + mark + anchor) is not None), None)
