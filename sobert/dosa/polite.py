"""Requests to one web site: one at a time, spaced, and only where its robots.txt allows."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urljoin, urlsplit

import requests
import urllib3
from protego import Protego

from sobert import __version__
from sobert.errors import InputError, first_line

AGENT = "sobert"
PAUSE_SECONDS = 0.1
TIMEOUT_SECONDS = 30
MAX_WAIT_SECONDS = 60
MAX_PAGE_BYTES = 32 * 2**20
ATTEMPTS = 3
MAX_REDIRECTS = 5
INSTEAD = "give a copy of the docs as a folder or an archive"


class SiteUnreachableError(InputError):
    """The server gave no usable answer, so an earlier copy is the best there is."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    #: Empty unless the answer is 200, and of a type that was asked for.
    body: bytes

    @property
    def location(self) -> str | None:
        return self.headers.get("Location") if 300 <= self.status < 400 else None


def same_site(one: str, other: str) -> bool:
    """Whether two URLs differ in their origin by `www.` or TLS at most."""
    hosts = {re.match(r"(?i)(https?://(www\.)?)?([^/?#]*)", url)[3].lower() for url in (one, other)}  # type: ignore[index]
    return len(hosts) == 1


class _Session(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """The caller follows redirects, since each step must be allowed."""


class PoliteClient:
    def __init__(self, login: tuple[str, str] | None = None) -> None:
        self.session = _Session()
        self.session.headers["User-Agent"] = f"{AGENT}/{__version__}"
        self.session.auth = login
        self._rules: dict[str, Protego] = {}
        self._pause = PAUSE_SECONDS
        self._free_at = 0.0

    def allows(self, url: str) -> bool:
        robots = urljoin(url, "/robots.txt")
        if robots not in self._rules:
            rules = self._rules[robots] = self._read_rules(robots)
            rate = rules.request_rate(AGENT)
            asked = max(rules.crawl_delay(AGENT) or 0, rate.seconds / max(rate.requests, 1) if rate else 0)
            if asked > MAX_WAIT_SECONDS:
                raise InputError(f"{robots} asks for {asked:.0f} s between pages, which is too slow; {INSTEAD}")
            self._pause = max(self._pause, asked)
            self._free_at = time.monotonic() + self._pause
        return self._rules[robots].can_fetch(url, AGENT)

    def get(self, url: str, headers: Mapping[str, str] | None = None, content_type: str = "html") -> Reply:
        """One answer. A busy or failing server is asked again after the time that it names."""
        for attempt in range(1, ATTEMPTS + 1):
            time.sleep(max(self._free_at - time.monotonic(), 0))
            wait = 5 * attempt * PAUSE_SECONDS
            try:
                reply = self._request(url, headers, content_type)
            except (OSError, urllib3.exceptions.HTTPError) as error:
                if attempt == ATTEMPTS:
                    cause = first_line(error).rpartition(": ")[2].strip("'\")")
                    raise SiteUnreachableError(
                        f"{url}: cannot be fetched ({cause}); check the address and the connection, and run again"
                    ) from None
            else:
                if reply.status != HTTPStatus.TOO_MANY_REQUESTS and reply.status < 500:
                    self._free_at = time.monotonic() + self._pause
                    return reply
                wait = max(wait, _retry_after(reply))
            self._free_at = time.monotonic() + max(wait, self._pause)
            if wait > MAX_WAIT_SECONDS:
                break
        if reply.status == HTTPStatus.TOO_MANY_REQUESTS or wait > MAX_WAIT_SECONDS:
            raise SiteUnreachableError(f"{url}: the server asks for fewer requests; run again later to go on")
        return reply

    def _request(self, url: str, headers: Mapping[str, str] | None, content_type: str) -> Reply:
        deadline = time.monotonic() + 4 * TIMEOUT_SECONDS
        with self.session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            body = bytearray()
            wanted = (
                response.status_code == HTTPStatus.OK
                and content_type in response.headers.get("Content-Type", content_type).lower()
            )
            # Reading an empty answer to its end keeps the connection for the next.
            while (wanted or response.raw.length_remaining == 0) and (
                block := response.raw.read1(1 << 16, decode_content=True)
            ):
                body += block
                if len(body) > MAX_PAGE_BYTES:
                    raise InputError(f"{url}: is larger than {MAX_PAGE_BYTES:,} bytes; {INSTEAD}")
                if time.monotonic() > deadline:
                    raise SiteUnreachableError(f"{url}: is arriving too slowly; run again later to go on")
            return Reply(response.status_code, response.headers, bytes(body))

    def _read_rules(self, url: str) -> Protego:
        """As RFC 9309 has it: a missing file allows everything, and a failing one nothing."""
        for _ in range(MAX_REDIRECTS):
            reply = self.get(url, content_type="")
            if reply.status >= 500:
                raise SiteUnreachableError(f"{url}: the server answered {reply.status}; run again later")
            if not reply.location or not same_site(target := join(url, reply.location), url):
                break
            url = target
        return Protego.parse(reply.body.decode("utf-8-sig", "replace"))


def join(url: str, reference: str) -> str:
    """The absolute URL, less its query and anchor, or nothing if `reference` is malformed."""
    try:
        return urlsplit(urljoin(url, reference.strip()))._replace(query="", fragment="").geturl()
    except ValueError:
        return ""


def _retry_after(reply: Reply) -> float:
    try:
        return urllib3.Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
    except urllib3.exceptions.InvalidHeader:
        return 0
