"""The tasks. Each module has `load`, `finetune`, `evaluate` and `predict`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sobert.errors import InputError
from sobert.lazy import lazy_exports

if TYPE_CHECKING:
    from sobert.tasks import alignment, closed, ner, obsoletion, quality
    from sobert.tasks.comparison import compare
    from sobert.tasks.tuned import TaskModel

CLASS_TASKS = ("quality", "closed", "obsoletion")
POST_TASKS = ("ner", *CLASS_TASKS)
NAMES = (*POST_TASKS, "alignment")
TOKENIZER_KEY = "sobert"
"""Where a fine-tuned model's tokenizer keeps its task, and how posts are prepared for it."""

__all__ = ["TaskModel", "alignment", "closed", "compare", "ner", "obsoletion", "quality"]
__getattr__, __dir__ = lazy_exports(
    __name__, {"TaskModel": "tuned", "compare": "comparison", **{name: name for name in NAMES}}
)


def module_of(task: str) -> Any:
    """The module of a task that a saved model names."""
    if task not in NAMES:
        raise InputError(f"The model is for the task {task!r}, which this sobert lacks; upgrade sobert.")
    return import_module(f"{__name__}.{task}")
