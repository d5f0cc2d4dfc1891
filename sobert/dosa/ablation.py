"""The DOSA paper's Tables I and II: what weak supervision and constrained decoding each add."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.metrics import accuracy_score, precision_recall_fscore_support
from tqdm.auto import tqdm

from sobert.display import cell_text, html_table
from sobert.dosa.aligner import Aligner
from sobert.dosa.docs import Docs
from sobert.dosa.labelled import Data, data_name, read_labelled, resolve_links
from sobert.dosa.labels import LabelSignal
from sobert.dosa.linked import targets_of
from sobert.dosa.model import DEFAULT_MODEL, LABELS_FILE, DOSAModel
from sobert.dosa.question import Question
from sobert.dosa.ranker import Ranker
from sobert.dosa.training import Recipe
from sobert.dosa.windows import SEPARATOR, label_nodes
from sobert.errors import InputError
from sobert.model.loading import load_config
from sobert.saved import MANIFEST, saved_folder
from sobert.storage import check_output_directory, is_first_process, public_name

logger = logging.getLogger(__name__)

LEVELS = ("category", "sub-category")
_MEASURES = {"precision": "P", "recall": "R", "accuracy": "accuracy"}


@dataclass(frozen=True)
class Ablation:
    """`rows[name][level]` has `precision`, `recall` and `accuracy` and, without the trie, `hallucination`."""

    rows: dict[str, dict[str, dict[str, float]]]
    questions: int
    unresolved_labels: int

    def tables(self) -> Iterator[tuple[str, list[str], list[list[Any]]]]:
        """Each table's title, header and rows."""
        cells = [(level, measure) for level in LEVELS for measure in _MEASURES]
        yield (
            f"Table I: {self.questions} questions. WK is weak supervision, CD is constrained decoding, DOSA is both.",
            ["Model", *(f"{level.capitalize()} {_MEASURES[measure]}" for level, measure in cells)],
            [[name, *(row[level][measure] for level, measure in cells)] for name, row in self.rows.items()],
        )
        free = {name: row for name, row in self.rows.items() if "hallucination" in row[LEVELS[0]]}
        yield (
            "Table II: the share of labels that the docs do not have, with weak supervision alone.",
            ["Model", *map(str.capitalize, LEVELS)],
            [[name, *(row[level]["hallucination"] for level in LEVELS)] for name, row in free.items()],
        )

    def __str__(self) -> str:
        """In Markdown."""
        lines = []
        for title, header, rows in self.tables():
            table = [header, ["---"] * len(header), *rows]
            lines += [title, "", *(f"| {' | '.join(map(cell_text, row))} |" for row in table), ""]
        return "\n".join(lines[:-1])

    def _repr_html_(self) -> str:
        return "".join(f"<p>{title}</p>{html_table(header, rows)}" for title, header, rows in self.tables())


def ablate(
    docs: Docs,
    data: Data,
    models: Sequence[str | Path],
    out: str | Path | None,
    format: str | None,
    options: Mapping[str, Any],
) -> Ablation:
    if options.get("depth", 2) != 2:
        raise InputError("the paper's tables have two levels; leave `depth` out")
    recipe, models = Recipe(**options), list(dict.fromkeys(models)) or [DEFAULT_MODEL]
    names = [public_name(model) for model in models]
    if len(set(names)) < len(names):
        raise InputError(f"two of the models have the same name ({', '.join(names)}); rename a folder")
    trained = {model: _trained_folder(model) for model in models}
    untrained = [model for model in models if not trained[model]]
    kept = {model: Path(out, public_name(model).replace("/", "--")) for model in untrained} if out else {}
    for model in untrained:  # so that a wrong name does not show hours into the run
        load_config(model)
    for folder in kept.values():
        check_output_directory(folder, MANIFEST)

    exam = _Exam(docs, data, format)
    bm25 = Ranker.from_docs(docs, ["bm25"])
    found = bm25.rank(bm25.batch(exam.questions), 1)
    rows = {"BM25": exam.mark([exam.labels[ranking.nodes[0]].text for ranking in found])}
    for model, name in zip(models, names, strict=True):
        tuned = _trained(saved, exam) if (saved := trained[model]) else None
        if tuned and "/" not in (tuned.base_model or ""):
            logger.warning("%s was tuned from a local model, so it has no CD row; give that model too", model)
        else:
            dosa = recipe.untuned(docs, tuned.base_model if tuned else model)
            dosa.titles_only = (tuned or dosa).titles_only
            rows[f"{name} + CD"] = exam.mark(
                [dosa.rank(text, 1)[0][0].text for text in exam.texts(dosa, f"{name} + CD")]
            )
        if tuned is None:
            recipe.tune(tuned := dosa, docs)
            if out and is_first_process():
                ranker = Ranker(docs)
                ranker.add("dosa", LabelSignal(docs, tuned))
                Aligner(ranker, {"base_model": tuned.base_model, "training_data": recipe.summary()}).save_pretrained(
                    kept[model]
                )
        written = [tuned.generate(text, constrained=False) for text in exam.texts(tuned, f"{name} + WK")]
        rows[f"{name} + WK"] = exam.mark(written, free=True)
        rows[f"DOSA({name})"] = exam.mark(
            [tuned.rank(text, 1)[0][0].text for text in exam.texts(tuned, f"DOSA({name})")]
        )
    return Ablation(rows, len(exam.questions), exam.unresolved)


class _Exam:
    """The questions that have a label, and their right answers at both levels."""

    def __init__(self, docs: Docs, data: Data, format: str | None) -> None:
        rows = read_labelled(data)
        links, counts = resolve_links(docs, rows, data_name(data), pages_too=False)
        self.unresolved = counts["anchor_gone"] + counts["failed"]
        if self.unresolved:
            logger.warning("%d of the labels are not in these docs, and are left out", self.unresolved)
        self.labels = label_nodes(docs)
        self.categories = {
            label.text: above.text for label, above in zip(self.labels, label_nodes(docs, 1), strict=True)
        }
        self.questions = [Question.read(row, format) for row, found in zip(rows, links, strict=True) if found]
        self.gold = [[self.labels[target.node].text for target in targets_of(docs, found)] for found in links if found]

    def texts(self, model: DOSAModel, job: str) -> Iterator[str]:
        return map(model.text_of, tqdm(self.questions, job, unit="question", delay=2, leave=False))

    def mark(self, answers: list[str], *, free: bool = False) -> dict[str, dict[str, float]]:
        """Precision and recall are means over the gold labels. Of several right answers, the one given is the gold."""
        categories = [
            self.categories.get(answer, answer.partition(SEPARATOR.rstrip())[0].strip()) for answer in answers
        ]
        levels = (
            (
                categories,
                [[self.categories[label] for label in right] for right in self.gold],
                {*self.categories.values()},
            ),
            (answers, self.gold, {*self.categories}),
        )
        marks = {}
        for level, (given, gold, existing) in zip(LEVELS, levels, strict=True):
            truth = [answer if answer in right else right[0] for answer, right in zip(given, gold, strict=True)]
            precision, recall, *_ = precision_recall_fscore_support(
                truth, given, labels=sorted(set(truth)), average="macro", zero_division=0
            )
            scores = {"precision": precision, "recall": recall, "accuracy": accuracy_score(truth, given)}
            if free:
                scores["hallucination"] = sum(answer not in existing for answer in given) / len(given)
            marks[level] = {name: round(float(score), 4) for name, score in scores.items()}
        return marks


def _trained_folder(name: str | Path) -> Path | None:
    """The folder of an aligner or of a DOSA model, on disk or on the Hub. None for anything else."""
    for marker in (MANIFEST, LABELS_FILE):
        with suppress(InputError):
            return saved_folder(name, marker)
    return None


def _trained(folder: Path, exam: _Exam) -> DOSAModel:
    model = Aligner.from_pretrained(folder).dosa if (folder / MANIFEST).is_file() else DOSAModel.from_pretrained(folder)
    if model is None or set(model.labels) != set(exam.labels):
        raise InputError(f"{folder} has no DOSA model with the two levels of these docs; give a language model's name")
    return model
