"""Loading, fine-tuning, evaluation and prediction, written once for every task on posts."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from transformers import TrainerCallback, TrainingArguments, set_seed

from sobert.errors import InputError, TrainingError
from sobert.hardware import precision_arguments
from sobert.model.heads import per_item, summed_cross_entropy
from sobert.model.loading import (
    load_config,
    load_for_inference,
    load_model,
    load_tokenizer,
    readable_length,
    save_model,
)
from sobert.records import SUFFIXES, Record, as_rows, read_records, split_named
from sobert.saved import MANIFEST, saved_folder, saved_task
from sobert.storage import StrPath, digest, read_manifest, write_manifest
from sobert.tasks.batches import Collator, Feature, logits_of
from sobert.tasks.splits import UNSPLIT, Splits, hold_out, read_splits
from sobert.text import Post, check_format, post_parts, post_text
from sobert.training import QuietTrainer, output_directory, training_arguments

if TYPE_CHECKING:
    from datasets import DatasetDict

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
DEFAULT_BACKBONE = "answerdotai/ModernBERT-base"
_DEFAULT_LENGTH = 512
_POSTS_AT_ONCE = 1024


@dataclass(frozen=True)
class TaskModel:
    """A fine-tuned model in memory. Pass it in place of a path, to predict many times without loading it again."""

    model: Any
    tokenizer: Any
    manifest: dict[str, Any]

    @property
    def labels(self) -> list[str]:
        return [self.model.config.id2label[index] for index in range(self.model.config.num_labels)]

    def logits(self, sequences: Sequence[list[int]]) -> list[torch.Tensor]:
        return logits_of(self.model, self.tokenizer.pad_token_id, sequences)


@dataclass(frozen=True)
class Task(ABC):
    """A subclass says how its labels are read, encoded, decoded and scored."""

    name: str
    epochs: int = 5
    auto_class: ClassVar[Any]
    suffixes: ClassVar[tuple[str, ...]] = SUFFIXES

    def read_file(self, path: Path) -> Iterable[Record]:
        return read_records(path)

    @abstractmethod
    def target(self, row: Record) -> dict[str, Any]:
        """The columns of an example that hold its right answer."""

    @abstractmethod
    def labels_of(self, examples: list[Record]) -> list[str]:
        """The model's outputs, from the training data."""

    @abstractmethod
    def features(self, tuned: TaskModel, examples: list[Record]) -> list[Feature]: ...

    @abstractmethod
    def predictions(self, tuned: TaskModel, posts: Sequence[Post], format: str | None) -> list[dict[str, Any]]: ...

    @abstractmethod
    def scores(self, tuned: TaskModel, examples: list[Record]) -> dict[str, Any]: ...

    def check_labels(self, labels: list[str], examples: list[Record]) -> None:  # noqa: B027
        """Refuse an example whose label the model cannot give."""

    def _examples(self, data: Any, format: str | None) -> Splits:
        splits = read_splits(data, self.read_file, self.suffixes)
        splits = {name: [self._example(row, format) for row in rows] for name, rows in splits.items() if rows}
        if not splits:
            raise InputError(f"{_name_of(data)} has no rows; give labelled posts.")
        return splits

    def _example(self, row: Record, format: str | None) -> Record:
        """Only the text and the target are kept: other columns, such as a closing date, give the label away."""
        title, text, format = post_parts(row, format)
        columns = {"id": row.get("id", row.get("postid")), "thread_id": row.get("thread_id")}
        names = {name: None if value in (None, "") else str(value) for name, value in columns.items()}
        post = {"title": title, "text": text, "format": format and check_format(format)}
        return Record(names | post | self.target(row), row.place)

    def _for_training(self, splits: Splits, seed: int, data: Any) -> Splits:
        if "train" not in splits and UNSPLIT not in splits:
            raise InputError(f"{_name_of(data)} has no train split; add one, or give a single file.")
        if "validation" in splits:
            return splits
        rest = dict(splits)
        return hold_out(rest.pop(UNSPLIT if UNSPLIT in rest else "train"), seed) | rest

    def load(self, data: Any, *, format: str | None = None, seed: int = 42) -> "DatasetDict":
        """`data` is one file, a folder of train, dev and test files, a `Dataset` or a `DatasetDict`.

        Data with no validation split gives up a seeded fifth, by label and with no thread on two sides.
        """
        from datasets import Dataset, DatasetDict

        splits = self._for_training(self._examples(data, format), seed, data)
        return DatasetDict({name: Dataset.from_list(list(map(dict, rows))) for name, rows in splits.items() if rows})

    def finetune(
        self,
        data: Any,
        model: StrPath | None = None,
        *,
        out: StrPath,
        format: str | None = None,
        max_length: int | None = None,
        callbacks: Sequence[TrainerCallback] = (),
        **fields: Any,
    ) -> TaskModel:
        """Fine-tune `model`, a SOBert or any Hub encoder, and save it to `out`. `fields` are `TrainingArguments`'."""
        model = model or DEFAULT_BACKBONE
        if not isinstance(model, str | os.PathLike):
            raise InputError(f"The model is a {type(model).__name__}; save it, and give its folder or its Hub id.")
        given = self._examples(data, format)
        seed = fields.get("seed", TrainingArguments.seed)
        splits = self._for_training(given, seed, data)
        labels = self.labels_of(splits["train"])
        self.check_labels(labels, splits["validation"])
        if not any(post_text(example) for example in splits["train"]):
            raise InputError(f"The training rows of {_name_of(data)} hold no text; fill `text`, or `title` and `body`.")
        if not splits["validation"]:
            logger.warning("%s has too few rows to hold any out, so the model is not scored", _name_of(data))
        if Path(model).resolve().is_relative_to(Path(out).resolve()):
            raise InputError(f"{out} holds the model to fine-tune; give another folder to write to.")

        with output_directory(out, MANIFEST) as folder:
            config = load_config(model)
            config.id2label, config.label2id = dict(enumerate(labels)), {label: i for i, label in enumerate(labels)}
            config.problem_type = None
            args = training_arguments(TrainingArguments, self._recipe(config, folder), fields)
            tokenizer = load_tokenizer(model)
            limit = readable_length(config, tokenizer)
            if max_length is not None and not 8 <= max_length <= limit:
                raise InputError(f"max_length is {max_length} and {model} reads up to {limit}; give 8 to {limit}.")
            tokenizer.model_max_length = max_length or min(limit, _DEFAULT_LENGTH)
            set_seed(seed)
            network = load_model(self.auto_class, model, config, new_head=True, dtype=torch.float32)
            manifest = {"task": self.name, "seed": seed, "data": _fingerprint(given), **self.priors(splits["train"])}
            tuned = TaskModel(network, tokenizer, manifest)
            train, held_out = (self.features(tuned, splits[name]) for name in ("train", "validation"))
            _train(tuned, args, train, held_out, list(callbacks))
            if splits["validation"]:
                manifest["validation"] = self.scores(tuned, splits["validation"])
            save_model(network, tokenizer, folder)
            write_manifest(folder / MANIFEST, "task", FORMAT_VERSION, **manifest)
        return tuned

    def priors(self, examples: list[Record]) -> dict[str, Any]:
        """What the trivial baseline needs from the training data."""
        return {}

    def _recipe(self, config: Any, folder: Path) -> dict[str, Any]:
        return {
            "output_dir": str(folder),
            # Narrow models need larger steps: 5e-5 at BERT-base's width, 7e-4 at the tiny SOBert's.
            "learning_rate": 5e-5 * (768 / config.hidden_size) ** 1.5,
            "num_train_epochs": self.epochs,
            "per_device_train_batch_size": 16,
            "warmup_steps": 0.1,
            "weight_decay": 0.01,
            "logging_strategy": "epoch",
            "logging_nan_inf_filter": False,
            "save_strategy": "no",
            "remove_unused_columns": False,
            "train_sampling_strategy": "random" if Collator(config, 0).packs else "group_by_length",
            **precision_arguments(),
        }

    def load_model(self, model: StrPath | TaskModel) -> TaskModel:
        """The fine-tuned model in a folder or on the Hub."""
        if isinstance(model, TaskModel):
            self._check_task(model.manifest["task"])
            return model
        folder = saved_folder(model)
        self._check_task(saved_task(folder))
        manifest = read_manifest(folder / MANIFEST, "task", FORMAT_VERSION)
        return TaskModel(*load_for_inference(self.auto_class, folder), manifest)

    def _check_task(self, task: str) -> None:
        if task != self.name:
            raise InputError(f"This model is for {task}, not {self.name}; use sobert.tasks.{task}.")

    def evaluate(
        self, model: StrPath | TaskModel, data: Any, format: str | None = None, *, split: str | None = None
    ) -> dict[str, Any]:
        """Scores on `split`, beside a trivial baseline's: by default on test, else on validation.

        Given the very data that the model was fine-tuned on, it scores the part that was held out.
        """
        tuned, splits = self.load_model(model), self._examples(data, format)
        if _fingerprint(splits) == tuned.manifest["data"]:
            splits = self._for_training(splits, tuned.manifest["seed"], data)
        split = split_named(split or "") or split
        split = split or next((name for name in ("test", "validation") if splits.get(name)), next(iter(splits)))
        if not splits.get(split):
            raise InputError(f"{_name_of(data)} has no {split} split; use one of {', '.join(splits)}.")
        self.check_labels(tuned.labels, splits[split])
        return {"task": self.name, "split": split, **self.scores(tuned, splits[split])}

    def predict(self, model: StrPath | TaskModel, posts: Post | Iterable[Post], format: str | None = None) -> Any:
        """One result for one post, or a list for many. A post is a string, or has `text`, or `title` and `body`."""
        posts = as_rows(posts)
        if isinstance(posts, str | Mapping):
            return self.predict(model, [posts], format)[0]
        return list(self.predict_each(model, posts, format))

    def predict_each(
        self, model: StrPath | TaskModel, posts: Iterable[Post], format: str | None = None
    ) -> Iterator[dict[str, Any]]:
        """As `predict`, holding only some posts in memory at a time."""
        tuned, remaining = self.load_model(model), iter(as_rows(posts))
        while batch := list(islice(remaining, _POSTS_AT_ONCE)):
            yield from self.predictions(tuned, batch, format)


def _name_of(data: Any) -> str:
    return str(data) if isinstance(data, str | Path) else "The data"


def _fingerprint(splits: Splits) -> str:
    return digest({name: [(row["title"], row["text"]) for row in rows] for name, rows in splits.items()})


def _step_loss(outputs: Any, labels: torch.Tensor, num_items_in_batch: torch.Tensor | None) -> torch.Tensor:
    # Stock heads average over each batch, which mis-scales the gradient under accumulation.
    return per_item(summed_cross_entropy(outputs.logits, labels), labels, num_items_in_batch)


def _train(
    tuned: TaskModel,
    args: TrainingArguments,
    features: list[Feature],
    held_out: list[Feature],
    callbacks: list[TrainerCallback],
) -> None:
    if args.resume_from_checkpoint and not Path(args.resume_from_checkpoint).is_dir():
        raise InputError(f"{args.resume_from_checkpoint} is not a folder; give a checkpoint to resume from.")
    collator = Collator(tuned.model.config, tuned.tokenizer.pad_token_id)
    trainer = QuietTrainer(
        tuned.model, args, collator, features, held_out, callbacks=callbacks, compute_loss_func=_step_loss
    )
    loss = trainer.train(args.resume_from_checkpoint).training_loss
    if not torch.tensor(loss).isfinite():
        raise TrainingError(f"The loss is {loss}; fine-tune again with a lower learning rate.")
    # Takes off the mixed precision, so that this model predicts as the saved one will.
    trainer.accelerator.unwrap_model(tuned.model, keep_fp32_wrapper=False).eval()
