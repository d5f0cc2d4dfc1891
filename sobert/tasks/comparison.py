"""The paper's Table 1 and its plot of F1 against size, for any backbones or pretraining checkpoints."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sobert import tasks
from sobert.display import cell_text, html_table
from sobert.dump.mining.output import write_rows
from sobert.errors import InputError
from sobert.model.loading import load_config
from sobert.storage import (
    StrPath,
    atomic_file,
    check_output_directory,
    digest,
    file_identity,
    read_manifest,
    write_manifest,
)
from sobert.tasks import prompting
from sobert.tasks.metrics import class_scores
from sobert.tasks.splits import Splits
from sobert.tasks.task import SEED, Task, scored_split

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)

Row = dict[str, Any]

MANIFEST, FORMAT_VERSION = "comparison.json", 1
SHOTS = (0, 3)
_SCORES = (
    *("accuracy", "weighted_precision", "weighted_recall", "weighted_f1"),
    *("balanced_accuracy", "macro_precision", "macro_recall", "macro_f1", "span_f1"),
)
_COLUMNS = ("task", "model", "method", "parameters", "step", "examples", *_SCORES)


@dataclass(frozen=True)
class Comparison:
    rows: list[Row]
    """One for each task and model. For `ner`, all but `span_f1` count words."""

    def plot(self) -> "Figure":
        """F1 against size and, for checkpoints, against pretraining steps."""
        from sobert.tasks.plots import comparison_figure

        return comparison_figure(self.rows)

    def __str__(self) -> str:
        cells = [_COLUMNS, ["---"] * len(_COLUMNS), *(map(cell_text, row.values()) for row in self.rows)]
        return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |" for line in cells)

    def _repr_html_(self) -> str:
        return html_table(_COLUMNS, (row.values() for row in self.rows))


def compare(
    data: Mapping[str, Any],
    models: Sequence[StrPath] = (),
    *,
    out: StrPath | None = None,
    prompted: Sequence[str] = (),
    endpoint: str | None = None,
    samples: int = prompting.SAMPLES,
    **options: Any,
) -> Comparison:
    """Fine-tune each of `models` on each task of `data` (task → its data), and score it on test, else validation.

    `prompted` are instruction models, local or at `endpoint`, asked zero- and three-shot about `samples` of those rows.
    `options` are `finetune`'s. `out` gets the table and the plot; a run into the same folder redoes only what changed.
    """
    models = [models] if isinstance(models, str | Path) else models
    prompted = [prompted] if isinstance(prompted, str) else prompted
    if unknown := [name for name in data if name not in tasks.POST_TASKS]:
        raise InputError(f"{unknown[0]!r} is not a task; use {', '.join(tasks.POST_TASKS)}.")
    if not data or not (models or prompted) or samples < 1:
        raise InputError("There is nothing to compare; give a task's data, a model, and at least one sample.")
    if not models and "ner" in data:
        raise InputError("Only the classifiers are prompted; give a model to fine-tune for ner, or leave it out.")
    if out:
        check_output_directory(out, MANIFEST, in_place=True)
    seed, format = options.get("seed", SEED), options.pop("format", None)
    # All that can be wrong with a name or a file shows before hours of training.
    jobs = [(task := tasks.module_of(name).task, _splits(task, given, format, seed)) for name, given in data.items()]
    for name in [*models, *(() if endpoint else prompted)]:
        load_config(name)
    results = _Results(Path(out) / MANIFEST if out else None)

    answerer = cache(partial(prompting.endpoint_answerer, endpoint=endpoint) if endpoint else prompting.LocalAnswerer)
    rows = []
    for task, splits in jobs:
        scored, key = splits[scored_split(splits)], digest(task.name, splits)
        asks = prompted if task.name in tasks.CLASS_TASKS else []
        sample = prompting.sample(scored, samples, seed) if asks else []
        for name, shots in ((name, shots) for name in asks for shots in SHOTS):
            run = partial(_prompted, task, partial(answerer, name), name, splits, sample, shots, seed)
            rows += results.of([key, name, endpoint, shots, samples, seed], run)
        for name in models:
            files = sorted(map(file_identity, Path(name).glob("*.safetensors")))
            run = partial(_fine_tuned, task, name, splits, sample, options)
            rows += results.of([key, name, files, len(sample), options], run)
        if task.name in tasks.CLASS_TASKS:
            majority = Counter(row["label"] for row in splits["train"]).most_common(1)[0][0]
            scores = class_scores([majority] * len(scored), [row["label"] for row in scored])
            rows.append(_row(task, f"always {majority}", "baseline", {"examples": len(scored), **scores}))

    comparison = Comparison(list({digest(row): row for row in rows}.values()))
    if out:
        _write(comparison, Path(out))
    return comparison


def _splits(task: Task, data: Any, format: str | None, seed: int) -> Splits:
    return task.for_training(task.examples(data, format), seed, data)


class _Results:
    """Each finished run's rows, kept on disk at once so that an interrupted comparison loses only one run."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.runs = read_manifest(path, "comparison", FORMAT_VERSION)["runs"] if path and path.exists() else {}

    def of(self, inputs: list[Any], run: Callable[[], Iterator[Row]]) -> list[Row]:
        if (key := digest(inputs)) not in self.runs:
            self.runs[key] = list(run())
            if self.path:
                write_manifest(self.path, "comparison", FORMAT_VERSION, runs=self.runs)
        return list(self.runs[key])


def _row(task: Task, model: StrPath, method: str, scores: Mapping[str, Any], **facts: Any) -> Row:
    found = {**scores, **scores.get("words", {}), "task": task.name, "model": str(model), "method": method, **facts}
    return {name: found.get(name) for name in _COLUMNS}


def _fine_tuned(task: Task, name: StrPath, splits: Splits, sample: list[Any], options: dict[str, Any]) -> Iterator[Row]:
    logger.info("%s: fine-tuning %s", task.name, name)
    tuned = task.finetune(splits, name, **options)
    state = Path(name, "trainer_state.json")
    facts = {
        "parameters": tuned.network.num_parameters(),
        "step": json.loads(state.read_bytes()).get("global_step") if state.is_file() else None,
    }
    scores = task.evaluate(tuned, splits) if splits.get("test") else tuned.manifest.get("validation")
    if not scores:
        raise InputError(f"The data for {task.name} has too few rows to score a model; add some.")
    yield _row(task, name, "fine-tuned", scores, **facts)
    if 0 < len(sample) < scores["examples"]:
        yield _row(task, name, "fine-tuned, on the sample", task.evaluate(tuned, sample), **facts)
    if "words" in scores:
        yield _row(task, "always O", "baseline", {"examples": scores["examples"], **scores["baseline"]})


def _prompted(
    task: Any, open_model: Callable[[], Any], name: str, splits: Splits, sample: list[Any], shots: int, seed: int
) -> Iterator[Row]:
    answer = open_model()
    scores = prompting.prompted_scores(task, answer, splits["train"], sample, shots, seed)
    if scores["unreadable"]:
        logger.warning("%s named no label in %d replies, which count as wrong", name, scores["unreadable"])
    parameters = answer.model.num_parameters() if isinstance(answer, prompting.LocalAnswerer) else None
    yield _row(task, name, f"{shots}-shot", scores, parameters=parameters)


def _write(comparison: Comparison, out: Path) -> None:
    import pyarrow as pa

    write_rows(out / "table.csv", pa.Table.from_pylist(comparison.rows).schema, comparison.rows)
    with atomic_file(out / "table.md") as path:
        path.write_text(f"{comparison}\n", encoding="utf-8")
    with atomic_file(out / "f1.png") as path:
        comparison.plot().savefig(path, dpi=150)
