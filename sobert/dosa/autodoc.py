"""Sphinx's `autoclass` and its kin, and `autosummary`, filled in from the source rather than by importing it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import griffe
from docutils import nodes
from docutils.parsers.rst import Parser, directives
from docutils.parsers.rst.states import RSTState
from sphinx.application import Sphinx
from sphinx.ext.napoleon import Config, GoogleDocstring, NumpyDocstring
from sphinx.util.docutils import SphinxDirective, new_document

from sobert.dosa.api import Api

KINDS = ("module", "class", "exception", "function", "decorator", "method", "attribute", "property", "data")
ANY_OPTION: Any = defaultdict(lambda: directives.unchanged, {"members": directives.unchanged})
MAX_NESTING = 3
INDENT = "   "
SUMMARY = re.compile(
    r"^( *)\.\. +(autosummary|(?:py:)?(?:current|auto)?module)::[ \t]*(\S*).*\n((?:\1 +.*\n|\s*?\n)*)", re.M
)
SUMMARY_NAME = re.compile(r"^\s*~?([A-Za-z_][\w.]*)\s*$", re.M)


class StaticDirective(SphinxDirective):
    has_content = True
    option_spec: ClassVar[Any] = ANY_OPTION
    api: ClassVar[Api]

    def look_up(self, name: str) -> tuple[str, griffe.Object | None]:
        """The module that a name is written against, and the object."""
        module, owner = (self.env.ref_context.get(f"py:{scope}") for scope in ("module", "class"))
        for prefix in (module and owner and f"{module}.{owner}", module, owner):
            if prefix and (found := self.api.find(f"{prefix}.{name}")) is not None:
                return module or "", found
        # A full name: its module is its longest start that is one.
        starts = (name.rsplit(".", cut)[0] for cut in range(1, name.count(".") + 1))
        named = (start for start in starts if (found := self.api.find(start)) is not None and found.is_module)
        return next(named, module or ""), self.api.find(name)

    def parse_rst(self, lines: list[str]) -> list[nodes.Node]:
        if isinstance(self.state, RSTState):
            return self.parse_text_to_nodes("\n".join(lines), allow_section_headings=True)
        document = new_document(self.get_source_info()[0], self.state.document.settings)  # a Markdown page
        Parser().parse("\n".join(lines), document)
        return list(document.children)


class AutoDirective(StaticDirective):
    required_arguments = 1
    final_argument_whitespace = True
    options: dict[str, Any]
    #: From conf.py.
    default_options: ClassVar[dict[str, str]] = {}
    class_content: ClassVar[str] = "class"
    inherits_docstrings: ClassVar[bool] = True

    def run(self) -> list[nodes.Node]:
        kind = self.name.removeprefix("auto")
        written = re.match(r"([\w.]*)(.*)", self.arguments[0].replace("::", "."))
        name, parameters = written.groups() if written else ("", "")
        defaults = self.default_options.items() if kind in ("module", "class", "exception") else ()
        self.options = {key: value for key, value in defaults if f"no-{key}" not in self.options} | self.options
        if kind == "module":
            return self.parse_rst(list(self.module(name)))
        module, target = self.look_up(name)
        if target is not None and target.is_module:  # `from .echo import echo` hides the module behind its function
            target = self.api.find(f"{target.path}.{target.name}")
        shown = name.removeprefix(f"{module}.")
        # An object that only exists at run time still has its anchor on the published site.
        return self.parse_rst(list(self.entry(kind, module, shown, target, parameters, list(self.content))))

    def module(self, name: str) -> Iterator[str]:
        target = self.api.find(name)
        yield from (f".. py:module:: {name}", *self.flags(), "", *self.docstring(target), "", *self.content, "")
        for member_name, member in self.members(target, named=True):
            yield from self.entry(_kind(member, in_class=False), name, member_name, member, depth=1)

    def entry(
        self,
        kind: str,
        module: str,
        name: str,
        target: griffe.Object | None,
        parameters: str = "",
        content: list[str] | None = None,
        depth: int = 0,
    ) -> Iterator[str]:
        if target is not None and kind not in ("attribute", "property", "data"):
            parameters = parameters or self.api.parameters(target)
        yield from (f".. py:{kind}:: {name}{parameters}", f"{INDENT}:module: {module}", *self.flags(), "")
        body = [*self.docstring(target), "", *(content or ()), ""]
        if kind in ("class", "exception") and depth < MAX_NESTING:
            for member_name, member in self.members(target, named=depth == 0):
                # `default_class = Other` is an attribute, and not a class inside this one.
                is_alias = member.is_class and not (member.parent and member.parent.is_class)
                inner = "attribute" if is_alias else _kind(member, in_class=True)
                body += self.entry(inner, module, f"{name}.{member_name}", member, depth=depth + 1)
        yield from (line and INDENT + line for line in body)

    def flags(self) -> list[str]:
        return [f"{INDENT}:no-index:"] if {"noindex", "no-index"} & set(self.options) else []

    def names(self, option: str) -> list[str]:
        return re.findall(r"\w+", self.options.get(option) or "")

    def members(self, owner: griffe.Object | None, named: bool) -> Iterator[tuple[str, griffe.Object]]:
        """The members that autodoc shows. A list of names holds for the directive's own object, not those inside."""
        if owner is None or not {"members", "inherited-members"} & set(self.options):
            return
        chosen = self.names("members") if named else []
        also = [*self.names("special-members"), *self.names("private-members")]
        members = self.api.members(owner, "inherited-members" in self.options)
        members |= {name: found for name in chosen if (found := self.api.find(f"{owner.path}.{name}")) is not None}
        for name, member in members.items():
            text = self.api.docstring(member) if member.docstring or self.inherits_docstrings else ""
            hidden_by = "special-members" if name.startswith("__") else "private-members"
            visible = not name.startswith("_") or (hidden_by in self.options and not self.names(hidden_by))
            wanted = visible and ":meta private:" not in text and bool(text or "undoc-members" in self.options)
            wanted = name in also or (name in chosen if chosen else wanted)
            if wanted and name not in self.names("exclude-members") and not member.is_module:
                yield name, member

    def docstring(self, target: griffe.Object | None) -> list[str]:
        if target is None:
            return []
        text = self.api.docstring(target)
        constructor = target.is_class and self.class_content != "class" and self.api.find(f"{target.path}.__init__")
        if isinstance(constructor, griffe.Object) and (more := self.api.docstring(constructor)):
            text = more if self.class_content == "init" else f"{text}\n\n{more}"
        return _as_rst(text)


class AutoSummary(StaticDirective):
    """The first paragraph of each object. The pages of its `:toctree:` are written before the build."""

    def run(self) -> list[nodes.Node]:
        lines, pages = [], []
        for name in SUMMARY_NAME.findall("\n".join(self.content)):
            _, target = self.look_up(name)
            summary = "" if target is None else " ".join(self.api.docstring(target).partition("\n\n")[0].split())
            lines += [f":py:obj:`{name}` {summary}", ""]
            pages.append(_full_name(self.env.ref_context.get("py:module") or "", name))
        if "toctree" in self.options:
            folder = PurePosixPath(self.options["toctree"] or "")
            lines += [".. toctree::", f"{INDENT}:hidden:", "", *(f"{INDENT}{folder / page}" for page in pages)]
        return self.parse_rst(lines)


class SummaryPage(AutoDirective):
    """The object on a page of `autosummary`, whatever its kind."""

    def run(self) -> list[nodes.Node]:
        name = self.arguments[0]
        self.env.ref_context.pop("py:module", None)
        target = self.api.find(name)
        owner = self.api.find(name.rpartition(".")[0])
        kind = "data" if target is None else _kind(target, in_class=owner is not None and owner.is_class)
        self.name = f"auto{kind}"
        return super().run()


def add_autodoc(app: Sphinx, api: Api, configured: Mapping[str, Any]) -> None:
    """`configured` holds the plain values of conf.py."""
    options, flags = configured.get("autodoc_default_options"), configured.get("autodoc_default_flags")
    defaults = (
        options if isinstance(options, dict) else dict.fromkeys(map(str, flags)) if isinstance(flags, list) else {}
    )
    StaticDirective.api = api
    AutoDirective.class_content = str(configured.get("autoclass_content", "class"))
    AutoDirective.inherits_docstrings = configured.get("autodoc_inherit_docstrings") is not False
    AutoDirective.default_options = {
        key: value if isinstance(value, str) else "" for key, value in defaults.items() if value is not False
    }
    for kind in KINDS:
        app.add_directive(f"auto{kind}", AutoDirective)
    app.add_directive("autosummary", AutoSummary)
    app.add_directive("summary-page", SummaryPage)


def write_summary_pages(sources: Path, suffixes: Mapping[str, str]) -> None:
    """A page for each name in an `autosummary` with a `:toctree:`, where Sphinx would generate it."""
    for document in [file for file in sources.rglob("*") if file.suffix in suffixes and file.is_file()]:
        module = ""
        text = document.read_text("utf-8", "replace") + "\n"
        for _, directive, argument, body in (found.groups() for found in _overlapping(text)):
            if directive != "autosummary":
                module = "" if argument == "None" else argument
            elif folder := re.search(r":toctree:[ \t]*([\w./-]*)", body):
                for name in (_full_name(module, name) for name in SUMMARY_NAME.findall(body)):
                    page = (document.parent / folder[1] / f"{name}.rst").resolve()
                    if page.is_relative_to(sources.resolve()) and not page.exists():
                        page.parent.mkdir(parents=True, exist_ok=True)
                        title = name.replace("_", r"\_")
                        page.write_text(f"{title}\n{'=' * len(title)}\n\n.. summary-page:: {name}\n", "utf-8")


def _overlapping(text: str) -> Iterator[re.Match[str]]:
    """A summary may lie inside an `automodule`."""
    position = 0
    while found := SUMMARY.search(text, position):
        position = found.start(4)
        yield found


def _full_name(module: str, name: str) -> str:
    return name if not module or name.startswith(f"{module.partition('.')[0]}.") else f"{module}.{name}"


def _kind(target: griffe.Object, in_class: bool) -> str:
    if target.is_module or target.is_class:
        return target.kind.value
    if target.is_function:
        return "method" if in_class else "function"
    return "data" if not in_class else "property" if "property" in target.labels else "attribute"


def _as_rst(docstring: str) -> list[str]:
    """NumPy's and Google's styles become reStructuredText, which passes unchanged."""
    config: Any = Config(napoleon_use_ivar=True)
    return GoogleDocstring(NumpyDocstring(docstring, config).lines(), config).lines()
