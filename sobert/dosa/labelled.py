"""Read questions that are labelled with links, or with the names of a category and a sub-category."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from sobert.dosa.docs import Docs
from sobert.dosa.linked import LinkResolver, link_of_names
from sobert.errors import InputError
from sobert.records import Record, as_rows, read_records
from sobert.saved import saved_data
from sobert.storage import StrPath
from sobert.text import post_parts

Data = StrPath | Iterable[Mapping[str, Any]]
Row = dict[str, Any]


def read_labelled(data: Data) -> list[Row]:
    """Rows with `id`, `title`, `body` and `format`, and then `links`, or `category` and `subcategory`."""
    records = read_records(saved_data(data)) if isinstance(data, str | os.PathLike) else as_rows(data)
    rows = []
    for number, row in enumerate(records, 1):
        if not isinstance(row, Mapping):
            raise InputError(f"row {number} has no named columns; give rows with `title` or `text`, and `links`")
        record = row if isinstance(row, Record) else Record(row, f"row {number}")
        title, body, format = post_parts(record)
        rows.append({"id": record.get("id", number), "title": title, "body": body, "format": format, **_label(record)})
    if not rows:
        raise InputError(f"{data_name(data)} has no questions; give rows with `title` or `text`, and `links`")
    return rows


def resolve_links(docs: Docs, rows: list[Row], name: str, *, pages_too: bool) -> tuple[list[list[str]], dict[str, int]]:
    """Each row's links as `docs` spells them, and the counts of `LinkResolver`.

    With `pages_too`, a link whose anchor is gone is kept as a link to its page.
    """
    names = {(row["category"], row["subcategory"]) for row in rows if row.get("category")}
    named = {pair: link_of_names(docs, *pair) for pair in names}
    given = [
        [named[row["category"], row["subcategory"]] or ""] if row.get("category") else row.get("links") or []
        for row in rows
    ]
    resolver = LinkResolver(docs, [link for links in given for link in links])
    resolved = [
        [link for outcome, link in map(resolver.resolve, links) if link and (pages_too or outcome != "anchor_gone")]
        for links in given
    ]
    if not any(resolved):
        example = f"links such as {docs.nodes[-1].link}, or a category such as {docs.chapters[-1].title!r}"
        raise InputError(f"{name} has no link into these docs; give {example}, and for URLs the docs' base URL")
    return resolved, resolver.counts


def is_answered(row: Row) -> bool:
    return bool(row.get("links") or row.get("category"))


def data_name(data: Data) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else "the data"


def _label(record: Record) -> Row:
    names = {re.sub(r"[\W_]", "", key): value for key, value in record.items()}
    if "links" not in record and "category" in names:
        return {key: str(names.get(key) or "").strip() for key in ("category", "subcategory")}
    if "links" not in record:
        raise InputError(
            f"{record.place} has no `links`; give each question its list of links, empty if none answers it, "
            "or its `category` and `subcategory`"
        )
    links = record["links"]
    links = links.tolist() if hasattr(links, "tolist") else links or []  # pandas reads a Parquet list as an array
    if isinstance(links, str):  # a cell: JSON, a list as Python prints it, or links with separators
        links = re.findall(r"[^\s,;|\[\]\"']+", links.replace("\\/", "/"))
    if not isinstance(links, list | tuple) or not all(isinstance(link, str) for link in links):
        raise InputError(f'{record.place} has `links` that are not strings; write them as ["page.html#anchor"]')
    return {"links": list(links)}
