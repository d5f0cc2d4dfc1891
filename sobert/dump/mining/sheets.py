"""Obsoletion candidates as a sheet for people to label, and their labels back."""

import logging
import os
from bisect import insort
from collections import Counter
from collections.abc import Iterable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa

from sobert.dump.mining.miner import Row
from sobert.dump.mining.obsoletion import ObsoletionMiner
from sobert.dump.mining.output import check_suffix, needs_guard, write_rows
from sobert.errors import InputError
from sobert.records import CSV_SUFFIXES, Record, read_records, suffix_of
from sobert.storage import StrPath, digest
from sobert.text import post_text

logger = logging.getLogger(__name__)

OBSOLETE, NOT_OBSOLETE = "obsolete", "not obsolete"
LABELS = {
    **dict.fromkeys((OBSOLETE, "yes", "y", "true", "1", "1.0"), OBSOLETE),
    **dict.fromkeys((NOT_OBSOLETE, "non obsolete", "no", "n", "false", "0", "0.0"), NOT_OBSOLETE),
}
MAX_CELL_CHARACTERS = 32_000  # Excel cuts a cell at 32,767
_GUARD = "'"  # spreadsheets know it, and it survives every encoding that they save in
# `reading` is for the labeller. `text` and `format` are the post as it stands, for the model.
_SHEET = pa.schema(
    dict.fromkeys(
        ("id", "label", "reading", "kind", "heuristic", "thread_id", "site", "license", "format", "text"), pa.string()
    )
)


def write_sheet(
    candidates: StrPath | Iterable[Mapping[str, Any]], out: StrPath, *, size: int = 1000, seed: int = 0
) -> dict[str, int]:
    """Write a shuffled CSV with the same number of candidates from each heuristic, and return those numbers.

    That number is an equal share of `size`, or all of the scarcest heuristic's candidates if it has fewer.
    """
    check_suffix(out, (".csv",))
    if Path(out).is_file() and any(_is_labelled(row) for row in read_records(out)):
        raise InputError(f"{out} already holds labels, which a new sheet would erase; give another name")
    rows = read_records(candidates) if isinstance(candidates, str | os.PathLike) else candidates
    pools = _draw(rows, max(size, 1), seed)
    if not pools:
        raise InputError(f"there are no candidates for {out}; mine obsoletion from a larger or older site")
    each = min(size // len(pools), *map(len, pools.values()))
    if each < 1:
        raise InputError(f"a sheet of {size} rows cannot sample {len(pools)} heuristics; give a larger size")
    if each < size // len(pools):
        scarcest = min(pools, key=lambda heuristic: len(pools[heuristic]))
        logger.warning("%s has only %d candidates, so the sheet takes that many from each heuristic", scarcest, each)
    # Shuffled anew: in the order of the draw, a plentiful heuristic would come first.
    sample = sorted((row for pool in pools.values() for row in pool[:each]), key=lambda row: digest(row["id"], seed, 1))
    write_rows(out, _SHEET, ({**row, "label": None, "reading": post_text(row)} for row in sample), _GUARD)
    return dict.fromkeys(sorted(pools), each)


def _draw(rows: Iterable[Mapping[str, Any]], size: int, seed: int) -> dict[str, list[Mapping[str, Any]]]:
    """Each heuristic's `size` candidates with the lowest hash. One that two heuristics found counts for the first."""
    pools: dict[str, list[tuple[str, Mapping[str, Any]]]] = {}
    seen = set()
    for row in rows:
        if missing := [name for name in ("id", "heuristic", "text") if row.get(name) is None]:
            place = getattr(row, "place", "a candidate")
            raise InputError(f"{place} has no `{missing[0]}`; give the candidates that mining obsoletion wrote")
        if row["id"] not in seen and len(row["text"]) <= MAX_CELL_CHARACTERS:
            seen.add(row["id"])
            pool = pools.setdefault(row["heuristic"], [])
            insort(pool, (digest(row["id"], seed), row), key=itemgetter(0))
            del pool[size:]
    return {heuristic: [row for _, row in pool] for heuristic, pool in pools.items()}


def read_sheet(sheet: StrPath) -> list[Row]:
    """The sheet's labelled rows, as training rows. A row with an empty label is skipped."""
    rows: dict[str, Row] = {}
    for record in filter(_is_labelled, read_records(sheet)):
        row = _training_row(record, guarded=suffix_of(sheet) in CSV_SUFFIXES)
        if rows.setdefault(row["id"], row)["label"] != row["label"]:
            raise InputError(f"{record.place}: {row['id']} has another label further up; keep one of the two rows")
    if not rows:
        raise InputError(f"{sheet} has no labels; write {OBSOLETE!r} or {NOT_OBSOLETE!r} in its `label` column")
    return list(rows.values())


def _is_labelled(record: Record) -> bool:
    return record.get("label") is not None and bool(str(record["label"]).strip())


def _training_row(record: Record, guarded: bool) -> Row:
    typed = " ".join(str(record["label"]).lower().replace("_", " ").replace("-", " ").split())
    if typed not in LABELS or str(record["label"]).strip().startswith("-"):
        raise InputError(
            f"{record.place}: {str(record['label'])[:40]!r} is not a label; "
            f"write {OBSOLETE!r} or {NOT_OBSOLETE!r} (or yes or no), or leave it empty"
        )
    row = {name: str(record.get(name) or "").strip() or None for name in ObsoletionMiner.schema.names}
    if not row["id"]:
        raise InputError(f"{record.place} has no `id`; keep that column as it was written")
    text = str(record.get("text") or "")
    if guarded and needs_guard(text, _GUARD):
        text = text.removeprefix(_GUARD)
    # Taken from the id, since a spreadsheet may have written the number as 4,601,538.
    thread = row["id"].partition("-")[0]
    return {**row, "thread_id": int(thread) if thread.isdecimal() else None, "text": text, "label": LABELS[typed]}


def sheet_agreement(first: StrPath, second: StrPath) -> dict[str, Any]:
    """Cohen's kappa over the rows that both labellers labelled. It is None if both only ever gave one label."""
    ours, theirs = ({row["id"]: row["label"] for row in read_sheet(sheet)} for sheet in (first, second))
    shared = [key for key in ours if key in theirs]
    if not shared:
        raise InputError(f"{first} and {second} have no labelled row in common; give two copies of one sheet")
    disagreements = sorted(key for key in shared if ours[key] != theirs[key])
    observed = 1 - len(disagreements) / len(shared)
    our_counts, their_counts = (Counter(labels[key] for key in shared) for labels in (ours, theirs))
    chance = sum(count * their_counts[label] for label, count in our_counts.items()) / len(shared) ** 2
    kappa = (observed - chance) / (1 - chance) if chance < 1 else None
    return {"kappa": kappa, "agreement": observed, "rows": len(shared), "disagreements": disagreements}


def merge_sheets(sheets: StrPath | Iterable[StrPath], out: StrPath) -> dict[str, Any]:
    """Write the labelled rows as a training file, less those on which labellers disagree, and return the counts."""
    paths = [sheets] if isinstance(sheets, str | os.PathLike) else list(sheets)
    if any(Path(out).resolve() == Path(sheet).resolve() for sheet in paths):
        raise InputError(f"{out} is one of the sheets; give another name for the training file")
    versions: dict[str, list[Row]] = {}
    for sheet in paths:
        for row in read_sheet(sheet):
            if not row["text"]:
                raise InputError(f"{sheet}: row {row['id']} has no `text`; keep that column as it was written")
            versions.setdefault(row["id"], []).append(row)
    agreed = [rows[0] for _, rows in sorted(versions.items()) if len({row["label"] for row in rows}) == 1]
    write_rows(out, ObsoletionMiner.schema, agreed)
    labels = dict(sorted(Counter(row["label"] for row in agreed).items()))
    return {"rows": len(agreed), "labels": labels, "dropped": {"disagreement": len(versions) - len(agreed)}}
