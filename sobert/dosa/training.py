"""Fine-tune a DOSA model: its upper layers, all of them, or through LoRA."""

import logging
import random
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel, TrainingArguments, set_seed
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from sobert.dosa.docs import Docs
from sobert.dosa.linked import Target
from sobert.dosa.model import DEFAULT_MODEL, DOSAModel
from sobert.dosa.question import Question
from sobert.dosa.supervision import LABELS_A_TEXT, Example, check_supervision, linked_examples, weak_examples
from sobert.dosa.windows import label_nodes
from sobert.errors import InputError
from sobert.hardware import precision_arguments
from sobert.model.heads import IGNORED, per_item
from sobert.training import QuietTrainer, training_arguments

logger = logging.getLogger(__name__)

LORA_RANK = 16
DEFAULTS = {
    "num_train_epochs": 1,
    "learning_rate": 8e-4,
    "warmup_steps": 0.05,
    "weight_decay": 0.01,
    "per_device_train_batch_size": 32,
    "train_sampling_strategy": "group_by_length",
    "save_strategy": "no",
    "logging_steps": 0.1,
    "remove_unused_columns": False,
}


class Recipe:
    """How to make a DOSA model for a site. Wrong options are refused here, before any work.

    Args:
        depth: The levels of headings in a label. From 3 on, API entries are labels too.
        supervision: `windows` for the paper's, or `questions`, which adds texts made to look like questions.
        lora: Train LoRA adapters, and merge them into the model at the end.
        frozen_layers: So many of the lowest layers stay as they are, and the embeddings with them. The default, half
            of them, halves the time. With 0, and without `lora`, every weight is trained.
        training_fields: Any `TrainingArguments` fields.
    """

    def __init__(
        self,
        *,
        depth: int = 2,
        supervision: str = "questions",
        lora: bool = False,
        frozen_layers: int | None = None,
        **training_fields: Any,
    ) -> None:
        self.depth, self.lora, self.frozen_layers = depth, lora, frozen_layers
        self.supervision = check_supervision(supervision)
        # Without checkpoints nothing is written there.
        defaults = {"output_dir": tempfile.gettempdir(), **DEFAULTS, **precision_arguments()}
        if training_fields.get("save_strategy", "no") != "no":
            del defaults["output_dir"]
        self.arguments = training_arguments(TrainingArguments, defaults, training_fields)

    def summary(self) -> dict[str, Any]:
        """For the manifest and the card."""
        steps = self.arguments.max_steps
        length = {"steps": steps} if steps > 0 else {"epochs": self.arguments.num_train_epochs}
        return {"depth": self.depth, "supervision": self.supervision, "lora": self.lora, **length}

    def untuned(self, docs: Docs, name: str | Path | None = None) -> DOSAModel:
        model = DOSAModel.from_docs(docs, name or DEFAULT_MODEL, depth=self.depth)
        _upper_layers(model.language_model, self.frozen_layers)  # refuses a wrong number
        model.titles_only = self.supervision == "questions"
        return model

    def tune(
        self,
        model: DOSAModel,
        docs: Docs,
        questions: Sequence[Question] = (),
        targets: Sequence[list[Target]] = (),
        encoder: str | Path | None = None,
    ) -> None:
        """Train on the docs' own text, and on linked questions if there are any. `encoder` is the teacher's."""
        examples = weak_examples(docs, self.depth, self.supervision, self.arguments.seed, encoder)
        texts = [model.text_of(question) for question in questions]
        self.train(model, examples + linked_examples(texts, targets, label_nodes(docs, self.depth)))

    def train(self, model: DOSAModel, examples: Sequence[Example]) -> None:
        """Teach `model` to follow each text with its label."""
        arguments, language_model = self.arguments, model.language_model
        set_seed(arguments.seed)
        rows = encode(model, examples, random.Random(arguments.seed))
        logger.info("Training on %d texts with %d labels", len(rows), len(model.labels))
        collator = partial(collate, pad_token_id=model.trie.eos_token_id)
        with _lighter(language_model, arguments.device), _trainable(language_model, self) as tuned:
            trainer = _LabelTrainer(tuned, arguments, collator, train_dataset=rows, compute_loss_func=label_loss)
            trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)
            trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
        language_model.eval()


def encode(model: DOSAModel, examples: Sequence[Example], choose: random.Random) -> list[dict[str, Any]]:
    """Each text goes on with one of its labels. At each token, all labels that agree so far say what comes next."""
    sequences = dict(zip(model.labels, model.trie.sequences, strict=True))
    telling = _telling_lengths(model.trie.sequences)
    rows = []
    for prompt, example in zip(model.encode([example.text for example in examples]), examples, strict=True):
        options = [(sequences[label], share) for label, share in example.shares.items()]
        (path,) = choose.choices([tokens for tokens, _ in options], list(example.shares.values()))
        path = path if example.whole else path[: telling[path]]
        choices, shares = [], []
        for place in range(len(path)):
            agreeing = [(tokens[place], share) for tokens, share in options if tokens[:place] == path[:place]]
            total = sum(share for _, share in agreeing)
            agreeing += [(0, 0.0)] * (LABELS_A_TEXT - len(agreeing))
            choices.append([token for token, _ in agreeing])
            shares.append([share / total for _, share in agreeing])
        rows.append({"input_ids": [*prompt, *path], "labels": path, "choices": choices, "shares": shares})
    return rows


def _telling_lengths(sequences: Sequence[tuple[int, ...]]) -> dict[tuple[int, ...], int]:
    """How many tokens tell each sequence from all others. Its nearest rivals lie beside it in sorted order."""
    lengths = dict.fromkeys(sorted(sequences), 1)
    for first, second in zip(list(lengths), list(lengths)[1:], strict=False):
        differing = next(place for place, pair in enumerate(zip(first, second, strict=False), 1) if pair[0] != pair[1])
        lengths[first], lengths[second] = max(lengths[first], differing), differing
    return lengths


def collate(rows: list[dict[str, Any]], pad_token_id: int) -> dict[str, Any]:
    """Pad on the left, so that all labels lie in the last columns and the head can skip the others."""

    def pad(values: list[Any], value: int) -> Tensor:
        return pad_sequence([torch.tensor(row) for row in values], True, value, padding_side="left")

    inputs = [row["input_ids"][:-1] for row in rows]
    attention_mask = pad([[1] * len(row) for row in inputs], 0)
    # The Trainer counts labels from the second column on, as a causal model's loss does.
    labels = pad([[IGNORED, *row["labels"]] for row in rows], IGNORED)
    return {
        "input_ids": pad(inputs, pad_token_id),
        "attention_mask": attention_mask,
        "position_ids": (attention_mask.cumsum(1) - 1).clamp(min=0),
        "labels": labels,
        "choices": pad([row["choices"] for row in rows], 0),
        "shares": pad([row["shares"] for row in rows], 0),
        "logits_to_keep": labels.shape[1] - 1,
        "use_cache": False,
    }


def label_loss(outputs: Any, targets: dict[str, Tensor], num_items_in_batch: Tensor | None = None) -> Tensor:
    """The mean loss over the label tokens of a whole step, however it is split into batches."""
    labels = targets["labels"][:, 1:]
    labelled = labels != IGNORED
    chances = outputs.logits[:, -labels.shape[1] :][labelled].float().log_softmax(1)
    total = -(chances.gather(1, targets["choices"][labelled]) * targets["shares"][labelled]).sum()
    return per_item(total, labels, num_items_in_batch)


class _LabelTrainer(QuietTrainer):
    def compute_loss(self, model: nn.Module, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        # The Trainer hands `labels` to the loss, whatever they are, and the rest to the model.
        inputs["labels"] = {name: inputs.pop(name) for name in ("labels", "choices", "shares")}
        return super().compute_loss(model, inputs, *args, **kwargs)


def _upper_layers(model: PreTrainedModel, frozen: int | None) -> nn.Module:
    """The part of the model that is trained."""
    layers: Any = next((module for module in model.modules() if isinstance(module, nn.ModuleList)), [])
    frozen = len(layers) // 2 if frozen is None else frozen
    if not 0 <= frozen < max(len(layers), 1):
        raise InputError(f"frozen_layers is {frozen}; give 0 to {len(layers) - 1} for this model")
    return nn.ModuleList(layers[frozen:]) if frozen else model


@contextmanager
def _trainable(model: PreTrainedModel, recipe: Recipe) -> Iterator[nn.Module]:
    upper = _upper_layers(model, recipe.frozen_layers)
    try:
        if recipe.lora:
            from peft import LoraConfig, get_peft_model

            linear = {module for module in upper.modules() if isinstance(module, nn.Linear | Conv1D)}
            linear -= {model.get_output_embeddings()}
            config = LoraConfig(
                r=LORA_RANK,
                lora_alpha=2 * LORA_RANK,
                target_modules=[name for name, module in model.named_modules() if module in linear],
                fan_in_fan_out=any(isinstance(module, Conv1D) for module in linear),
                task_type="CAUSAL_LM",
            )
            adapted = get_peft_model(model, config)
            yield adapted
            adapted.merge_and_unload()
        else:
            model.requires_grad_(False)
            upper.requires_grad_(True)
            yield model
    finally:
        model.requires_grad_(True)


@contextmanager
def _lighter(model: PreTrainedModel, device: torch.device) -> Iterator[None]:
    """Leave out of training what costs much and teaches little."""
    for module in model.modules():
        for name, child in module.named_children():
            if isinstance(child, NewGELUActivation):
                setattr(module, name, nn.GELU("tanh"))  # the same function in one kernel instead of eight
    # Drawing dropout masks is slow on a CPU.
    rates = {module: module.p for module in model.modules() if isinstance(module, nn.Dropout)}
    for dropout in rates:
        dropout.p = 0.0
    # On a CPU the fused attention kernel doubles the time of a step over rows as short as these.
    attention = model.config._attn_implementation
    model.set_attn_implementation("eager" if device.type == "cpu" else attention)
    try:
        yield
    finally:
        model.set_attn_implementation(attention)
        for dropout, rate in rates.items():
            dropout.p = rate
