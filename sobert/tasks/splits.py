"""Labelled data in any of its forms → train, validation and test examples."""

import os
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from sobert.errors import InputError
from sobert.records import Record, as_rows, split_named

Splits = dict[str, list[Record]]
UNSPLIT = "all"

_VALIDATION_SHARE = 0.2


def read_splits(data: Any, read_file: Callable[[Path], Iterable[Record]], suffixes: tuple[str, ...]) -> Splits:
    """Rows by split. One file, `Dataset` or list gives the single split `UNSPLIT`."""
    data = as_rows(data)
    if isinstance(data, Mapping):
        return {
            split_named(str(name)) or str(name): _rows_of(part, f"Split {name}, row") for name, part in data.items()
        }
    if not isinstance(data, str | os.PathLike):
        return {UNSPLIT: _rows_of(data, "Row")}
    if not Path(data).is_dir():
        return {UNSPLIT: list(read_file(Path(data)))}

    files = sorted(f for f in Path(data).iterdir() if f.name.lower().removesuffix(".gz").endswith(suffixes))
    splits: Splits = {}
    for file in files:
        if split := split_named(file.name):
            splits.setdefault(split, []).extend(read_file(file))
    if not splits and len(files) != 1:
        raise InputError(f"{data} has no train, dev or test file; name the files so, or give one file.")
    return splits or {UNSPLIT: list(read_file(files[0]))}


def _rows_of(rows: Any, place: str) -> list[Record]:
    # A `ClassLabel` column holds numbers that stand for names.
    names = {
        key: value.names for key, value in (getattr(rows, "features", None) or {}).items() if hasattr(value, "names")
    }
    records = []
    for number, row in enumerate(as_rows(rows), 1):
        if not isinstance(row, Mapping):
            raise InputError(f"{place} {number} is a {type(row).__name__}; give rows with a text and its label.")
        named = {key: names[key][row[key]] if row[key] >= 0 else None for key in names}
        records.append(Record({**row, **named}, f"{place} {number}"))
    return records


def hold_out(examples: list[Record], seed: int) -> Splits:
    """A fifth of each label for validation. A thread, or a repeated text, stays on one side."""
    threads: dict[str, list[Record]] = defaultdict(list)
    thread_of_text: dict[tuple[str, str], str] = {}
    for number, example in enumerate(examples):
        thread = example["thread_id"] or f"row {number}"
        threads[thread_of_text.setdefault((example["title"], example["text"]), thread)].append(example)
    order = list(threads.values())
    random.Random(seed).shuffle(order)

    totals = Counter(example.get("label") for example in examples)
    wanted = {label: min(max(1, round(_VALIDATION_SHARE * total)), total - 1) for label, total in totals.items()}
    splits: Splits = {"train": [], "validation": []}
    for thread in order:
        labels = Counter(example.get("label") for example in thread)
        fits = all(count <= wanted[label] for label, count in labels.items())
        splits["validation" if fits else "train"] += thread
        for label, count in labels.items():
            wanted[label] -= count * fits
    return splits
