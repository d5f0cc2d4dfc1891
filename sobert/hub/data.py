"""A corpus, a mined set or a table as a data set on the Hub, which `datasets.load_dataset` opens."""

import gzip
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from tqdm.auto import tqdm

from sobert.dump.corpus import HISTOGRAM, MANIFEST, Corpus
from sobert.dump.parquet import ShardWriter, read_shards
from sobert.errors import InputError
from sobert.hub.cards import POSTS_CREDIT, Card
from sobert.hub.privacy import public_columns, without_names
from sobert.hub.upload import Contents
from sobert.records import read_records, suffix_of

_REPLACES = ("train[-.]*", "validation-*", MANIFEST, HISTOGRAM)
_COUNTED = ("site", "license", "label", "heuristic")
_MOST_VALUES_SHOWN = 20
_ROWS_AT_ONCE = 4096
_SOURCES_CREDIT = (
    "A row's `license` is its post's, and `https://SITE/q/ID`, from its `site` and `thread_id`, leads to the thread "
    "and its authors. The text was changed: names in mentions and in links to profiles read `user`."
)
_KINDS = {
    "corpus": ("fill-mask", "A pretraining corpus: each sample is an answer, followed by its comments."),
    "obsoletion set": ("text-classification", "Answers and comments that may say that something is obsolete."),
    "alignment set": ("text-retrieval", "Questions, with the places in the documentation that their answers link to."),
    "question set": ("text-classification", "Questions as they were first asked, labelled by what became of them."),
    "table": (None, "Rows from a Stack Exchange dump."),
}


class _Tally:
    """What the card says of the rows that went by."""

    def __init__(self) -> None:
        self.splits: Counter[str] = Counter()
        self.columns: list[str] = []
        self.values: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, split: str, columns: list[str], rows: int, values: Mapping[str, Iterable[Any]]) -> None:
        self.splits[split] += rows
        self.columns += [name for name in columns if name not in self.columns]
        for name, column in values.items():
            self.values[name].update(str(value) for value in column if value not in (None, ""))


def corpus_contents(folder: Path, staging: Path) -> Contents:
    corpus = Corpus.open(folder)
    tally = _write_tables(read_shards(corpus.files()), staging)
    options = json.loads((folder / MANIFEST).read_bytes())["options"]
    facts = {"Selection": options, "Answers dropped": corpus.report["dropped"]}
    return _contents(tally, staging, facts, [folder / MANIFEST, folder / HISTOGRAM])


def dataset_contents(dataset: Any, staging: Path) -> Contents:
    if not hasattr(dataset, "with_format") or isinstance(dataset, Mapping):
        raise InputError(f"A {type(dataset).__name__} cannot be uploaded; give a folder, a data file or a Dataset.")
    return _contents(_write_tables(dataset.with_format("arrow").iter(_ROWS_AT_ONCE), staging), staging)


def file_contents(file: Path, staging: Path) -> Contents:
    if suffix_of(file) == ".parquet":
        return _contents(_write_tables(read_shards([file]), staging), staging)
    tally = _Tally()
    with gzip.GzipFile(staging / "train.jsonl.gz", "wb", 6, mtime=0) as out:
        for record in read_records(file):
            row = {name: without_names(record[name], name) for name in public_columns(list(record))}
            tally.add("train", list(row), 1, {name: [row[name]] for name in _COUNTED if name in row})
            out.write(json.dumps(row).encode() + b"\n")
    return _contents(tally, staging)


def _write_tables(tables: Iterable[pa.Table], staging: Path) -> _Tally:
    tally = _Tally()
    writers: dict[str, ShardWriter] = {}
    with ExitStack() as stack, tqdm(desc="Removing names", unit=" rows", delay=2, leave=False) as bar:
        for table in map(_public_table, tables):
            for split, rows in _by_split(table).items():
                if split not in writers:
                    writers[split] = stack.enter_context(ShardWriter(staging, split, rows.schema))
                writers[split].write(rows)
                counted = {name: rows[name].to_pylist() for name in _COUNTED if name in rows.column_names}
                tally.add(split, rows.column_names, len(rows), counted)
            bar.update(len(table))
    return tally


def _public_table(table: pa.Table) -> pa.Table:
    table = table.select(public_columns(table.column_names))
    for at, column in enumerate(table.schema):
        inner = getattr(column.type, "value_type", column.type)
        if pa.types.is_string(inner) or pa.types.is_large_string(inner) or pa.types.is_nested(inner):
            values = without_names(table[at].to_pylist(), column.name)
            table = table.set_column(at, column, pa.array(values, column.type))
    return table


def _by_split(table: pa.Table) -> dict[str, pa.Table]:
    splits = {"train": table}
    if "split" in table.column_names and pa.types.is_string(table["split"].type):
        held_out = pc.equal(table["split"], "validation").fill_null(False)
        splits = {"train": table.filter(pc.invert(held_out)), "validation": table.filter(held_out)}
    return {split: rows for split, rows in splits.items() if len(rows)}


def _kind(columns: list[str]) -> str:
    needs = {
        "corpus": {"comment_count", "text"},
        "obsoletion set": {"heuristic"},
        "alignment set": {"links"},
        "question set": {"label", "title"},
    }
    return next((kind for kind, names in needs.items() if names <= set(columns)), "table")


def _contents(
    tally: _Tally, staging: Path, facts: Mapping[str, Any] | None = None, extras: Iterable[Path] = ()
) -> Contents:
    if not tally.splits:
        raise InputError("The data has no rows; there is nothing to upload.")
    files: dict[str, Path | bytes] = {file.name: file for file in [*staging.iterdir(), *extras] if file.is_file()}
    kind = _kind(tally.columns)
    return Contents(kind, files, partial(_card, kind, tally, facts or {}, list(files)), _REPLACES, "dataset")


def _card(kind: str, tally: _Tally, facts: Mapping[str, Any], files: list[str], repo_id: str) -> Card:
    category, summary = _KINDS[kind]
    if kind == "obsoletion set" and not tally.values["label"]:
        summary += " They are candidates that rules found, and have no labels."
    counts = {name.title(): dict(values.most_common(_MOST_VALUES_SHOWN)) for name, values in tally.values.items()}
    data_files = [{"split": split, "path": [f for f in sorted(files) if f.startswith(split)]} for split in tally.splits]
    return Card(
        title=repo_id,
        summary=summary,
        snippet=f'import datasets\n\nrows = datasets.load_dataset("{repo_id}", split="{data_files[0]["split"]}")\n'
        "print(rows[0])",
        facts={"Rows": dict(tally.splits), "Columns": tally.columns, **counts, **facts},
        credits=(POSTS_CREDIT, _SOURCES_CREDIT),
        metadata={
            "license": "cc-by-sa-4.0",
            "task_categories": category and [category],
            "configs": [{"config_name": "default", "data_files": data_files}],
        },
        picture=HISTOGRAM if HISTOGRAM in files else None,
    )
