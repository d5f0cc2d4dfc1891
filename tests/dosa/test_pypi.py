import hashlib
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from sobert.dosa import Docs, archives, package_index
from sobert.dosa.published import Published, find_published
from sobert.errors import InputError

PROJECT = Path(__file__).parent / "project"
PACKAGE = {
    "PKG-INFO": "Name: kettle\nProject-URL: Documentation, https://k.example/\n",
    "README.md": "See https://k.example/en/stable/tea/.",
    "NOTES.rst": "Included from the package.\n",
    "docs/conf.py": "extensions = ['not_installed']\n",
    "docs/index.rst": "Kettle\n======\n\nHot drinks.\n\n.. toctree::\n   :hidden:\n\n   tea\n   care\n",
    "docs/tea.rst": """Tea
===

.. image:: badge.png
   :target: https://k.example/

.. include:: ../NOTES.rst

.. tabs::

   .. tab:: Green
      :sync: green

      See :issue:`the report <12>`.
""",
    "docs/care.md": "# Care\n\n## Descaling\n\nUse vinegar.\n",
}


class Index(ThreadingHTTPServer):
    """A package index on the loopback interface."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.listing, self.requests, self.logins, self.as_json = {}, [], [], [], True

    def publish_wheel(self, version, files, uploaded="2020"):
        """A release of `stove`, which kettle requires."""
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as wheel:
            for name, text in {**files, f"stove-{version}.dist-info/METADATA": ""}.items():
                wheel.writestr(name, text)
        name = f"stove-{version}-py3-none-any.whl"
        self.files[f"/files/{name}"] = archive.getvalue()
        hashes = {"sha256": hashlib.sha256(archive.getvalue()).hexdigest()}
        listing = json.loads(self.files.get("/simple/stove/", '{"files": []}'))
        listing["files"].append({"filename": name, "url": f"/files/{name}", "hashes": hashes, "upload-time": uploaded})
        self.files["/simple/stove/"] = json.dumps(listing).encode()

    def publish(self, version, files, links=(), yanked=False):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tar:
            for name, text in files.items():
                member = tarfile.TarInfo(f"kettle-{version}/{name}")
                member.size = len(text.encode())
                tar.addfile(member, io.BytesIO(text.encode()))
            for name, kind, target in links:
                member = tarfile.TarInfo(f"kettle-{version}/{name}")
                member.type, member.linkname = kind, str(target)
                tar.addfile(member)
        name = f"kettle-{version}.tar.gz"
        self.files[f"/files/{name}"] = archive.getvalue()
        hashes = {"sha256": hashlib.sha256(archive.getvalue()).hexdigest()}
        self.listing.append({"filename": name, "url": f"../../files/{name}", "hashes": hashes, "yanked": yanked})

    def page(self):
        if self.as_json:
            return json.dumps({"files": self.listing}).encode()
        anchors = (
            f'<a href="{file["url"]}#sha256={file["hashes"]["sha256"]}" {"data-yanked" * file["yanked"]}>file</a>'
            for file in self.listing
        )
        return "".join(anchors).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.logins.append(self.headers["Authorization"])
        body = self.server.page() if self.path == "/simple/kettle/" else self.server.files.get(self.path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json" if self.server.as_json else "text/html")
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *args):
        pass


@pytest.fixture
def index(monkeypatch, tmp_path):
    with Index() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("SOBERT_CACHE", str(tmp_path / "cache"))
        yield server
        server.shutdown()


def test_a_package_is_built_once_and_linked_at_its_version(index):
    index.publish("1.0", PACKAGE)
    index.publish("2.0", PACKAGE)
    docs = Docs.load("pypi:Kettle==1.0")
    assert [chapter.title for chapter in docs.chapters] == ["Kettle", "Tea", "Care"]
    assert docs.nodes[docs.find("tea.html")].blocks == ["Included from the package.", "See the report."]
    descaling = docs.find("care.html#descaling")
    assert docs.url(descaling) == "https://k.example/en/1.0/care/#descaling"
    mirrored = Docs.load("pypi:kettle==1.0", base_url="https://mirror.example/")
    assert mirrored.url(descaling) == "https://mirror.example/care.html#descaling"
    assert index.requests.count("/files/kettle-1.0.tar.gz") == 1

    index.shutdown()
    index.server_close()
    assert Docs.load("pypi:kettle==1.0").url(descaling) == docs.url(descaling)
    with pytest.raises(InputError, match="cannot read"):
        Docs.load("pypi:kettle==2.0")


def test_no_code_runs_and_no_outside_file_is_read(index, tmp_path, monkeypatch):
    secret, ran = tmp_path / "secret.txt", tmp_path / "ran"
    secret.write_text("SECRET\n")
    outside = "../" * 30 + secret.as_posix().lstrip("/")
    code = f"open({str(ran)!r}, 'w')\n"
    (tmp_path / "importable").mkdir()
    (tmp_path / "importable" / "planted.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "importable"))
    rst = [
        f".. include:: {outside}",
        f".. include:: /{outside}",
        f".. include:: <{outside}>",
        f".. literalinclude:: {outside}",
        f".. literalinclude:: ../NOTES.rst\n   :diff: {outside}",
        f".. raw:: html\n   :file: {outside}",
        f".. raw:: html\n   :url: {secret.as_uri()}",
        f".. raw:: html\n   :url: {index.url}/fetched",
        ".. raw:: html\n\n   <script>SECRET</script>",
        f".. csv-table::\n   :file: {outside}",
        f".. csv-table::\n   :url: {index.url}/fetched",
        f".. image:: {outside}",
        f".. figure:: {outside}\n   :scale: 50",
        f".. image:: {index.url}/fetched",
        f":download:`file <{outside}>`",
        ".. include:: soft.txt",
        ".. include:: hard.txt",
        ".. include:: ../NOTES.rst\n   :parser: planted",
        f".. ifconfig:: {code}\n   text",
        ".. automodule:: planted",
        ".. automodule:: kettle\n   :members:",
        ".. autoclass:: kettle.Kettle\n   :inherited-members:",
        ".. automodule:: outside",
        f".. autosummary::\n   :toctree: {'../' * 30}{ran.as_posix().lstrip('/')}\n\n   kettle",
    ]
    template = "{{ cycler.__init__.__globals__.os.mkdir(" + repr(str(ran)) + ") }}"
    front_matter = "---\nmyst:\n  enable_extensions: [substitution]\n---\n"
    markdown = [
        f"```{{include}} {outside}\n```",
        f"```{{include}} <{outside}>\n```",
        f"```{{literalinclude}} {outside}\n```",
        f"[file]({outside}) ![image]({outside})",
        template,
    ]
    files = {
        **PACKAGE,
        **{f"docs/r{number}.rst": f"Page\n====\n\nKept.\n\n{text}\n" for number, text in enumerate(rst)},
        **{f"docs/m{number}.md": f"{front_matter * 2}# Page\n\n{text}\n" for number, text in enumerate(markdown)},
        **dict.fromkeys(["setup.py", "sphinx.py", "docs/sphinx.py", "docs/myst_parser.py", "docs/yaml.py"], code),
        **dict.fromkeys(["docs/_templates/layout.html", "docs/layout.html", "docs/page.html"], template),
        "docs/conf.py": f"{code}templates_path = ['_templates']\nextensions = ['planted', 'sphinx.ext.ifconfig']\n",
        "PKG-INFO": "Requires-Dist: stove",
        "kettle/__init__.py": f'import stove\n{code}class Kettle(stove.Pot):\n    ".. include:: {outside}"',
        "paths.pth": f"{tmp_path}\nimport planted",
        "docs/docutils.conf": f"[general]\nwarning_stream: {ran}\nrecord_dependencies: {ran}\n",
    }
    links = [("docs/soft.txt", tarfile.SYMTYPE, secret), ("docs/hard.txt", tarfile.LNKTYPE, secret)]
    (tmp_path / "outside.py").write_text('"SECRET"')
    index.publish("1.0", files, links)
    index.publish_wheel("1", {"stove.py": f"{code}class Pot: ..."})

    docs = Docs.load("pypi:kettle")

    assert all(docs.nodes[docs.find(f"r{number}.html")].blocks[0] == "Kept." for number in range(len(rst)))
    assert not ran.exists()
    assert "/fetched" not in index.requests
    written = [file for file in (tmp_path / "cache").rglob("*") if file.is_file()]
    assert not [file.name for file in written if b"SECRET" in file.read_bytes()]


def test_mkdocs_sources_run_no_code_and_read_no_outside_file(index, tmp_path):
    secret, ran = tmp_path / "secret.txt", tmp_path / "ran"
    secret.write_text("SECRET\n")
    code = f"open({str(ran)!r}, 'w')\n"
    settings = f"hooks: [hook.py]\nmarkdown_extensions: [hook]\nextra: !!python/object/apply:os.mkdir [{ran}]\n"
    page = f'# Page\n\nKept.\n\n--8<-- "{secret}"\n\n--8<-- "{index.url}/fetched"\n\n--8<-- "NOTES.md"\n\n::: hook\n'
    page += "\n<script>SECRET</script><p onclick=SECRET>[Link](javascript:SECRET)</p>\n\n[Link](javascript:SECRET)"
    files = {"mkdocs.yml": settings, "hook.py": code, "NOTES.md": "Included.", "docs/index.md": page}
    index.publish("1", files)
    index.publish("2", files | {"mkdocs.yml": f"docs_dir: {tmp_path}"})

    docs = Docs.load("pypi:kettle==1")

    assert docs.nodes[0].blocks[:2] == ["Kept.", "Included."]
    assert not re.search("(?<!javascript:)SECRET|href=.javascript", (docs.folder / "index.html").read_text())
    assert not ran.exists()
    assert "/fetched" not in index.requests
    with pytest.raises(InputError, match="outside the package"):
        Docs.load("pypi:kettle==2")


def project_files(*tops):
    files = (file for top in tops for file in [PROJECT / top, *(PROJECT / top).rglob("*")])
    return {file.relative_to(PROJECT).as_posix(): file.read_text() for file in files if file.suffix not in ("", ".pyc")}


def outline(docs):
    return sorted((node.link, node.kind, docs.headings(index)) for index, node in enumerate(docs))


@pytest.fixture
def with_stove(index):
    index.publish_wheel("1", {"stove.py": (PROJECT / "stove.py").read_text()}, uploaded="2020")
    index.publish_wheel("2", {"stove.py": "class Pot: ..."}, uploaded="2022")

    def publish(files):
        index.publish("1.0", files | {"PKG-INFO": "Requires-Dist: stove\nRequires-Dist: absent\nRequires-Dist: !"})
        index.listing[-1]["upload-time"] = "2021"

    return publish


def test_entries_are_those_that_autodoc_gives(with_stove, tmp_path):
    with_stove(project_files("kettle", "sphinx"))
    static = Docs.load("pypi:kettle")
    sources = shutil.copytree(PROJECT, tmp_path / "project") / "sphinx"
    subprocess.run([sys.executable, "-m", "sphinx", "-q", sources, tmp_path / "html"], check=True)
    real = Docs.load(tmp_path / "html")

    assert outline(static) == outline(real)
    for entry in real.entries:
        assert static.nodes[static.find(entry.link)].blocks[1] == entry.blocks[1]
    inherited = static.nodes[static.find("api.html#kettle.Kettle.scrub")]
    assert inherited.blocks[:2] == ["scrub(*, gently=True)", "Remove the scale."]


def test_mkdocs_sources_give_the_tree_that_mkdocs_gives(with_stove, tmp_path):
    with_stove(project_files("kettle", "docs", "mkdocs.yml"))
    static = Docs.load("pypi:kettle")
    command = [sys.executable, "-B", "-m", "mkdocs", "build", "-q", "-d", tmp_path / "html"]
    subprocess.run(command, cwd=PROJECT, check=True)
    real = Docs.load(tmp_path / "html")

    assert outline(static) == outline(real)
    for link in ("guide/tea/", "guide/tea/#green-tea", "guide/care/"):
        ours, theirs = static.nodes[static.find(link)], real.nodes[real.find(link)]
        assert (ours.blocks, ours.references) == (theirs.blocks, theirs.references)
    assert static.url(static.find("api/#kettle.Kettle.boil")) == "https://k.example/v1/api/#kettle.Kettle.boil"


def test_a_failed_download_of_a_dependency_leaves_no_thin_build(index, with_stove, tmp_path):
    with_stove(project_files("kettle", "sphinx"))
    del index.files["/files/stove-1-py3-none-any.whl"]
    with pytest.raises(InputError, match="stove==1: the download failed"):
        Docs.load("pypi:kettle")
    assert not list((tmp_path / "cache").glob("pypi/*/*/*/"))


@pytest.mark.parametrize("as_json", [True, False])
def test_versions_are_chosen_as_pip_does(index, as_json):
    index.as_json = as_json
    for version in ("1.9", "1.10", "2.0rc1", "1.11"):
        index.publish(version, {}, yanked=version == "1.11")

    def chosen(text):
        release, is_newest = package_index.find_release(package_index.parse_requirement(text))
        return str(release.version), is_newest

    assert chosen("kettle") == ("1.10", True)
    assert chosen("kettle<1.10") == ("1.9", False)
    assert chosen("kettle==1.11") == ("1.11", True)


def test_bad_packages_name_the_cause_and_leave_no_build(index, tmp_path, monkeypatch):
    index.publish("1", {"kettle/conf.py": ""})
    index.publish("2", {"../../escaped.txt": "x"})
    index.publish("3", PACKAGE)
    index.files["/files/kettle-3.tar.gz"] += b"changed"
    index.publish("4", PACKAGE)
    index.listing[-1]["hashes"] = {}
    index.publish("5", {"docs/zeros.rst": "0" * 200_000})
    index.publish("6", PACKAGE)
    index.listing[-1]["url"] = (tmp_path / "kettle-6.tar.gz").as_uri()
    monkeypatch.setattr(archives, "MAX_BYTES", 100_000)
    for source, message in [
        ("kettle==1", "ships no Sphinx or MkDocs docs"),
        ("kettle==2", "points outside the archive"),
        ("kettle==3", "does not match the index's hash"),
        ("kettle==4", "no SHA-2 hash"),
        ("kettle==5", "larger than 100,000 bytes"),
        ("kettle==6", "not an http or https address"),
        ("kettle==7", "the newest are 4, 5, 6"),
        ("teapot", "no such package"),
        ("../kettle", "does not name a package"),
        ("", "does not name a package"),
    ]:
        with pytest.raises(InputError, match=message):
            Docs.load(f"pypi:{source}")
    assert not list((tmp_path / "cache").glob("pypi/*/*/*/"))


def test_the_index_login_is_sent_and_never_shown(index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("//", "//me:hunter2@") + "/simple")
    with pytest.raises(InputError, match="no such package") as error:
        Docs.load("pypi:teapot")
    assert "hunter2" not in str(error.value)
    assert index.logins == ["Basic bWU6aHVudGVyMg=="]


@pytest.mark.parametrize(
    ("metadata", "readme", "expected"),
    [
        ("Project-URL: Docs, https://k.example", "", ("https://k.example/", False)),
        ("Project-URL: Docs, https://k.example/", "https://k.example/a/tea/#x", ("https://k.example/", True)),
        ("Home-page: https://k.example/", "https://k.example/doc/a/tea.html", ("https://k.example/doc/", False)),
        ("Home-page: https://k.readthedocs.io", "", ("https://k.readthedocs.io/en/latest/", False)),
        ("Project-URL: Docs, https://k.example/stable/index.html", "", ("https://k.example/stable/", False)),
        ("Project-URL: Documentation, https://github.com/k/k", "https://github.com/k/k/a/tea", None),
        ("Home-page: https://k.example/", "https://other.example/a/tea.html", None),
    ],
)
def test_the_published_site_comes_from_metadata_and_own_links(tmp_path: Path, metadata, readme, expected):
    (tmp_path / "PKG-INFO").write_text(f"{metadata}\n\n{readme}")
    assert find_published(tmp_path, ["index.html", "a/tea.html"]) == (expected and Published(*expected))


@pytest.mark.parametrize(
    ("seen", "expected"), [("stable", "2.3.4"), ("1.1.x", "2.3.x"), ("v1.0", "v2.3"), ("doc", "doc")]
)
def test_a_version_is_written_as_the_site_writes_it(seen, expected):
    assert (
        Published(f"https://k.example/{seen}/", False).at_version("2.3.4").base_url == f"https://k.example/{expected}/"
    )


@pytest.mark.slow
def test_a_real_package():
    docs = Docs.load("pypi:flask==2.2.2")
    assert docs.url(docs.find("quickstart.html#routing")) == "https://flask.palletsprojects.com/quickstart/#routing"
    assert docs.nodes[docs.find("api.html#flask.Request.get_json")].blocks[1] == "Parse data as JSON."
    assert Docs.load("pypi:flask==3.1.0").find("api.html#flask.Flask.route") is not None
