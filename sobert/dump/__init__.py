"""Stack Exchange dumps: typed tables, the pretraining corpus, and task data mined from them.

Names load on first use, so that a worker process that only prepares text imports neither Arrow nor DuckDB.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sobert.dump.builder import DumpBuilder as DumpBuilder
    from sobert.dump.builder import build_corpus as build_corpus
    from sobert.dump.builder import load_dump as load_dump
    from sobert.dump.builder import mine as mine
    from sobert.dump.corpus import Corpus as Corpus
    from sobert.dump.corpus import write_corpus as write_corpus
    from sobert.dump.export import export_dump as export_dump
    from sobert.dump.mining.sheets import merge_sheets as merge_sheets
    from sobert.dump.mining.sheets import read_sheet as read_sheet
    from sobert.dump.mining.sheets import sheet_agreement as sheet_agreement
    from sobert.dump.mining.sheets import write_sheet as write_sheet
    from sobert.dump.mining.tasks import write_mined as write_mined

_MODULES = {
    "builder": ("DumpBuilder", "build_corpus", "load_dump", "mine"),
    "corpus": ("Corpus", "write_corpus"),
    "export": ("export_dump",),
    "mining.sheets": ("merge_sheets", "read_sheet", "sheet_agreement", "write_sheet"),
    "mining.tasks": ("write_mined",),
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
