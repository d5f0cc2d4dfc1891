"""Which answers of one site make samples, and their parts in reading order."""

from collections.abc import Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import pyarrow as pa

from sobert.dump.database import Database
from sobert.dump.filters import HAS_TAG, IN_PERIOD, Filters
from sobert.dump.samples import ANSWER_PART, COMMENT_PART, QUESTION_PART, Part
from sobert.errors import InputError

# In the order they are tested: an answer is counted under the first that holds.
DROP_REASONS = ("watermark", "deleted", "excluded", "other_tags", "outside_period", "low_score", "few_comments")
SAMPLES_A_BATCH = 512

_JUDGE_ANSWERS = f"""
CREATE TABLE judged AS
WITH counts AS (SELECT post_id, count(*) AS comments FROM comments GROUP BY post_id)
SELECT id, thread_id, coalesce(comments, 0) AS comment_count, CASE
    WHEN removed IS NOT NULL THEN removed
    WHEN id IN (FROM excluded) OR thread_id IN (FROM excluded) THEN 'excluded'
    WHEN NOT {HAS_TAG} THEN 'other_tags'
    WHEN NOT ({IN_PERIOD}) THEN 'outside_period'
    WHEN coalesce(score, 0) < $min_score THEN 'low_score'
    WHEN coalesce(comments, 0) < $min_comments THEN 'few_comments'
END::drop_reason AS dropped
FROM all_answers LEFT JOIN counts ON post_id = id
"""

# Sorting brings each sample's parts together. Collecting them in lists would need them all in memory.
_PARTS = f"""
    SELECT id, thread_id, license_of(content_license) AS license, {ANSWER_PART} AS kind, NULL::VARCHAR AS title,
        body AS raw, NULL::BIGINT AS written, id AS part_id
    FROM posts JOIN kept USING (id)
    UNION ALL
    SELECT post_id, NULL, NULL, {COMMENT_PART}, NULL, text, epoch_ms(creation_date), id
    FROM comments WHERE post_id IN (SELECT id FROM kept)
    UNION ALL
    SELECT kept.id, NULL, NULL, {QUESTION_PART}, title, body, NULL, q.id
    FROM questions q JOIN kept ON q.id = thread_id WHERE {{include_question}}
"""
_ORDER = ("id", "kind", "written", "part_id")


def select_answers(
    database: Database, name: str, filters: Filters, min_comments: int, excluded: list[int]
) -> dict[str, Any]:
    """Create the view `kept`, and count what is in it and what is not."""
    database.connection.register("excluded", pa.table({"id": pa.array(excluded, pa.int64())}))
    database.run(f"CREATE TYPE drop_reason AS ENUM {DROP_REASONS}")
    database.run(_JUDGE_ANSWERS, **filters.parameters(), min_score=filters.min_score, min_comments=min_comments)
    database.run("CREATE VIEW kept AS SELECT id, thread_id FROM judged WHERE dropped IS NULL")
    if (
        twice := database.number("SELECT min(id) FROM (SELECT id FROM kept GROUP BY id HAVING count(*) > 1)")
    ) is not None:
        raise InputError(f"{name} holds answer {twice} or its question twice; give each site as a source of its own")
    counts = database.run("SELECT dropped, count(*), sum(comment_count) FROM judged GROUP BY dropped").fetchall()
    answers = {reason: count for reason, count, _ in counts}
    return {
        "answers": sum(answers.values()),
        "samples": answers.get(None, 0),
        "comments": sum(comments for reason, _, comments in counts if reason is None),
        "threads": database.number("SELECT count(DISTINCT thread_id) FROM kept"),
        "dropped": {reason: answers.get(reason, 0) for reason in DROP_REASONS},
    }


def sample_batches(database: Database, include_question: bool) -> Iterator[tuple[dict[str, Any], list[list[Part]]]]:
    """The kept answers in order of id: a batch's columns other than the text, and its samples' parts."""
    rows = (
        row
        for batch in database.batches(_PARTS.format(include_question=bool(include_question)), *_ORDER)
        for row in zip(*(column.to_pylist() for column in batch.drop_columns(_ORDER[2:]).columns), strict=True)
    )
    samples = (list(parts) for _, parts in groupby(rows, itemgetter(0)))
    while batch := list(islice(samples, SAMPLES_A_BATCH)):
        answers = [parts[parts[0][3] == QUESTION_PART] for parts in batch]
        columns = {name: [answer[at] for answer in answers] for at, name in enumerate(("id", "thread_id", "license"))}
        columns["comment_count"] = [sum(part[3] == COMMENT_PART for part in parts) for parts in batch]
        yield columns, [[part[3:] for part in parts] for parts in batch]
