"""The card of a model, an aligner or a tokenizer, from what its folder records."""

import json
from pathlib import Path
from typing import Any

from sobert.hub.cards import DOCS_CREDIT, POSTS_CREDIT, Card
from sobert.saved import MANIFEST
from sobert.storage import may_be_hub_id

ADAPTER, PRETRAINING = "adapter_config.json", "pretraining.json"

_POST = "How do I read a CSV file with `pandas.read_csv` in Python 3?"
_TASKS = {
    "ner": "Finds the names of code, libraries, languages and other software entities in a post.",
    "quality": "Predicts the quality of a question.",
    "closed": "Predicts whether a question will be closed, and why.",
    "obsoletion": "Predicts whether an answer or a comment says that something is obsolete.",
}
_ALIGNMENT = {
    "Aligner": (
        "Links a question to the places in one documentation site that answer it.",
        "text-ranking",
        'align("How do I install it?")["urls"][:3]',
    ),
    "DOSAModel": (
        "A language model that names the section of a documentation site that answers a question (DOSA).",
        "text-generation",
        'rank("How do I install it?", top_k=3)',
    ),
}
_HEADS = {
    "MaskedLM": "fill-mask",
    "SequenceClassification": "text-classification",
    "TokenClassification": "token-classification",
}
_SHOWN_SETTINGS = ("max_length", "tokens_per_step", "max_steps", "learning_rate", "mask_probability", "seed")

Settings = dict[str, dict[str, Any]]


def model_card(kind: str, folder: Path, settings: Settings, files: list[str], repo_id: str) -> Card:
    """`settings` are the folder's configurations and manifests, as they are uploaded."""
    if kind == "tokenizer":
        return _tokenizer_card(settings["tokenizer_config.json"].get("sobert_training", {}), repo_id)
    if kind == "aligner":
        return _alignment_card("Aligner", settings[MANIFEST], repo_id)
    if "labels.json" in files and MANIFEST not in files:
        return _alignment_card("DOSAModel", json.loads((folder / "labels.json").read_bytes()), repo_id)
    return _encoder_card(settings, files, repo_id)


def _origin(manifest: dict[str, Any]) -> dict[str, Any]:
    return {"Base model": manifest.get("base_model"), "Data": manifest.get("training_data")}


def _metadata(manifest: dict[str, Any], library: str, task: str | None, relation: str = "finetune") -> dict[str, Any]:
    base = str(manifest.get("base_model") or "").partition("@")[0]
    on_hub = "/" in base and may_be_hub_id(base)
    return {
        "library_name": library,
        "pipeline_tag": task,
        "base_model": base if on_hub else None,
        "base_model_relation": relation if on_hub else None,
        "tags": ["stack-overflow", *filter(None, [manifest.get("task")])],
    }


def _tokenizer_card(record: dict[str, Any], repo_id: str) -> Card:
    return Card(
        title=repo_id,
        summary="A tokenizer for Stack Overflow text, in which `<code>`, `[URL]` and the other markers are one token.",
        snippet="import sobert\nfrom transformers import AutoTokenizer\n\n"
        f'tokenizer = AutoTokenizer.from_pretrained("{repo_id}")\n'
        f'print(tokenizer.tokenize(sobert.to_text("{_POST}")))',
        facts={"Task": "tokenization", "Tokens": record.get("tokens"), **_origin(record)},
        scores=record.get("validation") or {},
        credits=(POSTS_CREDIT,),
        metadata=_metadata(record, "transformers", None),
    )


def _alignment_card(name: str, manifest: dict[str, Any], repo_id: str) -> Card:
    summary, pipeline, use = _ALIGNMENT[name]
    return Card(
        title=repo_id,
        summary=summary,
        snippet=f'from sobert.dosa import {name}\n\nmodel = {name}.from_pretrained("{repo_id}")\nprint(model.{use})',
        facts={"Task": "alignment", "Method": manifest.get("method"), **_origin(manifest)},
        scores=manifest.get("validation") or {},
        credits=(DOCS_CREDIT, f"If questions were among its data: {POSTS_CREDIT}"),
        metadata=_metadata(manifest, "sobert", pipeline),
    )


def _encoder_card(settings: Settings, files: list[str], repo_id: str) -> Card:
    manifest = settings.get(MANIFEST) or settings.get(PRETRAINING) or {}
    config, adapter = settings.get("config.json", {}), settings.get(ADAPTER)
    if adapter:
        manifest = manifest | {"base_model": adapter["base_model_name_or_path"]}
    architecture = next(iter(config.get("architectures") or ()), "")
    pipeline = next((name for ending, name in _HEADS.items() if architecture.endswith(ending)), None)
    facts = {"Architecture": architecture or None, **_origin(manifest), "LoRA rank": adapter and adapter.get("r")}
    scores = {name: value for name, value in (manifest.get("validation") or {}).items() if name != "confusion"}

    if task := manifest.get("task"):
        pipeline = "token-classification" if task == "ner" else "text-classification"
        summary = _TASKS.get(task, "A model for Stack Overflow posts.")
        snippet = f'from sobert.tasks import {task}\n\nprint({task}.predict("{repo_id}", "{_POST}"))'
        labels = manifest.get("labels") or list(config.get("id2label", {}).values())
        facts |= {"Labels": labels, "Preset": manifest.get("preset")}
    else:
        summary, snippet = "An encoder for Stack Overflow text.", _encoder_snippet(config, pipeline, files, repo_id)
    if metrics := manifest.get("metrics"):
        scores = {"Masked-token loss": metrics["eval_loss"], "That of a unigram model": metrics["unigram_loss"]}
        facts |= {"Parameters": metrics["parameters"], "Tokens trained on": metrics["tokens"]}
        facts["Settings"] = {name: manifest["settings"].get(name) for name in _SHOWN_SETTINGS}
    return Card(
        title=repo_id,
        summary=summary,
        snippet=snippet,
        facts={"Task": task or pipeline or "feature-extraction", **facts},
        scores=scores,
        credits=(POSTS_CREDIT,),
        metadata=_metadata(manifest, *(("peft", pipeline, "adapter") if adapter else ("transformers", pipeline))),
        picture="loss.png" if "loss.png" in files else None,
    )


def _encoder_snippet(config: dict[str, Any], pipeline: str | None, files: list[str], repo_id: str) -> str:
    imports = "import sobert  # registers the architecture\n" * (config.get("model_type") == "sobert")
    if not pipeline or "tokenizer_config.json" not in files:
        return f'{imports}from transformers import AutoModel\n\nprint(AutoModel.from_pretrained("{repo_id}").config)'
    text = 'f"Use a {model.tokenizer.mask_token} to store the values."' if pipeline == "fill-mask" else f'"{_POST}"'
    use = f'model = pipeline("{pipeline}", "{repo_id}")\nprint(model({text}))'
    return f"{imports}from transformers import pipeline\n\n{use}"
