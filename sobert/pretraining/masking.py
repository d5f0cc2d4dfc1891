"""The rows that a run sees, in order and masked.

Both depend only on the seed and the row's number in the run. So a step is the same on any number of devices,
and a resumed run starts at its next row without reading the earlier ones.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sobert.model.heads import IGNORED
from sobert.pretraining.packing import Rows

# BERT's rule for a chosen token: hidden 80% of the time, replaced at random 10%, and left 10%.
_HIDDEN, _RANDOM = 0.8, 0.1

MaskedRow = dict[str, np.ndarray]


class MaskedRows(torch.utils.data.Dataset[MaskedRow]):
    """`count` rows: as many shuffled passes over `rows` as that takes, each with new masks.

    With `always_hide`, every chosen token is hidden, so that the loss can be set beside a unigram model's.
    """

    def __init__(
        self, rows: Rows, count: int, tokenizer: Any, *, probability: float, seed: int, always_hide: bool = False
    ) -> None:
        self.rows, self.count, self.probability, self.seed = rows, count, probability, seed
        self.always_hide = always_hide
        self.mask_id, self.pad_id = tokenizer.mask_token_id, tokenizer.pad_token_id
        self.is_ordinary = np.ones(len(tokenizer), bool)
        self.is_ordinary[tokenizer.all_special_ids] = False
        self.ordinary_ids = np.flatnonzero(self.is_ordinary)
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> MaskedRow:
        if not 0 <= index < self.count:
            raise IndexError(index)
        epoch, place = divmod(index, len(self.rows))
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.rows))
        tokens, lengths = self.rows[self._order[place]]

        random = np.random.default_rng([self.seed, 1, index])
        candidates = np.flatnonzero(self.is_ordinary[tokens])
        wanted = min(len(candidates), max(1, round(self.probability * len(candidates))))
        chosen = random.choice(candidates, wanted, replace=False)
        labels = np.full_like(tokens, IGNORED)
        labels[chosen] = tokens[chosen]
        fate = np.zeros(wanted) if self.always_hide else random.random(wanted)
        tokens[chosen[fate < _HIDDEN]] = self.mask_id
        replaced = chosen[fate >= 1 - _RANDOM]
        tokens[replaced] = random.choice(self.ordinary_ids, len(replaced))
        return {"input_ids": tokens, "labels": labels, "lengths": lengths}

    def collate(self, rows: list[MaskedRow]) -> dict[str, Tensor]:
        """The model's inputs, and `lengths`, which holds the real documents' for the trainer to count."""
        lengths = np.concatenate([row["lengths"] for row in rows])
        if self.rows.layout.packed:
            # Every batch has one shape, so that compiled layers are reused. A row's unused end is its own document.
            filled = np.array([len(row["input_ids"]) for row in rows])
            real = np.arange(self.rows.layout.row_tokens) < filled[:, None]
            positions = np.arange(real.shape[1]) - filled[:, None]
            positions[real] = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
            batch = {"position_ids": positions}
        else:
            real = np.arange(lengths.max()) < lengths[:, None]
            batch = {"attention_mask": real.astype(np.int64)}
        for name, filler in [("input_ids", self.pad_id), ("labels", IGNORED)]:
            batch[name] = np.full(real.shape, filler, np.int64)
            batch[name][real] = np.concatenate([row[name] for row in rows])
        return {name: torch.from_numpy(values) for name, values in (batch | {"lengths": lengths}).items()}

    def unigram_loss(self) -> float:
        """What a model that knows only each token's frequency loses on these rows' chosen tokens."""
        log_probabilities = self.rows.unigram_log_probabilities(np.flatnonzero(~self.is_ordinary).tolist())
        labels = np.concatenate([self[index]["labels"] for index in range(self.count)])
        return float(-log_probabilities[labels[labels != IGNORED]].mean())
