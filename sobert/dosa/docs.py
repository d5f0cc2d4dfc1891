"""A documentation site as one tree of chapters, pages, sections and API entries."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlsplit

from tqdm.auto import tqdm

from sobert.dosa.contents import Contents
from sobert.dosa.page import Node, Page, read_page
from sobert.errors import InputError
from sobert.storage import atomic_file, cache_directory, digest, read_manifest, write_manifest

DOCS_FILE = "docs.json"
FORMAT_VERSION = 1
PARSER_VERSION = 1  # raise it when parsing changes, so that cached trees are rebuilt

# What Sphinx adds beside the documents: indexes, search, source listings and assets.
GENERATED_PAGE = re.compile(
    r"(^|/)(_(modules|sources|static|images|downloads)/|\.)|^(genindex(-.+)?|search|404|(\w+-)?modindex)(/index)?\.html$"
)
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
        """Read a folder of built HTML, or `pypi:NAME[==VERSION]`. The tree is cached until the site changes.

        `root` keeps one folder, or one page with the pages under it. Links stay relative to the whole site.
        """
        if isinstance(source, Docs):
            if root:
                raise InputError("root cannot narrow docs that are already read: pass it to Docs.load")
            return source.published_at(base_url)
        if str(source).lower().startswith("pypi:"):
            from sobert.dosa.pypi import build_site

            site = build_site(str(source)[len("pypi:") :])
            docs = cls(_read_cached(site.folder, root), site.base_url, site.directory_urls, site.folder)
        else:
            folder = _find_site(source)
            docs = cls(_read_cached(folder, root), folder=folder)
        return docs.published_at(base_url)

    def published_at(self, base_url: str | None) -> "Docs":
        """The same tree with its links under `base_url`."""
        if base_url is None:
            return self
        if not re.match(r"(https?://[\w\[]|file:///)", base_url, re.IGNORECASE):
            raise InputError(f"base URL {base_url!r} is not a URL: give one such as https://example.org/docs/")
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
        return self._places.get(link.removesuffix("#"))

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
        return next(step for step in self.path(index)[::-1] if self.nodes[step].kind in ("page", "section"))

    def url(self, index: int) -> str:
        """The full URL: on the published site, else on this machine, else just the link."""
        page, mark, anchor = self.nodes[index].link.partition("#")
        if self.base_url and self.directory_urls:
            page = re.sub(r"(^|/)index\.html$", r"\1", page)
            page = re.sub(r"\.html$", "/", page)
        base = self.base_url or (f"{self.folder.as_uri()}/" if self.folder else "")
        return base + quote(page) + mark + quote(anchor)

    @cached_property
    def release_notes(self) -> list[bool]:
        """For each node, whether it is in a change log: those mention everything and explain little."""
        marked: list[bool] = []
        for node in self.nodes:
            inherited = node.parent is not None and self.nodes[node.parent].parent is not None and marked[node.parent]
            marked.append(inherited or (node.kind == "page" and bool(RELEASE_NOTES.fullmatch(node.title))))
        return marked

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the tree or its text does."""
        return digest(json.dumps([vars(node) for node in self.nodes]))

    @cached_property
    def _places(self) -> dict[str, int]:
        places = {f"{node.page}#{alias}": i for i, node in enumerate(self.nodes) for alias in node.aliases}
        for index, node in enumerate(self.nodes):
            places[f"{node.page}#{node.anchor}"] = places[node.link] = index
        return places

    def _location_file(self) -> Path:
        return cache_directory("docs", "locations") / self.fingerprint


def _find_site(source: str | Path) -> Path:
    remedy = "give the folder of a built Sphinx site, or pypi:NAME"
    if re.match(r"https?://", str(source)):
        raise InputError(f"{source}: docs are not read from the web; {remedy}, and pass this URL as the base URL")
    folder = Path(source).expanduser().resolve()
    if not str(source) or not folder.is_dir():
        raise InputError(f"{source}: {'not a folder' if folder.is_file() else 'no such folder'}; {remedy}")
    if (folder / "objects.inv").exists() or (folder / "index.html").exists():
        return folder
    # A project's folder, with the site in html/ or docs/_build/html/.
    for depth in (1, 2, 3):
        sites = sorted(inventory.parent for inventory in folder.glob("*/" * depth + "objects.inv"))
        if len(sites) > 1:
            raise InputError(f"{source}: holds {len(sites)} sites; give one of them, such as {sites[0]}")
        if sites:
            return sites[0]
    return folder


def _read_cached(folder: Path, root: str | None) -> list[Node]:
    files = _list_pages(folder)
    stats = [(path, (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, file in files.items()]
    state = digest(PARSER_VERSION, stats)
    cached = cache_directory("docs", "trees") / f"{digest(str(folder), root)}.json"
    if cached.exists() and (stored := json.loads(cached.read_bytes()))["state"] == state:
        return [Node(**node) for node in stored["nodes"]]
    nodes = _read_site(folder, files, root)
    with atomic_file(cached) as temporary:
        temporary.write_text(json.dumps({"state": state, "nodes": [vars(node) for node in nodes]}), encoding="utf-8")
    return nodes


def _list_pages(folder: Path) -> dict[str, Path]:
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names if name.endswith(".html"))
    paths = {file.relative_to(folder).as_posix(): file for file in files if file.is_file()}
    return {path: paths[path] for path in sorted(paths) if not GENERATED_PAGE.search(path)}


def _read_site(folder: Path, files: dict[str, Path], root: str | None) -> list[Node]:
    part = (root or "").replace("\\", "/").removeprefix("./").strip("/")
    if part and part not in files:
        inside = {path: file for path, file in files.items() if path.startswith(f"{part}/")}
        if files and not inside:
            example = max(files, key=lambda path: "/" in path).partition("/")[0]
            raise InputError(f"{folder}: has no pages under root {root!r}; give a folder or a page, such as {example}")
        files = inside
    progress = tqdm(files.items(), desc="Reading docs", unit="page", delay=1, leave=False)
    pages = {path: page for path, file in progress if (page := read_page(file.read_bytes(), path)).nodes}
    if part in pages:
        pages = {path: pages[path] for path in Contents(pages).below(part)}
    if not any(node.blocks for page in pages.values() for node in page.nodes):
        has_sources = any(folder.glob("conf.py")) or any(folder.glob("*/conf.py"))
        remedy = "build its sources with sphinx-build first" if has_sources else "give a built Sphinx site or pypi:NAME"
        raise InputError(f"{folder}: holds no documentation (no HTML page with anchored headings and text); {remedy}")
    return _join(pages)


def _join(pages: dict[str, Page]) -> list[Node]:
    contents = Contents(pages)
    chapters = contents.chapters()
    nodes: list[Node] = []
    starts: dict[str, int] = {}
    for path in contents.below(contents.home):
        if path == contents.home and not any(node.blocks for node in pages[path].nodes):
            continue  # only a table of contents
        start = starts[path] = len(nodes)
        for node in pages[path].nodes:
            # On a site of one page, the top sections are the chapters.
            is_chapter = path in chapters if node.parent is None else len(pages) == 1 and node.parent == 0
            node.parent = starts.get(contents.parent.get(path, "")) if node.parent is None else start + node.parent
            is_chapter = is_chapter and node.kind in ("page", "section")
            node.chapter = len(nodes) if is_chapter or node.parent is None else nodes[node.parent].chapter
            node.references = list(dict.fromkeys(node.references))
            nodes.append(node)
    return nodes
