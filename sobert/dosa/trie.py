"""A prefix tree of token sequences, held in tensors, and the logits processor that keeps `generate` inside it."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from transformers import LogitsProcessor, PreTrainedTokenizerBase

from sobert.errors import InputError

TOKEN_SPAN = 2**31  # an edge's key is parent * TOKEN_SPAN + token
UNLIKELY = -1e4  # finite in half precision too
SPARSE_SHARE = 1 / 64  # with more of the scores allowed, a mask is quicker than copying them one by one


class LabelTrie(nn.Module):
    """The labels' tokens, each followed by `eos_token_id`, so that a label may be a prefix of another.

    Nodes are numbered level by level from the root, 0. Edges are sorted by parent and token, and edge `e` leads to
    node `e + 1`. The last node, `outside`, stands for every sequence that has left the tree.
    """

    keys: Tensor
    first_edge: Tensor
    only_label: Tensor

    def __init__(self, sequences: Sequence[Sequence[int]], eos_token_id: int) -> None:
        super().__init__()
        self.sequences = [(*sequence, eos_token_id) for sequence in sequences]
        self.eos_token_id = eos_token_id
        if not self.sequences:
            raise InputError("a trie needs at least one label")
        if any(len(sequence) == 1 or eos_token_id in sequence[:-1] for sequence in self.sequences):
            raise InputError("a label is empty or holds the end-of-text token; remove or reword it")
        if len(set(self.sequences)) < len(self.sequences):
            raise InputError("two labels have the same tokens; reword one so that they can be told apart")
        lengths = torch.tensor([len(sequence) for sequence in self.sequences])
        tokens = torch.tensor([token for sequence in self.sequences for token in sequence])
        self.depth = int(lengths.max())
        self.largest_token = int(tokens.max())
        if tokens.min() < 0:
            raise InputError(f"a label holds the token {int(tokens.min())}; give token ids, without ignored positions")

        starts = lengths.cumsum(0) - lengths
        reached = torch.zeros_like(lengths)
        keys, only_label, count = [], [torch.tensor([0 if len(lengths) == 1 else -1])], 1
        for level in range(self.depth):
            labels = (lengths > level).nonzero()[:, 0]
            wanted = reached[labels] * TOKEN_SPAN + tokens[starts[labels] + level]
            edges, edge_of_label, sharing = wanted.unique(return_inverse=True, return_counts=True)
            reached[labels] = count + edge_of_label
            count += len(edges)
            keys.append(edges)
            only_label.append(torch.empty_like(edges).scatter(0, edge_of_label, labels).masked_fill(sharing > 1, -1))
        self.outside = count
        self.register_buffer("keys", torch.cat(keys))
        self.register_buffer("first_edge", torch.searchsorted(self.keys, torch.arange(count + 2) * TOKEN_SPAN))
        #: For each node, the label if just one lies below it, else -1.
        self.register_buffer("only_label", torch.cat([*only_label, torch.tensor([-1])]))

    @classmethod
    def from_labels(cls, labels: Sequence[str], tokenizer: PreTrainedTokenizerBase, prompt: str = "Label:") -> Self:
        """The trie of `labels` as they are tokenized after `prompt`, or after any text that ends like it."""
        if isinstance(labels, str):
            raise InputError(f"labels is the one text {labels[:40]!r}; give a list of labels")
        if any(not label.strip() for label in labels):
            raise InputError("a label is empty; remove it")
        if tokenizer.eos_token_id is None:
            raise InputError("the tokenizer has no end-of-text token; use a causal language model's tokenizer")
        return cls(tokenize_labels(labels, tokenizer, prompt), tokenizer.eos_token_id)

    def __len__(self) -> int:
        return len(self.sequences)

    def step(self, nodes: Tensor, tokens: Tensor) -> Tensor:
        """The node that each token leads to."""
        wanted = nodes * TOKEN_SPAN + tokens
        edges = torch.searchsorted(self.keys, wanted).clamp(max=len(self.keys) - 1)
        return torch.where(self.keys[edges] == wanted, edges + 1, self.outside)

    def walk(self, tokens: Tensor) -> Tensor:
        """The node that each row of `tokens` leads to from the root."""
        nodes = tokens.new_zeros(len(tokens))
        for column in tokens[:, : self.depth + 1].unbind(1):
            nodes = self.step(nodes, column)
        return nodes

    def fan_out(self, nodes: Tensor) -> Tensor:
        """How many tokens lead on from each node."""
        return self.first_edge[nodes + 1] - self.first_edge[nodes]

    def edges(self, nodes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Every way on from `nodes`: the position in `nodes`, the token, and the node that it leads to."""
        first, counts = self.first_edge[nodes], self.fan_out(nodes)
        rows = torch.repeat_interleave(counts)
        # index_select is several times quicker than indexing.
        edges = torch.arange(len(rows), device=nodes.device) + (first - counts.cumsum(0) + counts).index_select(0, rows)
        return rows, self.keys.index_select(0, edges) & (TOKEN_SPAN - 1), edges + 1

    def identify(self, tokens: Tensor) -> Tensor:
        """The index of the label that each row of generated tokens spells, or -1. Padding after the end is ignored."""
        nodes = tokens.new_zeros(len(tokens))
        labels = torch.full_like(nodes, -1)
        for column in tokens.unbind(1):
            nodes = self.step(nodes, column)
            labels = torch.where((column == self.eos_token_id) & (labels < 0), self.only_label[nodes], labels)
        return labels


def tokenize_labels(labels: Sequence[str], tokenizer: PreTrainedTokenizerBase, prompt: str) -> list[list[int]]:
    """Each label's tokens where it follows `prompt` and a space (no space after a line break)."""
    if prompt.endswith(" "):
        raise InputError("the prompt ends with a space, which belongs to the label's first token; remove it")
    lead = prompt if not prompt or prompt[-1].isspace() else f"{prompt} "
    texts = [prompt, *(lead + label for label in labels)]
    before, *rows = tokenizer(texts, add_special_tokens=False, split_special_tokens=True)["input_ids"]
    if any(row[: len(before)] != before for row in rows):
        raise InputError(f"a label merges with the end of the prompt {prompt!r}; end the prompt with a colon")
    return [row[len(before) :] for row in rows]


class TrieLogitsProcessor(LogitsProcessor):
    """Lets `generate` produce only the labels of `trie`. Give it `max_new_tokens=trie.depth`.

    Batches must be left-padded. `prompt_length`, the padded width, is found by itself in each `generate` call; give it
    for assisted decoding, or when a prompt is exactly the previous call's output.
    """

    def __init__(self, trie: LabelTrie, prompt_length: int | None = None) -> None:
        self.trie = trie
        self.prompt_length = prompt_length
        self._prompts: Tensor | None = None
        self._width = 0
        self._nodes = torch.empty(0)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if self.trie.largest_token >= scores.shape[1]:
            raise InputError(
                f"a label holds token {self.trie.largest_token} and the model has {scores.shape[1]} tokens; "
                "build the trie with the model's own tokenizer"
            )
        if self.trie.keys.device != scores.device:
            self.trie.to(scores.device)
        nodes = self._locate(input_ids.to(scores.device))
        fan_out = self.trie.fan_out(nodes)
        constrain = self._copy_allowed if fan_out.sum() <= scores.numel() * SPARSE_SHARE else self._mask_others
        constrained = constrain(nodes, scores)
        # A finished row still needs one possible token, or its softmax is NaN.
        constrained[:, self.trie.eos_token_id].masked_fill_(fan_out == 0, 0.0)
        return constrained

    def _copy_allowed(self, nodes: Tensor, scores: Tensor) -> Tensor:
        rows, tokens, _ = self.trie.edges(nodes)
        places = rows * scores.shape[1] + tokens
        allowed = _finite(scores.flatten().index_select(0, places))
        return scores.new_full((scores.numel(),), -torch.inf).scatter_(0, places, allowed).view_as(scores)

    def _mask_others(self, nodes: Tensor, scores: Tensor) -> Tensor:
        """Few nodes are wide, so their rows share masks. At the root all share one."""
        distinct, mask_of_row = nodes.unique(return_inverse=True)
        masks = scores.new_full((len(distinct), scores.shape[1]), -torch.inf)
        masks[self.trie.edges(distinct)[:2]] = 0.0
        return _finite(scores).add_(masks if len(masks) == 1 else masks[mask_of_row])

    def _locate(self, input_ids: Tensor) -> Tensor:
        """Each row's node. Walking from the root each time needs no record of how beams were reordered."""
        if self.prompt_length is not None:
            return self.trie.walk(input_ids[:, self.prompt_length :])
        nodes = self._advance(input_ids)
        if nodes is None:
            self._prompts, nodes = input_ids.clone(), input_ids.new_zeros(len(input_ids))
        self._nodes, self._width = nodes, input_ids.shape[1]
        return nodes

    def _advance(self, input_ids: Tensor) -> Tensor | None:
        """The nodes, if each row is a row of the previous call and one more token. Otherwise a `generate` begins."""
        prompts = self._prompts
        if prompts is None or prompts.device != input_ids.device or input_ids.shape[1] != self._width + 1:
            return None
        if not torch.equal(input_ids[:, : prompts.shape[1]], prompts):
            return None
        before = self.trie.walk(input_ids[:, prompts.shape[1] : -1])
        return self.trie.step(before, input_ids[:, -1]) if torch.isin(before, self._nodes).all() else None


def _finite(scores: Tensor) -> Tensor:
    """Another processor may have ruled out all the allowed tokens, and a row without any is NaN after softmax."""
    return scores.nan_to_num(nan=UNLIKELY, neginf=UNLIKELY, posinf=-UNLIKELY)
