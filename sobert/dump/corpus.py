"""The pretraining corpus: each well-received answer, followed by its comments."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm.auto import tqdm

import sobert.text
from sobert.display import summary_html
from sobert.dump.cache import cache_entry, scratch_directory
from sobert.dump.corpus_sql import DROP_REASONS, sample_batches, select_answers
from sobert.dump.database import open_database
from sobert.dump.exclusions import Ids, post_ids
from sobert.dump.filters import Filters, Names, When
from sobert.dump.lengths import LengthHistogram, tokenizer_file
from sobert.dump.parallel import map_in_processes
from sobert.dump.parquet import ShardWriter, read_shards, whole_shards
from sobert.dump.samples import sample_texts
from sobert.dump.sources import Source
from sobert.dump.split import draws, validation_threshold
from sobert.dump.tables import cached_tables
from sobert.errors import InputError
from sobert.hub import Pushable
from sobert.saved import saved_data
from sobert.storage import (
    StrPath,
    atomic_directory,
    check_output_directory,
    digest,
    file_identity,
    making,
    read_manifest,
    write_manifest,
)

MANIFEST, CORPUS_VERSION = "corpus.json", 1
HISTOGRAM = "lengths.png"
SPLITS = ("train", "validation")
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "text": pa.string(),
        "thread_id": pa.int64(),
        "site": pa.string(),
        "license": pa.string(),
        "comment_count": pa.int64(),
        "split": pa.string(),
    }
)
_TABLES = ("posts", "comments")

Sources = StrPath | Iterable[StrPath]


@dataclass(frozen=True)
class Corpus(Pushable):
    """A corpus on disk, and the counts of what was kept and dropped. It is a path too."""

    path: Path
    report: dict[str, Any]

    @classmethod
    def open(cls, name: StrPath, **hub_options: Any) -> "Corpus":
        """The corpus in a folder or on the Hub."""
        path = Path(saved_data(name, **hub_options))
        return cls(path, read_manifest(path / MANIFEST, "corpus", CORPUS_VERSION)["report"])

    def __fspath__(self) -> str:
        return str(self.path)

    def _repr_html_(self) -> str:
        counts = {name: self.report[name] for name in ("answers", "samples", "comments", "threads")}
        dropped = {f"dropped: {reason}": count for reason, count in self.report["dropped"].items() if count}
        return summary_html(counts | self.report["splits"] | dropped, self.path / HISTOGRAM)

    def files(self) -> list[Path]:
        """The Parquet files, train first, checked to hold every sample."""
        return whole_shards(self.path, self.report["samples"])


@dataclass(frozen=True)
class _Recipe:
    filters: Filters
    min_comments: int
    include_question: bool
    excluded: list[int]
    validation_share: float | None
    seed: int
    tokenizer: Path | None

    def describe(self) -> dict[str, Any]:
        plain = ("min_comments", "include_question", "validation_share", "seed")
        return {
            **self.filters.parameters(),
            "min_score": self.filters.min_score,
            **{name: getattr(self, name) for name in plain},
            "excluded_ids": len(self.excluded),
        }


def write_corpus(
    source: Sources,
    out: StrPath | None = None,
    *,
    include_question: bool = False,
    exclude_ids: Ids = (),
    min_score: int = 1,
    min_comments: int = 1,
    tags: Names | None = None,
    since: When | None = None,
    until: When | None = None,
    validation_share: float | None = None,
    seed: int = 0,
    tokenizer: StrPath | None = None,
) -> Corpus:
    """Write the corpus of one site or several to `out`, or to the cache, where it is reused until something changes.

    A sample is an answer with a score of `min_score` or more and at least `min_comments` comments, then those
    comments in time order, joined by `<RS>`. `include_question` puts the question first. `exclude_ids` holds ids of
    answers or of whole threads, or files of them such as a task's test set. `tags`, `since` and `until` select
    answers as in `load_dump`. `validation_share` of the threads are held out: by default 5%, and at most about
    10,000. With a `tokenizer` (a folder, a tokenizer.json or a Hub id) the length histogram is exact.
    """
    if validation_share is not None and not 0 <= validation_share < 1:
        raise InputError(f"the validation share is {validation_share}; give a share from 0 up to 1, such as 0.05")
    dumps = _open_sources(source)
    recipe = _Recipe(
        Filters.of(tags, since, until, min_score),
        min_comments,
        include_question,
        post_ids(exclude_ids),
        validation_share,
        seed,
        tokenizer_file(tokenizer) if tokenizer else None,
    )
    if out is not None:
        check_output_directory(out, MANIFEST)
        for dump in dumps:
            dump.refuse_to_replace(out)
    inputs = [(dump.site, [dump.locate(table).identity() for table in _TABLES]) for dump in dumps]
    if out is None:
        # The text function's source is part of the key: a corpus must never lag behind what inference sees.
        text_function = Path(sobert.text.__file__).read_bytes()
        settings = recipe.describe(), recipe.excluded, recipe.tokenizer and file_identity(recipe.tokenizer)
        out = cache_entry("corpora", digest(inputs, settings, text_function, CORPUS_VERSION))
        with making(out) as folder:
            if folder:
                _write(dumps, recipe, folder)
    else:
        with atomic_directory(out, MANIFEST) as folder:
            _write(dumps, recipe, folder)
    return Corpus.open(out)


def _open_sources(source: Sources) -> list[Source]:
    dumps = [
        Source(one) for one in (source if isinstance(source, Iterable) and not isinstance(source, str) else [source])
    ]
    if not dumps:
        raise InputError("no source was given; give a dump or a list of dumps")
    sites: dict[str, Source] = {}
    for dump in dumps:
        if (earlier := sites.setdefault(dump.site, dump)) is not dump:
            raise InputError(
                f"{earlier.given} and {dump.given} are both named {dump.site}; give a site once, or rename one of them"
            )
    return dumps


def _write(dumps: list[Source], recipe: _Recipe, folder: Path) -> None:
    lengths = LengthHistogram(recipe.tokenizer)
    # The share to hold out depends on every site, so all are counted first. The ids they keep wait on disk.
    with scratch_directory() as scratch:
        sites = [_Site(dump, cached_tables(dump, _TABLES), scratch / f"{at}.parquet") for at, dump in enumerate(dumps)]
        counts = {site.dump.site: site.select(recipe) for site in sites}
        report = _add_up(counts)
        if not report["samples"]:
            dropped = ", ".join(f"{count:,} {reason}" for reason, count in report["dropped"].items() if count)
            raise InputError(
                f"{', '.join(dump.given for dump in dumps)}: none of the {report['answers']:,} answers makes a sample"
                f"{dropped and f' (dropped: {dropped})'}; lower the thresholds, loosen the filters or give another dump"
            )
        threads = (batch["thread_id"].to_numpy() for batch in read_shards(site.kept for site in sites))
        threshold = validation_threshold(threads, report["threads"], recipe.validation_share, recipe.seed)
        with ExitStack() as stack:
            bar = stack.enter_context(
                tqdm(desc="Building the corpus", total=report["samples"], unit=" samples", delay=1)
            )
            writers: dict[str, ShardWriter] = {}
            for batch in (batch for site in sites for batch in site.samples(recipe, threshold)):
                for split in SPLITS:
                    if rows := batch.filter(pc.equal(batch["split"], split)):
                        if split not in writers:  # an empty file would stop load_dataset
                            writers[split] = stack.enter_context(ShardWriter(folder, split, SCHEMA))
                        writers[split].write(rows)
                lengths.add(batch["text"])
                bar.update(len(batch))
    report["splits"] = {split: writers[split].rows if split in writers else 0 for split in SPLITS}
    report |= {"length_unit": lengths.unit, "lengths": lengths.buckets(), "sites": counts}
    lengths.draw(folder / HISTOGRAM)
    write_manifest(folder / MANIFEST, "corpus", CORPUS_VERSION, options=recipe.describe(), report=report)


@dataclass(frozen=True)
class _Site:
    dump: Source
    tables: dict[str, list[Path]]
    kept: Path

    def select(self, recipe: _Recipe) -> dict[str, Any]:
        with open_database(self.tables) as database:
            counts = select_answers(database, self.dump.given, recipe.filters, recipe.min_comments, recipe.excluded)
            database.connection.table("kept").write_parquet(str(self.kept))
        return counts

    def samples(self, recipe: _Recipe, threshold: float) -> Iterator[pa.Table]:
        with open_database({**self.tables, "kept": [self.kept]}) as database:
            batches = sample_batches(database, recipe.include_question)
            for columns, texts in map_in_processes(sample_texts, batches):
                split = np.where(draws(columns["thread_id"], recipe.seed) < threshold, "validation", "train")
                site = [self.dump.site] * len(texts)
                yield pa.table({**columns, "text": texts, "site": site, "split": split}, schema=SCHEMA)


def _add_up(sites: dict[str, dict[str, Any]]) -> dict[str, Any]:
    counts = sites.values()
    return {
        **{name: sum(site[name] for site in counts) for name in ("answers", "samples", "comments", "threads")},
        "dropped": {reason: sum(site["dropped"][reason] for site in counts) for reason in DROP_REASONS},
    }
