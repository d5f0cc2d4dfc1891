"""The likeliest labels of a trie, found exactly and with little of the model's work.

A label's probability is the product of its tokens' probabilities among those that the trie allows. So the model is
needed only at forks, where there is a choice, and only for the tokens on offer there.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from sobert.dosa.trie import LabelTrie
from sobert.model.loading import cache_argument

MIN_FORKS_A_PASS = 4


@dataclass(frozen=True, eq=False)
class Fork:
    above: "Fork | None"
    #: The tokens from the fork above to this one: the choice made there, then the forced ones.
    tokens: list[int]
    choices: list[int]
    #: The trie's node after each choice.
    children: list[int]

    @property
    def path(self) -> list[int]:
        return (self.above.path if self.above else []) + self.tokens


class PlainReader:
    """Reads the prompt again for every fork. Slow, but right for any model."""

    def __init__(self, model: PreTrainedModel, prompt: list[int]) -> None:
        self.model, self.prompt = model, prompt

    def logits(self, forks: Sequence[Fork]) -> list[Tensor]:
        """Each fork's logits for its choices."""
        rows = [torch.tensor(self.prompt + fork.path) for fork in forks]
        logits = self.model(input_ids=pad_sequence(rows, batch_first=True).to(self.model.device)).logits
        return [logits[i, len(rows[i]) - 1, fork.choices] for i, fork in enumerate(forks)]


class TreeReader(PlainReader):
    """Keeps the prompt and all branches in one sequence, in which a token attends to its own ancestors alone."""

    def __init__(self, model: PreTrainedModel, prompt: list[int]) -> None:
        super().__init__(model, prompt)
        self.cache_name = cache_argument(model)
        self.cache: Any = None
        self.length = 0
        self.places: dict[Fork | None, list[int]] = {None: []}

    def logits(self, forks: Sequence[Fork]) -> list[Tensor]:
        runs = [fork.tokens if fork.above else self.prompt + fork.tokens for fork in forks]
        count = sum(map(len, runs))
        dtype, device = self.model.dtype, self.model.device
        visible = torch.zeros(count, self.length + count, dtype=torch.bool)
        positions: list[int] = []
        last_rows = []
        for fork, run in zip(forks, runs, strict=True):
            ancestors, row = self.places[fork.above], len(positions)
            self.places[fork] = [*ancestors, *range(self.length + row, self.length + row + len(run))]
            visible[row : row + len(run), self.places[fork]] = True
            positions += range(len(ancestors), len(ancestors) + len(run))
            last_rows.append(len(positions) - 1)
        mask = torch.zeros(visible.shape, dtype=dtype).masked_fill(~visible.tril(self.length), torch.finfo(dtype).min)
        output = self.model.base_model(
            input_ids=torch.tensor([[token for run in runs for token in run]], device=device),
            attention_mask=mask[None, None].to(device),
            position_ids=torch.tensor([positions], device=device),
            use_cache=True,
            **{self.cache_name: self.cache},
        )
        self.cache, self.length = output[self.cache_name], self.length + count
        head = self.model.get_output_embeddings()
        return [
            head.weight[fork.choices] @ state + (0 if head.bias is None else head.bias[fork.choices])
            for fork, state in zip(forks, output.last_hidden_state[0, last_rows], strict=True)
        ]


class LabelSearch:
    """A best-first search. A score only falls on the way down, so it stops once no open fork can enter the ranking."""

    def __init__(self, model: PreTrainedModel, trie: LabelTrie) -> None:
        self.model = model
        _, tokens, _ = trie.edges(torch.arange(trie.outside, device=trie.keys.device))
        self.edge_tokens = tokens.tolist()
        self.first_edge = trie.first_edge.tolist()
        self.only_label = trie.only_label.tolist()

    @torch.inference_mode()
    def best(self, prompt: list[int], top_k: int) -> list[tuple[int, float]]:
        """The `top_k` likeliest labels, each with its log probability."""
        if self.only_label[0] >= 0:
            return [(0, 0.0)]
        reader = self.reader(self.model, prompt)
        found: list[tuple[float, int]] = []
        waiting: list[tuple[float, int, Fork]] = []  # negated score, node, the fork above it
        batch = [(0.0, self._fork(0, None))]
        while batch:
            for (score, fork), logits in zip(batch, reader.logits([fork for _, fork in batch]), strict=True):
                for child, step in zip(fork.children, logits.float().log_softmax(0).tolist(), strict=True):
                    if self.only_label[child] >= 0:
                        found.append((score + step, self.only_label[child]))
                    else:
                        heapq.heappush(waiting, (-score - step, child, fork))
            found = heapq.nlargest(top_k, found)
            floor = found[-1][0] if len(found) == top_k else -math.inf
            batch = []
            while waiting and -waiting[0][0] >= floor and len(batch) < max(top_k // 2, MIN_FORKS_A_PASS):
                cost, node, above = heapq.heappop(waiting)
                batch.append((-cost, self._fork(node, above)))
        return [(label, score) for score, label in found]

    @cached_property
    def reader(self) -> type[PlainReader]:
        """The tree's reader where it gives the plain one's answers.

        It does not for a model with recurrent layers, with positions that come from the mask, or with scaled logits.
        """
        tokens = sorted(set(self.edge_tokens))[:16]
        top = Fork(None, [], tokens, [])
        below = [Fork(top, tokens * 2, tokens, []), Fork(top, tokens[::-1][:3], tokens, [])]
        expected = torch.cat(PlainReader(self.model, tokens).logits([top, *below])).float()
        try:
            tree = TreeReader(self.model, tokens)
            actual = torch.cat(tree.logits([top]) + tree.logits(below)).float()
        except Exception:  # each architecture refuses a four-dimensional mask in its own way
            return PlainReader
        tolerance = max(4 * torch.finfo(self.model.dtype).eps, 1e-4) * expected.abs().max()
        return TreeReader if (actual - expected).abs().max() <= tolerance else PlainReader

    def _fork(self, node: int, above: Fork | None) -> Fork:
        """The first fork at or below `node`. In the trie, edge `e` leads to node `e + 1`."""
        tokens = [self.edge_tokens[node - 1]] if above else []
        while len(edges := range(self.first_edge[node], self.first_edge[node + 1])) == 1:
            tokens.append(self.edge_tokens[edges[0]])
            node = edges[0] + 1
        return Fork(above, tokens, self.edge_tokens[edges.start : edges.stop], [edge + 1 for edge in edges])
