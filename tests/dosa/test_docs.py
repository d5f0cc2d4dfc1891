import pytest

from sobert.dosa import Docs
from sobert.dosa.windows import balance, cut_windows, label_nodes, split_sentences
from sobert.errors import InputError


def node_at(docs, link):
    return docs.nodes[docs.find(link)]


def test_the_tree_follows_the_table_of_contents(docs):
    assert [chapter.title for chapter in docs.chapters] == ["Kettle", "Guide", "API", "Changes"]
    assert [node.page for node in docs if node.kind == "page"][1:4] == [
        "guide/index.html",
        "guide/tea.html",
        "guide/care.html",
    ]
    assert docs.headings(docs.find("guide/tea.html#matcha")) == ["Guide", "Brewing tea", "Green tea", "Matcha"]


def test_old_markup_gives_nested_entries(docs):
    boil = docs.find("api.html#kettle.Kettle.boil")
    assert docs.headings(boil) == ["API", "Kettles", "kettle.Kettle", "kettle.Kettle.boil"]
    assert node_at(docs, "api.html#kettle.Kettle").blocks == ["class Kettle(litres)", "A vessel."]
    assert node_at(docs, "api.html#kettle.Kettle.hold").blocks == ["hold()", "Maintain the temperature."]


def test_text_and_anchors_belong_to_the_section_that_holds_them(docs):
    assert node_at(docs, "guide/tea.html").blocks[-1] == "Serve at once."
    assert node_at(docs, "guide/tea.html#sencha").blocks == ["Sencha turns bitter above 80 °C."]
    assert node_at(docs, "guide/tea.html").references == ["api.html#kettle.Kettle.boil"]
    assert docs.find("guide/tea.html#coffee") is None


def test_navigation_indexes_and_listings_are_left_out(docs):
    text = str([(node.title, node.blocks) for node in docs])
    assert not [word for word in ("SIDEBAR", "LOCAL CONTENTS", "GENERATED", "[source]", "¶") if word in text]


def test_a_hidden_table_of_contents_is_read_from_the_menu(tmp_path):
    menu = '<nav><ul><li class="toctree-l1"><a href="z.html">Z</a><ul><li class="toctree-l2"><a href="b.html">B</a>'
    menu += '</li></ul></li><li class="toctree-l1"><a href="a.html">A</a></li></ul></nav>'
    for name in ("index", "a", "b", "z"):
        (tmp_path / f"{name}.html").write_text(f'{menu}<main><h1 id="t">{name}</h1><p>Text.</p></main>')
    docs = Docs.load(tmp_path)
    assert [docs.headings(index) for index in range(4)] == [["index"], ["z"], ["z", "b"], ["a"]]


def test_a_site_of_one_page_has_its_top_sections_as_chapters(tmp_path):
    inlined = '<div class="toctree-wrapper"><section id="tea"><h2>Tea</h2><p>Steep.</p></section></div>'
    (tmp_path / "index.html").write_text(f'<section id="all"><h1>All</h1>{inlined}</section>')
    assert [chapter.link for chapter in Docs.load(tmp_path).chapters] == ["index.html", "index.html#tea"]


@pytest.mark.parametrize("root", ["guide", "guide/", "./guide", "guide/index.html"])
def test_root_keeps_one_part_and_its_links(site, root):
    chapters = Docs.load(site, root=root).chapters
    assert [chapter.link for chapter in chapters] == ["guide/tea.html", "guide/care.html"]


def test_urls(site):
    docs = Docs.load(site)
    green = docs.find("guide/tea.html#green")
    assert docs.url(green) == f"{site.resolve().as_uri()}/guide/tea.html#green"
    assert Docs.load(site, base_url="https://k.example/v1").url(green) == "https://k.example/v1/guide/tea.html#green"
    published = Docs(docs.nodes, "https://k.example/", directory_urls=True)
    assert published.url(green) == "https://k.example/guide/tea/#green"
    assert published.url(docs.find("guide/index.html")) == "https://k.example/guide/"


def test_a_site_inside_the_given_folder_is_found(site):
    (site / "objects.inv").touch()
    assert Docs.load(site.parent).find("api.html") is not None


def test_a_changed_site_is_read_again(site):
    Docs.load(site)
    page = site / "changes.html"
    page.write_text(page.read_text().replace("leak", "drip"))
    assert node_at(Docs.load(site), "changes.html#version-2").blocks == ["Fixed a drip."]
    page.unlink()
    assert Docs.load(site).find("changes.html") is None


def test_bad_sources_name_the_cause(site, tmp_path):
    for name, files in {
        "empty": [],
        "blank": ["index.html"],
        "sources": ["conf.py"],
        "markdown": ["mkdocs.yml"],
    }.items():
        (tmp_path / name).mkdir()
        for file in files:
            (tmp_path / name / file).touch()
    for source, options, message in [
        (tmp_path / "absent", {}, "no such folder"),
        (site / "api.html", {}, "not a folder"),
        (tmp_path / "empty", {}, "holds no documentation"),
        (tmp_path / "blank", {}, "holds no documentation"),
        (tmp_path / "sources", {}, "sphinx-build"),
        (tmp_path / "markdown", {}, "mkdocs build"),
        ("https://", {}, "not a URL"),
        (site, {"root": "nowhere"}, "no pages under root 'nowhere'"),
        (site, {"root": "nowhere.html"}, "no pages under root"),
        (site, {"base_url": "k.example"}, "not a URL"),
    ]:
        with pytest.raises(InputError, match=message):
            Docs.load(source, **options)


def test_a_code_block_is_one_sentence(docs):
    assert split_sentences(node_at(docs, "guide/tea.html")) == [
        "Warm the pot.",
        "Add leaves, e.g. Assam.",
        "Pour from boil.",
        "Wait.",
        "pot = Pot()\nif pot.empty:\n    pot.fill(). Then stop.",
        "Serve at once.",
    ]


def test_windows_slide_over_three_sentences_under_two_headings(docs):
    windows = [window for window in cut_windows(docs) if window.label.text == "Guide > Brewing tea"]
    assert [window.text for window in windows[:2]] == [
        "Brewing tea. Warm the pot. Add leaves, e.g. Assam.",
        "Warm the pot. Add leaves, e.g. Assam. Pour from boil.",
    ]
    assert windows[-1].text == "Matcha. Whisk the powder until it foams."
    assert balance(windows, 2) == [windows[0], windows[len(windows) // 2]]


def test_equal_headings_get_distinct_labels(docs):
    labels = {label.link: label.text for label in label_nodes(docs, depth=3)}
    assert labels["guide/care.html#example"] == "Guide > Care > Example"
    assert labels["guide/care.html#id2"] == "Guide > Care > Example (2)"


def test_release_notes_are_marked(docs):
    assert {node.page for node, marked in zip(docs, docs.release_notes, strict=True) if marked} == {"changes.html"}
