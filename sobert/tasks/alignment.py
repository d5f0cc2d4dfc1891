"""Alignment: link a question to the place in a documentation site that answers it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sobert.errors import InputError
from sobert.records import read_records
from sobert.storage import StrPath, check_output_directory
from sobert.text import Post, post_parts

if TYPE_CHECKING:
    from datasets import Dataset

    from sobert.dosa import Aligner, Docs

Data = StrPath | Iterable[Mapping[str, Any]]


def load(data: Data) -> Dataset:
    """Questions with their gold `links`, as `id`, `title`, `body`, `format` and `links`. No links means no answer."""
    from datasets import Dataset

    rows = _read_rows(data)
    if len({type(row["id"]) for row in rows}) > 1:
        rows = [{**row, "id": str(row["id"])} for row in rows]
    return Dataset.from_list(rows)


def finetune(
    docs: str | Path | Docs,
    *,
    out: str | Path,
    method: str = "hybrid",
    model: str | Path | None = None,
    base_url: str | None = None,
    root: str | None = None,
    depth: int | None = None,
    **training_fields: Any,
) -> Aligner:
    """Make an aligner from the docs alone, and save it to `out`.

    `dosa` fine-tunes the causal LM `model` to name `depth` levels of headings (2 by default), and takes any
    `TrainingArguments` field. `hybrid` and `bm25` only index the docs.
    """
    from sobert.dosa.aligner import MANIFEST, Aligner, check_method

    check_output_directory(out, MANIFEST)
    if check_method(method) != "dosa":
        if options := [*training_fields, *["depth"] * (depth is not None)]:
            raise InputError(f"the {method} method trains nothing, so `{options[0]}` has no use; choose method dosa")
        aligner = Aligner.from_docs(docs, method, base_url=base_url, root=root, model=model)
        aligner.save_pretrained(out)
        return aligner

    from sobert.dosa.docs import Docs
    from sobert.dosa.rankers import DOSARanker

    docs = Docs.load(docs, root=root, base_url=base_url)  # before torch, so that a wrong path fails at once

    from sobert.dosa import training
    from sobert.dosa.model import DEFAULT_MODEL, DOSAModel

    arguments = training.read_arguments(**training_fields)
    depth = 2 if depth is None else depth
    dosa = DOSAModel.from_docs(docs, model or DEFAULT_MODEL, depth=depth)
    training.train(dosa, training.training_windows(docs, depth, arguments.seed), arguments)
    aligner = Aligner(docs, DOSARanker(docs, dosa))
    if arguments.should_save:
        aligner.save_pretrained(out)
    return aligner


def evaluate(model: str | Path | Aligner, data: Data, format: str | None = None) -> dict[str, Any]:
    """hit@1 and hit@5 at each level, and under `baseline` the same for always giving the commonest gold links.

    Where only some questions have links, `answerable_auc` says how well `confidence` tells them from the rest.
    """
    from sobert.dosa.metrics import score_links

    rows = _read_rows(data)
    aligner = _open(model)
    gold = [[link.removeprefix(aligner.docs.base_url or "") for link in row["links"]] for row in rows]
    if all(aligner.docs.find(link) is None for links in gold for link in links):
        example = aligner.docs.nodes[-1].link
        raise InputError(f"{_name(data)} has no link into the aligner's docs; give links such as {example}")
    answers = aligner.align(rows, format)
    scores = score_links(aligner.docs, gold, [answer["links"] for answer in answers])
    if not all(gold):
        from sklearn.metrics import roc_auc_score

        auc = roc_auc_score([bool(links) for links in gold], [answer["confidence"] for answer in answers])
        scores["answerable_auc"], scores["baseline"]["answerable_auc"] = round(float(auc), 4), 0.5
    return scores


def predict(
    model: str | Path | Aligner, questions: Post | Iterable[Post], format: str | None = None, top_k: int = 20
) -> Any:
    """`Aligner.align`: one answer for one question, or a list for many."""
    return _open(model).align(questions, format, top_k)


def _open(model: str | Path | Aligner) -> Aligner:
    from sobert.dosa.aligner import Aligner

    return model if isinstance(model, Aligner) else Aligner.from_pretrained(model)


def _name(data: Data) -> str:
    return str(data) if isinstance(data, str | os.PathLike) else "the data"


def _read_rows(data: Data) -> list[dict[str, Any]]:
    rows = []
    for number, record in enumerate(read_records(data) if isinstance(data, str | os.PathLike) else data, 1):
        title, body, format = post_parts(record)
        links = _read_links(record, getattr(record, "place", f"row {number}"))
        rows.append({"id": record.get("id", number), "title": title, "body": body, "format": format, "links": links})
    if not rows:
        raise InputError(f"{_name(data)} has no questions; give rows with `title` or `text`, and `links`")
    return rows


def _read_links(record: Mapping[str, Any], place: str) -> list[str]:
    if "links" not in record:
        raise InputError(f"{place} has no `links`; give each question its list of links, empty if none answers it")
    links = record["links"] or []
    if isinstance(links, str):  # a cell: JSON, a list as Python prints it, or links with separators
        links = re.findall(r"[^\s,;|\[\]\"']+", links.replace("\\/", "/"))
    if not isinstance(links, list | tuple) or not all(isinstance(link, str) for link in links):
        raise InputError(f'{place} has `links` that are not strings; write them as ["page.html#anchor"]')
    return list(links)
