"""Stack Exchange dumps: typed tables, the pretraining corpus, and task data mined from them.

Names load on first use, so that a worker process that only prepares text imports neither Arrow nor DuckDB.
"""

from typing import TYPE_CHECKING

from sobert.lazy import lazy_exports

if TYPE_CHECKING:
    from sobert.dump.builder import DumpBuilder, build_corpus, load_dump, mine
    from sobert.dump.corpus import Corpus, write_corpus
    from sobert.dump.export import export_dump
    from sobert.dump.mining.sheets import merge_sheets, read_sheet, sheet_agreement, write_sheet
    from sobert.dump.mining.tasks import write_mined

__all__ = [
    "Corpus",
    "DumpBuilder",
    "build_corpus",
    "export_dump",
    "load_dump",
    "merge_sheets",
    "mine",
    "read_sheet",
    "sheet_agreement",
    "write_corpus",
    "write_mined",
    "write_sheet",
]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "DumpBuilder": "builder",
        "build_corpus": "builder",
        "load_dump": "builder",
        "mine": "builder",
        "Corpus": "corpus",
        "write_corpus": "corpus",
        "export_dump": "export",
        "merge_sheets": "mining.sheets",
        "read_sheet": "mining.sheets",
        "sheet_agreement": "mining.sheets",
        "write_sheet": "mining.sheets",
        "write_mined": "mining.tasks",
    },
)
