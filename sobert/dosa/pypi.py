"""`pypi:NAME[==VERSION]`: a package's docs, built from its source distribution and cached."""

import json
import logging
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from sobert.dosa.package_index import (
    IndexUnreachableError,
    Release,
    fetch,
    find_release,
    index_url,
    parse_requirement,
    unpack,
)
from sobert.dosa.published import Published, find_published
from sobert.errors import InputError
from sobert.storage import atomic_directory, cache_directory, digest

logger = logging.getLogger(__name__)

BUILD_VERSION = 1  # raise it when builds change, so that cached ones are made again
BUILD_SECONDS = 1800
SITE_FILE = "site.json"


@dataclass(frozen=True)
class Site:
    folder: Path
    base_url: str | None
    directory_urls: bool


def build_site(text: str) -> Site:
    """The built docs of the package that `text` names, with the address at which they are published."""
    requirement = parse_requirement(text)
    builds = cache_directory("pypi", canonicalize_name(requirement.name), digest(index_url(), BUILD_VERSION))
    built = [Version(file.parent.name) for file in builds.glob(f"[0-9]*/{SITE_FILE}")]
    try:
        release, is_newest = find_release(requirement)
    except IndexUnreachableError:
        if not (fitting := list(requirement.specifier.filter(built))):
            raise
        logger.warning("The package index cannot be reached; using the cached docs of %s", max(fitting))
        return _open_build(builds / str(max(fitting)), requirement, is_newest=requirement.specifier == SpecifierSet())
    target = builds / str(release.version)
    with FileLock(builds / "lock"):
        if not (target / SITE_FILE).exists():
            _build(release, target)
    return _open_build(target, requirement, is_newest)


def _open_build(build: Path, requirement: Requirement, is_newest: bool) -> Site:
    stored = json.loads((build / SITE_FILE).read_bytes())
    if stored is None:
        logger.warning("%s does not say where its docs are published; give a base URL to link there", requirement.name)
        return Site(build / "html", None, False)
    published = Published(**stored)
    if not is_newest:
        published = published.at_version(build.name)
        doubt = "if the site keeps that version" if published.has_versions else "which may show a later version"
        logger.warning("Links go to %s, %s; a base URL overrides this", published.base_url, doubt)
    return Site(build / "html", published.base_url, published.directory_urls)


def _build(release: Release, target: Path) -> None:
    label = f"pypi:{release.name}=={release.version}"
    logger.info("Building the docs of %s %s from its source distribution", release.name, release.version)
    with tempfile.TemporaryDirectory() as scratch, atomic_directory(target, marker=SITE_FILE) as partial:
        work = Path(scratch).resolve()
        fetch(release, work / "archive")
        project = unpack(work / "archive", work / "source", label)
        sources = _find_sources(project, label)
        _run_sphinx(project, sources, partial / "html", work / "build", label)
        pages = [page.relative_to(partial / "html").as_posix() for page in (partial / "html").rglob("*.html")]
        published = find_published(project, pages)
        (partial / SITE_FILE).write_text(json.dumps(published and vars(published)), encoding="utf-8")


def _find_sources(project: Path, label: str) -> Path:
    """The folder of the project's own Sphinx sources, rather than of an example's or a test's."""

    def documents(folder: Path) -> int:
        return sum(file.suffix in (".rst", ".md", ".txt") for file in folder.rglob("*"))

    def rank(folder: Path) -> tuple[bool, bool, int]:
        parts = folder.relative_to(project).parts
        return bool(parts) and parts[0].lower().startswith("doc"), (folder / "conf.py").is_file(), documents(folder)

    candidates = {file.parent for name in ("conf.py", "index.rst") for file in project.rglob(name)}
    # A conf.py with no documents beside it is the package's own code.
    folders = [folder for folder in sorted(candidates) if any(folder.glob("*.rst")) or any(folder.glob("index.*"))]
    if not folders:
        raise InputError(f"{label}: its source distribution ships no Sphinx docs; give a built site's folder instead")
    return max(folders, key=rank)


def _run_sphinx(project: Path, sources: Path, out: Path, work: Path, label: str) -> None:
    # -P and an empty working folder keep the package's modules off sys.path.
    work.mkdir()
    script = Path(__file__).with_name("sphinx_build.py")
    command = [sys.executable, "-P", "-B", str(script), str(project), str(sources), str(out), str(work)]
    environment = {**os.environ, "DOCUTILSCONFIG": "", "PYTHONUTF8": "1"}
    try:
        result = subprocess.run(
            command, cwd=work, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=BUILD_SECONDS
        )
        failure = (
            result.returncode and (result.stderr.decode(errors="replace").strip() or "no message").splitlines()[-1]
        )
    except subprocess.TimeoutExpired:
        failure = f"it took over {BUILD_SECONDS // 60} minutes"
    if failure:
        raise InputError(f"{label}: its docs do not build without its code ({failure}); give a built site instead")
