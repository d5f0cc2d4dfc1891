import os
import shutil
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

import pytest

from sobert.dosa import Docs, crawl, polite
from sobert.errors import InputError


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder. `server.answer(path)` may give (status, headers, body) instead."""

    def do_GET(self):
        self.server.log.append((self.path, time.monotonic(), self.headers))
        if answer := self.server.answer(self.path):
            status, headers, body = answer
            self.send_response(status)
            for name, value in {"Content-Type": "text/html", "Content-Length": len(body.encode()), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())
        else:
            super().do_GET()

    def log_request(self, code="-", size="-"):
        self.server.statuses.append(int(code))

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=folder))
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.log, self.statuses, self.answer = [], [], {}.get
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def paths(self):
        return [path for path, *_ in self.log]

    def stop(self):
        self.shutdown()
        self.server_close()


@pytest.fixture
def server(site, tmp_path, monkeypatch):
    """The small site at /site/."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SOBERT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(polite, "PAUSE_SECONDS", 0.001)
    for page in site.rglob("*.html"):
        os.utime(page, (1e9, 1e9))
    server = Server(site.parent)
    yield server
    server.stop()


@pytest.fixture
def other(tmp_path):
    server = Server(tmp_path)
    yield server
    server.stop()


def add_links(site, *links):
    home = site / "index.html"
    home.write_text(home.read_text() + "<nav>" + "".join(f'<a href="{link}">link</a>' for link in links))


@pytest.mark.parametrize("start", ["/site/", "/site", "/site/index.html?x=1#top", "/latest", "/moved.html"])
def test_a_crawl_gives_the_tree_of_the_folder(server, docs, start):
    server.answer = {
        "/latest": (302, {"Location": "/site/"}, ""),
        "/moved.html": (200, {}, '<meta http-equiv="Refresh" content="0; URL=site/">'),
    }.get
    crawled = Docs.load(server.url + start)
    assert crawled.nodes == docs.nodes
    assert crawled.url(docs.find("guide/tea.html#green")) == f"{server.url}/site/guide/tea.html#green"
    assert len(server.paths) == len(set(server.paths))


def test_a_crawl_stays_on_the_documents_under_its_address(server, other, site, docs):
    outside = ["../secret.html", "/secret.html", "%2e%2e/secret.html", "..%5csecret.html", f"{other.url}/site/"]
    no_documents = ["api.html?page=2", "logo.png", "genindex.html", "_modules/kettle.html", "http://[", "mailto:a@b"]
    add_links(site, *outside, *no_documents, "away.html", "up.html", "gone.html")
    server.answer = {
        "/site/away.html": (302, {"Location": f"{other.url}/site/"}, ""),
        "/site/up.html": (302, {"Location": "/secret.html"}, ""),
    }.get
    assert [node.link for node in Docs.load(f"{server.url}/site/")] == [node.link for node in docs]
    pages = {f"/site/{node.page}" for node in docs} - {"/site/index.html"}
    assert set(server.paths) - pages == {"/robots.txt", "/site/", "/site/away.html", "/site/up.html", "/site/gone.html"}
    with pytest.raises(InputError, match="redirects to another site"):
        Docs.load(f"{server.url}/site/away.html")
    assert not other.log


def test_a_host_that_hides_the_html_suffix(server, site, docs):
    def answer(path):
        if path.endswith(".html"):
            return 308, {"Location": path.removesuffix(".html").removesuffix("index")}, ""
        page = site.parent / f"{path[1:]}.html"
        return (200, {}, page.read_text("utf-8")) if page.is_file() else None

    server.answer = answer
    assert [node.link for node in Docs.load(f"{server.url}/site/")] == [node.link for node in docs]


def test_a_root_narrows_the_crawl(server, site):
    assert Docs.load(f"{server.url}/site/", root="guide").nodes == Docs.load(site, root="guide").nodes
    assert "/site/api.html" not in server.paths


def test_robots_txt_is_obeyed(server, tmp_path):
    (tmp_path / "robots.txt").write_text(
        "\ufeffUser-agent: sobert\nDisallow: /*/care.html$\nCrawl-delay: 0.05\n", "utf-8"
    )
    docs = Docs.load(f"{server.url}/site/")
    assert docs.find("guide/care.html") is None and docs.find("guide/tea.html") is not None
    assert "/site/guide/care.html" not in server.paths
    assert min(later[1] - earlier[1] for earlier, later in pairwise(server.log)) >= 0.05
    assert all(headers["User-Agent"].startswith("sobert/") for *_, headers in server.log)


@pytest.mark.parametrize(
    ("path", "answer", "message"),
    [
        ("/robots.txt", (200, {}, "User-agent: *\nDisallow: /"), "robots.txt does not allow"),
        ("/robots.txt", (200, {}, "User-agent: *\nCrawl-delay: 3600"), "too slow"),
        ("/robots.txt", (503, {}, ""), "answered 503"),
        ("/site/", (404, {}, ""), "answered 404"),
        ("/site/", (200, {"Content-Type": "application/pdf"}, "%PDF"), "no HTML page"),
        ("/site/", (302, {"Location": "/site/"}, ""), "without end"),
        ("/site/", (429, {"Retry-After": "86400"}, ""), "fewer requests"),
        ("/site/", (200, {}, "x" * 20_000), "larger than 10,000 bytes"),
        ("/site/", (200, {}, "<p>A shop."), "holds no documentation"),
    ],
)
def test_a_site_that_cannot_be_read_names_the_cause(server, monkeypatch, path, answer, message):
    monkeypatch.setattr(polite, "MAX_PAGE_BYTES", 10_000)
    server.answer = {path: answer}.get
    with pytest.raises(InputError, match=message):
        Docs.load(f"{server.url}/site/")
    assert set(server.paths) <= {"/robots.txt", path}


def test_an_endless_site_is_cut_off(server, monkeypatch):
    def endless(*links):
        return lambda path: (200, {}, f"<h1 id=t>T</h1><p>{path}{''.join(f'<a href={link}></a>' for link in links)}")

    monkeypatch.setattr(crawl, "MAX_DEPTH", 5)
    server.answer = endless("a/")
    assert len(Docs.load(f"{server.url}/chain/")) == 6
    monkeypatch.setattr(crawl, "MAX_PAGES", 20)
    server.answer = endless("a/", "b/", "c/")
    with pytest.raises(InputError, match="over 20 pages"):
        Docs.load(f"{server.url}/tree/")
    server.answer = lambda path: (200, {}, "<h1 id=t>T</h1><p>The same everywhere.<a href=a/></a><a href=b/></a>")
    assert len(Docs.load(f"{server.url}/same/")) == 1


def test_only_changed_pages_are_fetched_again(server, site, caplog):
    first = Docs.load(f"{server.url}/site/")
    server.statuses.clear()
    assert Docs.load(f"{server.url}/site/").fingerprint == first.fingerprint
    assert 200 not in server.statuses

    for word, changed in [("leak", "drip"), ("drip", "hole")]:  # twice within a second
        page = site / "changes.html"
        page.write_text(page.read_text().replace(word, changed))
        docs = Docs.load(f"{server.url}/site/")
        assert docs.nodes[docs.find("changes.html#version-2")].blocks == [f"Fixed a {changed}."]
    page.unlink()
    docs = Docs.load(f"{server.url}/site/")
    assert docs.find("changes.html") is None

    server.stop()
    assert Docs.load(f"{server.url}/site/").nodes == docs.nodes
    assert "Using the cached copy" in caplog.text
    with pytest.raises(InputError, match="cannot be fetched"):
        Docs.load(f"{server.url}/site/guide/")


def test_a_page_that_the_server_calls_fresh_is_not_asked_for(server):
    server.answer = {"/one/": (200, {"Cache-Control": "max-age=600"}, "<h1 id=t>T</h1><p>Text.")}.get
    assert Docs.load(f"{server.url}/one/").nodes == Docs.load(f"{server.url}/one/").nodes
    assert server.paths == ["/robots.txt", "/one/"]


def test_a_busy_server_is_asked_again_and_a_failing_page_is_named(server, caplog):
    def answer(path):
        busy = path == "/site/api.html" and server.paths.count(path) == 1
        return (429, {"Retry-After": "1"}, "") if busy else (500, {}, "") if "care" in path else None

    server.answer = answer
    docs = Docs.load(f"{server.url}/site/")
    first, second = (moment for path, moment, _ in server.log if path == "/site/api.html")
    assert second - first >= 1
    assert docs.find("api.html") is not None
    assert "guide/care.html" in caplog.text


def test_a_login_is_sent_and_never_kept(server, tmp_path):
    docs = Docs.load(server.url.replace("//", "//me:hunter2@") + "/site/")
    assert {headers["Authorization"] for *_, headers in server.log} == {"Basic bWU6aHVudGVyMg=="}
    assert docs.base_url == f"{server.url}/site/"
    assert not [file for file in (tmp_path / "cache").rglob("*.json") if "hunter2" in file.read_text()]


def test_an_archive_at_a_url(server, site, docs):
    shutil.make_archive(site, "zip", site)
    assert Docs.load(f"{server.url}/site.zip").nodes == docs.nodes
