"""One HTML page as nested sections and API entries.

The walk follows headings and definition lists, which every theme keeps, and not a theme's own containers.
"""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from lxml import etree, html
from lxml.html import HtmlElement as Element

from sobert.dosa.navigation import Navigation, read_navigation, resolve_reference, text_of

# What the generators add beside the documents: indexes, search, source listings and assets.
GENERATED_PAGE = re.compile(
    r"(^|/)(_(modules|sources|static|images|downloads)/|\.)"
    r"|^(genindex(-.+)?|404|sitemap|(\w+-)?modindex)(/index)?\.html$|^search\.html$"
)
HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
TEXT_TAGS = {"p", "dt", "caption", "figcaption", "summary"}
CONTAINER_TAGS = {"div", "section", "article", "main", "aside", "blockquote", "figure", "details", "dl", "dd"}
CONTAINER_TAGS |= {"ul", "ol", "li", "table", "thead", "tbody", "tr", "td", "th"}
BLOCK_TAGS = {*HEADING_LEVELS, *TEXT_TAGS, *CONTAINER_TAGS, "pre"}
FURNITURE_TAGS = {"nav", "script", "style", "footer", "form", "button", "svg", "dialog", "template"}
FURNITURE_ROLES = {"navigation", "dialog", "search", "contentinfo"}
FURNITURE_CLASSES = {"contents", "headerlink", "viewcode-link", "linenos", "sphinxsidebar"}
FURNITURE_CLASSES |= {"footnote-reference", "prev-next-area", "related", "footer", "system-message"}
FURNITURE_CLASSES |= {"mkdocstrings-source", "doc-labels", "md-content__button", "md-source-file", "sphx-glr-footer"}
MAIN_CONTENT = ("//article", "//*[@role='main']", "//main", "//div[@class='body']")
SPHINX_MARKS = (
    "//head/*[contains(@href, '_static/') or contains(@src, '_static/')]",
    "//div[contains(@class, 'toctree-wrapper')]",
)


@dataclass
class Node:
    """A place that a link can name. `kind` is `page`, `section`, `entry` (of the API), `term` (of a glossary), or
    `group`: a heading of the site's menu, which has no text and links to the title of its first page.
    """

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
    navigation: Navigation = field(default_factory=Navigation)
    is_sphinx: bool = False
    #: Without any anchor, a page is documentation only if a menu lists it.
    has_anchors: bool = False


def parse_html(markup: bytes) -> Element | None:
    return etree.fromstring(markup, html.HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True))


def read_page(markup: bytes, path: str) -> Page:
    """Parse the page that lies at `path` under the site's root."""
    document = parse_html(markup)
    if document is None:
        return Page([])
    headings = [heading for heading in document.iter(*HEADING_LEVELS) if _is_anchored(heading)]
    main = _find_main(document, headings)
    if main.xpath(".//*[@id='search-results']") and path.startswith("search"):
        return Page([])
    first = next((heading for heading in headings if main in heading.iterancestors()), None)
    wrapped = first is not None and _wraps(first)
    is_sphinx = wrapped or any(map(document.xpath, SPHINX_MARKS))
    page = Page([], read_navigation(document, main, path, is_sphinx), is_sphinx)
    page.has_anchors = first is not None or bool(main.xpath(".//dt[@id] | .//div[contains(@class, 'doc-object')]"))
    for element in [element for element in main.iterdescendants() if _is_furniture(element)]:
        _drop(element)
    walk = _Walk(path, page.nodes)
    if first is None or not (wrapped or first.tag == "h1"):
        walk.open_page(_take_title(document, main) or path)
    walk.visit_children(main, None)
    return page


def _wraps(heading: Element) -> bool:
    """Whether the anchor is on a section around the heading, as Sphinx writes it."""
    wrapper = heading.getparent()
    return _is_section(wrapper) and next(wrapper.iterchildren(*HEADING_LEVELS)) is heading


def _is_anchored(heading: Element) -> bool:
    return bool(heading.get("id") or _wraps(heading)) and not any(map(_is_furniture, heading.iterancestors()))


def _find_main(document: Element, headings: list[Element]) -> Element:
    """The landmark that holds the page's title. In a theme with no landmarks, the least that holds every heading."""
    landmarks = [landmark for query in MAIN_CONTENT for landmark in document.xpath(query)]
    if not headings:
        return landmarks[0] if landmarks else next(document.iter("body"), document)
    title = min(headings, key=lambda heading: heading.tag)
    around = list(title.iterancestors())
    around = around[1:] if _wraps(title) else around
    for landmark in landmarks:
        if landmark in around:
            return landmark
    common = set(around).intersection(*(heading.iterancestors() for heading in headings))
    return next((outer for outer in around if outer in common and outer.find(".//p") is not None), around[-1])


def _take_title(document: Element, main: Element) -> str:
    """The title of a page that does not open with an anchored one."""
    heading = next(main.iter(*HEADING_LEVELS), None)
    if heading is not None and heading.tag == "h1" and (title := text_of(heading)):
        _drop(heading)
        return title
    whole = " ".join(document.xpath("string(//title)").split())
    return re.sub(r"(.+) [-|\N{EM DASH}] .*", r"\1", whole)  # less the site's name


def _is_furniture(element: Element) -> bool:
    classes = element.get("class", "").split()
    if "toctree-wrapper" in classes:  # a site built as one page has its documents there
        return next(element.iter(*HEADING_LEVELS), None) is None
    if element.tag == "div" and (classes == ["toc"] or "prompt" in classes):  # Markdown's [TOC]; a notebook's [1]:
        return True
    if element.tag == "details" and classes == ["quote"]:  # a source listing of older mkdocstrings
        return "doc-contents" in element.getparent().get("class", "")
    named = element.tag not in ("html", "body") and not FURNITURE_CLASSES.isdisjoint(classes)
    return named or element.tag in FURNITURE_TAGS or element.get("role") in FURNITURE_ROLES


def _drop(element: Element) -> None:
    """Remove an element's text but keep its anchors, which people may have linked to."""
    anchors = element.xpath("descendant-or-self::*/@id") if len(element) or element.get("id") else []
    permalink = element.get("href") if "headerlink" in element.get("class", "") else None
    element.clear(keep_tail=True)
    if permalink:
        element.set("permalink", unquote(permalink.partition("#")[2]))
    element.tag = "span"
    element.extend(element.makeelement("span", id=anchor) for anchor in anchors)


class _Walk:
    def __init__(self, path: str, nodes: list[Node]) -> None:
        self.path = path
        self.nodes = nodes
        self.open_sections: list[tuple[int, int]] = []  # (heading level, node)
        self.early_anchors: list[str] = []
        self.taken: set[str] = set()

    def claim(self, anchor: str | None) -> bool:
        """A link lands on the first element with its anchor, so no later one is a place."""
        if not anchor or anchor in self.taken:
            return False
        self.taken.add(anchor)
        return True

    def open_page(self, title: str) -> None:
        self.open_sections.append((1, 0))
        self.nodes.append(Node(self.path, "", "page", title))

    def visit_children(self, parent: Element, entry: int | None) -> None:
        """Give each block under `parent` to `entry`, or else to the section that is open."""
        loose = [parent.text or ""]  # old markup puts text straight into <li> and <dd>
        for child in parent:
            if child.tag in BLOCK_TAGS or (len(child) and next(child.iter(*BLOCK_TAGS), None) is not None):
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
        elif element.tag == "div" and "doc-object" in element.get("class", "").split():
            self.visit_object(element, entry)
        elif element.tag == "pre":
            if self.nodes and (code := element.text_content().strip("\n")).strip():
                self.owner(entry).blocks.append(f"<code>{code}</code>")
            self.collect(element, entry)
        elif element.tag == "tr" and not element.xpath(".//pre | .//dt[@id] | .//h1 | .//h2"):
            self.add_text(" ".join(cell.text_content() for cell in element), entry)
            self.collect(element, entry)
        elif element.tag not in TEXT_TAGS and element.tag not in HEADING_LEVELS:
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
        wrapped = _wraps(heading)
        anchor = heading.getparent().get("id") if wrapped else heading.get("id")
        if not self.claim(anchor):
            return False
        level = HEADING_LEVELS[heading.tag]
        while len(self.open_sections) > 1 and self.open_sections[-1][0] >= level:
            self.open_sections.pop()
        parent = self.open_sections[-1][1] if self.open_sections else None
        # Sphinx writes a section's other names as empty spans just before its heading.
        aliases = [span.get("id") for span in heading.itersiblings("span", preceding=True) if span.get("id")]
        aliases = aliases if wrapped else []
        # Where a theme's own link to the section uses one of those, that is the name that people know.
        permalink = heading.xpath("string(*/@permalink)")
        renamed = permalink in aliases and self.claim(permalink)
        if parent is None:
            aliases = self.early_anchors
        else:
            self.nodes[parent].aliases = [name for name in self.nodes[parent].aliases if name not in aliases]
        if renamed:
            aliases, anchor = [anchor if name == permalink else name for name in aliases], str(permalink)
        kind = "page" if parent is None else "section"
        title = text_of(heading) or str(heading.xpath("string(.//img/@alt)")) or anchor
        self.open_sections.append((level, len(self.nodes)))
        self.nodes.append(Node(self.path, anchor, kind, title, parent, aliases=aliases))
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
            if child.tag == "dt" and self.claim(child.get("id")):
                named.append(len(self.nodes))
                signature, anchor = text_of(child), child.attrib.pop("id")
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

    def visit_object(self, holder: Element, outer: int | None) -> None:
        """An object as mkdocstrings writes it: a heading or a bare anchor, then its text and its members."""
        head = next(iter(holder), None)
        is_module = "doc-module" in holder.get("class", "").split()
        if is_module or head is None or not self.nodes or not self.claim(head.get("id")):
            sections = list(self.open_sections)
            self.visit_children(holder, outer)
            self.open_sections = sections or self.open_sections
            return
        anchor, parent = head.get("id"), self.open_sections[-1][1] if outer is None else outer
        self.nodes.append(Node(self.path, anchor, "entry", anchor, parent, blocks=[text_of(head) or anchor]))
        holder.remove(head)
        self.visit_children(holder, len(self.nodes) - 1)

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
    name = text_of(shown[0] if shown else signature)
    return anchor if anchor.endswith(f".{name}") or not name else name
