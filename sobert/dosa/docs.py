"""A documentation site as one tree of chapters, pages, sections and API entries."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from tqdm.auto import tqdm

from sobert.dosa.contents import Contents
from sobert.dosa.page import Node, Page, read_page
from sobert.dosa.published import Published, from_canonical_urls
from sobert.dosa.sites import Site, open_site
from sobert.download import without_login
from sobert.errors import InputError
from sobert.storage import atomic_file, cache_directory, digest, file_identity, read_manifest, write_manifest

DOCS_FILE = "docs.json"
FORMAT_VERSION = 1
PARSER_VERSION = 3  # raise it when parsing changes, so that cached trees are rebuilt

RELEASE_NOTES = re.compile(
    r"(.* )?(change ?log|release (notes?|history)|version history)\b.*|what.?s new\b.*|changes|history|news|releases",
    re.IGNORECASE,
)


@dataclass(repr=False)
class Docs:
    """The tree of a site. `nodes` are in reading order, parents first. Start with `Docs.load`."""

    nodes: list[Node]
    #: Where the site is published.
    base_url: str | None = None
    #: The published site serves `page/` for `page.html`.
    directory_urls: bool = False
    #: Where the site lies on this machine. It is never saved.
    folder: Path | None = None

    @classmethod
    def load(cls, source: "str | Path | Docs", *, root: str | None = None, base_url: str | None = None) -> "Docs":
        """Read a Sphinx or MkDocs site from a folder, an archive, a URL or `pypi:NAME[==VERSION]`.

        `root` keeps one folder, or one page with the pages under it. Links stay relative to the whole site.
        The tree is cached until the site changes.
        """
        if isinstance(source, Docs):
            if root:
                raise InputError("root cannot narrow docs that are already read: pass it to Docs.load")
            return source.published_at(base_url)
        cls([]).published_at(base_url)  # refuses a wrong one before a long crawl
        part = (root or "").replace("\\", "/").removeprefix("./").strip("/").removeprefix(".")
        site = open_site(source, part)
        nodes, canonical = _read_cached(site, part)
        address = site.published or canonical
        docs = cls(nodes, folder=site.folder) if address is None else cls(nodes, **vars(address), folder=site.folder)
        return docs.published_at(base_url)

    def published_at(self, base_url: str | None) -> "Docs":
        """The same tree with its links under `base_url`."""
        if base_url is None:
            return self
        base_url = without_login(base_url)
        if not re.match(r"https?://(\[[\da-f:.]+\]|\w[^/\[\]]*)(:\d+)?(/|$)|file:///", base_url, re.IGNORECASE):
            raise InputError(f"base URL {base_url!r} is not a URL: give one such as https://example.org/docs/")
        if base_url.lower().startswith("file:"):  # a place on this machine, which is never saved with the tree
            path = url2pathname(urlsplit(base_url).path).removesuffix("index.html")
            return replace(self, base_url=None, directory_urls=False, folder=Path(path))
        same_site = urlsplit(base_url).netloc == urlsplit(self.base_url or "").netloc
        base_url = base_url.removesuffix("index.html").rstrip("/") + "/"
        return replace(self, base_url=base_url, directory_urls=self.directory_urls and same_site)

    def save_pretrained(self, folder: str | Path) -> None:
        nodes = [vars(node) for node in self.nodes]
        fields = {"base_url": self.base_url, "directory_urls": self.directory_urls, "nodes": nodes}
        write_manifest(Path(folder) / DOCS_FILE, kind="docs", version=FORMAT_VERSION, **fields)
        if self.folder and not self.base_url:
            # The path stays in this machine's cache, so a shared folder does not give it away.
            with atomic_file(self._location_file()) as temporary:
                temporary.write_text(str(self.folder), encoding="utf-8")

    @classmethod
    def from_pretrained(cls, folder: str | Path) -> "Docs":
        stored = read_manifest(Path(folder) / DOCS_FILE, kind="docs", version=FORMAT_VERSION)
        docs = cls([Node(**node) for node in stored["nodes"]], stored["base_url"], stored["directory_urls"])
        if not docs.base_url and docs._location_file().exists():
            site = Path(docs._location_file().read_text(encoding="utf-8"))
            docs.folder = site if site.is_dir() else None
        return docs

    def __len__(self) -> int:
        return len(self.nodes)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __repr__(self) -> str:
        return f"Docs({len(self.chapters)} chapters, {len(self.sections)} sections, {len(self.entries)} entries)"

    @property
    def chapters(self) -> list[Node]:
        return [node for index, node in enumerate(self.nodes) if node.chapter == index]

    @property
    def sections(self) -> list[Node]:
        """Every heading, the pages' titles included."""
        return [node for node in self.nodes if node.kind in ("page", "section")]

    @property
    def entries(self) -> list[Node]:
        return [node for node in self.nodes if node.kind == "entry"]

    def find(self, link: str) -> int | None:
        """The index of the node on which `link` lands, or None if the site has no such place."""
        page, mark, anchor = link.removesuffix("#").partition("#")
        if self._pages_are_folders and not page.endswith(".html"):
            page = f"{page.rstrip('/')}/index.html".lstrip("/")
        return self._places.get(page + mark + anchor)

    def path(self, index: int) -> list[int]:
        """The nodes from a node's chapter down to the node."""
        path = [index]
        while path[-1] != self.nodes[index].chapter and (parent := self.nodes[path[-1]].parent) is not None:
            path.append(parent)
        return path[::-1]

    def headings(self, index: int) -> list[str]:
        return [self.nodes[step].title for step in self.path(index)]

    def section_of(self, index: int) -> int:
        """The node itself if it has a heading, else the section that holds the entry."""
        return next(step for step in self.path(index)[::-1] if self.nodes[step].kind not in ("entry", "term"))

    def url(self, index: int) -> str:
        """The full URL: on the published site, else on this machine, else just the link."""
        page, mark, anchor = self.nodes[index].link.partition("#")
        if (self.base_url or "").lower().startswith("http") and (self.directory_urls or self._pages_are_folders):
            page = re.sub(r"(^|/)index\.html$", r"\1", page)
            page = re.sub(r"\.html$", "/", page) if self.directory_urls else page
        base = self.base_url or (f"{self.folder.as_uri()}/" if self.folder else "")
        return base + quote(page) + mark + quote(anchor)

    @cached_property
    def release_notes(self) -> list[bool]:
        """For each node, whether it is in a change log: those mention everything and explain little."""
        marked: list[bool] = []
        for node in self.nodes:
            inherited = node.parent is not None and self.nodes[node.parent].parent is not None and marked[node.parent]
            marked.append(inherited or (node.kind in ("group", "page") and bool(RELEASE_NOTES.fullmatch(node.title))))
        return marked

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the tree or its text does."""
        return digest(json.dumps([vars(node) for node in self.nodes]))

    @cached_property
    def _places(self) -> dict[str, int]:
        places = {f"{node.page}#{alias}": i for i, node in enumerate(self.nodes) for alias in node.aliases}
        for index, node in enumerate(self.nodes):  # a group comes before the page whose anchor it borrows
            places[f"{node.page}#{node.anchor}"] = places[node.link] = index
        return places

    @cached_property
    def _pages_are_folders(self) -> bool:
        """MkDocs, and Sphinx's dirhtml, write `page/index.html`, which a server shows as `page/`."""
        pages = [node.page for node in self.nodes if node.kind == "page"]
        return (
            sum(page.endswith("/index.html") for page in pages)
            > sum(not page.endswith("index.html") for page in pages) * 2
        )

    def _location_file(self) -> Path:
        return cache_directory("docs", "locations") / self.fingerprint


def _read_cached(site: Site, root: str) -> tuple[list[Node], Published | None]:
    """The tree, and the address that the pages give as their own."""
    state = digest(PARSER_VERSION, [(path, file_identity(file)) for path, file in site.pages.items()])
    cached = cache_directory("docs", "trees") / f"{digest(site.key, root)}.json"
    if cached.exists() and (stored := json.loads(cached.read_bytes()))["state"] == state:
        return [Node(**node) for node in stored["nodes"]], stored["address"] and Published(**stored["address"])
    pages = _read_pages(site, root)
    address = from_canonical_urls({path: page.navigation.canonical_url for path, page in pages.items()})
    nodes = Contents(pages).join()
    stored = {"state": state, "address": address and vars(address), "nodes": [vars(node) for node in nodes]}
    with atomic_file(cached) as temporary:
        temporary.write_text(json.dumps(stored), encoding="utf-8")
    return nodes, address


def _read_pages(site: Site, root: str) -> dict[str, Page]:
    files = site.pages
    if root and root not in files:
        inside = {path: file for path, file in files.items() if path.startswith(f"{root}/")}
        if not inside and f"{root}.html" in files:
            root += ".html"
        elif files and not inside:
            example = max(files, key=lambda path: "/" in path).partition("/")[0]
            raise InputError(
                f"{site.name}: has no pages under root {root!r}; give a folder or a page, such as {example}"
            )
        else:
            files = inside
    pages = {}
    for path, file in tqdm(files.items(), desc="Reading docs", unit="page", delay=1, leave=False):
        try:
            pages[path] = read_page(file.read_bytes(), path)
        except RecursionError:
            raise InputError(f"{site.name}: the markup of {path} nests too deeply; mend or remove that page") from None
    listed = {child for page in pages.values() if not page.is_sphinx for _, child in page.navigation.menu}
    pages = {path: page for path, page in pages.items() if page.nodes and (page.has_anchors or path in listed)}
    if root in pages:
        pages = {path: pages[path] for path in Contents(pages).below(root) if path in pages}
    if not any(node.blocks for page in pages.values() for node in page.nodes):
        raise InputError(
            f"{site.name}: holds no documentation (no HTML page with anchored headings and text); {site.remedy()}"
        )
    return pages
