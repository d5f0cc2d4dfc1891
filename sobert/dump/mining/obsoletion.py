"""Answers and comments that may be about obsolete code, by the three heuristics of the SOBert paper (4.5.1)."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, groupby, islice
from operator import itemgetter

import pyarrow as pa

from sobert.dump.database import Database
from sobert.dump.filters import Names, split_names
from sobert.dump.mining.miner import Miner, Row, schema_of
from sobert.dump.mining.revisions import changed_enough
from sobert.dump.parallel import map_in_processes
from sobert.dump.schema import xml_name
from sobert.dump.sources import Source
from sobert.errors import InputError
from sobert.text import to_text

logger = logging.getLogger(__name__)

# Each heuristic, with the tables that it needs beside the posts.
HEURISTICS = {
    "keyword_comment": ("comments",),
    "edited_after_comment": ("comments", "post_history"),
    "late_answer": (),
}
KEYWORDS = ("deprecated", "outdated", "obsolete", "out of date")
# The paper prints the first as "'s answers", which this finds too.
REFERENCES = ("'s answer", "answer by", "accepted answer", "other answer")
MIN_CODE_DISTANCE = 100
LATE_MONTHS = 18
BODY_REVISIONS = (2, 5, 8)  # the first, an edit, a rollback

_KEYWORD = f"'(?i){'|'.join(KEYWORDS)}'"
_SUPPORTED = """
CREATE VIEW supported AS
SELECT a.id, a.thread_id, a.body, a.score, a.creation_date, license_of(a.content_license) AS license,
    q.creation_date AS asked_date
FROM answers a JOIN asked q ON q.id = a.thread_id WHERE a.score >= 1
"""
_FLAGGING_COMMENTS = f"""
CREATE TABLE flagging AS
WITH silent AS (SELECT id FROM asked WHERE NOT regexp_matches(concat_ws(chr(10), title, body), {_KEYWORD}))
SELECT c.id, post_id AS answer_id, thread_id, text, license_of(content_license) AS license
FROM comments c JOIN supported ON supported.id = post_id
WHERE regexp_matches(text, {_KEYWORD}) AND thread_id IN (FROM silent)
"""
_EDITED_ANSWERS = f"""
CREATE TABLE edited AS
WITH commented AS (SELECT post_id, min(creation_date) AS commented_date FROM comments GROUP BY post_id)
SELECT DISTINCT post_id, commented_date FROM post_history JOIN commented USING (post_id)
WHERE post_history_type_id IN {BODY_REVISIONS[1:]} AND creation_date > commented_date
    AND post_id IN (SELECT id FROM supported EXCEPT SELECT answer_id FROM flagging)
"""
_THEIR_REVISIONS = f"""
SELECT post_id, coalesce(text, '') AS text, creation_date <= commented_date AS before_comment,
    epoch_ms(creation_date) AS written, id
FROM post_history JOIN edited USING (post_id) WHERE post_history_type_id IN {BODY_REVISIONS}
"""
_ANSWERS = "SELECT id, thread_id, coalesce(body, '') AS text, license FROM supported WHERE {}"


@dataclass(kw_only=True)
class ObsoletionMiner(Miner):
    """Unlabelled candidates, each with its `heuristic`."""

    #: By default, all that the dump has the tables for.
    heuristics: Names | None = None

    schema = schema_of(
        id=pa.string(),
        thread_id=pa.int64(),
        kind=pa.string(),
        heuristic=pa.string(),
        text=pa.string(),
        label=pa.string(),
    )
    counted = "heuristic"

    def tables(self, dump: Source) -> list[str]:
        dump.locate("posts")
        named = split_names(self.heuristics)
        if unknown := [name for name in named if name not in HEURISTICS]:
            raise InputError(f"there is no heuristic {unknown[0]!r}; choose from {', '.join(HEURISTICS)}")
        self.heuristics = []
        for name in named or HEURISTICS:
            if not named and (absent := [table for table in HEURISTICS[name] if not dump.find(table)]):
                logger.warning("%s has no %s table, so %s is left out", dump.given, xml_name(absent[0]), name)
            else:
                self.heuristics.append(name)
        return list(dict.fromkeys(["posts", *(table for name in self.heuristics for table in HEURISTICS[name])]))

    def rows(self, database: Database, dropped: Counter[str]) -> Iterator[Row]:
        heuristics = split_names(self.heuristics)
        database.run(_SUPPORTED)
        if set(heuristics) - {"late_answer"}:
            database.run(_FLAGGING_COMMENTS)
        if "keyword_comment" in heuristics:
            for comment in database.rows("FROM flagging", "id"):
                yield _candidate(comment, "comment", "keyword_comment")
        if "edited_after_comment" in heuristics:
            for answer in _rewritten_answers(database):
                yield _candidate(answer, "answer", "edited_after_comment")
        if "late_answer" in heuristics:
            for answer in _late_answers(database):
                yield _candidate(answer, "answer", "late_answer")


def _candidate(row: Row, kind: str, heuristic: str) -> Row:
    return {
        **row,
        "id": f"{row['thread_id']}-{kind}-{row['id']}",
        "kind": kind,
        "heuristic": heuristic,
        "format": "html" if kind == "answer" else "comment",
    }


def _rewritten_answers(database: Database) -> Iterator[Row]:
    """Answers whose code is now far from what the first commenter saw."""
    database.run(_EDITED_ANSWERS)
    ids: list[int] = []
    for batch_ids, changed in map_in_processes(changed_enough, _revision_pairs(database)):
        ids += compress(batch_ids, changed)
    database.connection.register("rewritten", pa.table({"id": pa.array(ids, pa.int64())}))
    return database.rows(_ANSWERS.format("id IN (FROM rewritten)"), "id")


def _revision_pairs(database: Database) -> Iterator[tuple[list[int], tuple[list[tuple[str, str]], int]]]:
    revisions = database.rows(_THEIR_REVISIONS, "post_id", "written", "id")
    histories = (list(group) for _, group in groupby(revisions, itemgetter("post_id")))
    while batch := list(islice(histories, 256)):
        seen = [next((old for old in history[::-1] if old["before_comment"]), history[0]) for history in batch]
        pairs = [(old["text"], history[-1]["text"]) for old, history in zip(seen, batch, strict=True)]
        yield [old["post_id"] for old in seen], (pairs, MIN_CODE_DISTANCE)


def _late_answers(database: Database) -> Iterator[Row]:
    late = f"score > 1 AND creation_date >= asked_date + INTERVAL {LATE_MONTHS} MONTH AND body ILIKE '%answer%'"
    for answer in database.rows(_ANSWERS.format(late), "id"):
        # In the HTML a link or an escape may stand in the middle of a phrase.
        words = to_text(answer["text"], "html").lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        if any(reference in words for reference in REFERENCES):
            yield answer
