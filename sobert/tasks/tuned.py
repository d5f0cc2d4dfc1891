"""A fine-tuned model: how it starts from a backbone, and how it is saved, opened and merged."""

import copy
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from sobert.errors import InputError, first_line
from sobert.hardware import default_device
from sobert.hub import Pushable
from sobert.model.loading import load_config, load_model, load_tokenizer, save_model
from sobert.saved import MANIFEST, saved_folder
from sobert.storage import StrPath, atomic_directory, digest, read_manifest, write_manifest
from sobert.tasks import TOKENIZER_KEY

FORMAT_VERSION = 2
DTYPES = ("float32", "bfloat16", "float16")

_ADAPTER_CONFIG, _ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_NEEDED_TO_PREDICT = ("task", "labels", "reading", "label_counts", "class_rates", "calibration")
_LORA_RANK = 16


@dataclass(frozen=True, repr=False)
class TaskModel(Pushable):
    """A fine-tuned model in memory. Pass it in place of a path, to predict many times without loading it again."""

    model: Any
    """A transformers model, or a `PeftModel` around one."""
    tokenizer: Any
    manifest: dict[str, Any]

    def __repr__(self) -> str:
        return f"TaskModel({self.manifest['task']}, {type(self.model).__name__}, {len(self.labels)} labels)"

    @property
    def is_adapter(self) -> bool:
        return hasattr(self.model, "merge_and_unload")

    @property
    def network(self) -> Any:
        """The transformers model, any adapter's layers included."""
        return self.model.get_base_model() if self.is_adapter else self.model

    @property
    def labels(self) -> list[str]:
        return list(self.manifest["labels"])

    @property
    def reading(self) -> dict[str, Any]:
        """How posts were prepared in training, and so must be now."""
        return dict(self.manifest.get("reading", {}))

    def merge(self) -> "TaskModel":
        """An ordinary model, with the adapter's changes in its weights."""
        if not self.is_adapter:
            raise InputError("This model is no LoRA adapter, so there is nothing to merge; use it as it is.")
        merged = copy.deepcopy(self.model).merge_and_unload()
        return TaskModel(merged, self.tokenizer, self.manifest | {"lora": False})

    def save_pretrained(self, out: StrPath) -> None:
        with atomic_directory(out, MANIFEST) as folder:
            self.write_to(folder)

    def tell_tokenizer(self) -> None:
        """A `pipeline` sees only the model and the tokenizer, so the latter repeats what it needs of the manifest."""
        needed = {name: self.manifest[name] for name in _NEEDED_TO_PREDICT if name in self.manifest}
        self.tokenizer.init_kwargs[TOKENIZER_KEY] = {"version": FORMAT_VERSION, **needed}

    def write_to(self, folder: Path) -> None:
        self.tell_tokenizer()
        # Unless told, peft asks the Hub whether the vocabulary has changed.
        save_model(self.model, self.tokenizer, folder, **({"save_embedding_layers": False} if self.is_adapter else {}))
        (folder / "README.md").unlink(missing_ok=True)  # peft's empty card
        write_manifest(folder / MANIFEST, "task", FORMAT_VERSION, **self.manifest)


def labelled_config(backbone: StrPath, labels: list[str]) -> Any:
    config = load_config(backbone)
    config.id2label, config.label2id = dict(enumerate(labels)), {label: i for i, label in enumerate(labels)}
    config.problem_type = None
    return config


def backbone_digest(network: Any) -> str:
    """Changes when the backbone is trained or replaced. A pooler may be new each time."""
    weights = sorted(network.base_model.named_parameters())
    return digest([values.flatten()[:8].tolist() for name, values in weights if "pooler" not in name])


def with_lora(network: Any, auto_class: Any, lora: Any) -> Any:
    """`lora` is True or a `LoraConfig`. All that the backbone may lack is trained whole, and saved with the adapter."""
    from peft import LoraConfig, get_peft_model

    encoder = network.base_model
    heads = [name for name, part in network.named_children() if part is not encoder and list(part.parameters())]
    heads += ["pooler"] * (getattr(encoder, "pooler", None) is not None)
    config = (
        copy.deepcopy(lora) if isinstance(lora, LoraConfig) else LoraConfig(r=_LORA_RANK, lora_alpha=2 * _LORA_RANK)
    )
    config.modules_to_save = sorted({*(config.modules_to_save or ()), *heads})
    config.task_type = "TOKEN_CLS" if "Token" in auto_class.__name__ else "SEQ_CLS"
    config.target_modules = config.target_modules or {
        f"{network.base_model_prefix}.{name}"
        for name, part in encoder.named_modules()
        if isinstance(part, torch.nn.Linear) and not name.startswith("pooler")
    }
    return get_peft_model(network, config)


def checked_dtype(dtype: str) -> torch.dtype:
    if dtype not in DTYPES:
        raise InputError(f"{dtype!r} is not a precision; use one of {', '.join(DTYPES)}.")
    return getattr(torch, dtype)


def model_of_pipeline(model: Any, tokenizer: Any) -> TaskModel:
    manifest = dict(tokenizer.init_kwargs[TOKENIZER_KEY])
    if manifest.pop("version") > FORMAT_VERSION:
        raise InputError(f"{tokenizer.name_or_path} was saved by a later sobert; upgrade sobert.")
    return TaskModel(model, tokenizer, manifest)


def open_model(auto_class: Any, folder: Path, dtype: str = "float32", **hub_options: Any) -> TaskModel:
    checked_dtype(dtype)
    manifest = read_manifest(folder / MANIFEST, "task", FORMAT_VERSION)
    del manifest["format"], manifest["version"]
    if manifest.get("lora"):
        model = _open_adapter(auto_class, folder, manifest, hub_options).to(checked_dtype(dtype))
    else:
        model = load_model(auto_class, folder, dtype=dtype)
    # Format 1 kept the labels in config.json alone.
    manifest.setdefault("labels", [model.config.id2label[index] for index in range(model.config.num_labels)])
    return TaskModel(model.to(default_device()).eval(), load_tokenizer(folder), manifest)


def _open_adapter(auto_class: Any, folder: Path, manifest: dict[str, Any], hub_options: dict[str, Any]) -> Any:
    from peft import PeftModel

    try:
        if not (folder / _ADAPTER_WEIGHTS).is_file():  # peft would turn to a pickle
            raise FileNotFoundError(f"it has no {_ADAPTER_WEIGHTS}")
        backbone = json.loads((folder / _ADAPTER_CONFIG).read_bytes())["base_model_name_or_path"]
        backbone = _reachable(backbone, **{name: value for name, value in hub_options.items() if name != "revision"})
        config = labelled_config(backbone, manifest["labels"])
        network = load_model(auto_class, backbone, config, new_head=True, dtype=torch.float32)
        if backbone_digest(network) != manifest["backbone_digest"]:
            raise ValueError(f"{backbone} has changed since the adapter was trained")
        return PeftModel.from_pretrained(network, str(folder))
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        reason = first_line(error).partition(";")[0]
        raise InputError(
            f"Cannot open the adapter in {folder} ({reason}); it needs its own files whole, "
            f"and the model that its {_ADAPTER_CONFIG} names."
        ) from error


def _reachable(backbone: str, **hub_options: Any) -> StrPath:
    """`backbone`, or its downloaded copy where options such as a token are needed to get it."""
    return saved_folder(backbone, "config.json", **hub_options) if hub_options and "/" in backbone else backbone
