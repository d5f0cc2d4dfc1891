"""Count the tokens of held-out posts with our tokenizer, ModernBERT's and GPT-2's.

    python benchmarks/tokenizer_size.py TRAIN.jsonl.gz DEV.jsonl.gz

Ours is trained on the `answers` of TRAIN, less its last 1,000 threads. Our markers are removed before counting.
"""

import argparse
import time

from transformers import AutoTokenizer

import sobert
from sobert.records import read_records
from sobert.text import MARKER, post_text, to_text

PEERS = {"ModernBERT": "answerdotai/ModernBERT-base", "GPT-2": "openai-community/gpt2"}
HELD_OUT_THREADS = 1_000


def answers(threads: list) -> list[str]:
    return [to_text(answer, "html") for thread in threads for answer in thread["answers"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train")
    parser.add_argument("dev")
    options = parser.parse_args()
    threads = list(read_records(options.train))
    texts, start = answers(threads[:-HELD_OUT_THREADS]), time.perf_counter()
    tokenizers = {"sobert": sobert.train_tokenizer(texts)}
    print(
        f"Trained {len(tokenizers['sobert']):,} tokens on {len(texts):,} answers in {time.perf_counter() - start:.0f} s"
    )
    tokenizers |= {name: AutoTokenizer.from_pretrained(hub_id) for name, hub_id in PEERS.items()}

    questions = [post_text(row, "html") for row in read_records(options.dev)]
    print("| Posts | Tokenizer | Tokens | sobert saves |\n|---|---|---|---|")
    for kind, posts in {"answers": answers(threads[-HELD_OUT_THREADS:]), "later questions": questions}.items():
        bare = [MARKER.sub("", post) for post in posts]
        counts = {
            name: sum(map(len, tokenizer.backend_tokenizer.encode_batch_fast(bare, add_special_tokens=False)))
            for name, tokenizer in tokenizers.items()
        }
        for name, count in counts.items():
            print(f"| {len(posts):,} {kind} | {name} | {count:,} | {1 - counts['sobert'] / count:.1%} |")


if __name__ == "__main__":
    main()
