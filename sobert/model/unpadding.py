"""Train a Hub encoder on a CPU without its padding, which is often more than half of a random batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AttentionInterface

from sobert.model.attention import one_document_at_a_time

# These take `position_ids`, and mix tokens nowhere but in attention. The value is each one's first position.
_FIRST_POSITION = {"bert": 0, "distilbert": 0, "electra": 0, "modernbert": 0, "roberta": 2, "xlm-roberta": 2}
_ATTENTION = "sobert_unpadded"


def can_unpad(config: Any) -> bool:
    return config.model_type in _FIRST_POSITION and not getattr(config, "is_decoder", False)


@contextmanager
def unpadded(model: Any) -> Iterator[None]:
    """Inside the block the encoder sees each batch's real tokens as one row. Its head sees the batch as ever."""
    encoder, attention = model.base_model, model.config._attn_implementation
    padded_forward = encoder.forward

    def forward(input_ids: Tensor, attention_mask: Tensor, **options: Any) -> Any:
        real = attention_mask.bool()
        positions = real.cumsum(-1) - 1 + _FIRST_POSITION[model.config.model_type]
        options |= {"position_ids": positions[real][None], "document_edges": F.pad(real.sum(-1).cumsum(0), (1, 0))}
        encoded = padded_forward(input_ids[real][None], **options)
        row = encoded.last_hidden_state[0]
        encoded.last_hidden_state = row.new_zeros(*real.shape, row.shape[-1]).index_put((real,), row)
        if getattr(encoder, "pooler", None) is not None:
            encoded.pooler_output = encoder.pooler(encoded.last_hidden_state)
        return encoded

    AttentionInterface.register(_ATTENTION, _attend)
    model.set_attn_implementation(_ATTENTION)
    encoder.forward = forward
    try:
        yield
    finally:
        del encoder.forward
        model.set_attn_implementation(attention)


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    document_edges: Tensor,
    dropout: float = 0.0,
    sliding_window: int | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:
    query, key, value = (part[0].transpose(0, 1) for part in (query, key, value))
    return one_document_at_a_time(query, key, value, document_edges, dropout, sliding_window), None
