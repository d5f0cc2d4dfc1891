"""One HTML page as nested sections and API entries.

The walk follows headings and definition lists, which every theme keeps, and not a theme's own containers.
"""

import posixpath
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from lxml import etree, html
from lxml.html import HtmlElement as Element

HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
TEXT_TAGS = {"p", "dt", "caption", "figcaption", "summary"}
CONTAINER_TAGS = {"div", "section", "article", "main", "aside", "blockquote", "figure", "details", "dl", "dd"}
CONTAINER_TAGS |= {"ul", "ol", "li", "table", "thead", "tbody", "tr", "td", "th"}
BLOCK_TAGS = {*HEADING_LEVELS, *TEXT_TAGS, *CONTAINER_TAGS, "pre"}
FURNITURE_TAGS = {"nav", "script", "style", "footer", "form", "button", "svg"}
FURNITURE_CLASSES = {"contents", "headerlink", "viewcode-link", "linenos", "sphinxsidebar"}
FURNITURE_CLASSES |= {"footnote-reference", "prev-next-area", "related", "footer", "system-message"}
MAIN_CONTENT = ("//article", "//*[@role='main']", "//main", "//div[@class='body']", "//body")


@dataclass
class Node:
    """A place that a link can name: a page, a section, an API entry or a glossary term."""

    page: str
    anchor: str
    kind: str
    title: str
    parent: int | None = None
    chapter: int = 0
    #: Paragraphs, and code blocks inside <code>…</code>. Text under a child node belongs to the child alone.
    blocks: list[str] = field(default_factory=list)
    #: Other anchors that land in this node.
    aliases: list[str] = field(default_factory=list)
    #: The links in its text to other places of the site.
    references: list[str] = field(default_factory=list)

    @property
    def link(self) -> str:
        return self.page if self.kind == "page" else f"{self.page}#{self.anchor}"


@dataclass
class Page:
    #: The page's own node comes first; `parent` indexes this list.
    nodes: list[Node]
    #: (parent, child) pages from the tables of contents in the text, and from the theme's menu.
    contents: list[tuple[str, str]]
    menu: list[tuple[str | None, str]]


def read_page(markup: bytes, path: str) -> Page:
    """Parse the page that lies at `path` under the site's root. A page with no anchored heading has no nodes."""
    document = etree.fromstring(markup, html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True))
    if document is None:
        return Page([], [], [])
    main = next((found[0] for query in MAIN_CONTENT if (found := document.xpath(query))), document)
    page = Page([], [], [])
    for item in document.xpath("//li[contains(@class, 'toctree-l')]"):
        if child := _listed_page(item, path):
            above = (_listed_page(outer, path) for outer in item.iterancestors("li"))
            parent = next((listed for listed in above if listed and listed != child), None)
            if any("toctree-wrapper" in outer.get("class", "") for outer in item.iterancestors("div")):
                page.contents.append((parent or path, child))
            else:
                page.menu.append((parent, child))
    for element in [element for element in main.iterdescendants() if _is_furniture(element)]:
        _drop(element)
    _Walk(path, page.nodes).visit_children(main, None)
    return page


def resolve_reference(href: str, page: str) -> str | None:
    """`href` as a link from the site's root, or None if it leaves the site."""
    if re.match(r"[a-zA-Z][\w+.-]*:|/", href):
        return None
    parts = urlsplit(href)
    target = page
    if parts.path:
        name = unquote(parts.path) + ("index.html" if parts.path.endswith("/") else "")
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), name))
    return f"{target}#{unquote(parts.fragment)}" if parts.fragment else target


def _listed_page(item: Element, path: str) -> str | None:
    anchor = item.find("a")
    href = "#section" if anchor is None else anchor.get("href", "")
    return None if href.partition("#")[2] else resolve_reference(href, path)


def _is_furniture(element: Element) -> bool:
    classes = element.get("class", "").split()
    if "toctree-wrapper" in classes:  # a site built as one page has its documents there
        return next(element.iter(*HEADING_LEVELS), None) is None
    named = not FURNITURE_CLASSES.isdisjoint(classes)
    return named or element.tag in FURNITURE_TAGS or element.get("role") == "navigation"


def _drop(element: Element) -> None:
    """Remove an element's text but keep its anchors, which people may have linked to."""
    anchors = element.xpath("descendant-or-self::*/@id") if len(element) or element.get("id") else []
    element.clear(keep_tail=True)
    element.tag = "span"
    element.extend(element.makeelement("span", id=anchor) for anchor in anchors)


def _text(element: Element) -> str:
    return " ".join(element.text_content().split())


class _Walk:
    def __init__(self, path: str, nodes: list[Node]) -> None:
        self.path = path
        self.nodes = nodes
        self.open_sections: list[tuple[int, int]] = []  # (heading level, node)
        self.early_anchors: list[str] = []

    def visit_children(self, parent: Element, entry: int | None) -> None:
        """Give each block under `parent` to `entry`, or else to the section that is open."""
        loose = [parent.text or ""]  # old markup puts text straight into <li> and <dd>
        for child in parent:
            if child.tag in BLOCK_TAGS:
                self.add_text("".join(loose), entry)
                loose = []
                self.visit(child, entry)
            else:
                loose.append(child.text_content())
                self.collect(child, entry)
            loose.append(child.tail or "")
        self.add_text("".join(loose), entry)

    def visit(self, element: Element, entry: int | None) -> None:
        if element.tag in HEADING_LEVELS and entry is None and self.open_section(element):
            self.collect(element, None)
        elif element.tag == "dl" and self.nodes and element.find("dt[@id]") is not None:
            self.visit_definitions(element, entry)
        elif element.tag == "pre":
            if self.nodes and (code := element.text_content().strip("\n")).strip():
                self.owner(entry).blocks.append(f"<code>{code}</code>")
            self.collect(element, entry)
        elif element.tag == "tr" and not element.xpath(".//pre | .//dt[@id] | .//h1 | .//h2"):
            self.add_text(" ".join(cell.text_content() for cell in element), entry)
            self.collect(element, entry)
        elif element.tag in CONTAINER_TAGS:
            outer = list(self.open_sections)
            self.visit_children(element, entry)
            if _is_section(element) and outer:
                self.open_sections = outer
            elif element.get("id"):
                self.add_alias(element.attrib["id"])
        else:
            self.add_text(element.text_content(), entry)
            self.collect(element, entry)

    def open_section(self, heading: Element) -> bool:
        wrapper = heading.getparent()
        wrapped = _is_section(wrapper) and next(wrapper.iterchildren(*HEADING_LEVELS)) is heading
        anchor = wrapper.get("id") if wrapped else heading.get("id")
        if not anchor:
            return False
        level = HEADING_LEVELS[heading.tag]
        while len(self.open_sections) > 1 and self.open_sections[-1][0] >= level:
            self.open_sections.pop()
        parent = self.open_sections[-1][1] if self.open_sections else None
        # Sphinx writes a section's other names as empty spans just before its heading.
        aliases = [span.get("id") for span in heading.itersiblings("span", preceding=True) if span.get("id")]
        aliases = aliases if wrapped else []
        if parent is None:
            aliases = self.early_anchors
        else:
            self.nodes[parent].aliases = [name for name in self.nodes[parent].aliases if name not in aliases]
        kind = "page" if parent is None else "section"
        self.open_sections.append((level, len(self.nodes)))
        self.nodes.append(Node(self.path, anchor, kind, _text(heading) or anchor, parent, aliases=aliases))
        return True

    def visit_definitions(self, definitions: Element, outer: int | None) -> None:
        classes = set(definitions.get("class", "").split())
        if classes & {"footnote", "citation"}:
            self.visit_children(definitions, outer)
            return
        kind = "term" if "glossary" in classes else "entry"
        parent = self.open_sections[-1][1] if outer is None else outer
        if definitions.get("id"):
            self.add_alias(definitions.attrib["id"])
        named: list[int] = []  # several signatures may share one description
        for child in definitions:
            if child.tag == "dt" and child.get("id"):
                named.append(len(self.nodes))
                signature, anchor = _text(child), child.attrib.pop("id")
                title = _entry_title(child, anchor) if kind == "entry" else signature
                self.nodes.append(Node(self.path, anchor, kind, title, parent, blocks=[signature]))
                self.collect(child, named[-1])
            elif child.tag == "dd" and named:
                first = self.nodes[named[0]]
                self.visit(child, named[0])
                for other in named[1:]:
                    self.nodes[other].blocks += first.blocks[1:]
                named = []
            else:
                self.visit(child, named[0] if named else outer)

    def owner(self, entry: int | None) -> Node:
        return self.nodes[self.open_sections[-1][1] if entry is None else entry]

    def add_text(self, text: str, entry: int | None) -> None:
        if self.nodes and (words := text.split()):
            self.owner(entry).blocks.append(" ".join(words))

    def add_alias(self, anchor: str) -> None:
        (self.owner(None).aliases if self.nodes else self.early_anchors).append(anchor)

    def collect(self, element: Element, entry: int | None) -> None:
        """Note the anchors and the links inside a block."""
        for inner in element.iter():
            if anchor := inner.get("id"):
                self.add_alias(anchor)
            if inner.tag == "a" and self.nodes and (target := resolve_reference(inner.get("href", "/"), self.path)):
                self.owner(entry).references.append(target)


def _is_section(element: Element) -> bool:
    wraps = element.tag == "section" or "section" in element.get("class", "").split()
    return wraps and bool(element.get("id")) and next(element.iterchildren(*HEADING_LEVELS), None) is not None


def _entry_title(signature: Element, anchor: str) -> str:
    """The entry's full name: its anchor where that ends with the name shown (`os.walk`), else the name shown."""
    shown = signature.xpath(".//*[contains(@class, 'descname')]")
    name = _text(shown[0] if shown else signature)
    return anchor if anchor.endswith(f".{name}") or not name else name
