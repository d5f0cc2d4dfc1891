"""Read one table's XML, as a stream of byte blocks, into typed Arrow tables.

The stream is cut into chunks before a `<row`. Expat reads the file's head and tail, and every chunk that is not
plain (see `plain_rows`). Plain chunks, which is nearly all of a real dump, are parsed in threads and hidden from
expat, but only while it stands between two rows: a `<row` inside a comment is no row.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NoReturn
from xml.parsers import expat

import pyarrow as pa

from sobert.dump.parallel import map_in_threads
from sobert.dump.plain_rows import parse_plain_rows
from sobert.dump.schema import SCHEMAS, find_table, plain_name
from sobert.dump.values import BadValue, typed_table
from sobert.errors import InputError

BLOCK_BYTES = 2 << 20
MAX_ROW_BYTES = 16 << 20  # a post holds at most 65,536 characters

_ROW_START = re.compile(rb"<row", re.IGNORECASE)
_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]*encoding\s*=\s*[\"'](?!utf)([\w.-]+)[\"']", re.IGNORECASE)
# Posts do hold characters that XML forbids, such as a terminal's escape codes. A raw NUL, though, means damage.
_FORBIDDEN_BYTES = bytes(set(range(1, 32)) - set(b"\t\n\r"))
_SUSPECT_CHARACTER = re.compile(rb"&#x(?![AD];)0*([0-9A-Fa-f]{1,8});|&#0*([0-9]{1,10});|\xef\xbf[\xbe\xbf]")
_PROBE = "sobert-probe"
_DAMAGED = "the file is damaged or is no dump; download or extract it again"
_TOO_LONG = f"a row is longer than the limit of {MAX_ROW_BYTES >> 20} MiB; {_DAMAGED}"


def read_xml(blocks: Iterable[bytes], table: str, name: str) -> Iterator[pa.Table]:
    """The rows of the file called `name`, in order. It is whole only if the iteration ends without an error."""
    # Once glibc has seen a large block freed, it keeps smaller ones instead of faulting them in for every chunk.
    bytes(30 << 20)
    parser = _Parser(table, name)
    for chunk, plain in map_in_threads(partial(_read_plain, table), _chunks(_as_utf8(blocks, name), name)):
        if plain and parser.between_rows:
            yield parser.skip(*plain)
        elif rows := parser.feed(chunk):
            yield rows
    if rows := parser.feed(b"", last=True):
        yield rows


def root_table(head: bytes, name: str) -> str | None:
    """The table that a file's root element names, from the file's first bytes."""
    text = re.sub(rb"<!--.*?(-->|\Z)", b"", next(_as_utf8([head], name), b""), flags=re.DOTALL)
    root = re.search(rb"<(\w+)", text)
    return find_table(root[1].decode()) if root else None


def _as_utf8(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    blocks = iter(blocks)
    head = next(blocks, b"")
    # The first bytes outrank the declaration: the UTF-16 release may still declare UTF-8.
    marks = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
    declared = _DECLARED_ENCODING.match(head)
    encoding = marks.get(head[:2], declared[1].decode() if declared else None)
    if encoding is None:
        yield from chain([head], blocks)
        return
    line = 1
    try:
        "".encode(encoding)  # refuses codecs that are not text encodings
        for text in codecs.iterdecode(chain([head], blocks), encoding):
            line += text.count("\n")
            yield text.encode()
    except (UnicodeError, LookupError):
        raise InputError(f"{name}, from line {line:,}: cannot be read as {encoding}; {_DAMAGED}") from None


def _chunks(blocks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """The same bytes, cut before the first row and before each block's last."""
    pending, position = b"", 0
    for block in blocks:
        first = _ROW_START.search(block)
        if len(pending) + (first.start() if first else len(block)) > MAX_ROW_BYTES:
            raise InputError(f"{name}, byte {position:,}: {_TOO_LONG}")
        if first is None:
            pending += block
            continue
        start, end = 0 if position else first.start(), block.rfind(first[0])
        for chunk in (pending + block[:start], block[start:end]) if start else (pending + memoryview(block)[:end],):
            position += len(chunk)
            yield chunk
        pending = block[end:]
    yield pending


def _read_plain(table: str, chunk: bytes) -> tuple[pa.Table, int] | None:
    plain = parse_plain_rows(chunk)
    try:
        return (typed_table(table, plain.columns, plain.rows), plain.line_feeds) if plain else None
    except BadValue:  # expat will meet it too, and knows its line
        return None


def _unless_forbidden(match: re.Match[bytes]) -> bytes:
    code = int(match[1], 16) if match[1] else int(match[2] or 0xFFFF)
    allowed = code in (9, 10, 13) or 0x20 <= code < 0xD800 or 0xE000 <= code < 0xFFFE or 0x10000 <= code < 0x110000
    return match[0] if allowed else b""


class _Parser:
    """Expat, fed one chunk at a time."""

    def __init__(self, table: str, name: str) -> None:
        self.between_rows = False
        self._table, self._name = table, name
        self._depth = self._skipped_lines = self._probes = self._bytes_since_element = 0
        self._rows: list[dict[str, str]] = []
        self._lines: list[int] = []
        self._expat = expat.ParserCreate("utf-8")
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.StartDoctypeDeclHandler = self._doctype

    def skip(self, rows: pa.Table, line_feeds: int) -> pa.Table:
        self._skipped_lines += line_feeds
        return rows

    def feed(self, chunk: bytes, last: bool = False) -> pa.Table | None:
        self._bytes_since_element += len(chunk)
        try:
            self._expat.Parse(_SUSPECT_CHARACTER.sub(_unless_forbidden, chunk.translate(None, _FORBIDDEN_BYTES)), last)
            self.between_rows = False
            if self._depth == 1 and chunk.rstrip().endswith(b">"):
                # If expat reports this element, the chunk did not end inside a comment, CDATA or the like.
                self._probes += 1
                self._expat.Parse(f'<{_PROBE} number="{self._probes}"/>'.encode(), False)
        except expat.ExpatError as error:
            problem = "the XML ends early" if last else f"broken XML ({expat.ErrorString(error.code)})"
            self._fail(f"{problem}; {_DAMAGED}", error.lineno + self._skipped_lines)
        if self._bytes_since_element > MAX_ROW_BYTES:
            self._fail(_TOO_LONG)
        return self._take_rows() if self._rows else None

    def _take_rows(self) -> pa.Table:
        rows, lines, self._rows, self._lines = self._rows, self._lines, [], []
        columns = {
            name: pa.array([row.get(name) for row in rows], pa.string())
            for name in map(plain_name, SCHEMAS[self._table].names)
        }
        try:
            return typed_table(self._table, columns, len(rows))
        except BadValue as error:
            self._fail(f"{error}; {_DAMAGED}", lines[error.row])

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        self._bytes_since_element = 0
        if self._depth == 1:
            if find_table(tag) != self._table and (find_table(tag) or tag.lower() == "html"):
                self._fail(f"it holds <{tag}>, not the {self._table} table; give the dump's own file")
        elif tag == _PROBE:
            self.between_rows = attributes.get("number") == str(self._probes)
        elif self._depth == 2 and tag.lower() == "row":
            self._rows.append({plain_name(name): value for name, value in attributes.items()})
            self._lines.append(self._line())
        else:
            self._fail(f"found <{tag[:40]}> where a dump has only <row .../>; give a Stack Exchange dump")

    def _end(self, tag: str) -> None:
        self._depth -= 1

    def _doctype(self, name: str, system_id: str | None, public_id: str | None, has_declarations: bool) -> None:
        if system_id or public_id or has_declarations:
            self._fail("entity declarations and external entities are refused; remove the DOCTYPE, as dumps have none")

    def _line(self) -> int:
        return self._expat.CurrentLineNumber + self._skipped_lines

    def _fail(self, problem: str, line: int | None = None) -> NoReturn:
        raise InputError(f"{self._name}, line {line or self._line():,}: {problem}") from None
