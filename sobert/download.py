"""Resumable, atomic HTTP downloads."""

import http.client
import re
import urllib.error
import urllib.request
from pathlib import Path

from filelock import FileLock
from tqdm.auto import tqdm

from sobert.errors import InputError

TIMEOUT_SECONDS = 60
ATTEMPTS = 3  # in a row without getting further


def download(url: str, target: Path, *, refresh: bool = False) -> Path:
    """Fetch `url` to `target`, unless that exists. A broken transfer goes on from where it stopped.

    With `refresh`, an existing file is fetched again if the server can be reached and says that it has changed.
    """
    if not url.lower().startswith(("http://", "https://")):
        raise InputError(f"{url}: only http and https URLs can be downloaded; give a local file as a path")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(target.name + ".part")
    version = target.with_name(target.name + ".version")
    with FileLock(target.with_name(target.name + ".lock")):
        if refresh and target.exists() and version.exists() and _has_changed(url, version.read_text()):
            target.unlink()
        failures = furthest = 0
        while not target.exists():
            try:
                _fetch_rest(url, partial, version)
            except (OSError, http.client.HTTPException) as error:
                if isinstance(error, urllib.error.HTTPError) and error.code < 500:
                    raise InputError(f"{url}: the server answered {error.code}; check the address") from None
                received = _size(partial)
                failures = 0 if received > furthest else failures + 1
                furthest = max(furthest, received)
                if failures == ATTEMPTS:
                    raise InputError(
                        f"{url}: the download stopped at byte {received:,} ({getattr(error, 'reason', error)}); "
                        "check the connection and run again to resume"
                    ) from None
            else:
                partial.replace(target)
    return target


def without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url, count=1)


def _has_changed(url: str, version: str) -> bool:
    try:
        with _open(url, {}, "HEAD") as response:
            return _version(response) not in ("", version)
    except (OSError, http.client.HTTPException):
        return False


def _open(url: str, headers: dict[str, str], method: str = "GET") -> http.client.HTTPResponse:
    request = urllib.request.Request(url, headers={"User-Agent": "sobert", **headers}, method=method)
    response: http.client.HTTPResponse = urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
    return response


def _version(response: http.client.HTTPResponse) -> str:
    stamp = f"{response.headers.get('Last-Modified', '')} {response.headers.get('ETag', '')}"
    size = response.headers.get("Content-Range", "").rpartition("/")[2] or response.headers.get("Content-Length", "")
    return f"{stamp} {size}".strip()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _fetch_rest(url: str, partial: Path, version: Path) -> None:
    # Asking for the last byte again keeps the range valid even if the part is already whole.
    start = max(_size(partial) - 1, 0) if version.exists() else 0
    try:
        response = _open(url, {"Range": f"bytes={start}-"} if start else {})
    except urllib.error.HTTPError as error:
        if error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE or not start:
            raise
        response = _open(url, {})
    if response.status == http.HTTPStatus.PARTIAL_CONTENT and start and _version(response) != version.read_text():
        response.close()  # the file has changed, and halves of two versions must not be joined
        response = _open(url, {})
    with response:
        if response.status != http.HTTPStatus.PARTIAL_CONTENT:
            start = 0
            partial.write_bytes(b"")
            version.write_text(_version(response))
        total = None if response.length is None else start + response.length
        progress = tqdm(desc=f"Downloading {partial.stem}", initial=start, total=total, unit="B", unit_scale=True)
        with partial.open("r+b") as file, progress:
            file.seek(start)
            while block := response.read1(1 << 20):
                progress.update(file.write(block))
    if total is not None and _size(partial) != total:
        raise ConnectionError("the connection closed early")
