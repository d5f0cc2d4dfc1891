"""Where a project publishes its docs, judged from its source distribution or from the built pages."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

CODE_HOSTS = re.compile(
    r"https?://(www\.)?(github\.com|gitlab\.com|bitbucket\.org|codeberg\.org|pypi\.(python\.)?org)/"
)
READ_THE_DOCS = re.compile(r"https?://[\w-]+\.(readthedocs|rtfd)\.(io|org)/$")
VERSION_SLOT = re.compile(r"(?<=/)(stable|latest|dev|main|master|v?\d+(\.(\d+|x))+)/$")
URL = re.compile(r"https?://[\w.:-]+/[\w./~-]*")
TEXT_SUFFIXES = {"", ".md", ".rst", ".txt", ".py", ".toml", ".cfg"}


@dataclass(frozen=True)
class Published:
    base_url: str
    directory_urls: bool

    @property
    def has_versions(self) -> bool:
        return bool(VERSION_SLOT.search(self.base_url))

    def at_version(self, version: str) -> "Published":
        """The same site at `version`, written as the site's own address writes it: 1.2.3, v1.2.3, 1.2 or 1.2.x."""
        slot = VERSION_SLOT.search(self.base_url)
        if not slot:
            return self
        if slot[2]:
            shape = slot[1].removeprefix("v").split(".")
            parts = ["x" if old == "x" else new for old, new in zip(shape, [*version.split("."), "0"], strict=False)]
            version = "v" * slot[1].startswith("v") + ".".join(parts)
        return Published(f"{self.base_url[: slot.start()]}{version}/", self.directory_urls)


def from_canonical_urls(urls: Mapping[str, str]) -> Published | None:
    """The address under which most pages say that they lie. `urls` has each page's `<link rel="canonical">`."""
    votes: Counter[str] = Counter()
    directory_urls = False
    for page, url in urls.items():
        folder, whole = re.sub(r"(^|(?<=/))index\.html$", "", page), unquote(url)
        forms = (page, folder, re.sub(r"\.html$", "/", folder))
        form = next((form for form in forms if whole.endswith(f"/{form}")), None)
        if form is not None and re.match(r"https?://\w", url):
            votes[quote(whole.removesuffix(form), safe=":/~")] += 1
            directory_urls |= form not in (page, folder)
    return next(
        (Published(base, directory_urls) for base, count in votes.most_common(1) if count > len(urls) / 2), None
    )


def find_published(project: Path, pages: Collection[str]) -> Published | None:
    """The metadata names the site. The project's own links to `pages` show their folder and their form."""
    documentation, others = _metadata_urls(project)
    sites = [documentation] if documentation else others
    stems = {re.sub(r"(/index)?\.html$", "", page) for page in pages}
    # The links may lie beside the named address, under another version.
    scopes = tuple(VERSION_SLOT.sub("", site).partition("://")[2] for site in sites)
    votes: Counter[Published] = Counter()
    for url in sorted({url for url in _urls_in(project) if url.partition("://")[2].startswith(scopes)}):
        stem = re.sub(r"(/index)?\.html$|/$", "", url)
        cuts = (cut.end() for cut in list(re.finditer("/", stem))[2:])
        if cut := next((cut for cut in cuts if stem[cut:] in stems), None):
            votes[Published(stem[:cut], not url.endswith(".html"))] += 1
    if votes:
        best = max(votes, key=lambda site: (votes[site], site.base_url.startswith("https")))
        named_version = documentation and VERSION_SLOT.search(documentation)
        return Published(documentation, best.directory_urls) if documentation and named_version else best
    site = documentation or next((url for url in others if READ_THE_DOCS.match(url)), None)
    if site is None:
        return None
    settings = "".join(file.read_text("utf-8", "replace") for file in project.glob(".readthedocs.y*ml"))
    directory_urls = bool(re.search(r"builder:\s*[\"']?(dirhtml|htmldir)", settings))
    return Published(site + "en/latest/" * bool(READ_THE_DOCS.match(site)), directory_urls)


def documentation_url(project: Path) -> str | None:
    return _metadata_urls(project)[0]


def read_metadata(project: Path) -> Message:
    file = project / "PKG-INFO"
    return HeaderParser().parsestr(file.read_text("utf-8", "replace") if file.is_file() else "")


def _metadata_urls(project: Path) -> tuple[str | None, list[str]]:
    """The address labelled as documentation, and all the addresses, each as a folder."""
    metadata = read_metadata(project)
    named = [entry.partition(",")[::2] for entry in metadata.get_all("Project-URL", [])]
    named += [("home", url) for url in metadata.get_all("Home-page", [])]
    urls = {}
    for label, address in named:
        if found := URL.match(re.sub(r"[#?].*", "", address.strip()) + "/"):
            url = re.sub(r"[^/]+\.html$", "", found[0].rstrip("/")).rstrip("/") + "/"
            if urlsplit(url).netloc and not CODE_HOSTS.match(url):
                urls[label.strip().lower()] = url
    return next((url for label, url in urls.items() if label.startswith("doc")), None), list(urls.values())


def _urls_in(project: Path) -> Iterator[str]:
    for file in project.rglob("*"):
        if file.suffix in TEXT_SUFFIXES and file.is_file():
            yield from (url.rstrip(".") for url in URL.findall(file.read_text("utf-8", "replace")))
