"""Labelled data in any of its forms → train, validation and test examples."""

import base64
import hashlib
import logging
import os
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from sobert.errors import InputError
from sobert.records import Record, as_rows, split_named

logger = logging.getLogger(__name__)

Splits = dict[str, list[Record]]
UNSPLIT = "all"

_VALIDATION_SHARE = 0.2
_HASH_CHARACTERS = 8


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
    for file in files if splits else ():
        if not split_named(file.name):
            logger.warning("%s is left out, as its name does not start with the word train, dev or test", file)
    return splits or {UNSPLIT: list(read_file(files[0]))}


def _rows_of(rows: Any, place: str) -> list[Record]:
    # A `ClassLabel` column holds numbers that stand for names.
    features = {key: getattr(value, "feature", value) for key, value in (getattr(rows, "features", None) or {}).items()}
    names = {key: value.names for key, value in features.items() if hasattr(value, "names")}
    records = []
    for number, row in enumerate(as_rows(rows), 1):
        if not isinstance(row, Mapping):
            raise InputError(f"{place} {number} is a {type(row).__name__}; give rows with a text and its label.")
        named = {key: _named(row[key], names[key]) for key in names}
        records.append(Record({**row, **named}, f"{place} {number}"))
    return records


def _named(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_named(number, names) for number in value]
    return None if value is None or value < 0 else names[value]


def threads_of(examples: list[Record]) -> list[list[Record]]:
    """The examples that must stay on one side of a split: those of a thread, and any that repeat its texts."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(examples)))
    first_with: dict[Any, int] = {}
    for number, example in enumerate(examples):
        # A corpus of sentences repeats "Thanks" in many threads, which is no leak and must not join them all.
        is_sentence = example.get("post") is not None
        for key in example["thread_id"] or example.get("post"), not is_sentence and (example["title"], example["text"]):
            if key:
                groups.merge(number, first_with.setdefault(key, number))
    return [[examples[number] for number in sorted(group)] for group in groups.subsets()]


def hold_out(examples: list[Record], seed: int) -> Splits:
    """A fifth of each label for validation. A thread, or a repeated text, stays on one side."""
    order = threads_of(examples)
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


def text_hashes(examples: list[Record]) -> str:
    """Enough to recognise these examples' texts again, and too little to recover them."""
    return " ".join(sorted(set(map(_text_hash, examples))))


def unseen(examples: list[Record], hashes: str) -> list[Record]:
    seen = set(hashes.split())
    return [example for example in examples if _text_hash(example) not in seen]


def _text_hash(example: Record) -> str:
    words = f"{example['title']} {example['text']}".split()  # saving a file again may change its line ends
    return base64.b64encode(hashlib.sha256(ascii(words).encode()).digest()).decode()[:_HASH_CHARACTERS]
