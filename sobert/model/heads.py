"""The masked-LM, sequence and token heads.

Each divides its summed loss by `num_items_in_batch` when the `Trainer` gives it, so that a step's gradient does not
depend on how the step is cut into batches and devices.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import (
    AutoModel,
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    initialization,
)
from transformers.activations import ACT2FN
from transformers.modeling_outputs import MaskedLMOutput, SequenceClassifierOutput, TokenClassifierOutput
from transformers.utils import can_return_tuple

from sobert.model.configuration import SOBertConfig
from sobert.model.encoder import SOBertModel, SOBertPreTrainedModel

IGNORED = -100


def summed_cross_entropy(logits: Tensor, labels: Tensor, weight: Tensor | None = None) -> Tensor:
    return F.cross_entropy(logits.flatten(0, -2).float(), labels.flatten(), weight, reduction="sum")


def labelled_indices(labels: Tensor) -> Tensor:
    """Where the flattened batch has a label."""
    return (labels.flatten() != IGNORED).nonzero().squeeze(1)


def per_item(total: Tensor, labels: Tensor, num_items_in_batch: Tensor | int | None) -> Tensor:
    items = (labels != IGNORED).sum() if num_items_in_batch is None else torch.as_tensor(num_items_in_batch)
    return total / items.to(total.device).clamp(min=1)


class SOBertHeadTransform(nn.Module):
    def __init__(self, config: SOBertConfig) -> None:
        super().__init__()
        self.dense = nn.Linear(config.hidden_size, config.hidden_size)
        self.activation = ACT2FN[config.hidden_act]
        self.LayerNorm = nn.LayerNorm(config.hidden_size, eps=config.layer_norm_eps)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.LayerNorm(self.activation(self.dense(hidden)))


class SOBertVocabularyHead(nn.Module):
    """Gives the loss beside the logits, so that compiling this module fuses the two."""

    def __init__(self, config: SOBertConfig) -> None:
        super().__init__()
        self.transform = SOBertHeadTransform(config)
        self.decoder = nn.Linear(config.hidden_size, config.vocab_size)
        self.bias = nn.Parameter(torch.zeros(config.vocab_size))

    def forward(self, hidden: Tensor, labels: Tensor | None, loss_only: bool) -> tuple[Tensor | None, Tensor | None]:
        logits = self.decoder(self.transform(hidden))
        return None if loss_only else logits, None if labels is None else summed_cross_entropy(logits, labels)


class SOBertForMaskedLM(SOBertPreTrainedModel):
    """In training mode, given `labels`, `logits` has one row for each labelled position and no others."""

    _tied_weights_keys: ClassVar = {
        "cls.predictions.decoder.weight": "bert.embeddings.word_embeddings.weight",
        "cls.predictions.decoder.bias": "cls.predictions.bias",
    }

    def __init__(self, config: SOBertConfig) -> None:
        super().__init__(config)
        self.bert = SOBertModel(config, add_pooling_layer=False)
        self.cls = nn.ModuleDict({"predictions": SOBertVocabularyHead(config)})
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, SOBertVocabularyHead):
            initialization.zeros_(module.bias)

    @property
    def head(self) -> Any:
        return self.cls["predictions"]

    def get_output_embeddings(self) -> nn.Linear:
        return self.head.decoder

    def set_output_embeddings(self, new_embeddings: nn.Linear) -> None:
        self.head.decoder = new_embeddings
        self.head.bias = new_embeddings.bias

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        loss_only: bool = False,
        **kwargs: Any,
    ) -> MaskedLMOutput:
        """`loss_only` returns no logits, and skips the unlabelled positions in evaluation mode too."""
        keep = None
        if labels is not None and (self.training or loss_only):
            keep = labelled_indices(labels)
            labels = labels.flatten()[keep]
            if not torch.compiler.is_compiling():  # their number must not recompile a compiled last layer
                torch._dynamo.maybe_mark_dynamic(keep, 0)
        encoded = self.bert(
            input_ids,
            attention_mask,
            token_type_ids,
            position_ids,
            inputs_embeds,
            keep=keep,
            return_dict=True,
            **kwargs,
        )
        logits, loss = self.head(encoded.last_hidden_state, labels, loss_only)
        if labels is not None:
            loss = per_item(loss, labels, num_items_in_batch)
        return MaskedLMOutput(loss, logits, encoded.hidden_states, encoded.attentions)


class _SOBertClassifier(SOBertPreTrainedModel):
    labels_documents: ClassVar[bool]

    def __init__(self, config: SOBertConfig) -> None:
        super().__init__(config)
        self.num_labels = config.num_labels
        self.bert = SOBertModel(config, add_pooling_layer=self.labels_documents)
        self.dropout = nn.Dropout(config.hidden_dropout_prob)
        self.classifier = nn.Linear(config.hidden_size, config.num_labels)
        self.post_init()

    def _summed_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return summed_cross_entropy(logits, labels)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        position_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: Any,
    ) -> SequenceClassifierOutput | TokenClassifierOutput:
        encoded = self.bert(
            input_ids, attention_mask, token_type_ids, position_ids, inputs_embeds, return_dict=True, **kwargs
        )
        features = encoded.pooler_output if self.labels_documents else encoded.last_hidden_state
        logits = self.classifier(self.dropout(features))
        loss = None if labels is None else per_item(self._summed_loss(logits, labels), labels, num_items_in_batch)
        output = SequenceClassifierOutput if self.labels_documents else TokenClassifierOutput
        return output(loss, logits, encoded.hidden_states, encoded.attentions)


class SOBertForSequenceClassification(_SOBertClassifier):
    """One row of logits a document. Regression and multi-label losses follow `config.problem_type`."""

    labels_documents = True

    def _summed_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        problem = self.config.problem_type
        if problem == "regression" or (problem is None and self.num_labels == 1):
            return F.mse_loss(logits.float().flatten(), labels.float().flatten(), reduction="sum")
        if problem == "multi_label_classification" or (problem is None and labels.is_floating_point()):
            return F.binary_cross_entropy_with_logits(logits.float(), labels.float(), reduction="sum")
        return summed_cross_entropy(logits, labels)


class SOBertForTokenClassification(_SOBertClassifier):
    labels_documents = False


AutoModel.register(SOBertConfig, SOBertModel)
AutoModelForMaskedLM.register(SOBertConfig, SOBertForMaskedLM)
AutoModelForSequenceClassification.register(SOBertConfig, SOBertForSequenceClassification)
AutoModelForTokenClassification.register(SOBertConfig, SOBertForTokenClassification)
