"""The fast path of the XML reader: whole chunks of plain rows, split and unescaped by array operations.

A chunk is plain if it holds nothing but `<row Name="value" ... />`, white space and the usual escapes. Anything
else, valid or not, is declined and left to a real XML parser, so this module never decides what a file means.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sobert.dump.schema import plain_name

Bytes = NDArray[np.uint8]
Positions = NDArray[np.signedinteger]

_SPACE = rb"[ \r\n]"
# From one value's closing quote to the next value's opening quote; group 1 is there if a new row starts.
_BETWEEN_VALUES = re.compile(rb'"(%s*/>%s*<row)?%s+([A-Za-z_][\w.-]*)="' % (_SPACE, _SPACE, _SPACE))
_LAST_ROW_END = re.compile(rb'"%s*/>%s*' % (_SPACE, _SPACE))
_ESCAPES = {"&lt;": "<", "&gt;": ">", "&amp;": "&", "&quot;": '"', "&apos;": "'"} | {
    escape: character
    for character in "\t\n\r"
    for escape in (f"&#x{ord(character):X};", f"&#x{ord(character):x};", f"&#{ord(character)};")
}


class PlainRows(NamedTuple):
    columns: dict[str, pa.Array]  # strings, by the attribute's plain name
    rows: int
    line_feeds: int


def _escape_key(words: NDArray[np.uint64]) -> Positions:
    """An escape's second and fourth bytes, which tell ours apart, from the eight bytes that it starts."""
    return ((words >> np.uint64(8)) & np.uint64(0xFF) | (words >> np.uint64(16)) & np.uint64(0xFF00)).astype(np.intp)


def _escape_tables() -> tuple[NDArray[np.uint64], NDArray[np.uint64], Bytes, Bytes]:
    words, masks = np.ones(1 << 16, np.uint64), np.zeros(1 << 16, np.uint64)  # an unknown key matches nothing
    characters, lengths = np.zeros(1 << 16, np.uint8), np.zeros(1 << 16, np.uint8)
    for escape, character in _ESCAPES.items():
        word = np.array([int.from_bytes(escape.encode(), "little")], np.uint64)
        key = _escape_key(word)
        words[key], masks[key] = word, (1 << 8 * len(escape)) - 1
        characters[key], lengths[key] = ord(character), len(escape)
    return words, masks, characters, lengths


_WORDS, _MASKS, _CHARACTERS, _LENGTHS = _escape_tables()


def parse_plain_rows(chunk: bytes) -> PlainRows | None:
    """The rows of a chunk that starts at `<row`, or None if it is not plain."""
    # The end of an imagined row goes first, so that the first value is introduced like every other.
    # To XML a raw tab is a space, inside a value too, and PostHistory has many.
    padded = b"".join([b'"/>', chunk.replace(b"\t", b" "), bytes(8)])
    data = np.frombuffer(padded, np.uint8)[:-8]
    marks = np.flatnonzero(data | 4 == ord("&"))  # one pass finds both '"' and "&", which differ in that bit
    is_quote = data.take(marks) == ord('"')
    quote_marks = np.flatnonzero(is_quote)
    quotes = marks.take(quote_marks)
    if len(quotes) < 3 or len(quotes) % 2 == 0 or not _LAST_ROW_END.fullmatch(padded[quotes[-1] : -8]):
        return None
    quotes[1::2] += 1  # now the edges of alternating pieces: markup, value, markup, value, ...
    markup = _even_pieces(data, quotes).dictionary_encode()
    kinds = markup.indices.to_numpy()
    texts = [*markup.dictionary.to_pylist(), padded[quotes[-1] : -8]]
    matches = [match for text in texts[:-1] if (match := _BETWEEN_VALUES.fullmatch(text))]
    if len(matches) < len(texts) - 1 or not matches[kinds[0]][1]:
        return None

    uses = np.append(np.bincount(kinds), 1)

    def in_markup(characters: bytes) -> int:
        return int(uses @ [sum(map(text.count, characters)) for text in texts])

    # Inside a value, a raw "<" is an error and a raw line break stands for a space.
    if np.count_nonzero(data == ord("<")) != in_markup(b"<") or np.count_nonzero(data < 32) != in_markup(b"\r\n"):
        return None
    unescaped = None if _has_noncharacter(data) else _unescape(padded, marks.compress(~is_quote))
    if unescaped is None:
        return None
    shorter, removed = unescaped
    try:
        pieces = _pieces(shorter, quotes - removed.take(quote_marks - np.arange(len(quotes)))).cast(pa.string())
    except pa.ArrowInvalid:  # not UTF-8
        return None

    row_of_value = np.cumsum(np.array([bool(match[1]) for match in matches])[kinds]) - 1
    rows = int(row_of_value[-1]) + 1
    names, name_of_kind = np.unique([plain_name(match[2].decode()) for match in matches], return_inverse=True)
    if len(names) * rows > len(chunk):  # names that hardly repeat: no table, and the grid would be huge
        return None
    grid = np.zeros((len(names), rows), np.int32)
    grid[name_of_kind[kinds], row_of_value] = np.arange(1, len(quotes) - 1, 2)
    if np.count_nonzero(grid) != len(kinds):  # an attribute given twice
        return None
    columns = {str(name): _take_or_null(pieces, at) for name, at in zip(names, grid, strict=True)}
    return PlainRows(columns, rows, in_markup(b"\n"))


def _pieces(data: Bytes, edges: Positions) -> pa.Array:
    buffers = [None, pa.py_buffer(edges.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(edges) - 1, buffers)


def _even_pieces(data: Bytes, edges: Positions) -> pa.Array:
    return pc.take(_pieces(data, edges), np.arange(0, len(edges) - 1, 2, dtype=np.int32), boundscheck=False)


def _take_or_null(pieces: pa.Array, at: Positions) -> pa.Array:
    buffers = [pa.py_buffer(np.packbits(at > 0, bitorder="little")), pa.py_buffer(at)]
    return pc.take(pieces, pa.Array.from_buffers(pa.int32(), len(at), buffers), boundscheck=False)


def _has_noncharacter(data: Bytes) -> bool:
    """Whether U+FFFE or U+FFFF occurs: valid in UTF-8 but not in XML."""
    starts = np.flatnonzero(data[:-2] == 0xEF)
    return bool(np.any((data[starts + 1] == 0xBF) & (data[starts + 2] >= 0xBE)))


def _unescape(padded: bytes, starts: Positions) -> tuple[Bytes, Positions] | None:
    """The bytes with the escapes at `starts` replaced, and how many bytes are gone before each escape and in all."""
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)[starts]
    keys = _escape_key(words)
    if np.any(words & _MASKS.take(keys) != _WORDS.take(keys)):
        return None
    # Keep every other piece: up to and including an "&", which then becomes the escape's character.
    edges = np.empty(2 * len(starts) + 2, np.int32)
    edges[0], edges[1:-1:2], edges[2:-1:2], edges[-1] = 0, starts + 1, starts + _LENGTHS.take(keys), len(padded)
    _, offsets, kept = _even_pieces(np.frombuffer(padded, np.uint8), edges).buffers()
    shorter, moved_to = np.frombuffer(kept, np.uint8), np.frombuffer(offsets, np.int32, len(starts) + 1)
    shorter[moved_to[1:] - 1] = _CHARACTERS.take(keys)
    return shorter, edges[::2] - moved_to
