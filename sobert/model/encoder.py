"""The pre-LN encoder. Its arithmetic and weight names are MegatronBert's, so checkpoints go both ways."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, initialization
from transformers.activations import ACT2FN
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils import can_return_tuple

from sobert.errors import InputError
from sobert.hub import Pushable
from sobert.model.attention import Attention, document_starts, plan_attention
from sobert.model.configuration import SOBertConfig


def _layer_norm(config: SOBertConfig) -> nn.LayerNorm:
    return nn.LayerNorm(config.hidden_size, eps=config.layer_norm_eps)


class Dense(nn.Module):
    """A linear map under the name `dense`, where MegatronBert keeps it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.dense = nn.Linear(inputs, outputs)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.dense(hidden)


class SOBertEmbeddings(nn.Module):
    def __init__(self, config: SOBertConfig) -> None:
        super().__init__()
        self.word_embeddings = nn.Embedding(config.vocab_size, config.hidden_size, padding_idx=config.pad_token_id)
        self.position_embeddings = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.token_type_embeddings = nn.Embedding(config.type_vocab_size, config.hidden_size)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    def forward(
        self, input_ids: Tensor | None, words: Tensor | None, token_type_ids: Tensor | None, position_ids: Tensor | None
    ) -> Tensor:
        words = self.word_embeddings(input_ids) if words is None else words
        assert words is not None
        if position_ids is None:
            length, limit = words.shape[1], self.position_embeddings.num_embeddings
            if length > limit:
                raise InputError(f"The input has {length} tokens and the model reads {limit}; pass truncation=True.")
            position_ids = torch.arange(length, device=words.device)
        if token_type_ids is None:
            token_type_ids = position_ids.new_zeros(1)
        return self.dropout(words + self.token_type_embeddings(token_type_ids) + self.position_embeddings(position_ids))


class SOBertSelfAttention(nn.Module):
    def __init__(self, config: SOBertConfig) -> None:
        super().__init__()
        self.heads = config.num_attention_heads
        self.dropout_probability = config.attention_probs_dropout_prob
        self.query = nn.Linear(config.hidden_size, config.hidden_size)
        self.key = nn.Linear(config.hidden_size, config.hidden_size)
        self.value = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, hidden: Tensor, attend: Attention) -> tuple[Tensor, Tensor | None]:
        if hidden.device.type != "meta" and torch.is_autocast_enabled(hidden.device.type):
            hidden = hidden.to(torch.get_autocast_dtype(hidden.device.type))  # once, not once a projection
        query, key, value = (
            part(hidden).unflatten(-1, (self.heads, -1)) for part in (self.query, self.key, self.value)
        )
        context, weights = attend(query, key, value, self.dropout_probability if self.training else 0.0)
        return context.flatten(-2), weights


class SOBertAttention(nn.Module):
    def __init__(self, config: SOBertConfig) -> None:
        super().__init__()
        self.ln = _layer_norm(config)
        self.self = SOBertSelfAttention(config)
        self.output = Dense(config.hidden_size, config.hidden_size)


class SOBertLayer(GradientCheckpointingLayer):
    def __init__(self, config: SOBertConfig) -> None:
        super().__init__()
        self.attention = SOBertAttention(config)
        self.ln = _layer_norm(config)
        self.intermediate = Dense(config.hidden_size, config.intermediate_size)
        self.activation = ACT2FN[config.hidden_act]
        self.output = Dense(config.intermediate_size, config.hidden_size)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    def forward(self, hidden: Tensor, attend: Attention, keep: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        context, weights = self.attention.self(self.attention.ln(hidden), attend)
        if keep is not None:
            hidden, context = select_tokens(hidden, keep), select_tokens(context, keep)
        hidden = hidden + self.dropout(self.attention.output(context))
        return hidden + self.dropout(self.output(self.activation(self.intermediate(self.ln(hidden))))), weights


def select_tokens(hidden: Tensor, indices: Tensor) -> Tensor:
    """The states at `indices` of the flattened batch."""
    return hidden.flatten(0, 1).index_select(0, indices)


class SOBertEncoder(nn.Module):
    def __init__(self, config: SOBertConfig) -> None:
        super().__init__()
        self.layer = nn.ModuleList(SOBertLayer(config) for _ in range(config.num_hidden_layers))
        self.ln = _layer_norm(config)


class SOBertPreTrainedModel(PreTrainedModel):
    config_class = SOBertConfig
    base_model_prefix = "bert"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ("SOBertLayer",)
    # Parts of a MegatronBert checkpoint that only some heads use.
    _keys_to_ignore_on_load_unexpected = (r"^cls\.", r"pooler\.", r"position_ids$")

    push_to_hub = Pushable.push_to_hub  # the stock one starts public, and gives the posts' authors no credit

    def _init_weights(self, module: nn.Module) -> None:
        pooler = getattr(self.base_model, "pooler", None)
        if pooler is not None and module is pooler.dense:
            # PEFT does not save a pooler, so a random one would differ each time that an adapter is loaded.
            initialization.eye_(module.weight)
            initialization.zeros_(module.bias)
        else:
            super()._init_weights(module)


class SOBertModel(SOBertPreTrainedModel):
    """The encoder alone.

    A row may pack several documents: `position_ids` restart at each, and they do not attend to each other. The row
    may then be longer than `max_position_embeddings`, and `pooler_output` has one row a document.
    """

    def __init__(self, config: SOBertConfig, add_pooling_layer: bool = True) -> None:
        super().__init__(config)
        self.embeddings = SOBertEmbeddings(config)
        self.encoder = SOBertEncoder(config)
        self.pooler = Dense(config.hidden_size, config.hidden_size) if add_pooling_layer else None
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings.word_embeddings

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        self.embeddings.word_embeddings = value

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        keep: Tensor | None = None,
        **kwargs: Any,
    ) -> BaseModelOutputWithPooling:
        """`keep` indexes the flattened batch; `last_hidden_state` then holds those tokens alone, at less cost."""
        config = self.config
        if (input_ids is None) == (inputs_embeds is None):
            raise ValueError("Pass exactly one of input_ids and inputs_embeds.")
        if attention_mask is not None and attention_mask.ndim != 2:
            raise ValueError("attention_mask must be (rows, length). To pack documents, restart position_ids.")
        output_attentions = config.output_attentions if output_attentions is None else output_attentions
        output_hidden_states = config.output_hidden_states if output_hidden_states is None else output_hidden_states

        hidden = self.embeddings(input_ids, inputs_embeds, token_type_ids, position_ids)
        if position_ids is not None:
            position_ids = position_ids.expand(hidden.shape[:2])
        attend = plan_attention(
            position_ids,
            attention_mask,
            head_size=config.hidden_size // config.num_attention_heads,
            max_length=config.max_position_embeddings,
            plain=output_attentions or config._attn_implementation == "eager",
        )
        states, attentions = [], []
        for number, layer in enumerate(self.encoder.layer, 1):
            if output_hidden_states:
                states.append(hidden)
            # No later layer reads the last one's output, so it can drop the other tokens right after attention.
            drops_tokens = number == config.num_hidden_layers and not output_hidden_states
            hidden, weights = layer(hidden, attend, keep if drops_tokens else None)
            if output_attentions:
                attentions.append(weights)
        hidden = self.encoder.ln(hidden)
        if output_hidden_states:
            states.append(hidden)
            hidden = hidden if keep is None else select_tokens(hidden, keep)

        pooled = None
        if self.pooler is not None and keep is None:
            first = hidden[:, 0] if position_ids is None else hidden[document_starts(position_ids, attention_mask)]
            pooled = self.pooler(first).tanh()
        return BaseModelOutputWithPooling(hidden, pooled, tuple(states) or None, tuple(attentions) or None)
