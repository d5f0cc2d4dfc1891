"""Questions labelled by what became of them: `quality` and `closed`.

The text is always the first revision from PostHistory, in the author's Markdown. Posts.Body would give the label
away, through later edits, duplicate banners and closing notices.
"""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from sobert.dump.database import Database
from sobert.dump.mining.miner import Miner, Row, schema_of
from sobert.dump.sources import Source
from sobert.errors import InputError
from sobert.text import TITLE_NOTICE

FIRST_TITLE, FIRST_BODY, CLOSING = 1, 2, 10
EDITS = (4, 5, 6, 7, 8, 9)  # of title, body or tags, and their rollbacks
COMMUNITY_USER = -1

DUPLICATE_REASONS = ("1", "101")
CLOSE_REASONS = {
    "2": "off topic",
    "3": "not constructive",
    "4": "not a real question",
    "7": "too localized",
    "10": "general reference",
    "20": "noise",
    "102": "off topic",
    "103": "unclear",
    "104": "too broad",
    "105": "opinion-based",
}

# A migrated or reposted question can carry this, or a notice in its title, from its first revision on.
_DUPLICATE_BANNER = re.compile(
    r"\A\s*> *\**(?:possible duplicates?|this question already has (?:an answer|answers) here):.*\n(?:>.*\n)*"
    r"\s*(?:<!-- End of automatically inserted text -->\s*)?",
    re.IGNORECASE,
)

_FIRST_REVISIONS = f"""
SELECT post_id, label, post_history_type_id AS kind, text, license_of(content_license) AS license,
    epoch_ms(creation_date) AS written, post_history.id
FROM post_history JOIN chosen ON chosen.id = post_id
WHERE post_history_type_id IN ({FIRST_TITLE}, {FIRST_BODY}) AND text IS NOT NULL
"""


@dataclass(kw_only=True)
class _QuestionMiner(Miner):
    #: At most this many questions of each label, drawn by `seed`.
    per_label: int | None = None
    seed: int = 0

    schema = schema_of(id=pa.int64(), thread_id=pa.int64(), title=pa.string(), body=pa.string(), label=pa.string())

    def tables(self, dump: Source) -> list[str]:
        if self.per_label is not None and self.per_label < 1:
            raise InputError(f"per_label is {self.per_label}; give 1 or more")
        dump.locate("posts")
        dump.locate("post_history", "the only source of questions as first asked")
        return ["posts", "post_history"]

    @abstractmethod
    def judge(self, database: Database) -> None:
        """Create the table `judged`: each question's id, and its `label` or why it is `dropped`."""

    def rows(self, database: Database, dropped: Counter[str]) -> Iterator[Row]:
        self.judge(database)
        dropped.update(database.counts("SELECT dropped, count(*) FROM judged WHERE label IS NULL GROUP BY 1"))
        draw = f"row_number() OVER (PARTITION BY label ORDER BY md5('{int(self.seed)}:' || id))"
        limit = f"QUALIFY {draw} <= {int(self.per_label)}" if self.per_label else ""
        database.run(f"CREATE TABLE chosen AS SELECT id, label FROM judged WHERE label IS NOT NULL {limit}")
        unseen = database.number("SELECT count(*) FROM chosen")
        dropped["over_per_label"] = database.number("SELECT count(label) FROM judged") - unseen
        for question, group in groupby(
            database.rows(_FIRST_REVISIONS, "post_id", "written", "id"), itemgetter("post_id")
        ):
            first = {revision["kind"]: revision for revision in reversed(list(group))}
            if len(first) == 2:
                unseen -= 1
                body = first[FIRST_BODY]
                yield {
                    "id": question,
                    "thread_id": question,
                    "title": TITLE_NOTICE.sub("", first[FIRST_TITLE]["text"]),
                    "body": _DUPLICATE_BANNER.sub("", body["text"].replace("\r\n", "\n")),
                    "label": body["label"],
                    "format": "markdown",
                    "license": body["license"],
                }
        dropped["no_first_revision"] = unseen


@dataclass(kw_only=True)
class ClosedMiner(_QuestionMiner):
    """`open`, or the reason of the last closing. A reopened question is open; duplicates are left out."""

    def judge(self, database: Database) -> None:
        database.connection.register("reasons", pa.table({"code": [*CLOSE_REASONS], "name": [*CLOSE_REASONS.values()]}))
        database.run(f"""
            CREATE TABLE judged AS
            WITH closings AS (
                SELECT post_id, arg_max_null(trim(comment), (creation_date, id)) AS code
                FROM post_history WHERE post_history_type_id = {CLOSING} GROUP BY post_id
            )
            SELECT id, CASE WHEN closed_date IS NULL THEN 'open' ELSE name END AS label,
                CASE WHEN code IN {DUPLICATE_REASONS} THEN 'duplicate' ELSE 'unknown_reason' END AS dropped
            FROM asked LEFT JOIN closings ON post_id = id LEFT JOIN reasons USING (code)""")


@dataclass(kw_only=True)
class QualityMiner(_QuestionMiner):
    """HQ, LQ_EDIT and LQ_CLOSE, as Kaggle's set defines them. A question that fits two is left out."""

    #: HQ: at least this score, and never edited.
    hq_min_score: int = 30
    #: LQ_EDIT: at most this score, at least `min_edits` edits by other people, and still open.
    lq_max_score: int = -1
    min_edits: int = 2

    def judge(self, database: Database) -> None:
        query = f"""
            CREATE TABLE judged AS
            WITH history AS (
                -- A deleted user has a name in place of an id. One edit is one GUID, however many fields it changed.
                SELECT post_id, post_history_type_id AS kind, coalesce(revision_guid, creation_date::VARCHAR) AS edit,
                    coalesce(user_id::VARCHAR, 'name:' || user_display_name) AS person
                FROM post_history
            ), authors AS (
                SELECT post_id, min(person) AS author FROM history WHERE kind = {FIRST_BODY} GROUP BY post_id
            ), edits AS (
                SELECT post_id, count(DISTINCT edit) FILTER (
                    person <> '{COMMUNITY_USER}' AND person IS DISTINCT FROM author
                    AND person IS DISTINCT FROM owner_user_id::VARCHAR
                ) AS by_others
                FROM history JOIN asked ON id = post_id LEFT JOIN authors USING (post_id)
                WHERE kind IN {EDITS} GROUP BY post_id
            ), facts AS (
                SELECT id, post_id IS NULL AND last_edit_date IS NULL AS unedited, closed_date IS NOT NULL AS closed,
                    coalesce(score, 0) AS score, coalesce(by_others, 0) AS by_others
                FROM asked LEFT JOIN edits ON post_id = id
            ), fits AS (
                SELECT id, unedited AND score >= $hq_min_score AS hq, unedited AND closed AS lq_close,
                    NOT closed AND score <= $lq_max_score AND by_others >= $min_edits AS lq_edit
                FROM facts
            )
            SELECT id, CASE WHEN hq::INT + lq_close::INT + lq_edit::INT > 1 THEN NULL
                    WHEN hq THEN 'HQ' WHEN lq_close THEN 'LQ_CLOSE' WHEN lq_edit THEN 'LQ_EDIT' END AS label,
                CASE WHEN hq OR lq_close OR lq_edit THEN 'fits_two_labels' ELSE 'fits_no_label' END AS dropped
            FROM fits"""
        database.run(query, hq_min_score=self.hq_min_score, lq_max_score=self.lq_max_score, min_edits=self.min_edits)

    def advice(self, counts: Counter[str]) -> str | None:
        remedies = {"HQ": "lower hq_min_score", "LQ_EDIT": "raise lq_max_score or lower min_edits"}
        missing = [f"no question is {label}: {remedy}" for label, remedy in remedies.items() if not counts[label]]
        return "; ".join(missing) or None
