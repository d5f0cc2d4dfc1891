"""Stack Exchange dumps: typed tables, the pretraining corpus, and task data mined from them.

Names load on first use, so that a worker process that only prepares text imports neither Arrow nor DuckDB.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sobert.dump.builder import DumpBuilder as DumpBuilder
    from sobert.dump.builder import build_corpus as build_corpus
    from sobert.dump.builder import load_dump as load_dump
    from sobert.dump.corpus import Corpus as Corpus
    from sobert.dump.corpus import write_corpus as write_corpus
    from sobert.dump.export import export_dump as export_dump

_MODULES = {
    "builder": ("DumpBuilder", "build_corpus", "load_dump"),
    "corpus": ("Corpus", "write_corpus"),
    "export": ("export_dump",),
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
