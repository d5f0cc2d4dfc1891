"""A package's objects and docstrings, read from its source with griffe. Nothing is imported."""

import ast
import inspect
import logging
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import griffe

from sobert.dosa.archives import top_folder
from sobert.dosa.guard import DEPENDENCIES

logging.getLogger("griffe").disabled = True

MAX_HOPS = 20  # from import to import; more is a cycle
DOC_COMMENT = re.compile(r"\s*#: ?(.*)")


class _DocComments(griffe.Extension):
    """Sphinx also takes an attribute's text from `#:` comments above or beside it, and from `property(doc=…)`."""

    _code = ""

    def on_attribute_instance(  # type: ignore[override]
        self, *, node: ast.stmt, attr: griffe.Attribute, agent: griffe.Visitor, **_: object
    ) -> None:
        if attr.docstring:
            return
        if agent.code is not self._code:
            self._code, self._lines = agent.code, agent.code.split("\n")
        above: list[str] = []
        while len(above) < node.lineno - 1 and (
            comment := DOC_COMMENT.match(self._lines[node.lineno - 2 - len(above)])
        ):
            above.append(comment[1])
        rest = (
            self._lines[(node.end_lineno or node.lineno) - 1].encode()[node.end_col_offset :].decode(errors="replace")
        )
        beside = DOC_COMMENT.match(rest)
        keywords = getattr(getattr(node, "value", None), "keywords", ())
        given = (word.value.value for word in keywords if word.arg == "doc" and isinstance(word.value, ast.Constant))
        if text := beside[1] if beside else "\n".join(reversed(above)) or inspect.cleandoc(str(next(given, "") or "")):
            attr.docstring = griffe.Docstring(f"\n{text}", parent=attr)


class Api:
    """The project's packages and those that it requires, each parsed when a name first leads to it."""

    def __init__(self, project: Path, work: Path, *, doc_comments: bool) -> None:
        self._extensions = [_DocComments] if doc_comments else []
        unpacked = [folder for folder in sorted((work / DEPENDENCIES).glob("*")) if folder.is_dir()]
        tops = [
            project,
            *(top for folder in unpacked for top in (folder, top_folder(folder)) if not (top / "__init__.py").exists()),
        ]
        self._paths = [path for top in tops for name in ("src", "lib", "python", "") if (path := top / name).is_dir()]
        self._tried: set[str] = set()

    @cached_property
    def _loader(self) -> griffe.GriffeLoader:
        extensions = griffe.load_extensions(*self._extensions)
        loader = griffe.GriffeLoader(search_paths=self._paths, extensions=extensions, allow_inspection=False)
        loader.finder.search_paths = list(self._paths)  # less what the package's .pth files have added
        return loader

    def find(self, name: str, hops: int = 0) -> griffe.Object | None:
        """The object that a dotted name stands for, through imports, plain assignments and inheritance."""
        package, *steps = name.split(".")
        found = self._package(package) if hops < MAX_HOPS else None
        for step in steps:
            if found is None:
                break
            member = next(
                (owner.members[step] for owner in self.lineage(found, hops + 1) if step in owner.members), None
            )
            found = self._resolve(member, hops + 1) if member is not None else None
        return found

    def members(self, owner: griffe.Object, inherited: bool = False) -> dict[str, griffe.Object]:
        """A module's members are those in `__all__`, or else those that it defines."""
        found: dict[str, griffe.Object] = {}
        exports = None if owner.exports is None else [str(name) for name in owner.exports]
        for holder in self.lineage(owner) if inherited else [owner]:
            for name, member in holder.members.items():
                listed = name in exports if exports is not None else not member.is_alias and not member.is_module
                if listed and name not in found and (target := self._resolve(member, 0)) is not None:
                    found[name] = target
        return found

    def lineage(self, owner: griffe.Object, hops: int = 0) -> Iterator[griffe.Object]:
        """A class and then its bases, as far as their source is here. They are loaded only if they are reached."""
        lineage = [owner]
        for holder in lineage:
            yield holder
            for base in holder.bases if isinstance(holder, griffe.Class) else ():
                parent = self.find(base if isinstance(base, str) else base.canonical_path, hops + 1)
                if parent is not None and all(parent is not known for known in lineage):
                    lineage.append(parent)

    def docstring(self, target: griffe.Object) -> str:
        """Its own docstring, or else the one that it inherits."""
        owner = target.parent
        if target.docstring or owner is None or not owner.is_class:
            return target.docstring.value if target.docstring else ""
        overridden = (holder.members.get(target.name) for holder in self.lineage(owner))
        documented = (member.docstring for member in overridden if isinstance(member, griffe.Object))
        return next((docstring.value for docstring in documented if docstring), "")

    def parameters(self, target: griffe.Object) -> str:
        """`(a, b=1)` for a function or a class, without annotations; nothing for the rest."""
        function = self.find(f"{target.path}.__init__") if target.is_class else target
        if not isinstance(function, griffe.Function):
            return ""
        is_bound = function.parent is not None and function.parent.is_class and "staticmethod" not in function.labels
        shown: list[str] = []
        for parameter in list(function.parameters)[is_bound:]:
            kind = parameter.kind.value if parameter.kind else ""
            if kind == "keyword-only" and not any(name.startswith("*") for name in shown):
                shown.append("*")
            stars = {"variadic positional": "*", "variadic keyword": "**"}.get(kind, "")
            default = "" if stars or parameter.default is None else f"={parameter.default}"
            shown.append(" ".join(f"{stars}{parameter.name}{default}".split()))
        return f"({', '.join(shown)})"

    def _resolve(self, member: griffe.Object | griffe.Alias, hops: int) -> griffe.Object | None:
        if isinstance(member, griffe.Alias):
            return self.find(member.target_path, hops + 1)
        is_another_name = isinstance(member, griffe.Attribute) and isinstance(
            member.value, griffe.ExprName | griffe.ExprAttribute
        )
        if is_another_name and not member.docstring and member.labels != {"instance-attribute"}:
            target = self.find(member.value.canonical_path, hops + 1)  # type: ignore[attr-defined]
            return target if target is not None and not target.is_attribute else member
        return member

    def _mark_subpackages(self, name: str) -> None:
        """Python imports from a package's folders that have no `__init__.py`, and griffe does not."""
        for package in (path / name for path in self._paths if (path / name / "__init__.py").is_file()):
            for folder in {parent for file in package.rglob("*.py") for parent in file.relative_to(package).parents}:
                (package / folder / "__init__.py").touch()

    def _package(self, name: str) -> griffe.Object | None:
        if name.isidentifier() and name not in self._tried:
            self._tried.add(name)
            self._mark_subpackages(name)
            try:
                self._loader.load(name, try_relative_path=False)
            except (ModuleNotFoundError, griffe.GriffeError):
                return None
        package = self._loader.modules_collection.members.get(name)
        return package if isinstance(package, griffe.Object) else None
