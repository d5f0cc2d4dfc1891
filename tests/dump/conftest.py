import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.sax.saxutils import escape

import py7zr
import pytest

ESCAPES = {'"': "&quot;", "\n": "&#xA;", "\r": "&#xD;", "\t": "&#x9;"}


class Site:
    """A small dump, written the way Stack Exchange writes them."""

    def __init__(self, folder):
        self.folder = folder
        self.tables = {"Posts": [], "Comments": [], "PostHistory": []}

    def add(self, table, **row):
        rows = self.tables.setdefault(table, [])
        rows.append({"Id": len(rows) + 1, "CreationDate": "2020-01-01T00:00:00.000", **row})

    def question(self, id, **row):
        defaults = {"Score": 1, "Title": f"Title {id}", "Body": f"<p>question {id}</p>", "OwnerUserId": 1}
        self.add("Posts", **{"Id": id, "PostTypeId": 1, **defaults, **row})

    def answer(self, id, parent, *comments, **row):
        defaults = {"Score": 1, "Body": f"<p>answer {id}</p>"}
        self.add("Posts", **{"Id": id, "PostTypeId": 2, "ParentId": parent, **defaults, **row})
        for text in comments:
            self.add("Comments", PostId=id, Score=0, Text=text)

    def event(self, post, kind, day=1, **row):
        defaults = {"CreationDate": f"2020-01-{day:02d}T00:00:00.000", "RevisionGUID": f"{post}-{day}", "UserId": 1}
        self.add("PostHistory", **{"PostId": post, "PostHistoryTypeId": kind, **defaults, **row})

    def asked(self, id, **row):
        self.question(id, **row)
        self.event(id, 1, Text=f"First title {id}")
        self.event(id, 2, Text=f"first *body*\r\n{id}")

    def xml(self, table):
        def attributes(row):
            return "".join(
                f'{name}="{escape(str(value), ESCAPES)}" ' for name, value in row.items() if value is not None
            )

        rows = "".join(f"  <row {attributes(row)}/>\r\n" for row in self.tables[table])
        return f'\ufeff<?xml version="1.0" encoding="utf-8"?>\r\n<{table.lower()}>\r\n{rows}</{table.lower()}>'.encode()

    def write(self):
        self.folder.mkdir(exist_ok=True)
        for table in self.tables:
            (self.folder / f"{table}.xml").write_bytes(self.xml(table))
        return self.folder

    def pack(self, name="example.stackexchange.com.7z", tables=None, method=py7zr.FILTER_BZIP2, **others):
        path = self.folder.parent / name
        members = {f"{table}.xml": self.xml(table) for table in sorted(self.tables if tables is None else tables)}
        with py7zr.SevenZipFile(path, "w", filters=[{"id": method}]) as archive:
            for member, content in {**others, **members}.items():
                archive.writestr(content, member)
        return path


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SOBERT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SOBERT_DUMP_MIRROR", "file:///no-downloads-in-tests")
    return tmp_path / "cache"


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site")


@pytest.fixture
def small_site(site):
    site.question(1, Tags="<python><c++>", Score=5)
    site.answer(2, 1, "first", "second", Score=3, ContentLicense="CC BY-SA 4.0", CreationDate="2021-06-01T12:30:00.250")
    site.question(3, Tags="<rust>", Score=-1, CreationDate="2022-01-01T00:00:00.000")
    site.answer(4, 3, "third", CreationDate="2022-01-02T00:00:00.000")
    site.event(1, 2, Text="question 1")
    return site


class Files(BaseHTTPRequestHandler):
    """Serves `server.files`, and cuts each transfer short at the next of `server.cuts`."""

    def do_HEAD(self):
        content = self.server.files.get(self.path)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * self.server.ranges
        if content is None or start >= len(content):
            return self.send_error(404 if content is None else 416)
        self.send_response(206 if start else 200)
        self.send_header("ETag", f'"{zlib.crc32(content)}"')
        self.send_header("Content-Length", len(content) - start)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        return start

    def do_GET(self):
        if (start := self.do_HEAD()) is not None:
            self.server.downloads.append((self.path, start))
            self.wfile.write(
                self.server.files[self.path][start:][: self.server.cuts.pop(0) if self.server.cuts else None]
            )

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.files, server.cuts, server.downloads, server.ranges = {}, [], [], True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
