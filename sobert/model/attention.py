"""Who attends to whom, and the kernel that computes it.

A batch gets one plan, which every layer follows. `MaskedAttention` is the plain path: it handles every batch on
every device. `DocumentAttention` is the fast path for packed rows: its cost is that of the documents alone.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention.varlen import varlen_attn

# On a CPU, half-precision attention builds a kernel for each new length, which a shorter document does not repay.
_SHORTEST_HALF_PRECISION = 384


@dataclass
class MaskedAttention:
    """Attention over whole rows. `allowed` broadcasts to (rows, heads, queries, keys)."""

    allowed: Tensor | None
    return_weights: bool = False

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> tuple[Tensor, Tensor | None]:
        """Takes and gives (rows, length, heads, head size)."""
        query, key, value = (part.transpose(1, 2) for part in (query, key, value))
        if not self.return_weights:
            return F.scaled_dot_product_attention(query, key, value, self.allowed, dropout).transpose(1, 2), None
        scores = query @ key.mT * query.shape[-1] ** -0.5
        if self.allowed is not None:
            scores = scores.masked_fill(~self.allowed, torch.finfo(scores.dtype).min)
        weights = F.dropout(scores.softmax(-1), dropout).to(value.dtype)
        return (weights @ value).transpose(1, 2), weights


@dataclass
class DocumentAttention:
    """Attention inside each document. `edges` holds their offsets in the flattened batch, and its end."""

    edges: Tensor
    longest: int
    has_varlen_kernel: bool

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, dropout: float) -> tuple[Tensor, None]:
        shape = query.shape
        query, key, value = (part.flatten(0, 1) for part in (query, key, value))
        if self.has_varlen_kernel and not dropout and query.dtype != torch.float32:
            context = varlen_attn(query, key, value, self.edges, self.edges, self.longest, self.longest)
            assert isinstance(context, Tensor)
        else:
            context = one_document_at_a_time(query, key, value, self.edges, dropout)
        return context.view(shape), None


Attention = MaskedAttention | DocumentAttention


@torch.compiler.disable
def one_document_at_a_time(
    query: Tensor, key: Tensor, value: Tensor, edges: Tensor, dropout: float, window: int | None = None
) -> Tensor:
    """Takes (tokens, heads, head size). With `window`, a token attends only to those nearer than that."""
    lengths = edges.diff().tolist()
    documents = zip(*(part[None].split(lengths, dim=1) for part in (query, key, value)), strict=True)
    device, near = query.device.type, None
    if window and max(lengths) > window:
        near = torch.ones(max(lengths), max(lengths), dtype=torch.bool, device=query.device)
        near = near.triu(1 - window).tril(window - 1)
    contexts = []
    with torch.autocast(device, enabled=False):
        for length, parts in zip(lengths, documents, strict=True):
            dtype = torch.float32 if device == "cpu" and length < _SHORTEST_HALF_PRECISION else query.dtype
            queries, keys, values = (part.to(dtype) for part in parts)
            attention = MaskedAttention(None if near is None else near[:length, :length])
            contexts.append(attention(queries, keys, values, dropout)[0].to(query.dtype))
    return torch.cat(contexts, dim=1)


def document_starts(position_ids: Tensor, attention_mask: Tensor | None = None) -> Tensor:
    """True at each row's first real token, and wherever the positions restart."""
    starts = F.pad(position_ids[:, 1:] <= position_ids[:, :-1], (1, 0), value=True)
    if attention_mask is None:
        return starts
    real = attention_mask.bool()
    return real & (starts | (real.cumsum(-1) == 1))


def has_varlen_kernel(device: torch.device, head_size: int) -> bool:
    """FlashAttention's limits: an Ampere GPU or later, and a head size that it was built for."""
    fits = head_size % 8 == 0 and head_size <= 256
    return device.type == "cuda" and fits and torch.cuda.get_device_capability(device) >= (8, 0)


def plan_attention(
    position_ids: Tensor | None, attention_mask: Tensor | None, *, head_size: int, max_length: int, plain: bool
) -> Attention:
    """The plan for a batch. An all-ones `attention_mask` does not join packed documents."""
    # A traced graph cannot branch on a tensor's values, so it takes the path that is right for all of them.
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    if attention_mask is not None and not traced and attention_mask.all():
        attention_mask = None
    allowed = None if attention_mask is None else attention_mask.bool()[:, None, None, :]
    if position_ids is not None:
        starts = document_starts(position_ids, attention_mask)
        if attention_mask is None and not traced and not plain:
            edges = F.pad(starts.flatten(), (0, 1), value=True).nonzero().squeeze(1).int()
            # The number of documents changes with each batch, and must not recompile a compiled layer.
            torch._dynamo.maybe_mark_dynamic(edges, 0)
            longest = min(max_length, position_ids.shape[1])
            return DocumentAttention(edges, longest, has_varlen_kernel(edges.device, head_size))
        document = starts.cumsum(-1).clamp(min=1)
        same_document = document[:, None, :, None] == document[:, None, None, :]
        allowed = same_document if allowed is None else same_document & allowed
    return MaskedAttention(allowed, return_weights=plain)
