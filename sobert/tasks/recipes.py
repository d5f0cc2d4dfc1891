"""How a model is fine-tuned: each task names a default recipe, a quick one, and the paper's."""

import math
from dataclasses import dataclass, replace
from typing import Any

DEFAULT_BACKBONE = "answerdotai/ModernBERT-base"
SMALL_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"

_TUNED_WIDTH = 768
_LORA_SPEED_UP = 8
_LEAST_EPOCHS = 2
_LEAST_STEPS_AN_EPOCH = 32


@dataclass(frozen=True)
class Recipe:
    learning_rate: float
    batch_size: int
    epochs: int
    model: str = DEFAULT_BACKBONE
    max_length: int = 512
    """The most tokens of a post in training."""
    class_weights: bool = False
    as_published: bool = False
    """Nothing is fitted to the model's width or the data's size, and posts are read as the paper's models read them."""
    token_budget: int | None = None
    """Training ends after about so many tokens, even in the first epoch."""

    def overridden(self, **options: Any) -> "Recipe":
        return replace(self, **{name: value for name, value in options.items() if value is not None})

    def fields(self, width: int, rows: int, tokens: int, lora: bool) -> dict[str, Any]:
        """`TrainingArguments` for a model of `width`, and an epoch of `rows` that hold `tokens`."""
        rate, epochs, batch_size = self.learning_rate, float(self.epochs), self.batch_size
        if not self.as_published:
            # Narrow models need larger steps, large data sets fewer passes, and small ones enough steps.
            rate *= (_TUNED_WIDTH / width) ** 1.5
            epochs = min(epochs, max(_LEAST_EPOCHS, math.ceil(50_000 / rows)))
            batch_size = min(batch_size, max(2, rows // _LEAST_STEPS_AN_EPOCH))
        if self.token_budget:
            epochs = min(epochs, self.token_budget / tokens)
        return {
            "learning_rate": min(rate * _LORA_SPEED_UP, 3e-3) if lora else rate,
            "num_train_epochs": epochs,
            "per_device_train_batch_size": batch_size,
            "warmup_steps": 0.1,
            "weight_decay": 0.01,
        }


def quick(learning_rate: float, batch_size: int, epochs: int, max_length: int = 256) -> Recipe:
    return Recipe(learning_rate, batch_size, epochs, SMALL_BACKBONE, max_length, token_budget=1_200_000)


def paper(learning_rate: float, batch_size: int, max_length: int, *, class_weights: bool) -> Recipe:
    """The paper gives no number of epochs, so this is the `Trainer`'s."""
    return Recipe(learning_rate, batch_size, 3, max_length=max_length, class_weights=class_weights, as_published=True)
