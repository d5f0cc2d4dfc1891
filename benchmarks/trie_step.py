"""Time one step of `TrieLogitsProcessor` beside `PrefixConstrainedLogitsProcessor`, on the same labels and rows.

    python benchmarks/trie_step.py

The peer gets a trie of nested dicts, as in GENRE, and both must return the same scores. A label is a chapter, a
separator and a heading, as in a docs site; `--flat` has no chapters, so that the first step allows thousands of
tokens. Figures are medians in milliseconds. "fill" only allocates and fills a result, which any processor must do.
The peer's time is mostly page faults in its two large tensors, so THP_MEM_ALLOC_ENABLE=1 changes the ratio.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from transformers import PrefixConstrainedLogitsProcessor

from sobert.dosa import LabelTrie, TrieLogitsProcessor

VOCABULARY, EOS, SEPARATOR = 50_257, 50_256, 1_875  # GPT-2's
PROMPT_TOKENS, BEAMS, STEPS = 64, 10, 6


def make_labels(count: int, flat: bool) -> list[tuple[int, ...]]:
    def words(length: int) -> tuple[int, ...]:
        return tuple(int(EOS ** random.random()) for _ in range(length))  # frequencies fall with rank, as in text

    chapters = [()] if flat else [(*words(2), SEPARATOR) for _ in range(round(count**0.5))]
    labels: set[tuple[int, ...]] = set()
    while len(labels) < count:
        labels.add(random.choice(chapters) + words(STEPS))
    return sorted(labels)


def peer_for(labels: list[tuple[int, ...]]) -> PrefixConstrainedLogitsProcessor:
    root: dict = {}
    for label in labels:
        node = root
        for token in (*label, EOS):
            node = node.setdefault(token, {})

    def allowed(batch: int, row: torch.Tensor) -> list[int]:
        node = root
        for token in row[PROMPT_TOKENS:].tolist():
            node = node[token]
        return list(node)

    return PrefixConstrainedLogitsProcessor(allowed, BEAMS)


def time_steps(processor: Callable, rows: torch.Tensor, scores: torch.Tensor, repeats: int) -> list[float]:
    """The median time of each step of a decoding."""
    times: list[list[float]] = [[] for _ in range(STEPS)]
    for _ in range(repeats):
        for step in range(STEPS):
            start = time.perf_counter()
            processor(rows[:, : PROMPT_TOKENS + step], scores)
            times[step].append(1000 * (time.perf_counter() - start))
    return list(map(statistics.median, times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=160, help=f"a multiple of {BEAMS}")
    parser.add_argument("--labels", type=int, nargs="+", default=[100, 4_500, 100_000])
    parser.add_argument("--flat", action="store_true")
    options = parser.parse_args()
    random.seed(0)
    scores = torch.randn(options.rows, VOCABULARY, generator=torch.Generator().manual_seed(0))
    print("| Labels | Peer | Ours | Ratio | Our slowest step | Fill |\n|---|---|---|---|---|---|")
    for count in options.labels:
        labels = make_labels(count, options.flat)
        rows = torch.tensor([(7,) * PROMPT_TOKENS + random.choice(labels)[:STEPS] for _ in range(options.rows)])
        ours, peer = TrieLogitsProcessor(LabelTrie(labels, EOS)), peer_for(labels)
        for prefix in (rows[:, : PROMPT_TOKENS + step] for step in range(STEPS)):
            assert torch.equal(ours(prefix, scores), peer(prefix, scores))
        timed = partial(time_steps, rows=rows, scores=scores)
        theirs, steps = statistics.mean(timed(peer, repeats=3)), timed(ours, repeats=15)
        fill = statistics.mean(timed(lambda _, scores: torch.full_like(scores, -torch.inf), repeats=5))
        mean = statistics.mean(steps)
        print(f"| {count:,} | {theirs:.1f} | {mean:.1f} | {theirs / mean:.1f}x | {max(steps):.1f} | {fill:.1f} |")


if __name__ == "__main__":
    main()
