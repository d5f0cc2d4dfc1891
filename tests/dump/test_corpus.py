import json
import shutil
import subprocess
import sys

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

from sobert.dump import build_corpus, export_dump, write_corpus
from sobert.dump.split import draws, validation_threshold
from sobert.errors import InputError


def samples(source, **options):
    return {row["id"]: row for row in pq.read_table(write_corpus(source, **options).files()).to_pylist()}


@pytest.mark.parametrize(
    ("name", "answers", "comments"),
    [
        ("iota.stackexchange.com.7z", 433, 1142),
        ("iota-2020", 433, 1142),
        ("eosio.meta-2020", 8, 24),
        ("ai-2016", 180, 477),
        ("french.meta-2021", 237, 690),
        ("dba.meta-2024", 776, 2510),
    ],
)
def test_real_counts(shared_data, name, answers, comments):
    corpus = build_corpus(shared_data / "dumps" / name)
    assert len(corpus) == answers
    assert sum(corpus["comment_count"]) == sum(text.count("<RS>") for text in corpus["text"]) == comments


def test_a_sample_is_the_answer_then_its_comments_in_time_order(site):
    site.answer(
        9, 1, Body="<p>Use <b>this</b>:</p><pre><code>if a &lt; b:\n    go()\n</code></pre>", ContentLicense="L"
    )
    site.question(1)
    site.add("Comments", Id=1, PostId=9, Text="later, `List<String>` <RS>", CreationDate="2020-03-01T00:00:00")
    site.add("Comments", Id=7, PostId=404, Text="of an absent post")
    site.add("Comments", Id=8, PostId=1, Text="on the question")
    site.add("Comments", Id=5, PostId=9, Text="see http://a.example/b", CreationDate="2020-02-01T00:00:00")
    answer = "Use this:\n<code>if a < b:\n    go()\n</code>"
    text = f"{answer}<RS>see [URL]<RS>later, <code>List<String></code> <\u2060RS>"
    row = {"id": 9, "text": text, "thread_id": 1, "site": "site", "license": "L", "comment_count": 2, "split": "train"}
    assert build_corpus(site.write()).to_list() == [row]
    assert samples(site.folder, include_question=True)[9] == {**row, "text": f"Title 1\nquestion 1<RS>{text}"}


def test_what_is_dropped_is_counted(site):
    site.question(1)
    site.question(2, DeletionDate="2021-01-01T00:00:00")
    site.question(1000000001, OwnerUserId=-1)
    site.answer(1000000010, 1000000001, "c", OwnerUserId=-1)
    site.answer(10, 1, "c")
    site.answer(11, 1, "c", DeletionDate="2021-01-01T00:00:00")
    site.answer(12, 2, "c")
    site.answer(13, 1, "c", Score=0)
    site.answer(14, 1)
    site.answer(15, 404, "its question is absent")
    report = write_corpus(site.write()).report
    dropped = {reason: count for reason, count in report["dropped"].items() if count}
    assert dropped == {"watermark": 1, "deleted": 2, "low_score": 1, "few_comments": 1}
    assert sorted(samples(site.folder, include_question=True)) == [10, 15]
    assert sorted(samples(site.folder, min_score=0, min_comments=0)) == [10, 13, 14, 15]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"min_score": 2}, 2),
        ({"min_comments": 2}, 2),
        ({"tags": "rust"}, 4),
        ({"since": "2022"}, 4),
        ({"until": "2022"}, 2),
        ({"exclude_ids": [2]}, 4),
        ({"exclude_ids": np.array([3])}, 2),
        ({"exclude_ids": ["3-comment-77"]}, 2),
    ],
)
def test_options(small_site, options, kept):
    assert list(samples(small_site.write(), **options)) == [kept]


@pytest.mark.parametrize(
    ("name", "content"), [("a.txt", "3\r\n\r\n"), ("a.csv", "Id,Y\n3,HQ"), ("a.jsonl", '{"id": "x", "thread_id": 3}')]
)
def test_a_test_set_is_excluded(small_site, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert list(samples(small_site.write(), exclude_ids=str(tmp_path / name))) == [2]


def test_sites_with_the_same_ids_do_not_mix(small_site, tmp_path):
    other = shutil.copytree(small_site.write(), tmp_path / "other")
    (other / "Comments.xml").write_bytes(small_site.xml("Comments").replace(b"third", b"other"))
    corpus = build_corpus([small_site.folder, other])
    assert len(corpus) == 4
    assert {row["site"]: row["text"] for row in corpus if row["id"] == 4} == {
        "site": "answer 4<RS>third",
        "other": "answer 4<RS>other",
    }
    with pytest.raises(InputError, match="both named other"):
        write_corpus([other, other])


def test_the_folder_opens_in_datasets_and_is_the_same_from_every_source(repository, tmp_path):
    dump = repository / "examples" / "sample-dump"
    export_dump(dump, tmp_path / "export")
    first, second = write_corpus(dump, tmp_path / "a"), write_corpus(tmp_path / "export", tmp_path / "b")
    for name in ("corpus.json", "train-00000.parquet", "validation-00000.parquet"):
        assert (first.path / name).read_bytes() == (second.path / name).read_bytes()
    splits = datasets.load_dataset(str(first.path), cache_dir=str(tmp_path / "hf"))
    assert splits.num_rows == first.report["splits"]
    assert set(splits["train"]["thread_id"]).isdisjoint(splits["validation"]["thread_id"])
    assert (first.path / "lengths.png").read_bytes().startswith(b"\x89PNG")
    manifest = (first.path / "corpus.json").read_text()
    assert str(repository) not in manifest
    assert sum(json.loads(manifest)["report"]["lengths"].values()) == sum(splits.num_rows.values())


def test_lengths_are_exact_with_a_tokenizer(site, tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    site.answer(1, 9, "c", Body="a " * 64)
    site.answer(2, 9, "c", Body="a " * 65)
    lengths = write_corpus(site.write(), tokenizer=tmp_path).report["lengths"]
    assert (lengths["0-64"], lengths["65-128"]) == (1, 1)


def test_the_cached_corpus_is_reused_until_something_changes(small_site):
    first = write_corpus(small_site.write())
    assert write_corpus(small_site.folder).path == first.path
    assert write_corpus(small_site.folder, seed=1).path != first.path
    small_site.answer(5, 1, "new")
    assert write_corpus(small_site.write()).report["samples"] == 3


@given(st.sets(st.integers(1, 10**9), min_size=2, max_size=30), st.none() | st.floats(0.001, 0.999), st.integers())
def test_neither_split_is_empty_given_two_threads(threads, share, seed):
    held_out = draws(list(threads), seed) < validation_threshold([list(threads)], len(threads), share, seed)
    assert 0 < held_out.sum() < len(threads)


@pytest.mark.parametrize(("threads", "share", "about"), [(40_000, None, 2000), (10**6, None, 10_000), (9000, 0, 0)])
def test_the_share_held_out(threads, share, about):
    ids = np.arange(threads)
    assert (draws(ids, 0) < validation_threshold([ids], threads, share, 0)).sum() == pytest.approx(about, rel=0.07)


def test_a_script_without_a_main_guard_uses_workers_and_imports_nothing_heavy(site, tmp_path):
    for number in range(1, 3001):
        site.answer(number, number + 5000, f"comment {number}")
    (tmp_path / "script.py").write_text(f"""
import sys
from sobert.dump import write_corpus, write_mined
write_corpus({str(site.write())!r}, {str(tmp_path / "out")!r})
print(sorted({{"torch", "transformers", "datasets"}} & set(sys.modules)))""")
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True) == "[]\n"
    rows = pq.read_table(sorted(tmp_path.glob("out/*.parquet"))).sort_by("id")
    assert rows["text"].to_pylist() == [f"answer {number}<RS>comment {number}" for number in range(1, 3001)]


def test_bad_input_leaves_no_output(small_site, tmp_path):
    folder, out = small_site.write(), tmp_path / "out"
    with pytest.raises(InputError, match=r"none of the 2 answers makes a sample \(dropped: 2 low_score\)"):
        write_corpus(folder, out, min_score=99)
    with pytest.raises(InputError, match="neither a post's id nor a file"):
        write_corpus(folder, out, exclude_ids="tset.csv")
    small_site.answer(2, 1)
    with pytest.raises(InputError, match="holds answer 2 or its question twice"):
        write_corpus(small_site.write(), out)
    (folder / "Comments.xml").unlink()
    with pytest.raises(InputError, match=r"has no Comments table .* also holds Comments\.xml"):
        write_corpus(folder, out)
    assert not list(tmp_path.glob("*out"))
