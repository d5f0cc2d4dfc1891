"""Fine-tune a DOSA model on the windows of its docs."""

import logging
import random
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel, TrainingArguments
from transformers.activations import NewGELUActivation

from sobert.dosa.docs import Docs
from sobert.dosa.model import DOSAModel
from sobert.dosa.windows import Window, balance, cut_windows, label_nodes, split_sentences
from sobert.hardware import precision_arguments
from sobert.model.heads import IGNORED, per_item, summed_cross_entropy
from sobert.training import QuietTrainer, training_arguments

logger = logging.getLogger(__name__)

WINDOWS_PER_LABEL = 24
TITLES_PER_LABEL = 16
TITLE_WORDS = 16
DEFAULTS = {
    "num_train_epochs": 3,
    "learning_rate": 4e-4,
    "warmup_steps": 0.05,
    "weight_decay": 0.01,
    "per_device_train_batch_size": 32,
    "train_sampling_strategy": "group_by_length",
    "save_strategy": "no",
    "logging_steps": 0.1,
    "remove_unused_columns": False,
}


def read_arguments(**training_fields: Any) -> TrainingArguments:
    """Our defaults under the user's `TrainingArguments` fields."""
    # Without checkpoints nothing is written there.
    defaults = {"output_dir": tempfile.gettempdir(), **DEFAULTS, **precision_arguments()}
    if training_fields.get("save_strategy", "no") != "no":
        del defaults["output_dir"]
    return training_arguments(TrainingArguments, defaults, training_fields)


def train(model: DOSAModel, windows: list[Window], arguments: TrainingArguments) -> None:
    """Teach `model` to follow each window with its label."""
    targets = dict(zip(model.labels, model.trie.sequences, strict=True))
    prompts = model.encode([window.text for window in windows])
    examples = [
        {"input_ids": [*prompt, *targets[window.label]], "labels": targets[window.label]}
        for prompt, window in zip(prompts, windows, strict=True)
    ]
    logger.info("Training on %d windows with %d labels", len(examples), len(targets))
    with _lighter(model.language_model):
        collator = partial(collate, pad_token_id=model.trie.eos_token_id)
        trainer = QuietTrainer(
            model.language_model, arguments, collator, train_dataset=examples, compute_loss_func=label_loss
        )
        trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)
    model.language_model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False).eval()


def training_windows(docs: Docs, depth: int = 2, seed: int = 0) -> list[Window]:
    """The paper's windows, balanced, and short texts that look like the titles of questions."""
    notes = {node.link for node, marked in zip(docs, docs.release_notes, strict=True) if marked}
    windows = cut_windows(docs, depth=depth)
    kept = balance([window for window in windows if window.label.link not in notes], WINDOWS_PER_LABEL)
    kept += balance([window for window in windows if window.label.link in notes], 1)
    choose = random.Random(seed)
    titles = []
    for index, (node, label) in enumerate(zip(docs, label_nodes(docs, depth), strict=True)):
        if node.link not in notes:
            for text in (" ".join(docs.headings(index)[:-3:-1]), *split_sentences(node)):
                words = re.findall(r"[^\W_]+", text.lower()) if choose.random() < 0.7 else text.split()
                start = choose.randint(0, max(len(words) - TITLE_WORDS, 0))
                titles.append(Window(" ".join(words[start : start + TITLE_WORDS]), label))
    return kept + balance(titles, TITLES_PER_LABEL)


def collate(examples: list[dict[str, Any]], pad_token_id: int) -> dict[str, Any]:
    """Pad on the left, so that all labels lie in the last columns and the head can skip the others."""

    def pad(rows: list[Any], value: int) -> Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], True, value, padding_side="left")

    inputs = [example["input_ids"][:-1] for example in examples]
    attention_mask = pad([[1] * len(row) for row in inputs], 0)
    # The Trainer counts labels from the second column on, as a causal model's loss does.
    labels = pad([[IGNORED, *example["labels"]] for example in examples], IGNORED)
    return {
        "input_ids": pad(inputs, pad_token_id),
        "attention_mask": attention_mask,
        "position_ids": (attention_mask.cumsum(1) - 1).clamp(min=0),
        "labels": labels,
        "logits_to_keep": labels.shape[1] - 1,
        "use_cache": False,
    }


def label_loss(outputs: Any, labels: Tensor, num_items_in_batch: Tensor | None = None) -> Tensor:
    """The mean loss over the label tokens of a whole step, however it is split into batches."""
    targets = labels[:, 1:]
    labelled = targets != IGNORED
    logits = outputs.logits[:, -targets.shape[1] :][labelled]
    return per_item(summed_cross_entropy(logits, targets[labelled]), targets, num_items_in_batch)


@contextmanager
def _lighter(model: PreTrainedModel) -> Iterator[None]:
    """Leave out of training what costs much and teaches little."""
    for module in model.modules():
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(module, name, nn.GELU("tanh"))  # the same function in one kernel instead of eight
    # Drawing dropout masks is slow on a CPU. The vocabulary's matrices are half of a small model.
    rates = {module: module.p for module in model.modules() if isinstance(module, nn.Dropout)}
    tables = [model.get_input_embeddings().weight, model.get_output_embeddings().weight]
    frozen = [table for table in tables if table.requires_grad]
    for dropout in rates:
        dropout.p = 0.0
    for table in frozen:
        table.requires_grad_(False)
    try:
        yield
    finally:
        for dropout, rate in rates.items():
            dropout.p = rate
        for table in frozen:
            table.requires_grad_(True)
