import shutil
import zipfile
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sobert.dosa import Docs
from sobert.dosa.contents import Contents
from sobert.dosa.navigation import GROUP, Navigation
from sobert.dosa.page import Node, Page, read_page
from sobert.dosa.published import Published, from_canonical_urls
from sobert.errors import InputError


@pytest.mark.parametrize("form", ["zip", "gztar", "bztar", "xztar"])
@pytest.mark.parametrize("inside", [".", "site"])
def test_an_archive_gives_the_tree_of_its_folder(site, docs, tmp_path, form, inside):
    top = site if inside == "." else site.parent
    unpacked = Docs.load(shutil.make_archive(tmp_path.with_suffix(".out") / "docs", form, top, inside))
    assert unpacked.nodes == docs.nodes
    assert Path(url2pathname(urlsplit(unpacked.url(0)).path)).is_file()


def test_a_changed_archive_is_read_again_and_replaces_its_copy(site, tmp_path):
    before = Docs.load(shutil.make_archive(tmp_path / "docs", "zip", site))
    (site / "changes.html").unlink()
    after = Docs.load(shutil.make_archive(tmp_path / "docs", "zip", site))
    assert before.find("changes.html") is not None and after.find("changes.html") is None
    assert not before.folder.exists()


def test_bad_archives_name_the_cause(site, tmp_path):
    whole = Path(shutil.make_archive(tmp_path / "whole", "gztar", site)).read_bytes()
    for length in (20, len(whole) // 2, len(whole) - 40):
        (tmp_path / "cut.tar.gz").write_bytes(whole[:length])
        with pytest.raises(InputError, match="whole zip or tar"):
            Docs.load(tmp_path / "cut.tar.gz")
    for name, message in [("../escaped.html", "points outside"), ("notes.txt", "holds no documentation")]:
        with zipfile.ZipFile(tmp_path / "odd.zip", "w") as archive:
            archive.writestr(name, "text")
        with pytest.raises(InputError, match=message):
            Docs.load(tmp_path / "odd.zip")


def test_the_home_page_or_a_folder_of_versions_leads_to_the_site(site, docs):
    assert Docs.load(site / "index.html").nodes == docs.nodes
    (site / "sitemap.xml").touch()
    (site.parent / "index.html").write_text('<meta http-equiv="refresh" content="0; url=site/">')
    assert Docs.load(site.parent).nodes == docs.nodes
    shutil.copytree(site, site.with_name("older"))
    with pytest.raises(InputError, match="holds 2 sites"):
        Docs.load(site.parent)


def test_a_theme_with_no_landmarks_and_its_own_anchors():
    markup = """<div><h1>Site</h1>previous | next</div><div role=dialog><h3 id=search>Search</h3></div>
        <div><div class=section id=s-tea><h1>Tea</h1><p>Steep.</p>
        <div class=section id=s-green><span id=green></span><h2>Green<a class=headerlink href=#green>P</a></h2>
        <details><summary>More</summary><pre>a\n b</pre></details></div></div></div><p>Last update</p>"""
    nodes = read_page(markup.encode(), "tea.html").nodes
    assert [(node.link, node.blocks) for node in nodes] == [
        ("tea.html", ["Steep."]),
        ("tea.html#green", ["More", "<code>a\n b</code>"]),
    ]
    assert "s-green" in nodes[1].aliases


def test_an_unlisted_page_goes_beside_its_folders_pages(tmp_path):
    (tmp_path / "generated").mkdir()
    for name, listed in {"index": "api", "api": "generated/boil", "generated/boil": "", "generated/hidden": ""}.items():
        contents = f"<div class=toctree-wrapper><li class=toctree-l1><a href={listed}.html></a></div>"
        (tmp_path / f"{name}.html").write_text(f"<section id=t><h1>{name}</h1><p>Text.</p>{contents}</section>")
    docs = Docs.load(tmp_path)
    assert docs.headings(docs.find("generated/hidden.html")) == ["api", "generated/hidden"]


def test_a_repeated_anchor_is_one_place():
    nodes = read_page(b"<h1 id=t>T</h1><h2 id=a>A</h2><p>One.</p><h2 id=a>B</h2><p>Two.</p>", "p.html").nodes
    assert [(node.link, node.blocks) for node in nodes[1:]] == [("p.html#a", ["One.", "B", "Two."])]


@pytest.mark.parametrize(
    ("urls", "expected"),
    [
        (["https://k.example/v1/", "https://k.example/v1/a%20b/"], Published("https://k.example/v1/", True)),
        (["https://k.example/index.html", "https://k.example/a b.html"], Published("https://k.example/", False)),
        (["file:///docs/index.html", "file:///docs/a b.html"], None),
        (["https://k.example/", "https://k.example/"], None),
    ],
)
def test_pages_may_give_the_address(urls, expected):
    assert from_canonical_urls(dict(zip(["index.html", "a b.html"], urls, strict=True))) == expected


PATHS = st.sampled_from(["index.html", "a.html", "b/index.html", "b/c.html", "b/d/index.html", "e.html"])
NAMES = PATHS | st.sampled_from([f"{GROUP}G", f"{GROUP}G{GROUP}H", f"{GROUP}I"])
NAVIGATIONS = st.builds(
    Navigation,
    contents=st.lists(st.tuples(PATHS, PATHS), max_size=2),
    menu=st.lists(st.tuples(st.none() | NAMES, NAMES), max_size=6),
    above=st.lists(PATHS, max_size=2),
    next=st.none() | PATHS,
)


@given(st.dictionaries(PATHS, NAVIGATIONS, min_size=1), st.booleans())
def test_any_navigation_gives_a_tree_with_each_page_once(navigations, is_sphinx):
    pages = {
        path: Page([Node(path, "top", "page", path, blocks=["Text."])], navigation, is_sphinx)
        for path, navigation in navigations.items()
    }
    nodes = Contents(pages).join()
    assert sorted(node.page for node in nodes if node.kind == "page") == sorted(pages)
    assert all(node.chapter <= index and (node.parent or 0) < max(index, 1) for index, node in enumerate(nodes))
    assert len({node.link for node in nodes}) == len(nodes)


TAGS = ["h1", "h2 id=a", "h1 id=b", "section id=s", "dl", "dt id=d", "dd", "ul", "li", "a href=x.html", "nav", "main"]
TAGS += ["div class='doc-object'", "p", "pre", "tr", "details class=quote", "a id=k", "a href=#", "span id=n"]


@given(st.lists(st.sampled_from([*TAGS, *(f"/{tag.split()[0]}" for tag in TAGS)]), max_size=25))
def test_any_markup_gives_distinct_places(tags):
    nodes = read_page("".join(f"<{tag}>word" for tag in tags).encode(), "p.html").nodes
    assert len({node.link for node in nodes}) == len(nodes)
    assert [node.parent is None for node in nodes] == [index == 0 for index in range(len(nodes))]
