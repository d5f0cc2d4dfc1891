"""Check the fast path, then time pretraining beside stock MegatronBert and ModernBERT, on a CPU or one GPU.

    python benchmarks/pretraining_speed.py CORPUS

Speed is real (non-padding) tokens a second over whole optimiser steps, after a warm-up. It needs no network.

sobert runs as `sobert pretrain` does, on rows drawn from the whole corpus. The peers are built from their
configurations, with their defaults, and run under the stock Trainer on documents from the same rows. Those are drawn in
groups of one length at evenly spaced quantiles: in order they are what length grouping gives on a large corpus, and
shuffled they are dynamic padding. That leaves out the longest few percent, which favours the peers.
"""

import os

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as the command line does; the peers gain from it too

import argparse
import gc
import tempfile
import time
from functools import partial

import numpy as np
import torch
import transformers
from device_checks import check_device
from transformers import DataCollatorForLanguageModeling, Trainer, TrainerCallback, TrainingArguments

from sobert.hardware import default_device, has_native_bf16, precision_arguments
from sobert.pretraining.run import build_trainer
from sobert.pretraining.throughput import matmul_peak

ON_GPU = default_device().type == "cuda"
WARM_UP, STEPS, TOKENS_PER_STEP = (3, 8, 524_288) if ON_GPU else (1, 2, 8_192)
PEER_BATCH, PEER_ACCUMULATION = (16, 32) if ON_GPU else (8, 4)
MOST_QUANTILES = 32
SILENT = {"save_strategy": "no", "eval_strategy": "no", "disable_tqdm": True, "report_to": "none"}


class Clock(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []
        self.tokens: list[int] = []

    def on_step_end(self, args, state, control, **kwargs) -> None:
        if ON_GPU:
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())
        self.tokens.append(state.num_input_tokens_seen)

    @property
    def seconds(self) -> float:
        return self.times[-1] - self.times[WARM_UP - 1]


def timed(trainer: Trainer) -> Clock:
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.add_callback(clock := Clock())
    trainer.train()
    return clock


def peer_documents(rows, grouped: bool) -> tuple[list[np.ndarray], int]:
    """The warm-up's documents and then the timed ones, and the tokens in the timed ones."""
    random = np.random.default_rng(0)
    drawn = (rows[index] for index in random.permutation(len(rows))[:5000])
    documents = sorted((part for ids, lengths in drawn for part in np.split(ids, lengths.cumsum()[:-1])), key=len)
    batches = STEPS * PEER_ACCUMULATION
    quantiles = min(batches, MOST_QUANTILES)
    starts = [int((batch % quantiles + 0.5) / quantiles * (len(documents) - PEER_BATCH)) for batch in range(batches)]
    chosen = [document for start in starts for document in documents[start : start + PEER_BATCH]]
    if not grouped:
        chosen = [chosen[index] for index in random.permutation(len(chosen))]
    warm_up = [documents[len(documents) // 10]] * (WARM_UP * PEER_ACCUMULATION * PEER_BATCH)
    return warm_up + chosen, sum(map(len, chosen))


def megatron(config):
    names = ("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")
    fields = {name: getattr(config, name) for name in (*names, "max_position_embeddings")}
    return transformers.MegatronBertForMaskedLM(transformers.MegatronBertConfig(**fields))


def modernbert_base(config):
    return transformers.ModernBertForMaskedLM(transformers.ModernBertConfig(pad_token_id=config.pad_token_id))


def peer_speed(build, rows, tokenizer, *, grouped: bool, bf16: bool, folder: str) -> float:
    documents, tokens = peer_documents(rows, grouped)
    batch = {"per_device_train_batch_size": PEER_BATCH, "gradient_accumulation_steps": PEER_ACCUMULATION}
    hardware = precision_arguments() | {"bf16": bf16}
    args = TrainingArguments(
        folder, num_train_epochs=1, train_sampling_strategy="sequential", **batch, **hardware, **SILENT
    )
    examples = [{"input_ids": document.tolist()} for document in documents]
    return tokens / timed(Trainer(build(), args, DataCollatorForLanguageModeling(tokenizer), examples)).seconds


def compare(corpus: str, size: str, bf16: bool, folder: str) -> None:
    peak = matmul_peak(default_device(), torch.bfloat16 if bf16 else torch.float32, seconds=2)
    steps = {"max_steps": WARM_UP + STEPS, "logging_steps": WARM_UP, "tokens_per_step": TOKENS_PER_STEP}
    trainer, _ = build_trainer(corpus, folder, size=size, bf16=bf16, peak_tflops=peak / 1e12, **steps, **SILENT)
    clock = timed(trainer)
    ours = (clock.tokens[-1] - clock.tokens[WARM_UP - 1]) / clock.seconds
    mfu = np.mean([entry["mfu"] for entry in trainer.state.log_history if "mfu" in entry][1:])
    label = f"| {size} | {'bf16' if bf16 else 'fp32'}"
    print(f"{label} | sobert, at {mfu:.0%} of the {peak / 1e9:,.0f} GFLOP/s peak | {ours:,.0f} | 1.00 |", flush=True)

    rows, tokenizer, config = trainer.train_dataset.rows, trainer.processing_class, trainer.model.config
    del trainer
    peers = [("MegatronBert, dynamic padding", megatron, False), ("MegatronBert, length-grouped", megatron, True)]
    peers += [("ModernBERT-base, length-grouped", modernbert_base, True)] * (size == "base")
    for name, build, grouped in peers:
        gc.collect()
        try:
            speed = peer_speed(partial(build, config), rows, tokenizer, grouped=grouped, bf16=bf16, folder=folder)
            print(f"{label} | {name} | {speed:,.0f} | {ours / speed:.2f} |", flush=True)
        except torch.OutOfMemoryError:
            print(f"{label} | {name} | out of memory | |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", help="anything that `sobert pretrain` takes")
    parser.add_argument("--sizes", nargs="+", default=["base", "large"] if ON_GPU else ["base"])
    native = ["bf16"] * has_native_bf16()
    parser.add_argument("--precisions", nargs="+", default=native if ON_GPU and native else [*native, "fp32"])
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    check_device()
    print("\n| Size | Precision | Program | Tokens/s | sobert / this |\n|---|---|---|---|---|")
    for size in options.sizes:
        for precision in options.precisions:
            gc.collect()
            with tempfile.TemporaryDirectory() as folder:
                compare(options.corpus, size, precision == "bf16", folder)


if __name__ == "__main__":
    main()
