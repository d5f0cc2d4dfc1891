import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sobert.errors import InputError
from sobert.records import read_records

ROWS = [{"id": "1", "text": "café; a,\nb"}, {"id": "2", "text": 'say "x"'}]
CSV = 'id,text\n1,"café; a,\nb"\n2,"say ""x"""\n'
JSONL = '{"id": "1", "Text": "café; a,\\nb"}\r\n\n{"id": "2", "text": "say \\"x\\""}'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV.encode()),
        ("A.CSV", CSV.encode("utf-8-sig")),
        ("a.csv", CSV.encode("utf-16")),
        ("a.csv", CSV.encode("cp1252")),
        ("a.csv", ("My posts;;\n\n ID ;Text;\n;;\n" + '1;"café; a,\nb";\n2;"say ""x""";\n').encode()),
        ("a.tsv", CSV.replace("id,", "id\t").replace("1,", "1\t").replace("2,", "2\t").encode()),
        ("a.csv.gz", gzip.compress(CSV.encode())),
        ("a.jsonl", JSONL.encode("utf-8-sig")),
        ("a.jsonl.gz", gzip.compress(JSONL.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert list(read_records(tmp_path / name)) == ROWS


def test_parquet(tmp_path):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    rows = list(read_records(tmp_path / "a.parquet"))
    assert rows == ROWS
    assert rows[1].place.endswith("a.parquet, row 2")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b'id,text\n1,"a\nb"\n2,c,d\n', "line 4 has 3 cells"),
        ("a.csv", b'id,text\n1,"open\n2,b\n', "line 2 is not valid CSV"),
        ("a.csv", b"1,a\n", "no header row"),
        ("a.csv", b"text,Text\na,b\n", "two columns named 'text'"),
        ("a.jsonl", b'{"id": 1}\n{"id"', "line 2 is not a JSON object"),
        ("a.jsonl", b"[1]", "line 1 is not a JSON object"),
        ("a.jsonl", JSONL.encode("utf-16"), "not UTF-8"),
        ("a.jsonl.gz", gzip.compress(JSONL.encode())[:-9], "not a whole gzip"),
        ("a.parquet", b"PAR1", "not a whole Parquet"),
        ("a.xlsx", b"", "not named as"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_the_place(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        list(read_records(tmp_path / name))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_a_csv_longer_than_a_block_is_read_whole(tmp_path, encoding):
    texts = ["a\r\nb" * 200] * 1500 + ["café “x”"]
    (tmp_path / "a.csv").write_bytes("\r\n".join(["text", *(f'"{text}"' for text in texts)]).encode(encoding))
    assert [row["text"] for row in read_records(tmp_path / "a.csv")] == texts
