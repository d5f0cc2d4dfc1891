"""Alignment: link a question to the place in a documentation site that answers it."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sobert.errors import InputError
from sobert.records import SUFFIXES, as_rows, read_records
from sobert.saved import MANIFEST, saved_data
from sobert.storage import check_output_directory, is_first_process, public_name
from sobert.tasks.splits import UNSPLIT, read_splits
from sobert.text import Post, check_format

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

    from sobert.dosa import Aligner, Docs
    from sobert.dosa.ablation import Ablation
    from sobert.dosa.labelled import Data
    from sobert.dosa.linked import Target
    from sobert.dosa.question import Question

logger = logging.getLogger(__name__)


def load(data: Data) -> Dataset | DatasetDict:
    """Questions as `id`, `title`, `body`, `format` and their gold `links`, where no links means no answer.

    Data in the paper's form has `category` and `subcategory` in place of `links`. Splits are kept apart.
    """
    from datasets import Dataset, DatasetDict

    from sobert.dosa.labelled import read_labelled

    if splits := _splits(data):
        loaded = DatasetDict({name: load(rows) for name, rows in splits.items()})
        return loaded.get(UNSPLIT, loaded)
    rows = read_labelled(data)
    if len({type(row["id"]) for row in rows}) > 1:
        rows = [{**row, "id": str(row["id"])} for row in rows]
    return Dataset.from_list(rows)


def finetune(
    docs: str | Path | Docs,
    *,
    out: str | Path,
    data: Data | None = None,
    format: str | None = None,
    method: str = "hybrid",
    model: str | Path | None = None,
    encoder: str | Path | None = None,
    base_url: str | None = None,
    root: str | None = None,
    **dosa_options: Any,
) -> Aligner:
    """Make an aligner from the docs and, if there are any, from questions that link to them. Save it to `out`.

    Args:
        docs: Anything that `Docs.load` reads, with its `base_url` and `root`.
        data: Linked questions, oldest first: a file, a data set on the Hub, or rows. `format` is that of their text.
        method: `hybrid`, or any of `bm25`, `dense`, `names`, `prior`, `neighbours`, `classifier` and `dosa`, alone or
            joined by `+`.
        model: The causal language model for `dosa`. Under any other method, the same as `encoder`.
        encoder: The sentence encoder.
        dosa_options: `depth`, `supervision`, `lora`, `frozen_layers`, and any `TrainingArguments` field.
    """
    from sobert.dosa import Aligner, Docs
    from sobert.dosa.methods import DOCS_PARTS, FEWEST_TO_COMBINE, read_method

    check_output_directory(out, MANIFEST)
    parts = read_method(method, linked=data is not None)
    if dosa_options and "dosa" not in parts:
        raise InputError(f"`{next(iter(dosa_options))}` is for training DOSA; leave it out, or choose the method dosa")
    if data is not None and parts == ("bm25",):
        raise InputError("the bm25 method learns nothing from linked questions; leave them out, or choose hybrid")
    docs = Docs.load(docs, root=root, base_url=base_url)  # before torch, so that a wrong path fails at once
    questions, targets, summary = _read_linked(docs, data, format) if data is not None else ([], [], {})
    if 0 < len(questions) < FEWEST_TO_COMBINE and set(parts) <= set(DOCS_PARTS):
        raise InputError(
            f"{method} needs {FEWEST_TO_COMBINE} linked questions to learn from, and there are {len(questions)}; "
            "leave them out, or choose hybrid"
        )
    if "dosa" in parts:
        from sobert.dosa.training import Recipe

        recipe = Recipe(**dosa_options)
        dosa = recipe.untuned(docs, model)
    elif model:
        _refuse_language_model(model)
    aligner = Aligner.untrained(docs, parts, encoder if "dosa" in parts else encoder or model)
    if summary:
        aligner.manifest["training_data"] = summary
    if questions and parts != ("dosa",):
        from sobert.dosa.learning import learn

        batch = aligner.ranker.batch(questions, "Reading linked questions")
        if scores := learn(aligner.ranker, parts, batch, targets):
            aligner.manifest["validation"] = scores
    if "dosa" in parts:
        from sobert.dosa.labels import LabelSignal

        recipe.tune(dosa, docs, questions, targets, encoder)
        aligner.ranker.add("dosa", LabelSignal(docs, dosa))
        aligner.manifest |= {"base_model": dosa.base_model, "training_data": summary | recipe.summary()}
    if is_first_process():
        aligner.save_pretrained(out)
    return aligner


def evaluate(model: str | Path | Aligner, data: Data, format: str | None = None) -> dict[str, Any]:
    """hit@1 and hit@5 at each level, and under `baseline` the same for always giving the commonest gold links.

    Where only some questions have links, `answerable_auc` says how well `confidence` tells them from the rest.
    """
    from sobert.dosa.labelled import data_name, is_answered, read_labelled, resolve_links
    from sobert.dosa.metrics import score_links

    rows = read_labelled(_split(data, "test", "validation"))
    aligner = _open(model)
    gold, counts = resolve_links(aligner.docs, rows, data_name(data), pages_too=False)
    answers = aligner.align(rows, format)
    scores = score_links(aligner.docs, gold, [answer["links"] for answer in answers])
    scores["unresolved_gold_links"] = counts["anchor_gone"] + counts["failed"]
    if not all(answered := [is_answered(row) for row in rows]):
        from sklearn.metrics import roc_auc_score

        auc = roc_auc_score(answered, [answer["confidence"] for answer in answers])
        scores["answerable_auc"], scores["baseline"]["answerable_auc"] = round(float(auc), 4), 0.5
    return scores


def predict(
    model: str | Path | Aligner, questions: Post | Iterable[Post], format: str | None = None, top_k: int = 20
) -> Any:
    """`Aligner.align`: one answer for one question, or a list for many."""
    return _open(model).align(questions, format, top_k)


def ablate(
    docs: str | Path | Docs,
    data: Data,
    models: Sequence[str | Path] = (),
    *,
    out: str | Path | None = None,
    format: str | None = None,
    base_url: str | None = None,
    root: str | None = None,
    **dosa_options: Any,
) -> Ablation:
    """The DOSA paper's Tables I and II on the labelled questions in `data`, none of which is trained on.

    Each of `models` is a causal language model, which is trained with `dosa_options` and kept under `out`, or an
    aligner whose DOSA model is trained already.
    """
    from sobert.dosa import Docs
    from sobert.dosa.ablation import ablate

    data = _split(data, "test", "validation")
    return ablate(Docs.load(docs, root=root, base_url=base_url), data, models, out, format, dosa_options)


def _refuse_language_model(model: str | Path) -> None:
    from sobert.model.loading import load_config

    if any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in load_config(model).architectures or ()):
        raise InputError(f"{model} is a language model, not a sentence encoder; add --method dosa to train it")


def _splits(data: Data) -> dict[str, Any]:
    """Data that comes in splits: a folder, a data set on the Hub or a `DatasetDict`. Other data has none."""
    found = saved_data(data) if isinstance(data, str) else as_rows(data)
    if isinstance(found, Mapping) or (isinstance(found, str | os.PathLike) and Path(found).is_dir()):
        return read_splits(found, read_records, SUFFIXES)
    return {}


def _split(data: Data, *wanted: str) -> Data:
    if not (splits := _splits(data)):
        return data
    if (name := next((name for name in (*wanted, UNSPLIT) if name in splits), None)) is None:
        raise InputError(f"the data has no {' or '.join(wanted)} split, only {', '.join(splits)}; give one file")
    return splits[name]


def _open(model: str | Path | Aligner) -> Aligner:
    from sobert.dosa.aligner import Aligner

    return model if isinstance(model, Aligner) else Aligner.from_pretrained(model)


def _read_linked(
    docs: Docs, data: Data, format: str | None
) -> tuple[list[Question], list[list[Target]], dict[str, Any]]:
    """The questions that have words and a link into `docs`, their links, and a summary for the manifest."""
    from sobert.dosa.labelled import data_name, read_labelled, resolve_links
    from sobert.dosa.linked import targets_of
    from sobert.dosa.question import Question

    format = format and check_format(format)
    rows = read_labelled(_split(data, "train"))
    links, counts = resolve_links(docs, rows, data_name(data), pages_too=True)
    read = ((Question.read(row, format), found) for row, found in zip(rows, links, strict=True) if found)
    usable = [(question, targets_of(docs, found)) for question, found in read if question]
    if not usable:
        raise InputError(f"{data_name(data)}: no linked question has any words; give each its `title` or `text`")
    outcomes = ", ".join(f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in counts.items())
    logger.info("Learning from %s of %s questions. Their links: %s", f"{len(usable):,}", f"{len(rows):,}", outcomes)
    name = {"name": public_name(data)} if isinstance(data, str | os.PathLike) else {}
    summary = {**name, "questions": len(usable), **{f"links_{outcome}": count for outcome, count in counts.items()}}
    return [question for question, _ in usable], [found for _, found in usable], summary
