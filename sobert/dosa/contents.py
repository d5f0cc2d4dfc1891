"""A site's pages as a tree, from its own tables of contents."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping

from sobert.dosa.page import Page


class Contents:
    """Which page lies under which. Pages that no table lists go under their folder's index page."""

    def __init__(self, pages: Mapping[str, Page]) -> None:
        self.pages = pages
        self.parent: dict[str, str] = {}
        self.children: dict[str, list[str]] = defaultdict(list)
        for page in pages.values():
            for parent, child in page.contents:
                self._attach(parent, child)
        for page in pages.values():
            for menu_parent, child in page.menu:
                self._attach(menu_parent, child)
        self.home = self._find_home()
        # A hidden table of contents shows in the menu only, and some themes' menus differ from page to page.
        for _, child in pages[self.home].menu:
            self._attach(self.home, child)
        for path in pages:
            if path != self.home:
                self._attach(self._folder_index(path), path)
                self._attach(self.home, path)

    def below(self, path: str) -> Iterator[str]:
        """A page and all pages under it, in reading order."""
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

    def _attach(self, parent: str | None, child: str) -> None:
        if parent is None or parent not in self.pages or child not in self.pages or child in self.parent:
            return
        ancestor: str | None = parent
        while ancestor is not None and ancestor != child:
            ancestor = self.parent.get(ancestor)
        if ancestor is None and child != getattr(self, "home", None):
            self.parent[child] = parent
            self.children[parent].append(child)

    def _find_home(self) -> str:
        def rank(path: str) -> tuple[int, bool, int]:
            is_index = posixpath.basename(path) in ("index.html", "contents.html")
            return -path.count("/"), is_index, len(list(self.below(path)))

        return max((path for path in self.pages if path not in self.parent), key=rank)

    def _folder_index(self, path: str) -> str | None:
        folder = path
        while folder := posixpath.dirname(folder):
            if (index := f"{folder}/index.html") != path and index in self.pages:
                return index
        return None
