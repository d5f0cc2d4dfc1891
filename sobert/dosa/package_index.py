"""Source distributions and wheels from a package index, through the simple repository API. None of their code runs."""

import base64
import hashlib
import http.client
import json
import os
import urllib.error
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from lxml import etree
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from sobert.dosa.archives import copy_at_most
from sobert.download import without_login
from sobert.errors import InputError, first_line

DEFAULT_INDEX = "https://pypi.org/simple/"
ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
HASHES = ("sha512", "sha384", "sha256")
TIMEOUT_SECONDS = 60


class IndexUnreachableError(InputError):
    """The index gave no answer, so an earlier build is the best there is."""


@dataclass(frozen=True)
class Release:
    name: str
    version: Version
    url: str
    hashes: dict[str, str]
    yanked: bool
    is_wheel: bool = False
    #: An ISO time, where the index gives one.
    uploaded: str = ""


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
    releases = [release for release in _list_releases(name) if not release.is_wheel]
    if not releases:
        raise InputError(f"pypi:{name} has no source distribution, so no docs; give its site's URL or folder instead")
    pinned = any(clause.operator in ("==", "===") and "*" not in clause.version for clause in requirement.specifier)
    usable = {release.version: release for release in releases if pinned or not release.yanked}
    fitting = list(requirement.specifier.filter(usable))
    if not fitting:
        newest = ", ".join(map(str, sorted({release.version for release in releases})[-3:]))
        raise InputError(f"pypi:{requirement} has no source distribution at that version; the newest are {newest}")
    chosen = max(fitting)
    return usable[chosen], not any(version > chosen and not version.is_prerelease for version in usable)


def find_dependency(requirement: Requirement, user: Release) -> Release | None:
    """A file with the code that an installation of `user` got when that was new. A pure wheel is the smallest."""
    files = [file for file in _list_releases(canonicalize_name(requirement.name)) if not file.yanked]
    fitting = set(requirement.specifier.filter({file.version for file in files}))
    return max(
        (file for file in files if file.version in fitting),
        key=lambda file: (
            not user.uploaded or file.uploaded <= user.uploaded,
            file.version,
            "-none-any.whl" in file.url,
            file.is_wheel,
            file.url,
        ),
        default=None,
    )


def fetch(release: Release, target: Path, limit: int | None = None) -> None:
    """Download `release` to `target`, and check it against the index's hash."""
    label = f"pypi:{release.name}=={release.version}"
    algorithm = next((name for name in HASHES if name in release.hashes), None)
    if algorithm is None:
        raise InputError(f"{label}: the index gives no SHA-2 hash to check it by; use an index that does")
    try:
        with _open(release.url) as response, target.open("wb") as file:
            copy_at_most(response, file, label, limit)
    except (OSError, http.client.HTTPException) as error:
        raise IndexUnreachableError(f"{label}: the download failed ({first_line(error)}); run again") from None
    with target.open("rb") as written:
        if hashlib.file_digest(written, algorithm).hexdigest() != release.hashes[algorithm].lower():
            raise InputError(f"{label}: the download does not match the index's hash; run again, or check the index")


def _list_releases(name: str) -> Iterator[Release]:
    shown = without_login(index_url())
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
        is_wheel = file["filename"].endswith(".whl")
        try:
            version = (parse_wheel_filename if is_wheel else parse_sdist_filename)(file["filename"])[1]
        except ValueError:  # an installer, an egg, or a version from before there were rules
            continue
        url, uploaded = urljoin(page, file["url"]), file.get("upload-time") or ""
        yield Release(name, version, url, file.get("hashes", {}), bool(file.get("yanked")), is_wheel, uploaded)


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


def _open(url: str) -> Any:
    """urllib trusts the system's certificates. A login in the index's URL goes to the index's host alone."""
    url, index = without_login(url), urlsplit(index_url())
    if not url.lower().startswith(("http://", "https://")):
        raise InputError(f"{url} is not an http or https address; set PIP_INDEX_URL to an index that serves those")
    request = urllib.request.Request(url, headers={"Accept": ACCEPT, "User-Agent": "sobert"})
    if index.username and urlsplit(url)[:2] == urlsplit(without_login(index_url()))[:2]:
        login = unquote(f"{index.username}:{index.password or ''}").encode()
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login).decode()}")
    return urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
