"""What a page says of its place in the site: tables of contents, the theme's menu, breadcrumbs, its own address."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote

from lxml.html import HtmlElement as Element

#: A menu's heading that has no page of its own goes by its title and those above it, each after this character.
GROUP = "\0"
HOME = "index.html"

_UP = "//link[@rel='up'] | //a[@accesskey='U'] | //*[contains(@class, 'breadcrumb')]//a[@href]"


@dataclass
class Navigation:
    #: (parent, child) from the tables of contents in the text, and from the theme's menu, where None is the top.
    contents: list[tuple[str, str]] = field(default_factory=list)
    menu: list[tuple[str | None, str]] = field(default_factory=list)
    #: The pages above this one, the nearest last.
    above: list[str] = field(default_factory=list)
    next: str | None = None
    canonical_url: str = ""


def read_navigation(document: Element, main: Element, path: str, is_sphinx: bool) -> Navigation:
    found = Navigation()
    if is_sphinx:
        _read_toctrees(document, path, found)
    if not found.menu:
        lists = "//nav//ul[not(ancestor::li)]" if is_sphinx else "//ul[not(ancestor::li)]"
        for listing in document.xpath(lists):
            around = [listing, *listing.iterancestors()]
            if main not in around and not any("breadcrumb" in outer.get("class", "") for outer in around):
                found.menu += _Menu(path, is_sphinx).read(listing)
    found.above = [page for link in document.xpath(_UP) if (page := _page_of(link, path)) and page != path]
    found.next = next((_page_of(link, path) for link in document.xpath("//link[@rel='next'] | //a[@rel='next']")), None)
    found.canonical_url = document.xpath("string(//link[@rel='canonical']/@href)").strip()
    return found


def resolve_reference(href: str, page: str) -> str | None:
    """`href` as a link from the site's root, or None if it leaves the site."""
    if re.match(r"\s*([a-zA-Z][\w+.-]*:|/)", href):
        return None
    address, _, fragment = href.strip().partition("#")
    if name := unquote(address.partition("?")[0]):
        if posixpath.basename(name) in ("", ".", ".."):
            name += "/index.html"
        page = posixpath.normpath(posixpath.join(posixpath.dirname(page), name))
    return f"{page}#{unquote(fragment)}" if fragment else page


def text_of(element: Element) -> str:
    return " ".join(element.text_content().split())


def _page_of(link: Element | None, path: str) -> str | None:
    """The page that a link names, unless it names a section."""
    href = None if link is None else link.get("href")
    return None if href is None or href.partition("#")[2] else resolve_reference(href, path)


def _read_toctrees(document: Element, path: str, found: Navigation) -> None:
    for item in document.xpath("//li[contains(@class, 'toctree-l')]"):
        if child := _page_of(item.find("a"), path):
            above = (_page_of(outer.find("a"), path) for outer in item.iterancestors("li"))
            parent = next((listed for listed in above if listed and listed != child), None)
            if any("toctree-wrapper" in outer.get("class", "") for outer in item.iterancestors("div")):
                found.contents.append((parent or path, child))
            else:
                found.menu.append((parent, child))


@dataclass
class _Item:
    title: str
    page: str | None
    children: list["_Item"]

    def pages(self) -> Iterator[str]:
        for child in self.children:
            yield from filter(None, [child.page, *child.pages()])


@dataclass
class _Menu:
    """Nested lists of links, in any theme's markup. Only MkDocs has headings with no page."""

    path: str
    is_sphinx: bool

    def read(self, listing: Element) -> Iterator[tuple[str | None, str]]:
        items = self.items(listing)
        caption = listing.getprevious()
        if caption is not None and "caption" in caption.get("class", "").split():
            items = [_Item(text_of(caption), None, items)]
        return self.edges(items, None, "")

    def items(self, holder: Element) -> list[_Item]:
        return [self.item(element) for element in _own(holder, "li")]

    def item(self, element: Element) -> _Item:
        links = [link for link in _own(element, "a") if link.get("rel") not in ("prev", "next")]
        link = next((link for link in links if "accesskey" not in link.attrib), None)
        title = next(filter(None, map(text_of, _own(element, "a", "label", "span", "summary", "button"))), "")
        item = _Item(title, _page_of(link, self.path), self.items(element))
        opens_a_list = link is not None and link.get("href") in ("", "#") and set(item.pages()) - {self.path}
        if opens_a_list and not self.is_sphinx:
            item.page = None
        return item

    def edges(self, items: list[_Item], parent: str | None, titles: str) -> Iterator[tuple[str | None, str]]:
        for item in items:
            name, children = item.page, item.children
            if name is None and item.title and not self.is_sphinx and (pages := list(item.pages())):
                # The index of the folder that holds a heading's pages stands for the heading.
                index, folder = children[0].page or "", pages[0].removesuffix(HOME)
                if index.endswith(f"/{HOME}") and any(page.startswith(folder) for page in pages[1:]):
                    name, children = index, children[1:]
                else:
                    name = f"{titles}{GROUP}{item.title}"
            if name in (None, HOME, parent):
                yield from self.edges(children, parent, titles)
            elif name:
                yield parent, name
                yield from self.edges(children, name, f"{titles}{GROUP}{item.title}")


def _own(element: Element, *tags: str) -> Iterator[Element]:
    """The outermost elements with one of `tags` under `element`, but not those inside an item of a list under it."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag != "li":
            yield from _own(child, *tags)
