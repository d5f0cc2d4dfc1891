"""Find the answers of a dump that are worth a review for being obsolete, each with its evidence."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, tee
from operator import itemgetter
from typing import Any

from datasets import Features, List, Value
from tqdm.auto import tqdm

from sobert.dump.database import open_database
from sobert.dump.filters import HAS_TAG, IN_PERIOD, Filters
from sobert.dump.sources import Source
from sobert.dump.tables import cached_tables
from sobert.errors import InputError
from sobert.storage import StrPath
from sobert.tasks.classification import Classification, ClassRates
from sobert.tasks.reading import cue_sentences
from sobert.tasks.tuned import TaskModel
from sobert.text import CODE, post_text

logger = logging.getLogger(__name__)

OBSOLETE = "obsolete"
CALLED_OBSOLETE, WARNS = "called_obsolete", "warns_of_old"

_TEXT, _NUMBER, _PROBABILITY = Value("string"), Value("int64"), Value("float64")
FEATURES = Features(
    id=_NUMBER,
    thread_id=_NUMBER,
    title=_TEXT,
    url=_TEXT,
    score=_NUMBER,
    reason=_TEXT,
    probability=_PROBABILITY,
    evidence=List({"kind": _TEXT, "id": _NUMBER, "probability": _PROBABILITY, "license": _TEXT, "text": _TEXT}),
)

_CHOSEN = f"CREATE TABLE chosen AS SELECT id, thread_id, score FROM answers WHERE {HAS_TAG} AND {IN_PERIOD}"
_ANSWERS = """
SELECT id AS answer_id, id, 'answer' AS kind, body AS text, 'html' AS format, content_license
FROM answers WHERE id IN (SELECT id FROM chosen)
"""
_COMMENTS = """
SELECT post_id AS answer_id, id, 'comment' AS kind, text, 'comment' AS format, content_license
FROM comments WHERE post_id IN (SELECT id FROM chosen)
"""
_CANDIDATES = """
CREATE TABLE candidates AS
SELECT t.* EXCLUDE (content_license), license_of(t.content_license) AS license, thread_id, chosen.score, q.title
FROM texts t JOIN chosen ON chosen.id = answer_id LEFT JOIN questions q ON q.id = thread_id
WHERE regexp_matches(text, $cues)
"""
_EXCERPT_CHARACTERS = 300


def cue_filter(cues: Sequence[str]) -> str:
    """A pattern for raw posts, where Markdown's `_` may touch a word, and markup or a line's end may part two."""
    gap = r"(?:\s|[*_]|&#xA;|&nbsp;|</?\w+>)+"
    return rf"(?i)(?:\b|_)(?:{'|'.join(gap.join(map(re.escape, cue.split())) for cue in cues)})"


def answers_to_review(
    task: Classification,
    tuned: TaskModel,
    source: StrPath,
    filters: Filters,
    cues: Sequence[str],
    threshold: float,
    class_rates: ClassRates,
) -> Iterator[dict[str, Any]]:
    """In the order of their ids. The model reads only the texts that hold one of `cues`, or all if there are none."""
    if OBSOLETE not in tuned.labels:
        raise InputError(f"The model's labels are {', '.join(tuned.labels)}; fine-tune one with `{OBSOLETE}`.")
    if not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold}; give a probability, from 0 to 1.")
    dump, found = Source(source), Counter[str]()
    dump.locate("posts")
    has_comments = bool(dump.find("comments"))
    if not has_comments:
        logger.warning("%s has no comments, so only the answers' own warnings are found", dump.given)
    with open_database(cached_tables(dump, ["posts", *["comments"] * has_comments])) as database:
        database.run(_CHOSEN, **filters.parameters())
        database.run(f"CREATE VIEW texts AS {' UNION ALL '.join([_ANSWERS, *[_COMMENTS] * has_comments])}")
        database.run(_CANDIDATES, cues=cue_filter(cues) if cues else "")
        total, read = (database.number(f"SELECT count(*) FROM {table}") for table in ("texts", "candidates"))
        texts, posts = tee(database.rows("FROM candidates", "answer_id", "kind", "id"))
        results = task.predict_each(tuned, map(_post, posts), class_rates=class_rates)
        judged = (
            text | {"probability": result["scores"][OBSOLETE]}
            for text, result in zip(texts, tqdm(results, "Reading", read, unit=" texts", delay=1), strict=True)
        )
        flagged = (text for text in judged if text["probability"] >= threshold)
        for _, evidence in groupby(flagged, itemgetter("answer_id")):
            answer = _answer(list(evidence), dump.site, task.reading["cues"])
            found[answer["reason"]] += 1
            yield answer
    logger.info(
        "Read %d of %d answers and comments. Comments call %d answers obsolete, and %d more warn of something old.",
        *(read, total, found[CALLED_OBSOLETE], found[WARNS]),
    )


def _post(text: dict[str, Any]) -> dict[str, str]:
    """Without the question's title, which is not what the answer says."""
    return {"text": text["text"], "format": text["format"]}


def _answer(evidence: list[dict[str, Any]], site: str, cues: Sequence[str]) -> dict[str, Any]:
    """A comment's verdict comes first: an answer that only warns of something old is often the up-to-date one."""
    evidence.sort(key=lambda text: (text["kind"] != "comment", -text["probability"]))
    first = evidence[0]
    return {
        "id": first["answer_id"],
        "thread_id": first["thread_id"],
        "title": first["title"],
        # A folder's name need not be its site's.
        "url": f"https://{site}/a/{first['answer_id']}" if re.fullmatch(r"[\w.-]+\.(?:com|net)", site) else None,
        "score": first["score"],
        "reason": CALLED_OBSOLETE if first["kind"] == "comment" else WARNS,
        "probability": first["probability"],
        "evidence": [
            {name: text[name] for name in ("kind", "id", "probability", "license")} | {"text": _excerpt(text, cues)}
            for text in evidence
        ],
    }


def _excerpt(post: dict[str, Any], cues: Sequence[str]) -> str:
    text = post_text(_post(post))
    excerpt = next(iter(cue_sentences(text, cues)), text[:_EXCERPT_CHARACTERS])
    return CODE.sub(r"`\1`", excerpt)


def in_review_order(answers: Iterator[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(answers, key=lambda answer: (answer["reason"] != CALLED_OBSOLETE, -answer["probability"]))
