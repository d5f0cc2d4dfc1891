"""Run a task's miner over a dump."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from tqdm.auto import tqdm

from sobert.dump.database import open_database
from sobert.dump.filters import HAS_TAG, IN_PERIOD, Filters, Names, When
from sobert.dump.mining.alignment import AlignmentMiner
from sobert.dump.mining.miner import Miner, Row
from sobert.dump.mining.obsoletion import ObsoletionMiner
from sobert.dump.mining.output import check_suffix, write_rows
from sobert.dump.mining.questions import ClosedMiner, QualityMiner
from sobert.dump.sources import Source
from sobert.dump.tables import cached_tables
from sobert.errors import InputError
from sobert.storage import StrPath

logger = logging.getLogger(__name__)

MINERS: dict[str, Any] = {
    "obsoletion": ObsoletionMiner,
    "quality": QualityMiner,
    "closed": ClosedMiner,
    "alignment": AlignmentMiner,
}


def write_mined(
    task: str,
    source: StrPath,
    out: StrPath,
    *,
    tags: Names | None = None,
    since: When | None = None,
    until: When | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write a task's rows to `out` (.jsonl, .jsonl.gz, .csv or .parquet) and return what was kept and dropped.

    `tags`, `since` and `until` select threads by their question. `options` are the fields of the task's miner.
    """
    miner, dump, filters = _miner(task, options), Source(source), Filters.of(tags, since, until)
    check_suffix(out)
    counts: Counter[str] = Counter()
    dropped: Counter[str] = Counter()

    def counted(rows: Iterator[Row]) -> Iterator[Row]:
        for row in tqdm(rows, desc=f"Mining {task}", unit=" rows", delay=1):
            counts[row[miner.counted] if miner.counted else "rows"] += 1
            yield {**row, "site": dump.site}

    with open_database(cached_tables(dump, miner.tables(dump))) as database:
        selection = f"CREATE TABLE selected AS SELECT id FROM questions WHERE {HAS_TAG} AND {IN_PERIOD}"
        database.run(selection, **filters.parameters())
        database.run("CREATE VIEW asked AS FROM questions WHERE id IN (FROM selected)")
        removed = "SELECT removed FROM all_questions UNION ALL SELECT removed FROM all_answers"
        dropped.update(database.counts(f"SELECT removed, count(*) FROM ({removed}) WHERE removed NOT NULL GROUP BY 1"))
        write_rows(out, miner.schema, counted(miner.rows(database, dropped)))
    if advice := miner.advice(counts) or (not counts and "no thread fits; loosen the options, or give a larger site"):
        logger.warning("Mining %s from %s: %s", task, dump.given, advice)
    return {
        "task": task,
        "site": dump.site,
        "rows": counts.total(),
        **({f"{miner.counted}s": dict(sorted(counts.items()))} if miner.counted else {}),
        "dropped": dict(sorted((+dropped).items())),
    }


def _miner(task: str, options: dict[str, Any]) -> Miner:
    if task not in MINERS:
        raise InputError(f"{task!r} cannot be mined from a dump; choose from {', '.join(MINERS)}")
    known = [field.name for field in fields(MINERS[task])]
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"mining {task} has no option {unknown[0]}; it has tags, since, until, {', '.join(known)}")
    miner: Miner = MINERS[task](**given)
    return miner
