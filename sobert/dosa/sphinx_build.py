"""Build a stranger's Sphinx sources: `python -P -m sobert.dosa.sphinx_build PROJECT SOURCES OUT WORK`.

This runs in a process of its own, since it patches docutils and installs an audit hook. conf.py is only parsed,
no extension of the project's choice is loaded, and documents can read only the project's own files.
"""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from docutils import nodes
from docutils.parsers.rst import directives, roles
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.directives.other import Include
from sphinx.util.docutils import SphinxDirective, docutils_namespace, patch_docutils
from sphinx.util.nodes import split_explicit_title

from sobert.dosa.api import Api
from sobert.dosa.autodoc import add_autodoc, write_summary_pages
from sobert.dosa.guard import Guard

SETTINGS: dict[str, Any] = {
    "extensions": ["myst_parser"],
    "myst_enable_extensions": ["colon_fence", "deflist", "fieldlist"],
    "html_theme": "basic",
    "html_theme_options": {"globaltoc_includehidden": True, "globaltoc_collapse": False, "globaltoc_maxdepth": -1},
    "toc_object_entries": False,
    "html_copy_source": False,
    "html_use_index": False,
    "html_domain_indices": False,
    "highlight_language": "none",
    "locale_dirs": [],
}
#: Settings that are taken from conf.py where it gives them as plain values.
TEXT_SETTINGS = ("master_doc", "root_doc", "rst_prolog", "rst_epilog", "default_role")
FRONT_MATTER = re.compile(r"\A\s*---.*?(\n\s*---[^\n]*|\Z)", re.S)


class UnknownDirective(SphinxDirective):
    """Stands for a directive of an extension that is not loaded, and keeps its content."""

    has_content = True
    optional_arguments = 1
    final_argument_whitespace = True
    option_spec: ClassVar[Any] = defaultdict(lambda: directives.unchanged, {"class": directives.unchanged})

    def run(self) -> list[nodes.Node]:
        return self.parse_content_to_nodes()


class PlainInclude(Include):
    """`include` without its `:parser:` option, which imports whatever module the document names."""

    option_spec: ClassVar[Any] = {**(Include.option_spec or {}), "parser": directives.unchanged}

    def run(self) -> Sequence[nodes.Node]:
        self.options.pop("parser", None)
        return super().run()


def unknown_role(name: str, rawtext: str, text: str, *_: Any, **__: Any) -> tuple[list[nodes.Node], list[Any]]:
    return [nodes.Text(split_explicit_title(text)[1])], []


def with_fallback(lookup: Callable[..., Any], fallback: Any) -> Callable[..., Any]:
    return lambda *arguments: (lookup(*arguments)[0] or fallback, [])


def read_plain_values(sources: Path) -> dict[str, Any]:
    found: dict[str, Any] = {}
    with suppress(OSError, SyntaxError, ValueError):
        for statement in ast.parse((sources / "conf.py").read_bytes()).body:
            if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
                with suppress(ValueError, TypeError):
                    found[statement.targets[0].id] = ast.literal_eval(statement.value)
    return found


def choose_settings(sources: Path, found: dict[str, Any]) -> dict[str, Any]:
    settings = {name: found[name] for name in TEXT_SETTINGS if isinstance(found.get(name), str)}
    suffixes = {".rst": "restructuredtext", ".md": "markdown"}
    if ".txt" in str(found.get("source_suffix")):
        suffixes[".txt"] = "restructuredtext"
    documents = sorted(file.stem for file in sources.iterdir() if file.suffix in suffixes)
    named = (settings.pop("root_doc", None), settings.pop("master_doc", None), "index", "contents", *documents)
    excluded = found.get("exclude_patterns")
    home = next((name for name in named if name in documents), "index")
    return settings | {
        "root_doc": home,
        # One page's menu tells the whole tree, and a menu on every page would take quadratic time.
        "html_sidebars": {home: ["globaltoc.html"], "**": []},
        "source_suffix": suffixes,
        "exclude_patterns": [str(pattern) for pattern in excluded] if isinstance(excluded, list) else [],
    }


def drop_front_matter(app: Sphinx, name: str, source: list[str]) -> None:
    """A Markdown page's front matter could turn on Jinja substitutions."""
    if app.env.doc2path(name).suffix == ".md":
        source[0] = "\n" + FRONT_MATTER.sub("", source[0])  # only a first line can open more of it


def drop_files_and_markup(app: Sphinx, document: nodes.document) -> None:
    """Sphinx would copy images and downloads after reading, and write raw HTML as it is."""
    for download in list(document.findall(addnodes.download_reference)):
        download.replace_self(nodes.inline("", download.astext()))
    for node in [*document.findall(nodes.image), *document.findall(nodes.raw)]:
        linked = isinstance(node.parent, nodes.reference) and len(node.parent) == 1
        (node.parent if linked else node).replace_self(nodes.inline())


def build(project: Path, sources: Path, out: Path, work: Path) -> None:
    guard = Guard(project, out, work, Path(Include.standard_include_path))
    sys.addaudithook(guard)
    directives.directive = with_fallback(directives.directive, UnknownDirective)
    roles.role = with_fallback(roles.role, unknown_role)
    with patch_docutils(), docutils_namespace():
        configured, api = read_plain_values(sources), Api(project, work, doc_comments=True)
        settings = SETTINGS | choose_settings(sources, configured)
        write_summary_pages(sources, settings["source_suffix"])
        app = Sphinx(sources, None, out, work, "html", settings, status=None, warning=None, freshenv=True)
        app.builder.search = False  # type: ignore[attr-defined]
        app.add_directive("include", PlainInclude, override=True)
        add_autodoc(app, api, configured)
        app.connect("env-before-read-docs", lambda *_: setattr(guard, "reading", True))
        app.connect("env-updated", lambda *_: setattr(guard, "reading", False))
        app.connect("source-read", drop_front_matter)
        app.connect("doctree-read", drop_files_and_markup, priority=0)
        app.build()


if __name__ == "__main__":
    build(*map(Path, sys.argv[1:]))
