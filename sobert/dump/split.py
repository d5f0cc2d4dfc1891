"""Hold out whole threads for validation, by a hash that no release of any library can change."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

DEFAULT_SHARE = 0.05
DEFAULT_MOST_THREADS = 10_000


def draws(ids: ArrayLike, seed: int) -> NDArray[np.float64]:
    """A number in [0, 1) for each id, from SplitMix64."""
    mixed = _mix(_mix(np.array([seed % 2**64], np.uint64)) + np.asarray(ids, np.int64).astype(np.uint64))
    return (mixed >> np.uint64(11)) / 2.0**53


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


def validation_threshold(thread_batches: Iterable[ArrayLike], threads: int, share: float | None, seed: int) -> float:
    """Threads whose draw is below this are held out. Given two threads and a share above 0, neither split is empty."""
    lowest, highest = 1.0, 0.0
    for batch in thread_batches:
        drawn = draws(batch, seed)
        lowest, highest = drawn.min(initial=lowest), drawn.max(initial=highest)
    if share == 0 or threads < 2:
        return 0.0
    share = share or min(DEFAULT_SHARE, DEFAULT_MOST_THREADS / threads)
    return float(min(max(share, np.nextafter(lowest, 1)), highest))
