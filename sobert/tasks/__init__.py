"""The tasks. Each module has `load`, `finetune`, `evaluate` and `predict`."""

from typing import TYPE_CHECKING

from sobert.lazy import lazy_exports

if TYPE_CHECKING:
    from sobert.tasks import alignment, closed, ner, obsoletion, quality

__all__ = ["alignment", "closed", "ner", "obsoletion", "quality"]
__getattr__, __dir__ = lazy_exports(__name__, {name: name for name in __all__})
