"""A site's pages as a tree, from its own tables of contents."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from sobert.dosa.navigation import GROUP
from sobert.dosa.page import Node, Page


class Contents:
    """Which page lies under which, and under which of the menu's headings.

    Pages that no table lists go under the page in their breadcrumbs, or their folder's index, or beside the
    folder's other pages.
    """

    def __init__(self, pages: Mapping[str, Page]) -> None:
        self.pages = pages
        self.parent: dict[str, str] = {}
        self.children: dict[str, list[str]] = defaultdict(list)
        self.home = ""
        for page in pages.values():
            for parent, child in page.navigation.contents:
                self._attach(parent, child)
        self._attach_menus()
        self.home = self._find_home()
        # A hidden table of contents shows in the menu only, and some themes' menus differ from page to page.
        for _, child in pages[self.home].navigation.menu if self.home in pages else ():
            self._attach(self.home, child)
        usual_parents = self._usual_parents()
        for path in self._in_reading_order():
            if path != self.home:
                beside = usual_parents.get(_folder(path))
                for above in (*pages[path].navigation.above[::-1], self._folder_index(path), beside):
                    self._attach(None if above == self.home else above, path)
                self._attach(self.home, self._top(path))
        if not any(page.is_sphinx for page in pages.values()):
            self._sort_by_menus()

    def below(self, path: str) -> Iterator[str]:
        """A page and all pages and headings under it, in reading order."""
        waiting = [path]
        while waiting:
            yield (page := waiting.pop())
            waiting += reversed(self.children[page])

    def chapters(self) -> set[str]:
        """The home page and the pages just under it.

        A part that holds most of the site tells a reader little. If it has chapters of its own, they count too.
        """
        chapters = {self.home, *self.children[self.home]}
        for part in self.children[self.home]:
            deeper = len(list(self.below(part))) - 1 - len(self.children[part])
            if deeper > len(self.pages) / 2:
                chapters.update(self.children[part])
        return chapters

    def join(self) -> list[Node]:
        """All the pages' nodes as one tree."""
        chapters = self.chapters()
        nodes: list[Node] = []
        starts: dict[str, int | None] = {}
        borrowed: set[str] = set()
        for path in self.below(self.home):
            own = self.pages[path].nodes if path in self.pages else self._heading(path, borrowed)
            if not own or (path == self.home and not any(node.blocks for node in own)):
                starts[path] = starts.get(self.parent.get(path, ""))
                continue  # only a table of contents
            starts[path] = start = len(nodes)
            for node in own:
                # On a site of one page, the top sections are the chapters.
                is_chapter = path in chapters if node.parent is None else len(self.pages) == 1 and node.parent == 0
                node.parent = starts.get(self.parent.get(path, "")) if node.parent is None else start + node.parent
                is_chapter = is_chapter and node.kind in ("group", "page", "section")
                node.chapter = len(nodes) if is_chapter or node.parent is None else nodes[node.parent].chapter
                node.references = list(dict.fromkeys(node.references))
                nodes.append(node)
        return nodes

    def _heading(self, name: str, borrowed: set[str]) -> list[Node]:
        """A menu's heading links to the top of its first page, in a spelling that no other node has."""
        for first in (self.pages[path].nodes[0] for path in self.below(name) if path in self.pages):
            for anchor in (first.anchor, ""):
                node = Node(first.page, anchor, "group", name.rpartition(GROUP)[2])
                if node.link not in borrowed:
                    borrowed.add(node.link)
                    return [node]
        return []

    def _attach_menus(self) -> None:
        # A menu may fold a heading into a link to its first page. That page's own menu shows where it lies.
        edges = [(path, *edge) for path, page in self.pages.items() for edge in page.navigation.menu]
        own = {child: parent for path, parent, child in edges if child == path and parent and parent[0] == GROUP}
        for parent, child in dict.fromkeys((own.get(child, parent), child) for _, parent, child in edges):
            self._attach(parent, child)

    def _attach(self, parent: str | None, child: str) -> None:
        if parent is None or child in self.parent or child == self.home:
            return
        if all(name in self.pages or name[0] == GROUP for name in (parent, child)) and self._top(parent) != child:
            self.parent[child] = parent
            self.children[parent].append(child)

    def _top(self, name: str) -> str:
        while name in self.parent:
            name = self.parent[name]
        return name

    def _find_home(self) -> str:
        def rank(name: str) -> tuple[bool, int, bool, int]:
            is_index = posixpath.basename(name) in ("index.html", "contents.html")
            return name in self.pages, -name.count("/"), is_index, len(list(self.below(name)))

        home = max(dict.fromkeys(map(self._top, self.pages)), key=rank)
        # A root may leave one heading of the menu, or a chain of them, over all the pages.
        while home not in self.pages and len(held := self._holding_pages(home)) == 1:
            self.children[home].remove(held[0])
            del self.parent[home := held[0]]
        return home

    def _holding_pages(self, name: str) -> list[str]:
        return [child for child in self.children[name] if not self.pages.keys().isdisjoint(self.below(child))]

    def _in_reading_order(self) -> list[str]:
        order: dict[str, None] = {}
        for start in (self.home, *self.pages):
            path: str | None = start
            while path is not None and path in self.pages and path not in order:
                order[path] = None
                path = self.pages[path].navigation.next
        return list(order)

    def _sort_by_menus(self) -> None:
        order = self._in_reading_order()
        listed = dict.fromkeys([*(child for path in order for _, child in self.pages[path].navigation.menu), *order])
        position = {name: place for place, name in enumerate(listed)}
        for children in list(self.children.values()):
            children.sort(key=lambda child: min(position.get(name, len(position)) for name in self.below(child)))

    def _usual_parents(self) -> dict[str, str]:
        """For each folder but the top one, what most of its listed pages lie under."""
        uses = Counter((_folder(path), self.parent[path]) for path in self.pages if path in self.parent)
        return {folder: parent for (folder, parent), _ in reversed(uses.most_common()) if folder}

    def _folder_index(self, path: str) -> str | None:
        folder = path
        while folder := posixpath.dirname(folder):
            if (index := f"{folder}/index.html") != path and index in self.pages:
                return index
        return None


def _folder(path: str) -> str:
    return posixpath.dirname(path.removesuffix("/index.html"))
