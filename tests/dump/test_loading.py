import json
import os
import random
import subprocess
import sys
import tracemalloc

import datasets
import py7zr
import pytest

from sobert.dump import export_dump, load_dump, parquet, write_corpus
from sobert.dump.archive import Archive
from sobert.errors import InputError


def ids(source, table="posts", **options):
    return [row["id"] for row in load_dump(source, table, **options)]


def cached(cache):
    return {path.name.split("-")[0]: path.stat().st_mtime_ns for path in cache.glob("dump/tables/*") if path.is_dir()}


def test_features_are_typed_and_streaming_gives_the_same_rows_without_writing(small_site, cache):
    folder = small_site.write()
    stream = load_dump(folder, streaming=True)
    streamed = list(stream)
    assert isinstance(stream, datasets.IterableDataset)
    assert not cached(cache)
    posts = load_dump(folder)
    assert posts.features["tags"] == datasets.List(datasets.Value("string"))
    assert posts.features["creation_date"].dtype == "timestamp[ms, tz=UTC]"
    assert posts.to_list() == streamed == list(stream)
    assert load_dump(folder, columns="score, id")[1] == {"score": 3, "id": 2}


@pytest.mark.parametrize(
    ("table", "row", "expected"),
    [
        ("Users", {"Reputation": 101, "AboutMe": "<p>hi</p>"}, {"reputation": 101, "about_me": "<p>hi</p>"}),
        ("Badges", {"Name": "Teacher", "Class": 3, "TagBased": "False"}, {"class": 3, "tag_based": False}),
        ("Tags", {"TagName": "c#", "IsRequired": "True"}, {"tag_name": "c#", "is_required": True}),
        ("Votes", {"PostId": 999, "VoteTypeId": 2}, {"post_id": 999, "user_id": None}),
        ("PostLinks", {"PostId": 999, "RelatedPostId": 998}, {"related_post_id": 998}),
    ],
)
def test_the_other_tables(site, table, row, expected):
    site.add(table, **row)
    assert expected.items() <= load_dump(site.write(), table)[0].items()


@pytest.mark.parametrize(
    "method", [py7zr.FILTER_BZIP2, py7zr.FILTER_LZMA2, py7zr.FILTER_LZMA, py7zr.FILTER_PPMD, py7zr.FILTER_COPY]
)
def test_archives_of_every_method_with_foreign_members(small_site, cache, method):
    archive = small_site.pack(method=method, **{"license.txt": b"CC", "empty": b"", "NewTable.xml": b"<newtable/>"})
    assert export_dump(archive, cache.parent / "out") == {"posts": 4, "comments": 3, "post_history": 1}
    assert not list(cache.rglob("*.xml"))


def test_an_archive_a_table_as_folder_as_one_file_and_nested(small_site, tmp_path):
    files = [small_site.pack(f"stackoverflow.com-{table}.7z", [table]) for table in ("Posts", "Comments")]
    assert ids(tmp_path, "comments") == ids(files[0], "comments") == [1, 2, 3]
    assert list(write_corpus(tmp_path).report["sites"]) == ["stackoverflow.com"]
    assert ids(small_site.pack("outer.7z", [], **{file.name: file.read_bytes() for file in files})) == [1, 2, 3, 4]


def test_lower_case_names_and_one_file_of_any_name(small_site, tmp_path):
    folder = small_site.write()
    (folder / "PostHistory.xml").rename(folder / "posthistory.XML")
    (tmp_path / "copy (1).xml").write_bytes(small_site.xml("Comments"))
    assert ids(folder, "PostHistory") == [1]
    assert ids(tmp_path / "copy (1).xml", "comments") == [1, 2, 3]


def test_a_solid_archive_is_read_once_and_then_not_at_all(small_site, tmp_path, monkeypatch):
    passes, read = [], Archive.read
    monkeypatch.setattr(
        Archive, "read", lambda self, names, advance: passes.append(names) or read(self, names, advance)
    )
    archive = small_site.pack()
    write_corpus(archive)
    export_dump(archive, tmp_path / "out", "posts,comments", tags="rust")
    assert list(map(sorted, passes)) == [["Comments.xml", "Posts.xml"]]


@pytest.mark.parametrize("method", [py7zr.FILTER_BZIP2, py7zr.FILTER_LZMA2])
def test_decoding_holds_far_less_than_the_member(site, method):
    content = random.Random(0).randbytes(10_000) * 6000
    if method == py7zr.FILTER_BZIP2:
        content = bytes(len(content))  # BZip2 packs repeats very slowly
    archive = Archive(site.pack(tables=[], method=method, big=content))
    tracemalloc.start()
    size = sum(len(block) for _, blocks in archive.read(["big"], lambda size: None) for block in blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == len(content)
    assert peak < size / 2


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    ("table", "filters", "expected"),
    [
        ("posts", {"tags": "C++"}, [1, 2]),
        ("posts", {"tags": ["rust", "python"], "min_score": 1}, [1, 2, 4]),
        ("posts", {"since": 2021, "until": "2022-01-02"}, [2, 3]),
        ("posts", {"min_score": 0}, [1, 2, 4]),
        ("posts", {"tags": "it's"}, []),
        ("comments", {"tags": "rust"}, [3]),
    ],
)
def test_filters(small_site, streaming, table, filters, expected):
    assert ids(small_site.write(), table, streaming=streaming, **filters) == expected


def test_a_changed_file_is_read_again_even_with_its_size_and_time_kept(small_site):
    file = small_site.write() / "Posts.xml"
    before = file.stat()
    assert load_dump(file)[0]["score"] == 5
    file.write_bytes(file.read_bytes().replace(b'Score="5"', b'Score="6"'))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_dump(file)[0]["score"] == 6


def test_a_failed_run_keeps_finished_tables_and_writes_no_output(small_site, cache, tmp_path):
    folder = small_site.write()
    (folder / "Comments.xml").write_bytes(small_site.xml("Comments")[:-30])
    with pytest.raises(InputError, match=r"Comments\.xml, line 5: the XML ends early"):
        export_dump(folder, tmp_path / "out")
    finished = cached(cache)
    assert list(finished) == ["posts"]
    assert not list(tmp_path.glob("*out"))
    (folder / "Comments.xml").write_bytes(small_site.xml("Comments"))
    assert export_dump(folder, tmp_path / "out")["comments"] == 3
    assert finished.items() <= cached(cache).items()


def test_a_killed_run_leaves_nothing_that_is_trusted(small_site, cache, tmp_path):
    folder = small_site.write()
    script = f"""
import os, sobert.dump.tables as tables
tables.write_manifest = lambda *args, **fields: os._exit(9)
from sobert.dump import export_dump
export_dump({str(folder)!r}, {str(tmp_path / "out")!r})"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    (part,) = cache.rglob("*.parquet")
    part.write_bytes(b"half")
    assert ids(folder) == [1, 2, 3, 4]
    assert not list(cache.rglob("*.partial"))


@pytest.mark.parametrize("method", [py7zr.FILTER_BZIP2, py7zr.FILTER_LZMA2, py7zr.FILTER_COPY])
@pytest.mark.parametrize("streaming", [False, True])
def test_a_damaged_archive_names_the_file_and_the_place(small_site, method, streaming):
    archive = small_site.pack(tables=["Posts"], method=method)
    whole = archive.read_bytes()
    archive.write_bytes(whole[:200] + bytes([whole[200] ^ 1]) + whole[201:])
    with pytest.raises(InputError, match=r"example\.stackexchange\.com\.7z, Posts\.xml.*download it again"):
        ids(archive, streaming=streaming)
    archive.write_bytes(whole[:300])
    with pytest.raises(InputError, match=r"\.7z, 300 bytes: .*truncated"):
        ids(archive, streaming=streaming)


def test_a_script_may_leave_a_stream_half_read(site):
    for number in range(60_000):
        site.add("Comments", Text=f"{number} " * 30)
    script = f"from sobert.dump import load_dump as l; rows = iter(l({str(site.pack())!r}, 'comments', streaming=True))"
    run = subprocess.run([sys.executable, "-c", script + "; print(next(rows)['id'])"], capture_output=True, timeout=120)
    assert (run.returncode, run.stdout.strip(), run.stderr) == (0, b"1", b"")


def test_an_export_is_a_source_and_notices_a_lost_file(small_site, tmp_path):
    out = tmp_path / "a [b]'s"
    assert export_dump(small_site.write(), out, tags="python") == {"posts": 2, "comments": 2, "post_history": 1}
    manifest = (out / "dump.json").read_text()
    assert json.loads(manifest)["version"] == 1
    assert str(tmp_path) not in manifest
    assert ids(out) == [1, 2]
    assert write_corpus(out).report["samples"] == 1
    with pytest.raises(InputError, match="is or holds the source"):
        export_dump(out, out, "posts")
    next(out.glob("posts/*.parquet")).unlink()
    with pytest.raises(InputError, match="holds 0 rows of 2"):
        load_dump(out)


def test_a_table_may_span_files(site, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 1)
    monkeypatch.setattr(parquet, "ROW_GROUPS_A_FILE", 1)
    for number in range(1, 4):
        site.question(number)
    export_dump(site.write(), tmp_path / "out", "posts")
    assert len(list(tmp_path.glob("out/posts/*"))) == 2
    assert ids(tmp_path / "out") == [1, 2, 3]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("iota", {}, "iota: no such file or folder; give"),
        ("iota.stackexchange.com.7z", {}, "no such file"),
        ("./iota.stackexchange.com", {}, "no such file"),
        ("notes.txt", {}, "notes.txt is no Stack Exchange dump"),
        ("empty", {}, "empty is no Stack Exchange dump"),
        ("site", {"table": "votes"}, "site has no Votes table"),
        ("site", {"table": "post"}, "no table 'post'; choose from posts"),
        ("site", {"since": "01/02/2020"}, "no date; write it as 2020"),
        ("site", {"since": 2020, "until": 2020}, "not before"),
        ("site", {"table": "post_history", "min_score": 1}, "nothing for min_score"),
        ("site", {"columns": ["nope"]}, "no column 'nope'"),
    ],
)
def test_bad_input(small_site, tmp_path, monkeypatch, source, options, message):
    small_site.write()
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        load_dump(source, **options)


def test_a_sites_name_and_a_url_are_downloaded_once(small_site, server, monkeypatch):
    monkeypatch.setenv("SOBERT_DUMP_MIRROR", server.url)
    server.files["/example.stackexchange.com.7z"] = small_site.pack().read_bytes()
    assert ids("example.stackexchange.com") == ids(f"{server.url}/example.stackexchange.com.7z") == [1, 2, 3, 4]
    assert len(server.downloads) == 1


def test_stack_overflow_downloads_only_the_tables_needed(small_site, server, monkeypatch):
    monkeypatch.setenv("SOBERT_DUMP_MIRROR", server.url)
    for table in small_site.tables:
        server.files[f"/stackoverflow.com-{table}.7z"] = small_site.pack(f"{table}.7z", [table]).read_bytes()
    assert write_corpus("stackoverflow.com").report["sites"]["stackoverflow.com"]["samples"] == 2
    assert [path for path, _ in server.downloads] == ["/stackoverflow.com-Posts.7z", "/stackoverflow.com-Comments.7z"]
