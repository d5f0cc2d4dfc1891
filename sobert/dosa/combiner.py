"""A small network that corrects the scores of a question's likeliest places, from all their features."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from scipy.special import logsumexp, softmax
from torch import Tensor, nn

from sobert.dosa.arrays import read_arrays, write_arrays
from sobert.dosa.linked import Target
from sobert.dosa.places import Indices, Places, Scores, best
from sobert.dosa.signals import Features

COMBINER_FILE = "combiner.safetensors"
CANDIDATES = 100
#: About this share of linked places are no candidates. Uncorrected scores are flatter, and would give them far more.
MOST_OUTSIDE = 0.1
HIDDEN = 64
EPOCHS, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = 8, 64, 3e-3, 0.05
LEVEL_SHARES = (1, 0.25, 0.25)  # of the place, its section and its page in the loss


@dataclass(frozen=True)
class Candidates:
    """One question's likeliest nodes. The first column of `values` has their log chances before any correction."""

    nodes: Indices
    values: Scores

    @classmethod
    def of(cls, features: Features, names: Sequence[str], scores: Scores, places: Places) -> Self:
        nodes = best(scores, CANDIDATES, places.is_offered)
        columns = [
            scores[nodes] - logsumexp(scores[nodes]),
            places.is_section[nodes],
            *(np.broadcast_to(features[name], places.size)[nodes] for name in names),
        ]
        return cls(nodes, np.stack(columns, 1).astype(np.float32))

    def gold(self, targets: list[Target], places: Places) -> list[np.ndarray]:
        """Which candidates are a linked place, lie in a linked place's section, and lie on a linked page."""
        exact = [target.node for target in targets if not target.whole_page]
        pages = places.page[[target.node for target in targets]]
        levels = (
            (self.nodes, exact),
            (places.section[self.nodes], places.section[exact]),
            (places.page[self.nodes], pages),
        )
        return [np.isin(own, linked) for own, linked in levels]


class Combiner(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.names = list(names)
        width = len(names) + 2
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.linear = nn.Linear(width, 1, bias=False)
        self.hidden = nn.Linear(width, HIDDEN)
        #: A value also means more or less by how it stands among the question's other candidates.
        self.context = nn.Linear(width, HIDDEN, bias=False)
        self.output = nn.Linear(HIDDEN, 1, bias=False)
        for layer in (self.linear, self.output):
            nn.init.zeros_(layer.weight)  # so that training starts from the uncorrected scores

    def forward(self, values: Tensor) -> Tensor:
        """The candidates' log chances."""
        scaled = (values - self.mean) / self.spread
        hidden = (self.hidden(scaled) + self.context(scaled.amax(-2, keepdim=True))).relu()
        return (values[..., 0] + (self.linear(scaled) + self.output(hidden))[..., 0]).log_softmax(-1)

    @torch.inference_mode()
    def chances(self, features: Features, scores: Scores, places: Places) -> Scores:
        """Each node's chance. Those that are no candidates keep their order, and share what is left."""
        candidates = Candidates.of(features, self.names, scores, places)
        chances = softmax(scores)
        chances[candidates.nodes] = 0
        chances *= MOST_OUTSIDE / max(chances.sum(), MOST_OUTSIDE)
        chances[candidates.nodes] = self(torch.from_numpy(candidates.values)).exp().numpy() * (1 - chances.sum())
        return chances

    def fit(self, values: Tensor, gold: Tensor, held_out: int) -> None:
        """Keep the epoch that does best on the last `held_out` questions, which may be none of them."""
        self.mean, self.spread = values.mean((0, 1)), values.std((0, 1)) + 0.01
        optimizer = torch.optim.AdamW(self.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
        epochs = [torch.randperm(len(values) - held_out).split(BATCH_SIZE) for _ in range(EPOCHS)]
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, sum(map(len, epochs)))
        states = []
        for batches in [(), *epochs]:
            for rows in batches:
                optimizer.zero_grad()
                self._loss(values[rows], gold[rows]).backward()
                optimizer.step()
                schedule.step()
            with torch.no_grad():
                states.append(
                    (self._loss(values[-held_out:], gold[-held_out:]).item(), copy.deepcopy(self.state_dict()))
                )
        self.load_state_dict(min(states, key=lambda state: state[0])[1])

    def _loss(self, values: Tensor, gold: Tensor) -> Tensor:
        """At each level where a candidate is right, how unlikely the right ones are together."""
        found = (self(values).exp()[:, None] * gold).sum(-1)
        return -((found + 1e-9).log() * gold.any(-1) * torch.tensor(LEVEL_SHARES)).mean()

    @classmethod
    def load(cls, folder: Path, names: Sequence[str]) -> Self:
        combiner = cls(names)
        combiner.load_state_dict({name: torch.from_numpy(a) for name, a in read_arrays(folder / COMBINER_FILE).items()})
        return combiner

    def save(self, folder: Path) -> None:
        write_arrays(folder / COMBINER_FILE, {name: tensor.numpy() for name, tensor in self.state_dict().items()})
