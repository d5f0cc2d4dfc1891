"""Source distributions from a package index, through the simple repository API. None of their code runs."""

import base64
import hashlib
import http.client
import json
import os
import re
import stat
import tarfile
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote, urljoin, urlsplit

from lxml import etree
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidSdistFilename, canonicalize_name, parse_sdist_filename
from packaging.version import InvalidVersion, Version

from sobert.errors import InputError, first_line

DEFAULT_INDEX = "https://pypi.org/simple/"
ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
HASHES = ("sha512", "sha384", "sha256")
TIMEOUT_SECONDS = 60
MAX_BYTES = 2**30
MAX_FILES = 200_000


class IndexUnreachableError(InputError):
    """The index gave no answer, so an earlier build is the best there is."""


@dataclass(frozen=True)
class Release:
    name: str
    version: Version
    url: str
    hashes: dict[str, str]
    yanked: bool


def parse_requirement(text: str) -> Requirement:
    remedy = "write pypi:NAME or pypi:NAME==VERSION"
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise InputError(f"pypi:{text} does not name a package; {remedy}") from None
    if requirement.url:
        raise InputError(f"pypi:{requirement.name} cannot take a URL; {remedy}")
    return requirement


def index_url() -> str:
    return (os.environ.get("PIP_INDEX_URL") or DEFAULT_INDEX).rstrip("/") + "/"


def find_release(requirement: Requirement) -> tuple[Release, bool]:
    """The newest source distribution that fits, and whether it is the newest of all."""
    name = canonicalize_name(requirement.name)
    releases = list(_list_releases(name))
    if not releases:
        raise InputError(f"pypi:{name} has no source distribution, so no docs; give a built site's folder instead")
    pinned = any(clause.operator in ("==", "===") and "*" not in clause.version for clause in requirement.specifier)
    usable = {release.version: release for release in releases if pinned or not release.yanked}
    fitting = list(requirement.specifier.filter(usable))
    if not fitting:
        newest = ", ".join(map(str, sorted({release.version for release in releases})[-3:]))
        raise InputError(f"pypi:{requirement} has no source distribution at that version; the newest are {newest}")
    chosen = max(fitting)
    return usable[chosen], not any(version > chosen and not version.is_prerelease for version in usable)


def fetch(release: Release, target: Path) -> None:
    """Download `release` to `target`, and check it against the index's hash."""
    label = f"pypi:{release.name}=={release.version}"
    algorithm = next((name for name in HASHES if name in release.hashes), None)
    if algorithm is None:
        raise InputError(f"{label}: the index gives no SHA-2 hash to check it by; use an index that does")
    try:
        with _open(release.url) as response, target.open("wb") as file:
            _copy(response, file, MAX_BYTES, label)
    except (OSError, http.client.HTTPException) as error:
        raise InputError(f"{label}: the download failed ({first_line(error)}); run again") from None
    with target.open("rb") as written:
        if hashlib.file_digest(written, algorithm).hexdigest() != release.hashes[algorithm].lower():
            raise InputError(f"{label}: the download does not match the index's hash; run again, or check the index")


def unpack(archive: Path, folder: Path, label: str) -> Path:
    """Write the archive's regular files, and no links, under `folder`. Returns the project's top folder."""
    room = MAX_BYTES
    folder.mkdir()
    try:
        for count, (name, content) in enumerate(_members(archive), 1):
            path = PurePosixPath(name.replace("\\", "/"))
            if path.is_absolute() or ".." in path.parts:
                raise InputError(f"{label}: its file {name!r} points outside the archive; do not use this package")
            if count > MAX_FILES:
                raise InputError(f"{label}: holds over {MAX_FILES:,} files; give a built site's folder instead")
            if content and ":" not in name:  # a drive or a stream on Windows
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with (folder / path).open("wb") as file:
                    room -= _copy(content, file, room, label)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError) as error:
        raise InputError(f"{label}: cannot be unpacked ({first_line(error)}); try another version") from None
    top = list(folder.iterdir())
    return top[0] if len(top) == 1 and top[0].is_dir() else folder


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            for member in tar:
                yield member.name, tar.extractfile(member) if member.isreg() else None
    else:
        with zipfile.ZipFile(archive) as bundle:
            for item in bundle.infolist():
                regular = not item.is_dir() and not stat.S_ISLNK(item.external_attr >> 16)
                yield item.filename, bundle.open(item) if regular else None


def _copy(source: IO[bytes], target: IO[bytes], room: int, label: str) -> int:
    written = 0
    while block := source.read(1 << 20):
        written += target.write(block)
        if written > room:
            raise InputError(f"{label}: is larger than {MAX_BYTES:,} bytes; give a built site's folder instead")
    return written


def _list_releases(name: str) -> Iterator[Release]:
    shown = _without_login(index_url())
    try:
        with _open(f"{index_url()}{name}/") as response:
            page, body, is_json = response.url, response.read(), "json" in response.headers.get_content_type()
        files = json.loads(body)["files"] if is_json else _html_files(body)
    except urllib.error.HTTPError as error:
        if error.code == http.HTTPStatus.NOT_FOUND:
            raise InputError(f"pypi:{name}: {shown} has no such package; check its name") from None
        raise IndexUnreachableError(f"pypi:{name}: {shown} answered {error.code}; check PIP_INDEX_URL") from None
    except (OSError, http.client.HTTPException, json.JSONDecodeError, KeyError) as error:
        remedy = "check the connection, or set PIP_INDEX_URL"
        raise IndexUnreachableError(f"pypi:{name}: cannot read {shown} ({first_line(error)}); {remedy}") from None
    for file in files:
        try:
            _, version = parse_sdist_filename(file["filename"])
        except (InvalidSdistFilename, InvalidVersion):
            continue
        yield Release(name, version, urljoin(page, file["url"]), file.get("hashes", {}), bool(file.get("yanked")))


def _html_files(body: bytes) -> list[dict[str, Any]]:
    page = etree.HTML(body)
    files = []
    for anchor in [] if page is None else page.iterfind(".//a[@href]"):
        url, _, fragment = anchor.get("href").partition("#")
        algorithm, _, value = fragment.partition("=")
        filename = unquote(urlsplit(url).path.rpartition("/")[2])
        files.append(
            {"filename": filename, "url": url, "hashes": {algorithm: value}, "yanked": "data-yanked" in anchor.attrib}
        )
    return files


def _without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url, count=1)


def _open(url: str) -> Any:
    """urllib trusts the system's certificates. A login in the index's URL goes to the index's host alone."""
    url, index = _without_login(url), urlsplit(index_url())
    if not url.lower().startswith(("http://", "https://")):
        raise InputError(f"{url} is not an http or https address; set PIP_INDEX_URL to an index that serves those")
    request = urllib.request.Request(url, headers={"Accept": ACCEPT, "User-Agent": "sobert"})
    if index.username and urlsplit(url)[:2] == urlsplit(_without_login(index_url()))[:2]:
        login = unquote(f"{index.username}:{index.password or ''}").encode()
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login).decode()}")
    return urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
