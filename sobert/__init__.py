"""Encoders pretrained on Stack Exchange dumps, tasks on posts, and links from questions into documentation.

Importing the package is enough for transformers' Auto classes, yet imports neither transformers nor torch.
"""

from types import ModuleType
from typing import TYPE_CHECKING

import wrapt

from sobert.errors import InputError, TrainingError
from sobert.lazy import lazy_exports

if TYPE_CHECKING:
    from sobert import dosa, tasks
    from sobert.dump import build_corpus, load_dump, mine
    from sobert.hub import push_to_hub
    from sobert.model.configuration import SOBertConfig
    from sobert.model.encoder import SOBertModel
    from sobert.model.heads import SOBertForMaskedLM, SOBertForSequenceClassification, SOBertForTokenClassification
    from sobert.model.megatron import export_megatron
    from sobert.model.tokenizer import train_tokenizer
    from sobert.pretraining.run import pretrain
    from sobert.text import to_text

__version__ = "0.1.0.dev0"
__all__ = [
    "InputError",
    "SOBertConfig",
    "SOBertForMaskedLM",
    "SOBertForSequenceClassification",
    "SOBertForTokenClassification",
    "SOBertModel",
    "TrainingError",
    "build_corpus",
    "dosa",
    "export_megatron",
    "load_dump",
    "mine",
    "pretrain",
    "push_to_hub",
    "tasks",
    "to_text",
    "train_tokenizer",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "SOBertConfig": "model.configuration",
        "SOBertForMaskedLM": "model.heads",
        "SOBertForSequenceClassification": "model.heads",
        "SOBertForTokenClassification": "model.heads",
        "SOBertModel": "model.encoder",
        "build_corpus": "dump",
        "dosa": "dosa",
        "dump": "dump",
        "export_megatron": "model.megatron",
        "load_dump": "dump",
        "mine": "dump",
        "pretrain": "pretraining.run",
        "push_to_hub": "hub",
        "tasks": "tasks",
        "to_text": "text",
        "train_tokenizer": "model.tokenizer",
    },
)


@wrapt.when_imported("transformers.models.auto.configuration_auto")
def _register_configuration(auto: ModuleType) -> None:
    from sobert.model.configuration import SOBertConfig

    auto.AutoConfig.register(SOBertConfig.model_type, SOBertConfig, exist_ok=True)


@wrapt.when_imported("transformers.pipelines")
def _register_pipelines(pipelines: ModuleType) -> None:
    import sobert.tasks.pipelines  # noqa: F401


@wrapt.when_imported("peft.utils.constants")
def _register_lora_targets(constants: ModuleType) -> None:
    constants.TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING.setdefault("sobert", ["query", "value"])
