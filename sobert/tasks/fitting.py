"""The training loop of every task: the `Trainer`, with a loss that is right under accumulation and class weights."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import TrainerCallback, TrainingArguments

from sobert.errors import InputError, TrainingError
from sobert.hardware import precision_arguments
from sobert.model.heads import IGNORED, summed_cross_entropy
from sobert.model.unpadding import can_unpad, unpadded
from sobert.tasks.batches import Collator, Feature
from sobert.tasks.tuned import TaskModel
from sobert.training import QuietTrainer, training_arguments


def arguments(config: Any, folder: Path, recipe: dict[str, Any], fields: dict[str, Any]) -> TrainingArguments:
    precision = precision_arguments()
    skips_padding = Collator(config, 0).packs or (can_unpad(config) and fields.get("use_cpu", precision["use_cpu"]))
    defaults = {
        "output_dir": str(folder),
        "logging_strategy": "epoch",
        "logging_nan_inf_filter": False,
        "save_strategy": "no",
        "remove_unused_columns": False,
        "label_names": ["labels"],
        "train_sampling_strategy": "random" if skips_padding else "group_by_length",
    }
    args = training_arguments(TrainingArguments, defaults | precision | recipe, fields)
    if args.metric_for_best_model not in (None, "loss", "eval_loss"):
        raise InputError("Only the loss is measured during training; leave `metric_for_best_model` out.")
    if args.resume_from_checkpoint and not Path(args.resume_from_checkpoint).is_dir():
        raise InputError(f"{args.resume_from_checkpoint} is not a folder; give a checkpoint to resume from.")
    return args


def balancing_weights(features: list[Feature], classes: int) -> Tensor:
    """Inverse frequencies, as scikit-learn's `balanced`."""
    labels = np.hstack([feature["labels"] for feature in features])
    counts = np.bincount(labels[labels != IGNORED], minlength=classes)
    return torch.tensor(counts.sum() / (classes * np.maximum(counts, 1)), dtype=torch.float32)


class _TaskTrainer(QuietTrainer):
    """Divides by the weights of the whole step. Stock heads average over each batch, which mis-scales the gradient."""

    def __init__(self, *parts: Any, weights: Tensor, **options: Any) -> None:
        super().__init__(*parts, compute_loss_func=self._loss, **options)
        self.weights = weights

    def _weight_of(self, labels: Tensor) -> Tensor:
        return self.weights.to(labels.device)[labels[labels != IGNORED]].sum()

    def _get_num_items_in_batch(self, batch_samples: list[dict[str, Tensor]], device: torch.device) -> Tensor | None:
        if not batch_samples:
            return None
        total = torch.stack([self._weight_of(batch["labels"]) for batch in batch_samples]).sum().to(device)
        return self.accelerator.gather(total).sum() if self.args.average_tokens_across_devices else total

    def _loss(self, outputs: Any, labels: Tensor, num_items_in_batch: Tensor | None) -> Tensor:
        total = self._weight_of(labels) if num_items_in_batch is None else num_items_in_batch
        return summed_cross_entropy(outputs.logits, labels, self.weights.to(labels.device)) / total.clamp(min=1e-9)


def train(
    tuned: TaskModel,
    args: TrainingArguments,
    features: list[Feature],
    held_out: list[Feature],
    weights: Tensor | None,
    callbacks: Sequence[TrainerCallback],
) -> None:
    network = tuned.network
    weights = torch.ones(len(tuned.labels)) if weights is None else weights
    collator = Collator(network.config, tuned.tokenizer.pad_token_id)
    trainer = _TaskTrainer(tuned.model, args, collator, features, held_out, callbacks=list(callbacks), weights=weights)
    with unpadded(network) if args.device.type == "cpu" and can_unpad(network.config) else nullcontext():
        loss = trainer.train(args.resume_from_checkpoint).training_loss
    if not torch.tensor(loss).isfinite():
        raise TrainingError(f"The loss is {loss}; fine-tune again with a lower learning rate.")
    # Takes off the mixed precision, so that this model predicts as the saved one will.
    trainer.accelerator.unwrap_model(tuned.model, keep_fp32_wrapper=False).eval()
