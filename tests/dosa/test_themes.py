"""One project, built by Sphinx and by MkDocs in their common themes."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config

from sobert.dosa import Docs

PROJECT = Path(__file__).parent / "project"
MATERIAL_FEATURES = [f"navigation.{name}" for name in ("tabs", "indexes", "prune", "footer", "path")]


def tree(docs):
    return [" > ".join(docs.headings(index)) for index, node in enumerate(docs) if node.kind != "entry"]


def assert_only_the_documents(docs):
    green = next(node for node in docs if node.anchor == "green-tea")
    assert green.blocks == ["Keep it cool.", "<code>pot = 1\npot += 1</code>"]
    assert docs.nodes[green.parent].blocks[1:] == []
    boil = docs.find(docs.nodes[green.parent].references[-1])
    assert docs.headings(boil) == ["API", "kettle.Kettle", "kettle.Kettle.boil"]
    assert docs.nodes[boil].blocks[1] == "Heat the water."
    text = str([(node.title, node.blocks) for node in docs])
    assert not [word for word in ("FOOTER", "LISTING", "Search", "Next", "¶", "source") if word in text]


@pytest.fixture(scope="module")
def sphinx_sources(tmp_path_factory):
    return shutil.copytree(PROJECT, tmp_path_factory.mktemp("sphinx") / "project") / "sphinx"


@pytest.mark.parametrize(
    ("theme", "builder"),
    [
        ("pydata_sphinx_theme", "html"),
        ("furo", "dirhtml"),
        *(pytest.param(theme, "html", marks=pytest.mark.slow) for theme in ("alabaster", "sphinx_rtd_theme")),
    ],
)
def test_sphinx_themes_give_one_tree(sphinx_sources, tmp_path, theme, builder):
    options = ["-q", "-b", builder, "-D", f"html_theme={theme}"]
    subprocess.run([sys.executable, "-m", "sphinx", *options, sphinx_sources, tmp_path], check=True)
    docs = Docs.load(tmp_path)
    assert tree(docs) == [
        "Kettle",
        "Guide",
        "Guide > Brewing tea",
        "Guide > Brewing tea > Green tea",
        "Guide > Brewing tea > Green tea > Matcha",
        "Guide > Brewing tea > Black tea",
        "Guide > Care",
        "Guide > Extra",
        "API",
        "API > kettle.vessel.warm",
        "About",
    ]
    assert_only_the_documents(docs)


def build_mkdocs(out, **options):
    build(load_config(str(PROJECT / "mkdocs.yml"), site_dir=str(out), **options))
    return out


@pytest.mark.parametrize(
    ("theme", "directory_urls"),
    [
        ({"name": "mkdocs"}, True),
        ({"name": "readthedocs"}, False),
        ({"name": "material"}, False),
        ({"name": "material", "features": MATERIAL_FEATURES}, True),
    ],
)
def test_mkdocs_themes_give_one_tree(tmp_path, theme, directory_urls):
    docs = Docs.load(build_mkdocs(tmp_path, theme=theme, use_directory_urls=directory_urls))
    assert tree(docs) == [
        "Kettle",
        "Guide",
        "Guide > Brewing tea",
        "Guide > Brewing tea > Green tea",
        "Guide > Brewing tea > Green tea > Matcha",
        "Guide > Brewing tea > Black tea",
        "Guide > Care",
        "Guide > Care > Descaling",
        "Guide > Care > Rinsing",
        "Guide > Advanced",
        "Guide > Advanced > Deep",
        "API",
        "API > Helpers",
        "Project",
        "Project > About",
        "Project > Licence",
    ]
    assert_only_the_documents(docs)
    assert len({node.link for node in docs}) == len(docs)
    link = "guide/tea/#matcha" if directory_urls else "guide/tea.html#matcha"
    assert docs.url(docs.find(link)) == f"https://k.example/v1/{link}"


def test_roots_and_headings_of_a_mkdocs_site(tmp_path):
    site = build_mkdocs(tmp_path / "site")
    for root, chapters in {"guide": ["Guide", "Brewing tea", "Care", "Advanced"], "guide/deep": ["Deep"]}.items():
        assert [chapter.title for chapter in Docs.load(site, root=root).chapters] == chapters
    docs = Docs.load(tmp_path)
    heading = docs.chapters[-1]
    assert (heading.kind, heading.title, docs.nodes[docs.find(heading.link)].title) == ("group", "Project", "About")
    docs.save_pretrained(tmp_path / "saved")
    assert Docs.from_pretrained(tmp_path / "saved").url(docs.find("about/")) == "https://k.example/v1/about/"
