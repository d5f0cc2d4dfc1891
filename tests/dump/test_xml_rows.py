import re
from datetime import UTC, datetime
from itertools import chain, repeat
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sobert.dump.plain_rows import parse_plain_rows
from sobert.dump.schema import SCHEMAS, find_table, xml_name
from sobert.dump.xml_rows import read_xml
from sobert.errors import InputError

ROWS = [f'<row Id="{number}" Text="caf\u00e9 &lt;{number}&gt;&#xA;&amp;lt;" />' for number in range(1, 6)]
EXPECTED = [(number, f"caf\u00e9 <{number}>\n&lt;") for number in range(1, 6)]


def read(data, table="comments", block=1 << 20):
    blocks = (data[start : start + block] for start in range(0, len(data), block))
    return [row for batch in read_xml(blocks, table, "T.xml") for row in batch.to_pylist()]


def texts(data, block=1 << 20):
    return [(row["id"], row["text"]) for row in read(data, block=block)]


def document(rows, head='<?xml version="1.0" encoding="utf-8"?>\n', between="\n"):
    return f"{head}<comments>{between}{between.join(rows)}{between}</comments>"


@pytest.mark.parametrize("block", [64, 1 << 20])
@pytest.mark.parametrize(
    "data",
    [
        pytest.param(document(ROWS, between="\r\n  ").encode("utf-8-sig"), id="bom-crlf"),
        pytest.param(document(ROWS).replace("utf-8", "utf-16").encode("utf-16"), id="utf-16"),
        pytest.param(document(ROWS).encode("utf-16-le"), id="utf-16le-no-bom-declared-utf-8"),
        pytest.param(document(ROWS).encode("utf-16-be"), id="utf-16be"),
        pytest.param(document(ROWS).replace("utf-8", "ISO-8859-1").encode("latin-1"), id="latin-1"),
        pytest.param(document(ROWS, between="").encode(), id="one-line"),
        pytest.param(document(ROWS).replace('"', "'").encode(), id="single-quotes"),
        pytest.param(document(ROWS).replace(" />", "></row>").encode(), id="end-tags"),
        pytest.param(document(ROWS).replace(" Text=", "\n\tText = ").encode(), id="rows-over-lines"),
        pytest.param(document(ROWS, head="<!--\n" + "licence\n" * 99 + "\n".join(ROWS) + "-->").encode(), id="licence"),
        pytest.param(document(ROWS, between=f"<!-- {''.join(ROWS)} -->").encode(), id="rows-in-comments"),
        pytest.param(document(ROWS, head="<!DOCTYPE comments>").encode(), id="bare-doctype"),
        pytest.param(document(ROWS).replace(" Text=", ' New="x" TEXT=').encode(), id="new-column-other-case"),
    ],
)
def test_every_layout_gives_the_same_rows(data, block):
    assert texts(data, block) == EXPECTED


@pytest.mark.parametrize(
    "forbidden", ["&#x0E;", "&#0;", "&#x0000B;", "&#xD800;", "&#xFFFE;", "&#1114112;", "\uffff", "\x1b"]
)
def test_a_forbidden_character_is_dropped_and_its_row_kept(forbidden):
    rows = [f'<row Id="1" Text="a{forbidden}b &amp;#x0E; &#x1F600;" />', '<row Id="2" />']
    assert texts(document(rows).encode()) == [(1, "ab &#x0E; \U0001f600"), (2, None)]


def test_types_nulls_and_both_tag_styles():
    data = b"""<posts>
        <row Id="1" Tags="&lt;c++&gt;&lt;.net&gt;" CreationDate="2008-07-31T21:42:52.667" OwnerUserId="-1" Body="" />
        <row Id="3000000000" Tags="|c++|.net|" CreationDate="2008-07-31T23:42:52.667+02:00" OwnerUserId="" />
        <row Id="3" Tags="" /><row Id="4" /></posts>"""
    rows, moment = read(data, "posts"), datetime(2008, 7, 31, 21, 42, 52, 667000, UTC)
    assert [row["tags"] for row in rows] == [["c++", ".net"], ["c++", ".net"], [], None]
    assert [row["creation_date"] for row in rows] == [moment, moment, None, None]
    assert [(row["id"], row["owner_user_id"], row["body"]) for row in rows[:2]] == [
        (1, -1, ""),
        (3 * 10**9, None, None),
    ]


def test_escapes_have_no_cap():
    rows = [f'<row Id="1" Text="{"&lt;" * 1_000_000}" />', f"<row Id='2' Text='{'&gt;' * 1_000_000}' />"]
    assert texts(document(rows).encode()) == [(1, "<" * 1_000_000), (2, ">" * 1_000_000)]


@pytest.mark.parametrize(
    "doctype",
    ['<!DOCTYPE c [<!ENTITY a "aa">]>', '<!DOCTYPE c SYSTEM "x.dtd">', '<!DOCTYPE c [<!ENTITY a SYSTEM "x">]>'],
)
def test_entities_are_refused(doctype):
    with pytest.raises(InputError, match=r"T\.xml, line 1: entity declarations and external entities are refused"):
        read(document(['<row Id="1" Text="&a;" />'], head=doctype).encode())


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'<row Id="7" Score="many" />', "Score is 'many', not a whole number"),
        (b'<row Id="7" CreationDate="May" />', "CreationDate is 'May', not a time"),
        (b'<row Text="x" />', "the row has no Id"),
        (b'<row Id="7" Text="a < b" />', "broken XML"),
        (b'<row Id="7" Text="&nbsp;" />', "broken XML"),
        (b'<row Id="7" Text="\xff" />', "broken XML"),
        (b'<row Id="7" Text="\0\0" />', "broken XML"),
        (b'<row Id="7" Id="8" />', "broken XML"),
        (b"<item />", "found <item>"),
    ],
)
def test_an_error_names_the_line_even_after_fast_chunks(bad, cause):
    data = document([*ROWS * 20, "BAD", *ROWS * 20]).encode().replace(b"BAD", bad)
    with pytest.raises(InputError, match=re.escape(f"T.xml, line 103: {cause}")):
        read(data, block=500)


def test_no_truncation_looks_whole():
    data = document(ROWS).encode()
    for end in range(len(data)):
        with pytest.raises(InputError, match=r"T\.xml, line \d+"):
            read(data[:end], block=100)


@pytest.mark.parametrize(("start", "filler"), [(b'<row Id="1" Text="', b"x"), (b"<!-- ", b'<row Id="1" />  ')])
def test_an_endless_row_is_refused_at_the_limit(start, filler):
    endless = chain([b"<comments>" + start], repeat(filler * ((2 << 20) // len(filler))))
    with pytest.raises(InputError, match="longer than the limit of 16 MiB"):
        list(read_xml(endless, "comments", "T.xml"))


PIECES = [
    "a",
    " ",
    "\u00e9",
    "\U0001f600",
    ">",
    "/>",
    "'",
    "=",
    "&lt;",
    "&gt;",
    "&amp;",
    "&quot;",
    "&#xA;",
    "&#xD;",
    "lt;",
]
ODD_PIECES = ["\n", "\r\n", "\t", "&#233;", "&#x3C;", "&apos;", "&#10;", "&#9;", "&#xa;"]
BETWEEN = ["", "\n", "\r\n  ", " " * 3] * 4 + ['<!-- <row Id="9" /> -->', '<![CDATA[<row Id="9" />]]>', "<?a <row ?>"]


@settings(max_examples=150)
@given(st.data())
def test_agrees_with_a_real_parser_on_valid_and_damaged_files(data):
    value = st.lists(st.sampled_from(PIECES * 6 + ODD_PIECES), max_size=6).map("".join)
    rows = []
    for number in range(data.draw(st.integers(0, 8))):
        attributes = data.draw(st.dictionaries(st.sampled_from(["Text", "UserDisplayName", "Other"]), value))
        pairs = data.draw(st.permutations([("Id", number), *attributes.items()]))
        row = "<row" + "".join(f' {name}="{text}"' for name, text in pairs)
        rows.append(
            row + data.draw(st.sampled_from([" />", "/>", " />", "></row>"])) + data.draw(st.sampled_from(BETWEEN))
        )
    xml = document(rows, between="").encode()
    if damaged := data.draw(st.booleans()):
        at = data.draw(st.integers(xml.index(b"<comments>") + 10, len(xml) - 11))
        xml = xml[:at] + data.draw(st.sampled_from([b"<", b"&", b'"', b"\0", b"\xc3", b" "])) + xml[at:]
    block = data.draw(st.integers(50, 400))
    try:
        expected = [(int(row.get("Id")), row.get("Text"), row.get("UserDisplayName")) for row in ElementTree.XML(xml)]
    except ElementTree.ParseError:
        assert damaged
        with pytest.raises(InputError):
            read(xml, block=block)
    else:
        assert [(row["id"], row["text"], row["user_display_name"]) for row in read(xml, block=block)] == expected


def test_real_rows_take_the_fast_path_and_equal_a_real_parsers(shared_data):
    files = sorted(shared_data.glob("dumps/*/*.xml"))
    assert files
    for file in files:
        table, data = find_table(file.stem), file.read_bytes()
        assert parse_plain_rows(data[data.index(b"<row") : data.rindex(b"<row")]), file
        columns = [field.name for field in SCHEMAS[table] if field.type in ("string", "int64")]
        batches = read_xml([data], table, file.name)
        ours = [
            [None if v is None else str(v) for v in row.values()]
            for b in batches
            for row in b.select(columns).to_pylist()
        ]
        names = [xml_name(column).replace("Guid", "GUID") for column in columns]
        assert ours == [[row.get(name) for name in names] for row in ElementTree.XML(data)], file
