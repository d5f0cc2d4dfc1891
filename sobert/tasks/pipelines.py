"""transformers' two classification pipelines, taking raw posts when the model is one of ours.

Any other model gets the stock pipeline, untouched.
"""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from transformers.pipelines import SUPPORTED_TASKS
from transformers.pipelines.text_classification import TextClassificationPipeline
from transformers.pipelines.token_classification import TokenClassificationPipeline
from transformers.utils import cached_file, find_adapter_config_file

from sobert import tasks
from sobert.errors import InputError
from sobert.records import as_rows
from sobert.saved import HUB_OPTIONS, MANIFEST, saved_task
from sobert.tasks import TOKENIZER_KEY

# Posts are batched by length, and long ones are cut or read in parts, whatever these say.
_NEEDLESS = ("batch_size", "num_workers", "padding", "truncation", "stride", "args_parser")


class _ForPosts:
    stock: ClassVar[Any]
    model: Any
    tokenizer: Any
    _preprocess_params: dict[str, Any]

    def __new__(cls, *parts: Any, **options: Any) -> Any:
        is_ours = TOKENIZER_KEY in getattr(_own_tokenizer(options), "init_kwargs", {})
        return super().__new__(cls) if is_ours or not options else cls.stock(*parts, **options)

    def __init__(self, *parts: Any, **options: Any) -> None:
        from sobert.tasks.tuned import model_of_pipeline

        super().__init__(*parts, **options | {"tokenizer": _own_tokenizer(options)})
        self.tuned = model_of_pipeline(self.model, self.tokenizer)
        task = self.tuned.manifest["task"]
        if (task == "ner") != (self.stock is TokenClassificationPipeline):
            right = "ner" if task == "ner" else "text-classification"
            raise InputError(f'This model is for {task}; use pipeline("{right}").')

    def save_pretrained(self, save_directory: Any, **options: Any) -> None:
        self.tuned.save_pretrained(save_directory)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        return options, {}, {}

    def _predictions(self, posts: Any, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
        tuned, task = self.tuned, tasks.module_of(self.tuned.manifest["task"])
        options = {name: value for name, value in options.items() if name not in _NEEDLESS}
        if max_length := options.pop("max_length", None):
            tuned = replace(tuned, tokenizer=copy.copy(tuned.tokenizer))
            tuned.tokenizer.model_max_length = min(max_length, tuned.tokenizer.model_max_length)
        return task.predict_each(tuned, [posts] if _is_one(posts) else posts, **options)


def _own_tokenizer(options: dict[str, Any]) -> Any:
    return getattr(options.get("model"), "sobert_tokenizer", options.get("tokenizer"))


def _opening_adapters(auto_class: Any) -> type:
    """`pipeline` gives an adapter its backbone's labels and tokenizer, which are wrong for ours."""

    def from_pretrained(name: str, **options: Any) -> Any:
        hub_options = {key: options[key] for key in HUB_OPTIONS if options.get(key)}
        is_ours = find_adapter_config_file(name, **hub_options) and cached_file(
            name, MANIFEST, _raise_exceptions_for_missing_entries=False, **hub_options
        )
        if not is_ours:
            return auto_class.from_pretrained(name, **options)
        tuned = tasks.module_of(saved_task(name, **hub_options)).load_model(name, **hub_options).merge()
        tuned.model.sobert_tokenizer = tuned.tokenizer
        return tuned.model

    return type(auto_class.__name__, (auto_class,), {"from_pretrained": staticmethod(from_pretrained)})


def _is_one(posts: Any) -> bool:
    return isinstance(posts, str | Mapping)


def _like(posts: Any, results: Iterator[Any]) -> Any:
    """As in every pipeline, a list gives a list, and a generator or a data set gives an iterator."""
    return next(results) if _is_one(posts) else list(results) if isinstance(posts, list | tuple) else results


class PostClassificationPipeline(_ForPosts, TextClassificationPipeline):
    """Also takes `format` and `class_rates`. A result has `truncated` if its post was too long to read whole."""

    stock = TextClassificationPipeline

    def __call__(self, inputs: Any, **options: Any) -> Any:
        posts, options = as_rows(inputs), self._preprocess_params | options
        if (options.pop("function_to_apply", None) or "softmax").lower() != "softmax":
            raise InputError("This pipeline gives calibrated probabilities; for logits, call its `model`.")
        gives_lists, top_k = "top_k" in options, options.pop("top_k", 1)

        def ranked(result: dict[str, Any]) -> Any:
            cut = {"truncated": True} if result["truncated"] else {}
            best = sorted(result["scores"].items(), key=lambda pair: -pair[1])[:top_k]
            rows = [{"label": label, "score": score, **cut} for label, score in best]
            return rows if gives_lists or isinstance(posts, str) else rows[0]

        return _like(posts, map(ranked, self._predictions(posts, options)))


class PostTaggingPipeline(_ForPosts, TokenClassificationPipeline):
    """Also takes `format`. It gives whole entities, whatever the `aggregation_strategy`."""

    stock = TokenClassificationPipeline

    def __call__(self, inputs: Any, **options: Any) -> Any:
        posts, options = as_rows(inputs), self._preprocess_params | options
        options.pop("aggregation_strategy", None)
        ignored = options.pop("ignore_labels", None) or ()

        def grouped(result: dict[str, Any]) -> list[dict[str, Any]]:
            return [
                {
                    "entity_group": e["label"],
                    "score": e["score"],
                    "word": e["text"],
                    "start": e["start"],
                    "end": e["end"],
                }
                for e in result["entities"]
                if e["label"] not in ignored
            ]

        return _like(posts, map(grouped, self._predictions(posts, options)))


# Not `register_pipeline`, which would have every saved pipeline ask for remote code.
for _name, _ours in ("text-classification", PostClassificationPipeline), ("token-classification", PostTaggingPipeline):
    SUPPORTED_TASKS[_name] |= {"impl": _ours, "pt": tuple(map(_opening_adapters, SUPPORTED_TASKS[_name]["pt"]))}
