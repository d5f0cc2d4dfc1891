"""Token sequences → a model's batches, and its logits back in the sequences' order."""

import random
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sobert.model.configuration import SOBertConfig
from sobert.model.heads import IGNORED
from sobert.pretraining.packing import like_length_rows
from sobert.tasks.tuned import TaskModel

Feature = dict[str, Any]
"""`input_ids` and, for training, `labels`: one number, or one a token.

With `views`, it stands for one of those lists of features, drawn anew each time.
"""

_PREDICTION_TOKENS = {"cpu": 4_096, "cuda": 32_768}


class Collator:
    """Packs a SOBert's sequences into one row, and pads any other model's."""

    def __init__(self, config: Any, pad_id: int, *, may_pack: bool = True) -> None:
        self.packs, self.pad_id = may_pack and isinstance(config, SOBertConfig), pad_id

    def __call__(self, features: Sequence[Feature]) -> dict[str, Tensor]:
        features = [part for feature in features for part in random.choice(feature.get("views", [[feature]]))]
        ids = [feature["input_ids"] for feature in features]
        batch = {"input_ids": self._join(ids, self.pad_id)}
        if self.packs:
            batch["position_ids"] = torch.cat([torch.arange(len(sequence)) for sequence in ids])[None]
        else:
            batch["attention_mask"] = self._join([[1] * len(sequence) for sequence in ids], 0)
        if "labels" in features[0]:
            labels = [feature["labels"] for feature in features]
            batch["labels"] = self._join(labels, IGNORED) if isinstance(labels[0], list) else torch.tensor(labels)
        return batch

    def _join(self, sequences: list[list[int]], filler: int) -> Tensor:
        if self.packs:
            return torch.tensor([list(chain.from_iterable(sequences))])
        return pad_sequence([torch.tensor(sequence) for sequence in sequences], batch_first=True, padding_value=filler)


@torch.inference_mode()
def logits_of(tuned: TaskModel, sequences: Sequence[list[int]]) -> list[np.ndarray]:
    """Each sequence's logits: (labels,) from a sequence head, (tokens, labels) from a token head."""
    model = tuned.network
    # Prediction is in fp32, in which a GPU would attend to packed documents one at a time.
    collator = Collator(model.config, tuned.tokenizer.pad_token_id, may_pack=model.device.type == "cpu")
    lengths = [len(sequence) for sequence in sequences]
    found: dict[int, Tensor] = {}
    for indices in like_length_rows(lengths, _PREDICTION_TOKENS.get(model.device.type, _PREDICTION_TOKENS["cpu"])):
        batch = collator([{"input_ids": sequences[index]} for index in indices])
        logits = model(**{name: values.to(model.device) for name, values in batch.items()}).logits.float().cpu()
        if logits.ndim == 3:
            real = logits[0] if collator.packs else logits[batch["attention_mask"].bool()]
            logits = real.split([lengths[index] for index in indices])
        found.update(zip(indices, logits, strict=True))
    return [found[index].numpy() for index in range(len(sequences))]
