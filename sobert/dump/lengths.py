"""How long a corpus's samples are, in the paper's buckets."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sobert.errors import InputError, first_line
from sobert.saved import hub_snapshot
from sobert.storage import StrPath, may_be_hub_id

UPPER_EDGES = (64, 128, 256, 512, 1024, 2048, 4096)
# A corpus comes before its tokenizer, so without one the length in tokens is estimated from that in bytes.
BYTES_A_TOKEN = 4


def tokenizer_file(tokenizer: StrPath) -> Path:
    if may_be_hub_id(str(tokenizer).partition("@")[0]) and not str(tokenizer).lower().endswith(".json"):
        tokenizer = hub_snapshot(str(tokenizer), "tokenizer.json", allow_patterns=["tokenizer.json"])
    path = Path(tokenizer, "tokenizer.json") if Path(tokenizer).is_dir() else Path(tokenizer)
    if not path.is_file():
        raise InputError(f"{path}: no such file; give a tokenizer.json, a folder that holds one, or a Hub id")
    return path


class LengthHistogram:
    def __init__(self, tokenizer: Path | None) -> None:
        self.unit = "tokens" if tokenizer else f"tokens, estimated at {BYTES_A_TOKEN} bytes each"
        self._counts = np.zeros(len(UPPER_EDGES) + 1, np.int64)
        self._tokenizer = None
        if tokenizer:
            from tokenizers import Tokenizer

            try:
                self._tokenizer = Tokenizer.from_file(str(tokenizer))
            except Exception as error:  # the library raises nothing narrower
                raise InputError(f"{tokenizer} is no tokenizer ({first_line(error)}); give a tokenizer.json") from None
            self._tokenizer.no_truncation()
            self._tokenizer.no_padding()

    def add(self, texts: pa.ChunkedArray) -> None:
        if self._tokenizer:
            lengths = np.array([len(encoding) for encoding in self._tokenizer.encode_batch_fast(texts.to_pylist())])
        else:
            lengths = pc.binary_length(texts).to_numpy() / BYTES_A_TOKEN
        self._counts += np.bincount(np.searchsorted(UPPER_EDGES, lengths), minlength=len(self._counts))

    def buckets(self) -> dict[str, int]:
        lower_edges = [0, *(edge + 1 for edge in UPPER_EDGES)]
        names = [f"{low}-{high}" for low, high in zip(lower_edges, UPPER_EDGES, strict=False)]
        return dict(zip([*names, f"over {UPPER_EDGES[-1]}"], self._counts.tolist(), strict=True))

    def draw(self, path: Path) -> None:
        from matplotlib.figure import Figure  # not pyplot, which would touch the user's backend

        buckets, total = self.buckets(), int(self._counts.sum())
        figure = Figure(figsize=(9.5, 4), dpi=120)
        figure.subplots_adjust(left=0.12, right=0.98, bottom=0.14, top=0.9)
        axes = figure.subplots()
        bars = axes.bar(list(buckets), list(buckets.values()), color="#3b6ea5")
        axes.bar_label(bars, [f"{count / total:.1%}" for count in buckets.values()], padding=2)
        axes.set(title=f"Length of {total:,} samples", xlabel=f"Length ({self.unit})", ylabel="Samples")
        axes.margins(y=0.1)
        axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.spines[["top", "right"]].set_visible(False)
        figure.savefig(path)
