"""The named model sizes. Imports nothing heavy, so the command line and the budget can read it."""

from dataclasses import dataclass

from sobert.errors import InputError

PAPER_VOCABULARY = 50_000


def padded_vocabulary(tokens: int) -> int:
    """Rounded up to a multiple of 64, which matrix-multiply kernels prefer."""
    return -(-tokens // 64) * 64


@dataclass(frozen=True)
class Size:
    layers: int
    width: int
    heads: int
    positions: int
    vocabulary: int

    @property
    def parameters(self) -> int:
        """Of the masked language model, whose output matrix is the embedding matrix."""
        width, vocabulary = self.width, padded_vocabulary(self.vocabulary)
        embeddings = (vocabulary + self.positions + 2) * width
        layer = 12 * width**2 + 13 * width
        head = width**2 + 3 * width + vocabulary
        return embeddings + self.layers * layer + 2 * width + head


SIZES = {
    "tiny": Size(layers=2, width=128, heads=4, positions=512, vocabulary=4_096),
    "mini": Size(layers=4, width=256, heads=4, positions=512, vocabulary=16_384),
    "small": Size(layers=6, width=512, heads=8, positions=1_024, vocabulary=32_768),
    "base": Size(layers=12, width=768, heads=12, positions=2_048, vocabulary=PAPER_VOCABULARY),
    "large": Size(layers=24, width=1_536, heads=16, positions=2_048, vocabulary=PAPER_VOCABULARY),
}


def size_named(name: str) -> Size:
    if name not in SIZES:
        raise InputError(f"{name!r} is not a model size; use one of {', '.join(SIZES)}.")
    return SIZES[name]
