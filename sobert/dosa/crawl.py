"""A published site's pages, copied to the cache by following its links, and kept up to date as a browser would."""

import hashlib
import json
import logging
import posixpath
import re
import time
from collections import deque
from dataclasses import dataclass, field, replace
from email.utils import parsedate
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from filelock import FileLock
from tqdm.auto import tqdm

from sobert.dosa.page import GENERATED_PAGE, parse_html
from sobert.dosa.polite import INSTEAD, MAX_REDIRECTS, PoliteClient, Reply, SiteUnreachableError, join, same_site
from sobert.download import without_login
from sobert.errors import InputError
from sobert.storage import atomic_file, cache_directory, digest

logger = logging.getLogger(__name__)

CRAWL_VERSION = 1  # raise it when the cached state changes its form
MAX_PAGES = 10_000
MAX_BYTES = 2**31
MAX_DEPTH = 50  # links from the first page; no table of contents is that deep, but a calendar is
MAX_FAILURES = 5
MAX_FRESH_SECONDS = 3600
STATE_FILE = "crawl.json"
NOT_A_PAGE = re.compile(
    r"\.(css|js|json|xml|txt|rst|md|py|ipynb|inv|csv|pdf|epub|png|jpe?g|gif|svg|ico|webp|mp4|zip|tar|tgz|gz|bz2|xz|whl)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Copy:
    """What a URL gave."""

    status: int
    #: The name of the file with the page, which is its hash. Names from the site never reach the disk.
    file: str = ""
    redirect: str = ""
    links: list[str] = field(default_factory=list)
    #: The headers that ask whether the page has changed, and the time before which there is no need to ask.
    conditions: dict[str, str] = field(default_factory=dict)
    fresh_until: float = 0


def crawl(url: str, root: str = "") -> tuple[str, dict[str, Path]]:
    """The site's address, and the file of each page under it. A `root` that is a folder narrows the crawl."""
    start = join(without_login(url), "")
    if not re.match(r"https?://[\w\[]", start):
        raise InputError(f"{without_login(url)} is not a URL; give one such as https://example.org/docs/")
    given = urlsplit(url)
    client = PoliteClient((unquote(given.username), unquote(given.password or "")) if given.username else None)
    folder = cache_directory("docs", "crawls", digest(start, root, CRAWL_VERSION))
    with FileLock(folder / "lock"), client.session:
        mirror = _Mirror(folder, client)
        try:
            mirror.update(start, "" if root.endswith(".html") else root)
        except SiteUnreachableError as error:
            if not mirror.pages:
                raise
            logger.warning("Using the cached copy of the docs, since %s", str(error).partition(";")[0])
        finally:
            mirror.save()
    return mirror.base_url, {path: folder / file for path, file in sorted(mirror.pages.items())}


class _Mirror:
    def __init__(self, folder: Path, client: PoliteClient) -> None:
        self.folder, self.client = folder, client
        stored = json.loads((folder / STATE_FILE).read_bytes()) if (folder / STATE_FILE).exists() else {}
        on_disk = {"", *(file.name for file in folder.iterdir())}
        self.copies = {url: Copy(**copy) for url, copy in stored.get("copies", {}).items() if copy["file"] in on_disk}
        #: The result of the last crawl that came to its end.
        self.base_url: str = stored.get("base_url", "")
        self.pages: dict[str, str] = stored["pages"] if stored and on_disk >= set(stored["pages"].values()) else {}
        self.asked: set[str] = set()
        self.failed: list[str] = []
        self.downloaded = 0

    def save(self) -> None:
        copies = {url: vars(copy) for url, copy in self.copies.items()}
        with atomic_file(self.folder / STATE_FILE) as temporary:
            temporary.write_text(json.dumps({"base_url": self.base_url, "pages": self.pages, "copies": copies}))
        used = {*self.pages.values(), *(copy.file for copy in self.copies.values())}
        for file in self.folder.glob("*.html"):
            if file.name not in used:
                file.unlink()

    def update(self, start: str, root: str) -> None:
        home = self.find_home(start)
        base_url = join(home, "./")
        waiting = deque([(home, 0)])
        seen = {_page_path(home, base_url)}
        pages: dict[str, str] = {}
        followed: set[str] = set()
        with tqdm(desc="Crawling", unit="page", delay=1, leave=False) as progress:
            while waiting:
                url, depth = waiting.popleft()
                copy, path = self.fetch(url), _page_path(url, base_url) or ""
                if copy.redirect:  # as from `page` to `page/`, which may be one path to us
                    seen.discard(path if copy.redirect not in self.asked else None)
                elif copy.file and copy.file not in followed:  # some servers give one page for any address
                    pages[path] = copy.file
                    followed.add(copy.file)
                else:
                    continue
                part = [f"{base_url}{quote(root)}/"] if root and url == home else []
                for link in [copy.redirect] if copy.redirect else [*copy.links, *part]:
                    target = _page_path(link, base_url)
                    inside = target and (not root or target.startswith((f"{root}/", f"{root}.html")))
                    if inside and target not in seen and depth < MAX_DEPTH:
                        seen.add(target)
                        waiting.append((link, depth + 1))
                if len(seen) > MAX_PAGES or self.downloaded > MAX_BYTES:
                    limit = f"{MAX_PAGES:,} pages" if len(seen) > MAX_PAGES else f"{MAX_BYTES:,} bytes"
                    raise InputError(f"{base_url}: has over {limit}; give the URL of one part, or {INSTEAD}")
                progress.total = len(seen)
                progress.update()
        if self.failed:
            logger.warning("The server failed on %s; an earlier copy stands in, if any", ", ".join(self.failed))
        self.copies = {url: copy for url, copy in self.copies.items() if url in self.asked}
        self.base_url, self.pages = base_url, pages

    def find_home(self, url: str) -> str:
        """Follow redirects to the first page, as to the current version. They may not lead to another site."""
        for _ in range(MAX_REDIRECTS):
            copy = self.fetch(url)
            if copy.file and not copy.redirect:
                # Some servers show a folder without redirecting to its slash.
                is_bare = not url.endswith(("/", ".html")) and f"{url}/" not in self.asked
                return f"{url}/" if is_bare and self.fetch(f"{url}/").file else url
            if not self.client.allows(url):
                raise InputError(f"{url}: the site's robots.txt does not allow reading it; {INSTEAD}")
            if copy.status >= 500:
                raise SiteUnreachableError(f"{url}: the server answered {copy.status}; run again later")
            if not copy.redirect:
                cause = "is no HTML page" if copy.status == HTTPStatus.OK else f"the server answered {copy.status}"
                raise InputError(f"{url}: {cause}; give the address of the docs' home page")
            if not same_site(url, copy.redirect):
                raise InputError(
                    f"{url}: redirects to another site; if that has the docs, give {copy.redirect[:200]!r}"
                )
            url = copy.redirect
        raise InputError(f"{url}: redirects without end; give the address of the docs' home page")

    def fetch(self, url: str) -> Copy:
        known = self.copies.get(url)
        if known and (url in self.asked or time.time() < known.fresh_until):
            self.asked.add(url)
            return known
        self.asked.add(url)
        if not self.client.allows(url):
            return Copy(HTTPStatus.FORBIDDEN)
        reply = self.client.get(url, known.conditions if known else None)
        if reply.status >= 500:
            self.failed.append(url)
            if len(self.failed) > MAX_FAILURES:
                raise SiteUnreachableError(f"{url}: the server keeps answering {reply.status}; run again later")
            return known or Copy(reply.status)
        copy = known if known and reply.status == HTTPStatus.NOT_MODIFIED else self.store(url, reply)
        self.copies[url] = replace(copy, fresh_until=time.time() + _fresh_seconds(reply))
        return copy

    def store(self, url: str, reply: Reply) -> Copy:
        if reply.location:
            return Copy(reply.status, redirect=join(url, reply.location))
        document = parse_html(reply.body) if reply.body else None
        if document is None:
            return Copy(reply.status)
        refresh = document.xpath("string(//meta[translate(@http-equiv, 'REFSH', 'refsh')='refresh']/@content)")
        if moved := re.search(r"url\s*=\s*['\"]?([^'\"]+)", refresh, re.IGNORECASE):
            return Copy(reply.status, redirect=join(url, moved[1]))
        self.downloaded += len(reply.body)
        file = self.folder / f"{hashlib.sha256(reply.body).hexdigest()[:24]}.html"
        if not file.exists():
            with atomic_file(file) as temporary:
                temporary.write_bytes(reply.body)
        references = dict.fromkeys(href.partition("#")[0] for href in document.xpath("//a/@href"))
        links = [link for reference in references if same_site(link := join(url, reference), url)]
        return Copy(reply.status, file.name, links=list(dict.fromkeys(links)), conditions=_conditions(reply))


def _page_path(url: str, base_url: str) -> str | None:
    """The path of the document at `url` under the site's root, or None if it lies outside or is no document."""
    if not url.startswith(base_url):
        return None
    path = unquote(url.removeprefix(base_url))
    if NOT_A_PAGE.search(path) or "\\" in path or "//" in f"/{path}" or not path.isprintable():
        return None
    if not path.endswith(".html"):
        path += ".html" if posixpath.basename(path) else "index.html"
    return None if GENERATED_PAGE.search(path) else path


def _conditions(reply: Reply) -> dict[str, str]:
    if tag := reply.headers.get("ETag"):
        return {"If-None-Match": tag}
    modified, now = (parsedate(reply.headers.get(name)) for name in ("Last-Modified", "Date"))
    # A page written in the very second in which it was sent may change again under the same time.
    return {"If-Modified-Since": reply.headers["Last-Modified"]} if modified and now and modified < now else {}


def _fresh_seconds(reply: Reply) -> int:
    control = reply.headers.get("Cache-Control", "").lower()
    age = re.search(r"(?<!-)max-age=(\d{1,10})", control)
    return min(int(age[1]), MAX_FRESH_SECONDS) if age and not re.search("no-cache|no-store", control) else 0
