"""The encoder's configuration: MegatronBert's fields, with the paper's Base model as the default."""

import importlib
from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

from sobert.errors import InputError
from sobert.model.sizes import PAPER_VOCABULARY, padded_vocabulary, size_named

FORMAT_VERSION = 1
MEGATRON_MODEL_TYPE = "megatron-bert"


@strict
class SOBertConfig(PreTrainedConfig):
    """Takes the fields of `MegatronBertConfig`, and reads its `config.json` files."""

    model_type = "sobert"

    vocab_size: int = padded_vocabulary(PAPER_VOCABULARY)
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    hidden_act: str = "gelu"
    hidden_dropout_prob: float | int = 0.1
    # The fused attention kernels are slower with dropout, or lack it.
    attention_probs_dropout_prob: float | int = 0.0
    max_position_embeddings: int = 2048
    type_vocab_size: int = 2
    initializer_range: float = 0.02
    layer_norm_eps: float = 1e-12
    pad_token_id: int | None = 0
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None
    tie_word_embeddings: bool = True
    sobert_format: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        if self.sobert_format > FORMAT_VERSION:
            raise InputError(f"This model has format {self.sobert_format}, newer than this sobert; upgrade sobert.")
        if kwargs.get("is_decoder") or kwargs.get("position_embedding_type", "absolute") != "absolute":
            raise InputError("SOBert is an encoder with absolute positions; open this model with MegatronBert.")
        if self.hidden_size % self.num_attention_heads:
            raise InputError(f"hidden_size {self.hidden_size} must be a multiple of num_attention_heads.")
        super().__post_init__(**kwargs)
        # This registers the models with the Auto classes, which only ever look one up by a configuration. An import
        # hook could not: transformers imports its Auto models in the middle of modules that ours need.
        importlib.import_module("sobert.model.heads")

    @classmethod
    def for_size(cls, size: str, **fields: Any) -> "SOBertConfig":
        """The configuration of a named size, such as `tiny` or `large`."""
        shape = size_named(size)
        named = {
            "vocab_size": padded_vocabulary(shape.vocabulary),
            "hidden_size": shape.width,
            "num_hidden_layers": shape.layers,
            "num_attention_heads": shape.heads,
            "intermediate_size": 4 * shape.width,
            "max_position_embeddings": shape.positions,
        }
        return cls(**(named | fields))

    @classmethod
    def get_config_dict(cls, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        fields, unused = super().get_config_dict(*args, **kwargs)
        if fields.get("model_type") == MEGATRON_MODEL_TYPE:
            from transformers import MegatronBertConfig

            # A field that the file leaves out has MegatronBert's default, not ours.
            fields = MegatronBertConfig().to_diff_dict() | fields | {"model_type": cls.model_type}
        return fields, unused
