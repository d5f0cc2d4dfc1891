"""Export to MegatronBert, which plain transformers opens. The other way needs no conversion: `from_pretrained`."""

from pathlib import Path

import transformers
from transformers import MegatronBertConfig

from sobert.errors import InputError
from sobert.model.configuration import SOBertConfig
from sobert.model.encoder import SOBertModel
from sobert.model.heads import SOBertForMaskedLM, SOBertForSequenceClassification, SOBertForTokenClassification
from sobert.model.loading import load_config, load_model, load_tokenizer, save_model
from sobert.storage import StrPath, atomic_directory

_CLASSES = (SOBertModel, SOBertForMaskedLM, SOBertForSequenceClassification, SOBertForTokenClassification)


def export_megatron(model: StrPath, out: StrPath) -> Path:
    """Write the SOBert at `model` (a folder or a Hub id) to `out`, with its head and its tokenizer."""
    config = load_config(model)
    if not isinstance(config, SOBertConfig):
        raise InputError(f"{model} is a {config.model_type} model, not a SOBert; transformers opens it as it is.")
    ours = next((cls for cls in _CLASSES if cls.__name__ in (config.architectures or ())), SOBertModel)
    with atomic_directory(out) as folder:
        source = load_model(ours, model, config)
        fields = {k: v for k, v in source.config.to_dict().items() if k not in ("model_type", "sobert_format")}
        stock = getattr(transformers, ours.__name__.replace("SOBert", "MegatronBert"))(MegatronBertConfig(**fields))
        stock.to(source.dtype).load_state_dict(source.state_dict())
        has_tokenizer = not Path(model).is_dir() or Path(model, "tokenizer_config.json").exists()
        save_model(stock, load_tokenizer(model) if has_tokenizer else None, folder)
    return Path(out)
