"""From a question to a place in a documentation site."""

from typing import TYPE_CHECKING

from sobert.lazy import lazy_exports

if TYPE_CHECKING:
    from sobert.dosa.aligner import Aligner
    from sobert.dosa.docs import Docs
    from sobert.dosa.model import DOSAModel
    from sobert.dosa.reporting import report
    from sobert.dosa.trie import LabelTrie, TrieLogitsProcessor

__all__ = ["Aligner", "DOSAModel", "Docs", "LabelTrie", "TrieLogitsProcessor", "report"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "Aligner": "aligner",
        "DOSAModel": "model",
        "Docs": "docs",
        "LabelTrie": "trie",
        "TrieLogitsProcessor": "trie",
        "report": "reporting",
    },
)
