"""Questions whose answers link into the docs, with those links found on the site as it is now."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from sobert.dosa.docs import Docs

_VERSION = re.compile(r"v?\d[\w.-]*|stable|latest|dev")


@dataclass(frozen=True)
class Target:
    node: int
    #: A link with no anchor says nothing about the place on its page.
    whole_page: bool


def targets_of(docs: Docs, links: Sequence[str]) -> list[Target]:
    found = ((docs.find(link), not link.partition("#")[2]) for link in links)
    return list(dict.fromkeys(Target(node, whole_page) for node, whole_page in found if node is not None))


class LinkResolver:
    """Takes links relative to the site's root, and URLs of any of its versions, languages or mirrors.

    `counts` says how each ended: `found`; `moved` to another page; `anchor_gone`, so that the page is left; `failed`.
    """

    def __init__(self, docs: Docs, links: Sequence[str]) -> None:
        self.docs = docs
        self.counts = dict.fromkeys(("found", "moved", "anchor_gone", "failed"), 0)
        self.pages = {node.page.lower(): node.page for node in docs}
        self.base_folders = set(_split(docs.base_url or "")[1].lower().split("/"))
        self.folders = {folder for page in self.pages for folder in page.split("/")[:-1]}
        self.pages_with: dict[str, set[str]] = defaultdict(set)
        for node in docs:
            for anchor in (node.anchor, *node.aliases):
                self.pages_with[anchor].add(node.page)
        # Other projects have an `api.html` too. A host is this site's if most of its anchors are here.
        votes: Counter[str] = Counter()
        for host, path, anchor in map(_split, links):
            if host and anchor:
                votes[host] += 1 if self._page(path) in self.pages_with.get(anchor, ()) else -1
        self.hosts = {"", _split(docs.base_url or "")[0], *(host for host, vote in votes.items() if vote >= 0)}

    def resolve(self, link: str) -> tuple[str, str | None]:
        """The outcome, and the link as this site spells it."""
        outcome, found = self._resolve(*_split(link))
        self.counts[outcome] += 1
        return outcome, found

    def _resolve(self, host: str, path: str, anchor: str) -> tuple[str, str | None]:
        if host not in self.hosts:
            return "failed", None
        page, holders = self._page(path), self.pages_with.get(anchor, set())
        if page and not anchor:
            return "found", page
        if page in holders:
            return "found", f"{page}#{anchor}"
        if anchor and len(holders) == 1:
            link = f"{next(iter(holders))}#{anchor}"
            # A plain word such as `examples` could have headed anything.
            if not anchor.isalnum() or self.docs.nodes[self.docs.find(link) or 0].kind == "entry":
                return "moved", link
        return ("anchor_gone", page) if page else ("failed", None)

    def _page(self, path: str) -> str | None:
        """The page that the longest ending of the path names. What comes before it is the version or the language."""
        folders = [name for name in path.lower().split("/") if name not in ("", ".")]
        if path and all(name in {*self.base_folders, "index.html"} or _VERSION.fullmatch(name) for name in folders):
            return self.pages.get("index.html")
        for start in range(len(folders)):
            if start and folders[start - 1] in self.folders:
                continue  # a `tutorial/testing` that is gone is not `testing`
            ending = "/".join(folders[start:]).removesuffix(".html").removesuffix("/index")
            if ending == "index" and start:  # the front page of a part that is gone, as likely as the site's
                break
            for name in (f"{ending}.html", f"{ending}/index.html"):
                if name in self.pages:
                    return self.pages[name]
        return None


def _split(link: str) -> tuple[str, str, str]:
    try:
        parts = urlsplit(link.strip())
    except ValueError:
        return "invalid", "", ""
    anchor = unquote(parts.fragment).partition(":~:")[0]  # browsers append the highlighted words
    return parts.netloc.lower().removeprefix("www."), unquote(parts.path), anchor


def link_of_names(docs: Docs, category: str, subcategory: str) -> str | None:
    """The paper's form of a label: a chapter's heading, and the highest heading of that name below it, if any."""
    chapters = {index for index, node in enumerate(docs) if node.chapter == index and _same(node.title, category)}
    if not subcategory.strip():
        return docs.nodes[min(chapters)].page if chapters else None
    below = [i for i, node in enumerate(docs) if node.chapter in chapters and _same(node.title, subcategory)]
    if not below:
        return None
    node = docs.nodes[min(below, key=lambda index: (index in chapters, len(docs.path(index))))]
    return f"{node.page}#{node.anchor}".removesuffix("#")


def _same(heading: str, name: str) -> bool:
    """Copied headings differ in case, in their dashes and quotes, and in a ¶ at the end."""
    return [*filter(str.isalnum, heading.casefold())] == [*filter(str.isalnum, name.casefold())]
