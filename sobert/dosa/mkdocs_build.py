"""Build a stranger's MkDocs sources: `python -P -m sobert.dosa.mkdocs_build PROJECT SOURCES OUT WORK`.

MkDocs would import the hooks, plugins and extensions that mkdocs.yml names. So the file is only parsed, and the pages
are rendered by the Markdown library under MkDocs, which gives the same anchors, with extensions of our choice.
"""

import posixpath
import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from html import escape
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import griffe
import yaml
from lxml import html
from markdown import Markdown

from sobert.dosa.api import Api
from sobert.dosa.guard import ADDRESS_FILE, Guard

EXTENSIONS = ["toc", "tables", "admonition", "attr_list", "def_list", "footnotes", "md_in_html"]
EXTENSIONS += [f"pymdownx.{name}" for name in ("highlight", "superfences", "details", "tabbed", "snippets")]
FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.*?\n)(---|\.\.\.)[ \t]*\n", re.S)
FENCE_OR_OBJECT = re.compile(
    r"^(?P<indent> *)(?P<fence>```+|~~~+)[^`\n]*(?P<code>\n.*?^ *(?P=fence))"
    r"|^(#+ *)?::: *(?P<name>[\w.]+) *\n(?P<options>( +[^\n]*\n)*)",
    re.M | re.S,
)
ACTIVE_MARKUP = "//script | //style | //iframe | //object | //embed | //link | //meta | //base | //img | //svg | //form"
MAX_NESTING = 3


class PlainLoader(yaml.SafeLoader):
    """Reads tags such as `!!python/name:` and `!ENV` as nothing."""


PlainLoader.add_multi_constructor("", lambda *_: None)


def mapping(value: Any, *keys: str) -> dict[str, Any]:
    """The mapping under `keys`. MkDocs also writes one as a list of names and small mappings."""
    if isinstance(value, list):
        value = {key: inner for item in value if isinstance(item, dict) for key, inner in item.items()}
    found = value if isinstance(value, dict) else {}
    return mapping(found.get(keys[0]), *keys[1:]) if keys else found


def by_folder(documents: list[str], depth: int = 0) -> list[Any]:
    """The navigation of a site that gives none: a folder's index, its other documents, then its folders."""
    here = [document for document in documents if document.count("/") == depth]
    deeper = groupby((path for path in documents if path not in here), lambda path: path.split("/")[depth])
    here.sort(key=lambda document: posixpath.basename(document) not in ("index.md", "README.md"))
    return [*here, *({title_of(folder): by_folder(list(inside), depth + 1)} for folder, inside in deeper)]


def title_of(name: str) -> str:
    return re.sub("[-_]", " ", name).capitalize()


class Builder:
    def __init__(self, project: Path, sources: Path, work: Path) -> None:
        file = next(iter(sorted(sources.glob("mkdocs.y*ml"))), None)
        self.settings = mapping(file and yaml.load(file.read_bytes(), PlainLoader))
        self.folder = sources / str(self.settings.get("docs_dir") or "docs")
        self.api = Api(project, work, doc_comments=False)
        self.defaults = mapping(self.settings, "plugins", "mkdocstrings", "handlers", "python", "options")
        options = {
            "pymdownx.highlight": {"use_pygments": False},
            "pymdownx.tabbed": {"alternate_style": True},
            "pymdownx.snippets": {"base_path": [str(sources), str(self.folder), str(project)]},
        }
        self.markdown = Markdown(extensions=EXTENSIONS, extension_configs=options)
        self.titles: dict[str, str] = {}

    def page_of(self, document: str) -> str:
        stem = re.sub(r"(^|/)README$", r"\1index", document.removesuffix(".md"))
        in_folder = self.settings.get("use_directory_urls") is not False and posixpath.basename(stem) != "index"
        return f"{stem}/index.html" if in_folder else f"{stem}.html"

    def href(self, document: str, page: str) -> str:
        return quote(posixpath.relpath(f"/{self.page_of(document)}", f"/{posixpath.dirname(page)}"))

    def menu(self, items: Any, page: str) -> Iterator[str]:
        yield "<ul>"
        for item in items if isinstance(items, list) else ():
            title, target = next(iter(item.items())) if isinstance(item, dict) and item else ("", item)
            if isinstance(target, list):
                yield from (f"<li><span>{escape(str(title))}</span>", *self.menu(target, page), "</li>")
            elif isinstance(target, str) and target.endswith(".md") and "://" not in target:
                self.titles.setdefault(target, str(title))
                yield f'<li><a href="{self.href(target, page)}">{escape(str(title))}</a></li>'
        yield "</ul>"

    def render(self, document: str, navigation: Any) -> str:
        page = self.page_of(document)
        menu = "".join(self.menu(navigation, page))
        objects: list[str] = []

        def stand_in(found: re.Match[str]) -> str:
            if not (name := found["name"]):
                return found["indent"] + found["fence"] + found["code"]  # less options, which plugins define
            block = None
            with suppress(yaml.YAMLError):
                block = yaml.load(textwrap.dedent(found["options"]), PlainLoader)
            objects.append(self.describe(name, self.api.find(name), self.defaults | mapping(block, "options")))
            return f"\n<div data-object={len(objects) - 1}></div>\n\n"

        text = FRONT_MATTER.sub("", (self.folder / document).read_text("utf-8-sig", "replace"))
        body = self.markdown.reset().convert(FENCE_OR_OBJECT.sub(stand_in, text + "\n"))
        for number, markup in enumerate(objects):
            body = body.replace(f"<div data-object={number}></div>", markup)
        title = escape(self.titles.get(document) or title_of(Path(document).stem))
        tree = html.document_fromstring(f"<title>{title} - Docs</title><body><nav>{menu}</nav><main>{body}</main>")
        for element in tree.xpath(ACTIVE_MARKUP):
            element.drop_tree()
        for element in tree.xpath("//*[@*]"):
            kept = {name: element.get(name) for name in ("id", "class", "href") if name in element.attrib}
            element.attrib.clear()
            element.attrib.update(kept)
        for link in tree.xpath("//main//*[@href]"):
            target, mark, anchor = link.attrib.pop("href").partition("#")
            if target.endswith(".md") and ":" not in target:
                target = self.href(
                    posixpath.normpath(posixpath.join(posixpath.dirname(document), unquote(target))), page
                )
            if re.match(r"https?://|[\w./%-]*$", target):
                link.set("href", target + mark + anchor)
        return f'<!DOCTYPE html><meta charset="utf-8">{html.tostring(tree, encoding="unicode")}'

    def describe(self, name: str, target: griffe.Object | None, options: dict[str, Any], depth: int = 0) -> str:
        """An object and its documented members, in mkdocstrings' markup."""
        kind = "attribute" if target is None else target.kind.value
        text = "" if target is None else self.markdown.reset().convert(self.api.docstring(target))
        text = re.sub(r'(<h\d) id="[^"]*"', r"\1", text)
        if target is not None and (target.is_module or target.is_class) and depth < MAX_NESTING:
            chosen = options.get("members") if depth == 0 else None
            if isinstance(chosen, list):
                members = {str(member): self.api.find(f"{target.path}.{member}") for member in chosen}
            else:
                every = {} if chosen is False else self.api.members(target, bool(options.get("inherited_members")))
                members = {key: member for key, member in every.items() if self.is_shown(key, member, options)}
            text += "".join(
                self.describe(f"{name}.{key}", member, options, depth + 1) for key, member in members.items()
            )
        shown = name.rpartition(".")[2] + ("" if target is None else self.api.parameters(target))
        tag, shown = ("a", "") if kind == "module" else ("h4", shown)
        return f'<div class="doc-object doc-{kind}"><{tag} id="{escape(name)}">{escape(shown)}</{tag}>{text}</div>'

    def is_shown(self, name: str, member: griffe.Object, options: dict[str, Any]) -> bool:
        is_public = not re.match(r"_[^_]", name) and not member.is_module
        return is_public and bool(member.has_docstrings or options.get("show_if_no_docstring"))


def build(project: Path, sources: Path, out: Path, work: Path) -> None:
    guard = Guard(project, out, work)
    sys.addaudithook(guard)
    builder = Builder(project, sources, work)
    if not builder.folder.resolve().is_relative_to(project):
        sys.exit("its docs_dir is outside the package")
    guard.reading = True
    documents = sorted(
        file.relative_to(builder.folder).as_posix() for file in builder.folder.rglob("*.md") if file.is_file()
    )
    navigation = builder.settings.get("nav") or by_folder(documents)
    for document in sorted(documents, key=lambda document: builder.page_of(document) != "index.html"):
        page = out / builder.page_of(document)
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(builder.render(document, navigation), "utf-8")
        navigation = None  # one page's menu tells the whole tree
    if re.match(r"https?://\w", address := str(builder.settings.get("site_url"))):
        (work / ADDRESS_FILE).write_text(address.rstrip("/") + "/", "utf-8")


if __name__ == "__main__":
    build(*map(Path, sys.argv[1:]))
