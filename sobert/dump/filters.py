"""Keep rows by tag, date and score."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sobert.dump.database import open_database
from sobert.dump.schema import SCHEMAS, TIME
from sobert.dump.sources import Source
from sobert.dump.tables import cached_tables
from sobert.dump.values import utc_time
from sobert.errors import InputError

Names = str | Iterable[str]
When = str | int | date

# Tests on a row of posts, for the parameters that `Filters.parameters` gives.
HAS_TAG = "(len($tags::VARCHAR[]) = 0 OR coalesce(list_has_any(tags, $tags::VARCHAR[]), false))"
IN_PERIOD = (
    "coalesce(creation_date >= $since::TIMESTAMPTZ, $since IS NULL)"
    " AND coalesce(creation_date < $until::TIMESTAMPTZ, $until IS NULL)"
)


@dataclass(frozen=True)
class Filters:
    """Any of `tags`, created from `since` up to but not including `until`, with a score of `min_score` or more."""

    tags: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    min_score: int | None = None

    @classmethod
    def of(cls, tags: Names | None, since: When | None, until: When | None, min_score: int | None = None) -> Self:
        start, end = _moment(since, "since"), _moment(until, "until")
        if start and end and start >= end:
            raise InputError(f"since ({since}) is not before until ({until}), which is exclusive; widen the period")
        return cls(tuple(sorted({tag.lower() for tag in split_names(tags)})), start, end, min_score)

    def parameters(self) -> dict[str, Any]:
        since, until = (moment and moment.isoformat() for moment in (self.since, self.until))
        return {"tags": list(self.tags), "since": since, "until": until}

    def columns(self, table: str) -> dict[str, str | None]:
        """For each filter that is set, the column of `table` that it tests, or None if there is none."""
        candidates = {
            "tags": ["id"] if table == "posts" else ["post_id", "tag_name"],
            "since": ["creation_date", "date"],
            "until": ["creation_date", "date"],
            "min_score": ["score"],
        }
        return {
            name: next((column for column in columns if column in SCHEMAS[table].names), None)
            for name, columns in candidates.items()
            if getattr(self, name) not in (None, ())
        }

    def needs_posts(self, table: str) -> bool:
        return self.columns(table).get("tags") in ("id", "post_id")

    def apply(self, source: Source, table: str, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        columns = {name: column for name, column in self.columns(table).items() if column}
        tagged = self._tagged_posts(source) if self.needs_posts(table) else None
        for batch in batches:
            for name, column in columns.items():
                batch = batch.filter(self._passes(name, batch[column], tagged))
            if len(batch):
                yield batch

    def _passes(self, name: str, values: pa.ChunkedArray, tagged: np.ndarray | None) -> Any:
        if name == "min_score":
            return pc.greater_equal(values, self.min_score)
        if name == "since":
            return pc.greater_equal(values, pa.scalar(self.since, TIME))
        if name == "until":
            return pc.less(values, pa.scalar(self.until, TIME))
        if tagged is None:
            return pc.is_in(values, pa.array(self.tags))
        ids = values.fill_null(-1).to_numpy()  # is_in would hash millions of ids again for every batch
        return pa.array(np.searchsorted(tagged, ids, "right") > np.searchsorted(tagged, ids, "left"))

    def _tagged_posts(self, source: Source) -> np.ndarray:
        """The sorted ids of the questions with one of the tags, and of their answers."""
        with open_database(cached_tables(source, ["posts"])) as database:
            query = f"""
                WITH tagged AS (SELECT id FROM posts WHERE {HAS_TAG})
                FROM tagged UNION ALL SELECT id FROM posts WHERE parent_id IN (FROM tagged) ORDER BY id"""
            return np.asarray(database.run(query, tags=list(self.tags)).fetchnumpy()["id"])


def split_names(names: Names | None) -> list[str]:
    """`"a, b"`, `["a", "b"]` and `["a,b"]` alike."""
    items = [names] if isinstance(names, str) else names or ()
    return [name for item in items for name in re.split(r"[\s,<>|]+", item) if name]


def _moment(when: When | None, option: str) -> datetime | None:
    if when is None:
        return None
    text = str(when).strip()
    try:
        return utc_time(text + {4: "-01-01", 7: "-01"}.get(len(text), "")).astimezone(UTC)
    except ValueError:
        raise InputError(f"{option} is {text!r}, which is no date; write it as 2020, 2020-06 or 2020-06-30") from None
