"""What a source of docs is, and where its pages lie on this machine."""

import os
import re
import shutil
import tarfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from sobert.dosa.archives import top_folder, unpack
from sobert.dosa.page import GENERATED_PAGE
from sobert.dosa.published import Published
from sobert.download import download, without_login
from sobert.errors import InputError
from sobert.storage import cache_directory, digest, file_identity, making

SOURCES = "give a built Sphinx or MkDocs site as a folder, a zip or tar, or a URL, or give pypi:NAME"
ARCHIVE_URL = re.compile(r"[^?#]*(\.(zip|tar|tgz|tar\.(gz|bz2|xz))|/htmlzip/?)([?#].*)?", re.IGNORECASE)
# Files at the top of a Sphinx and of a MkDocs build.
SITE_MARKERS = ("objects.inv", "sitemap.xml*")


@dataclass(frozen=True)
class Site:
    #: For messages.
    name: str
    #: The same whenever this source is opened, even after it has changed.
    key: str
    #: Each page's path under the site's root, and its file.
    pages: dict[str, Path]
    #: Where a browser on this machine can open the pages.
    folder: Path | None = None
    published: Published | None = None

    def remedy(self) -> str:
        """What to do about a site with no pages."""
        for settings, command in (("conf.py", "sphinx-build"), ("mkdocs.y*ml", "mkdocs build")):
            if self.folder and any([*self.folder.glob(settings), *self.folder.glob(f"*/{settings}")]):
                return f"build its sources with {command} first"
        return SOURCES


def open_site(source: str | Path, root: str = "") -> Site:
    """Download, unpack or build whatever is needed. A crawl stays inside `root`."""
    name = str(source)
    if name.lower().startswith("pypi:"):
        from sobert.dosa.pypi import build_site

        folder, published = build_site(name[len("pypi:") :])
        return Site(name, str(folder), _list_pages(folder), folder, published)
    if re.match(r"https?://", name, re.IGNORECASE):
        if ARCHIVE_URL.fullmatch(name):
            if name != without_login(name):
                raise InputError(
                    f"{without_login(name)}: an archive's URL takes no login; download it, and give the file"
                )
            return _open_archive(
                download(name, cache_directory("docs", "downloads", digest(name)) / "site", refresh=True), name
            )
        from sobert.dosa.crawl import crawl

        base_url, pages = crawl(name, root)
        return Site(without_login(name), base_url, pages, published=Published(base_url, directory_urls=False))
    path = Path(source).expanduser().resolve()
    if path.is_file() and path.name != "index.html":
        return _open_archive(path, name)
    if not name or not path.exists():
        raise InputError(f"{name}: no such folder or file; {SOURCES}")
    folder = _find_top(path.parent if path.is_file() else path, name)
    return Site(name, str(folder), _list_pages(folder), folder)


def _open_archive(archive: Path, name: str) -> Site:
    try:
        is_archive = zipfile.is_zipfile(archive) or tarfile.is_tarfile(archive)
    except EOFError:
        is_archive = False
    if not is_archive:
        raise InputError(f"{name}: not a folder, nor a whole zip or tar; {SOURCES}")
    entry = cache_directory("docs", "archives", digest(str(archive))) / digest(file_identity(archive))
    with making(entry) as partial:
        if partial:
            unpack(archive, partial, name)
            for earlier in entry.parent.iterdir():
                if earlier.is_dir() and not earlier.suffix:
                    shutil.rmtree(earlier, ignore_errors=True)
    folder = entry
    while (inner := top_folder(folder)) != folder:
        folder = inner
    folder = _find_top(folder, name)
    return Site(name, str(archive), _list_pages(folder), folder)


def _find_top(folder: Path, name: str) -> Path:
    """The folder itself, or the one site inside it, as in a project's `site/` or `docs/_build/html/`."""
    index = folder / "index.html"
    # Where a site keeps several versions, the index only redirects to one.
    has_home = index.is_file() and not re.search(rb"(?i)http-equiv=.?refresh", index.read_bytes())
    if has_home or (folder / SITE_MARKERS[0]).exists():
        return folder
    for depth in (1, 2, 3):
        markers = (marker for file in SITE_MARKERS for marker in folder.glob("*/" * depth + file))
        sites = sorted({marker.parent.resolve() for marker in markers if any(marker.parent.glob("*.html"))})
        if len(sites) > 1:
            raise InputError(f"{name}: holds {len(sites)} sites; give one of them, such as {sites[0]}")
        if sites:
            return sites[0]
    return folder


def _list_pages(folder: Path) -> dict[str, Path]:
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names if name.endswith(".html"))
    paths = {file.relative_to(folder).as_posix(): file for file in files if file.is_file()}
    return {path: paths[path] for path in sorted(paths) if not GENERATED_PAGE.search(path)}
