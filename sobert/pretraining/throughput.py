"""Tokens a second, model FLOPs utilisation and time left."""

import time
from typing import Any

import torch
from torch import Tensor


def matmul_peak(device: torch.device, dtype: torch.dtype, seconds: float = 0.3) -> float:
    """The FLOP/s of the best of some large matrix products."""
    side = 8192 if device.type == "cuda" else 1536
    matrix = torch.randn(side, side, generator=torch.Generator().manual_seed(0)).to(device, dtype)
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()  # reading a value waits for the device
        times.append(time.perf_counter() - start)
    return 2 * side**3 / min(times)


def work_of(lengths: Tensor, labelled: Tensor) -> Tensor:
    """What a batch's FLOPs depend on: its real tokens, its pairs of tokens in one document, and its labels."""
    return torch.stack([lengths.sum(), lengths.square().sum(), labelled])


class Throughput:
    """Counts a transformer's FLOPs on real tokens, forward and backward, with the head on the labelled ones."""

    def __init__(self, model: Any, peak_flops: float) -> None:
        config = model.config
        vocabulary = model.get_input_embeddings().num_embeddings
        output = model.get_output_embeddings()
        linear = (module for module in model.base_model.modules() if isinstance(module, torch.nn.Linear))
        weights = sum(module.in_features * module.out_features for module in linear if module is not output)
        width = config.hidden_size
        self._flops = (6 * weights, 12 * config.num_hidden_layers * width, 6 * width * (width + vocabulary))
        self._peak_flops = peak_flops
        self.restart()

    def restart(self) -> None:
        self._since, self._steps, self._work = time.perf_counter(), 0, [0, 0, 0]

    def add_step(self, work: list[int]) -> None:
        self._steps += 1
        self._work = [total + more for total, more in zip(self._work, work, strict=True)]

    def leave_out(self, seconds: float) -> None:
        """Time spent evaluating or saving."""
        self._since += seconds

    def report(self, steps_left: int) -> dict[str, float]:
        """Over the steps since the last report."""
        seconds = time.perf_counter() - self._since
        flops = sum(each * count for each, count in zip(self._flops, self._work, strict=True))
        report = {
            "tokens_per_second": self._work[0] / seconds,
            "mfu": flops / seconds / self._peak_flops,
            "seconds_left": steps_left * seconds / self._steps,
        }
        self.restart()
        return report
