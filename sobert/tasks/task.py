"""Loading, fine-tuning, evaluation and prediction, written once for every task on posts."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, ClassVar

import torch

from sobert.errors import InputError
from sobert.model.loading import load_model, load_tokenizer, readable_length
from sobert.records import SUFFIXES, Record, as_rows, read_records, split_named
from sobert.saved import HUB_OPTIONS, MANIFEST, saved_data, saved_folder, saved_task
from sobert.storage import StrPath, digest, public_name
from sobert.tasks.batches import Feature
from sobert.tasks.recipes import Recipe
from sobert.tasks.results import Scores
from sobert.tasks.splits import UNSPLIT, Splits, hold_out, read_splits, text_hashes, unseen
from sobert.tasks.tuned import TaskModel, backbone_digest, labelled_config, open_model, with_lora
from sobert.text import Post, check_format, post_parts, post_text

if TYPE_CHECKING:
    from datasets import DatasetDict
    from transformers import TrainerCallback

logger = logging.getLogger(__name__)

SEED = 42
_HARMLESS_OVERLAP = 0.05
_POSTS_AT_ONCE = 1024


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """A subclass says how its labels are read, encoded, decoded and scored."""

    name: str
    recipes: Mapping[str, Recipe]
    auto_class: ClassVar[Any]
    suffixes: ClassVar[tuple[str, ...]] = SUFFIXES
    predict_options: ClassVar[tuple[str, ...]] = ()
    evaluate_options: ClassVar[tuple[str, ...]] = ()

    def read_file(self, path: Path) -> Iterable[Record]:
        return read_records(path)

    @abstractmethod
    def target(self, row: Record) -> dict[str, Any]:
        """The columns of an example that hold its right answer."""

    @abstractmethod
    def learn_from(self, examples: list[Record], recipe: Recipe) -> dict[str, Any]:
        """The manifest's `labels`, its `reading` and what else the training data decides."""

    @abstractmethod
    def features(self, tuned: TaskModel, examples: list[Record]) -> list[Feature]: ...

    @abstractmethod
    def outputs(self, tuned: TaskModel, posts: Sequence[Post], format: str | None = None) -> Any:
        """The model's raw reading of the posts, from which come predictions, calibration and scores."""

    @abstractmethod
    def predictions(self, tuned: TaskModel, outputs: Any, **options: Any) -> list[Any]: ...

    @abstractmethod
    def calibrate(self, tuned: TaskModel, examples: list[Record], outputs: Any) -> None:
        """Change the model, and its `outputs` to match."""

    @abstractmethod
    def scores(self, tuned: TaskModel, examples: list[Record], outputs: Any, **options: Any) -> dict[str, Any]: ...

    def check_labels(self, labels: list[str], examples: list[Record]) -> None:  # noqa: B027
        """Refuse an example whose label the model cannot give."""

    def as_evaluated(self, examples: list[Record], **options: Any) -> list[Record]:
        return examples

    def examples(self, data: Any, format: str | None = None) -> Splits:
        """The data's own splits."""
        splits = read_splits(saved_data(data), self.read_file, self.suffixes)
        splits = {name: [self._example(row, format) for row in rows] for name, rows in splits.items() if rows}
        if not splits:
            raise InputError(f"{name_of(data)} has no rows; give labelled posts.")
        return splits

    def _example(self, row: Record, format: str | None) -> Record:
        """Only the text and the target are kept: other columns, such as a closing date, give the label away."""
        title, text, format = post_parts(row, format)
        columns = {"id": row.get("id", row.get("postid")), "thread_id": row.get("thread_id")}
        names = {name: None if value in (None, "") else str(value) for name, value in columns.items()}
        post = {"title": title, "text": text, "format": format and check_format(format)}
        return Record(names | post | self.target(row), row.place)

    def for_training(self, splits: Splits, seed: int, data: Any) -> Splits:
        if "train" not in splits and UNSPLIT not in splits:
            raise InputError(f"{name_of(data)} has no train split; add one, or give a single file.")
        if "validation" in splits:
            return splits
        rest = dict(splits)
        return hold_out(rest.pop(UNSPLIT if UNSPLIT in rest else "train"), seed) | rest

    def load(self, data: Any, *, format: str | None = None, seed: int = SEED, **hub_options: Any) -> "DatasetDict":
        """`data` is one file, a folder of train, dev and test files, a Hub id, a `Dataset` or a `DatasetDict`.

        Data with no validation split gives up a seeded fifth, by label and with no thread on two sides.
        """
        from datasets import Dataset, DatasetDict

        splits = self.for_training(self.examples(saved_data(data, **hub_options), format), seed, data)
        return DatasetDict({name: Dataset.from_list(list(map(dict, rows))) for name, rows in splits.items() if rows})

    def recipe(self, preset: str) -> Recipe:
        if preset not in self.recipes:
            raise InputError(f"{preset!r} is not a preset; use one of {', '.join(self.recipes)}.")
        return self.recipes[preset]

    def finetune(
        self,
        data: Any,
        model: StrPath | None = None,
        *,
        out: StrPath | None = None,
        preset: str = "default",
        lora: Any = False,
        format: str | None = None,
        max_length: int | None = None,
        class_weights: bool | None = None,
        callbacks: Sequence["TrainerCallback"] = (),
        **fields: Any,
    ) -> TaskModel:
        """Fine-tune `model`, a SOBert or any Hub encoder, calibrate it, and save it to `out` if that is given.

        `preset` is `default`, `quick` or `paper`, and the other options override it. `lora` is True or a `LoraConfig`.
        `fields` are `TrainingArguments`'.
        """
        from sobert.training import output_directory  # prediction need not wait for the Trainer's imports

        options = {"lora": lora, "max_length": max_length, "class_weights": class_weights, "callbacks": callbacks}
        self.recipe(preset)
        if "save_steps" in fields:
            fields.setdefault("save_strategy", "steps")
        given, seed = self.examples(data, format), fields.get("seed", SEED)
        splits = self.for_training(given, seed, data)
        if not splits["validation"]:
            logger.warning("%s has too few rows or threads to hold any out, so the model is not scored", name_of(data))
        if out and isinstance(model, str | os.PathLike) and Path(model).resolve().is_relative_to(Path(out).resolve()):
            raise InputError(f"{out} holds the model to fine-tune; give another folder to write to.")

        with output_directory(out, MANIFEST) if out else TemporaryDirectory() as folder:
            # Checkpoints must outlive an interrupted run, whose folder is removed.
            saves = out and fields.get("save_strategy", "no") != "no"
            checkpoints = Path(f"{Path(out or '').resolve()}-checkpoints" if saves else folder)
            tuned = self.fit(splits, model, checkpoints, preset=preset, **options, **fields)
            source = {"name": public_name(data)} if isinstance(data, str | os.PathLike) else {}
            sizes = {name: len(splits[name]) for name in ("train", "validation")}
            tuned.manifest.update(seed=seed, data=_fingerprint(given), training_data=source | sizes)
            tuned.manifest["trained_on"] = text_hashes(splits["train"])
            if examples := self.as_evaluated(splits["validation"]):
                outputs = self.outputs(tuned, examples)
                self.calibrate(tuned, examples, outputs)
                tuned.manifest["validation"] = Scores(self.scores(tuned, examples, outputs) | _overlap(tuned, examples))
            tuned.tell_tokenizer()
            if out:
                tuned.write_to(Path(folder))
        return tuned

    def fit(
        self,
        splits: Splits,
        model: StrPath | None,
        folder: Path,
        *,
        preset: str = "default",
        lora: Any = False,
        max_length: int | None = None,
        class_weights: bool | None = None,
        callbacks: Sequence["TrainerCallback"] = (),
        **fields: Any,
    ) -> TaskModel:
        """A model trained on the train split, not yet calibrated. Checkpoints, if any are asked for, go in `folder`."""
        from transformers import set_seed

        from sobert.tasks import fitting

        recipe = self.recipe(preset).overridden(class_weights=class_weights)
        model, examples = model or recipe.model, splits["train"]
        if not isinstance(model, str | os.PathLike):
            raise InputError(f"The model is a {type(model).__name__}; save it, and give its folder or its Hub id.")
        origin = {"task": self.name, "base_model": public_name(model), "preset": preset, "lora": bool(lora)}
        manifest: dict[str, Any] = origin | self.learn_from(examples, recipe)
        self.check_labels(manifest["labels"], splits.get("validation", []))
        if not any(post_text(example) for example in examples):
            raise InputError(f"The rows from {examples[0].place} on hold no text; fill `text`, or `title` and `body`.")
        # An adapter must find its backbone from any working folder.
        model = Path(model).resolve() if Path(model).is_dir() else model

        config, tokenizer = labelled_config(model, manifest["labels"]), load_tokenizer(model)
        limit = readable_length(config, tokenizer)
        if max_length is not None and not 8 <= max_length <= limit:
            raise InputError(f"max_length is {max_length} and {model} reads up to {limit}; give 8 to {limit}.")
        tokenizer.model_max_length = max_length or min(limit, recipe.max_length)
        set_seed(fields.get("seed", SEED))
        network = load_model(self.auto_class, model, config, new_head=True, dtype=torch.float32)
        if lora:
            manifest["backbone_digest"] = backbone_digest(network)
        tuned = TaskModel(with_lora(network, self.auto_class, lora) if lora else network, tokenizer, manifest)

        features = self.features(tuned, examples)
        if not features:
            raise InputError(f"The rows from {examples[0].place} on hold only code blocks; give posts with prose.")
        tokens = sum(len(feature["input_ids"]) for feature in features)
        args = fitting.arguments(
            config, folder, recipe.fields(config.hidden_size, len(features), tokens, bool(lora)), fields
        )
        held_out = self.features(tuned, splits.get("validation", [])) if args.do_eval else []
        weights = fitting.balancing_weights(features, config.num_labels) if recipe.class_weights else None
        fitting.train(tuned, args, features, held_out, weights, callbacks)
        if not max_length and not recipe.as_published:
            tokenizer.model_max_length = limit
        return tuned

    def load_model(self, model: StrPath | TaskModel, dtype: str | None = None, **hub_options: Any) -> TaskModel:
        """The fine-tuned model in a folder or on the Hub. `dtype="bfloat16"` is faster, and a little less exact."""
        if isinstance(model, TaskModel):
            self._check_task(model.manifest["task"])
            if dtype:
                raise InputError("This model is loaded already; give `dtype` to `load_model`, with its folder.")
            return model
        folder = saved_folder(model, **hub_options)
        self._check_task(saved_task(folder))
        return open_model(self.auto_class, folder, dtype or "float32", **hub_options)

    def _check_task(self, task: str) -> None:
        if task != self.name:
            raise InputError(f"This model is for {task}, not {self.name}; use sobert.tasks.{task}.")

    def _loaded(self, model: StrPath | TaskModel, options: dict[str, Any], known: tuple[str, ...]) -> TaskModel:
        """Takes `load_model`'s options out of `options`, in which only the `known` may be left."""
        loading = {name: options.pop(name) for name in ("dtype", *HUB_OPTIONS) if name in options}
        if unknown := [name for name in options if name not in known]:
            raise InputError(f"`{unknown[0]}` is not an option for {self.name}; leave it out.")
        return self.load_model(model, **loading)

    def evaluate(
        self,
        model: StrPath | TaskModel,
        data: Any,
        format: str | None = None,
        *,
        split: str | None = None,
        **options: Any,
    ) -> Scores:
        """Scores on `split`, beside a trivial baseline's: by default on test, else on validation.

        Given the data that the model was fine-tuned on, even reordered or edited, it scores the part that was held out.
        """
        tuned, splits = self._loaded(model, options, self.evaluate_options), self.examples(data, format)
        if _fingerprint(splits) == tuned.manifest.get("data"):
            splits = self.for_training(splits, tuned.manifest["seed"], data)
        elif UNSPLIT in splits:
            new = unseen(splits[UNSPLIT], tuned.manifest.get("trained_on", ""))
            if 0 < len(new) < len(splits[UNSPLIT]) / 2:
                splits = {"validation": new}
        split = split_named(split or "") or split or scored_split(splits)
        if not splits.get(split):
            raise InputError(f"{name_of(data)} has no {split} split; use one of {', '.join(splits)}.")
        self.check_labels(tuned.labels, splits[split])
        examples = self.as_evaluated(splits[split], **options)
        scores = self.scores(tuned, examples, self.outputs(tuned, examples), **options)
        return Scores({"task": self.name, "split": split, **scores, **_overlap(tuned, splits[split])})

    def predict(
        self, model: StrPath | TaskModel, posts: Post | Iterable[Post], format: str | None = None, **options: Any
    ) -> Any:
        """One result for one post, or a list for many. A post is a string, or has `text`, or `title` and `body`."""
        posts = as_rows(posts)
        if isinstance(posts, str | Mapping):
            return self.predict(model, [posts], format, **options)[0]
        return list(self.predict_each(model, posts, format, **options))

    def predict_each(
        self, model: StrPath | TaskModel, posts: Iterable[Post], format: str | None = None, **options: Any
    ) -> Iterator[dict[str, Any]]:
        """As `predict`, holding only some posts in memory at a time."""
        tuned, remaining = self._loaded(model, options, self.predict_options), iter(as_rows(posts))
        while batch := list(islice(remaining, _POSTS_AT_ONCE)):
            yield from self.predictions(tuned, self.outputs(tuned, batch, format), **options)


def scored_split(splits: Splits) -> str:
    return next((name for name in ("test", "validation") if splits.get(name)), next(iter(splits)))


def _overlap(tuned: TaskModel, examples: list[Record]) -> dict[str, int]:
    count = len(examples) - len(unseen(examples, tuned.manifest.get("trained_on", "")))
    if count > _HARMLESS_OVERLAP * len(examples):
        logger.warning("The model trained on %d of these %d texts, so its scores are too high", count, len(examples))
    return {"seen_in_training": count} if count else {}


def name_of(data: Any) -> str:
    return str(data) if isinstance(data, str | Path) else "The data"


def _fingerprint(splits: Splits) -> str:
    return digest({name: [(row["title"], row["text"]) for row in rows] for name, rows in splits.items()})
