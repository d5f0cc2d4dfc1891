"""From columns of attribute strings to a typed table."""

from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from sobert.dump.schema import SCHEMAS, TAGS, TIME, plain_name, xml_name


class BadValue(Exception):
    """A value that its column cannot hold, in the given row of a batch."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def typed_table(table: str, columns: dict[str, pa.Array], rows: int) -> pa.Table:
    """Absent attributes become nulls, and unknown ones are left out."""
    schema = SCHEMAS[table]
    arrays = [
        _convert(columns[name], field) if (name := plain_name(field.name)) in columns else pa.nulls(rows, field.type)
        for field in schema
    ]
    result = pa.table(arrays, schema=schema)
    if result["id"].null_count:
        raise BadValue(result["id"].to_pylist().index(None), "the row has no Id")
    return result


def utc_time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _convert(strings: pa.Array, field: pa.Field) -> pa.Array:
    if field.type == TAGS:
        return _split_tags(strings)
    try:
        return strings.cast(pa.timestamp("ms")).cast(TIME) if field.type == TIME else strings.cast(field.type)
    except pa.ArrowInvalid:
        return pa.array([_convert_one(text, field, row) for row, text in enumerate(strings.to_pylist())], field.type)


def _convert_one(text: str | None, field: pa.Field, row: int) -> object:
    if text is None or not (text := text.strip()):
        return None
    try:
        return utc_time(text) if field.type == TIME else pa.scalar(text).cast(field.type).as_py()
    except ValueError:
        expected = {TIME: "a time", pa.bool_(): "True or False"}.get(field.type, "a whole number")
        raise BadValue(row, f"{xml_name(field.name)} is {text[:40]!r}, not {expected}") from None


def _split_tags(strings: pa.Array) -> pa.Array:
    """`<a><b>` and `|a|b|` give the same list. No tag holds a space, and early dumps put one between tags."""
    for separator in "<>|":
        strings = pc.replace_substring(strings, separator, " ")
    strings = pc.ascii_trim_whitespace(strings)
    return pc.if_else(pc.equal(strings, ""), pa.scalar([], TAGS), pc.ascii_split_whitespace(strings))
