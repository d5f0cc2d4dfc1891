"""`pypi:NAME[==VERSION]`: a package's docs, built from its source distribution and cached."""

import json
import logging
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from sobert.dosa.archives import unpack
from sobert.dosa.guard import ADDRESS_FILE, DEPENDENCIES
from sobert.dosa.package_index import (
    IndexUnreachableError,
    Release,
    fetch,
    find_dependency,
    find_release,
    index_url,
    parse_requirement,
)
from sobert.dosa.published import Published, documentation_url, find_published, read_metadata
from sobert.errors import InputError
from sobert.storage import cache_directory, digest, making

logger = logging.getLogger(__name__)

BUILD_VERSION = 3  # raise it when builds change, so that cached ones are made again
BUILD_SECONDS = 1800
SITE_FILE = "site.json"
DOCUMENT_SUFFIXES = (".rst", ".md", ".txt")
MAX_DEPENDENCIES = 40
MAX_DEPENDENCY_BYTES = 25 * 2**20


def build_site(text: str) -> tuple[Path, Published | None]:
    """The built docs of the package that `text` names, with the address at which they are published."""
    requirement = parse_requirement(text)
    builds = cache_directory("pypi", canonicalize_name(requirement.name), digest(index_url(), BUILD_VERSION))
    built = [
        Version(file.parent.name) for file in builds.glob(f"[0-9]*/{SITE_FILE}") if file.parent.suffix != ".partial"
    ]
    try:
        release, is_newest = find_release(requirement)
    except IndexUnreachableError:
        if not (fitting := list(requirement.specifier.filter(built))):
            raise
        logger.warning("The package index cannot be reached; using the cached docs of %s", max(fitting))
        return _open_build(builds / str(max(fitting)), requirement, is_newest=requirement.specifier == SpecifierSet())
    target = builds / str(release.version)
    with making(target) as partial:
        if partial:
            _build(release, partial)
    return _open_build(target, requirement, is_newest)


def _open_build(build: Path, requirement: Requirement, is_newest: bool) -> tuple[Path, Published | None]:
    stored = json.loads((build / SITE_FILE).read_bytes())
    if stored is None:
        logger.warning("%s does not say where its docs are published; give a base URL to link there", requirement.name)
        return build / "html", None
    published = Published(**stored)
    if not is_newest:
        published = published.at_version(build.name)
        doubt = "if the site keeps that version" if published.has_versions else "which may show a later version"
        logger.warning("Links go to %s, %s; a base URL overrides this", published.base_url, doubt)
    return build / "html", published


def _build(release: Release, out: Path) -> None:
    label = f"pypi:{release.name}=={release.version}"
    logger.info("Building the docs of %s %s from its source distribution", release.name, release.version)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch).resolve()
        fetch(release, work / "archive")
        project = unpack(work / "archive", work / "source", label)
        builder, sources = _find_sources(project, label)
        (work / "build").mkdir()
        if _reads_docstrings(sources):
            _fetch_dependencies(project, release, work / "build" / DEPENDENCIES)
        _run_builder(builder, [project, sources, out / "html", work / "build"], label)
        pages = [page.relative_to(out / "html").as_posix() for page in (out / "html").rglob("*.html")]
        address = work / "build" / ADDRESS_FILE
        published = Published(address.read_text("utf-8"), False) if address.exists() else find_published(project, pages)
        (out / SITE_FILE).write_text(json.dumps(published and vars(published)), encoding="utf-8")


def _find_sources(project: Path, label: str) -> tuple[str, Path]:
    """The builder and the folder of the project's own docs, rather than of an example's or a test's."""

    def documents(folder: Path) -> int:
        return sum(file.suffix in DOCUMENT_SUFFIXES for file in folder.rglob("*"))

    def rank(folder: Path) -> tuple[bool, bool, int]:
        parts = folder.relative_to(project).parts
        return bool(parts) and parts[0].lower().startswith("doc"), (folder / "conf.py").is_file(), documents(folder)

    candidates = {file.parent for name in ("conf.py", "index.rst") for file in project.rglob(name)}
    # A conf.py with no documents beside it is the package's own code.
    folders = [folder for folder in sorted(candidates) if any(folder.glob("*.rst")) or any(folder.glob("index.*"))]
    sphinx = max(folders, key=rank, default=None)
    if not (sphinx and all(rank(sphinx)[:2])):
        for settings in (
            file for depth in ("", "doc*/", "doc*/en/") for file in sorted(project.glob(f"{depth}mkdocs.y*ml"))
        ):
            if any(settings.parent.glob("*/**/*.md")):
                return "mkdocs_build", settings.parent
        if (project / "docs" / "index.md").is_file() and not sphinx:  # MkDocs' layout, without its settings
            return "mkdocs_build", project
    if sphinx is None:
        remedy = documentation_url(project) or "its site's URL or folder"
        raise InputError(f"{label}: its source distribution ships no Sphinx or MkDocs docs; give {remedy} instead")
    return "sphinx_build", sphinx


def _reads_docstrings(sources: Path) -> bool:
    documents = (file for file in sources.rglob("*") if file.suffix in DOCUMENT_SUFFIXES and file.is_file())
    return any(re.search(rb"(?m)(\.\. +|\{)auto[a-z]+(::|\})|^ *::: ", file.read_bytes()) for file in documents)


def _fetch_dependencies(project: Path, user: Release, folder: Path) -> None:
    """The source of the packages that `project` requires, for the members that its classes inherit from them."""
    folder.mkdir()
    for number, requirement in enumerate(islice(_requirements(project), MAX_DEPENDENCIES)):
        try:
            if release := find_dependency(requirement, user):
                fetch(release, folder / "archive", MAX_DEPENDENCY_BYTES)
                unpack(folder / "archive", folder / str(number), f"pypi:{release.name}", (".py", ".pyi"))
        except IndexUnreachableError:
            raise  # or the cache would keep a build that lacks entries
        except InputError as error:
            logger.info("Members inherited from %s are left out (%s)", requirement.name, str(error).partition(";")[0])


def _requirements(project: Path) -> Iterator[Requirement]:
    lines = read_metadata(project).get_all("Requires-Dist", [])
    # Older setuptools writes them only here, with the extras after them in sections.
    for file in [] if lines else islice(project.rglob("*.egg-info/requires.txt"), 1):
        lines = f"\n{file.read_text('utf-8', 'replace')}".partition("\n[")[0].splitlines()
    for line in lines:
        with suppress(InvalidRequirement, UndefinedComparison, UndefinedEnvironmentName):
            requirement = Requirement(line)
            if not requirement.url and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
                yield requirement


def _run_builder(builder: str, folders: list[Path], label: str) -> None:
    # -P and a working folder with no modules keep the package's own off sys.path.
    command = [
        sys.executable,
        "-P",
        "-B",
        "-m",
        f"sobert.dosa.{builder}",
        *(str(folder.resolve()) for folder in folders),
    ]
    paths = filter(None, [str(Path(__file__).resolve().parents[2]), os.environ.get("PYTHONPATH")])
    environment = {**os.environ, "DOCUTILSCONFIG": "", "PYTHONUTF8": "1", "PYTHONPATH": os.pathsep.join(paths)}
    try:
        result = subprocess.run(
            command,
            cwd=folders[-1],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=BUILD_SECONDS,
        )
        failure = (
            result.returncode and (result.stderr.decode(errors="replace").strip() or "no message").splitlines()[-1]
        )
    except subprocess.TimeoutExpired:
        failure = f"it took over {BUILD_SECONDS // 60} minutes"
    if failure:
        raise InputError(f"{label}: its docs do not build without its code ({failure}); give a built site instead")
