"""The recipes, and what a run costs. Imports nothing heavy."""

import math
from dataclasses import dataclass
from typing import Any

from sobert.errors import InputError
from sobert.model.sizes import size_named

TOKENS_PER_PARAMETER = 20


@dataclass(frozen=True)
class Recipe:
    learning_rate: float
    tokens_per_step: int
    tokens: int | None = None
    """The most that a run sees by default. None is 20 a parameter."""


RECIPES = {
    "tiny": Recipe(learning_rate=3e-3, tokens_per_step=4_096, tokens=4_000_000),
    "mini": Recipe(learning_rate=1.5e-3, tokens_per_step=8_192),
    "small": Recipe(learning_rate=1e-3, tokens_per_step=65_536),
    "base": Recipe(learning_rate=6e-4, tokens_per_step=524_288),
    "large": Recipe(learning_rate=3e-4, tokens_per_step=524_288),
}
CONTINUED = Recipe(learning_rate=5e-5, tokens_per_step=32_768)

PRESETS: dict[str, dict[str, int]] = {"paper": {"tokens_per_step": 524_288, "max_steps": 100_000, "max_length": 2_048}}

# The paper trained on Quadro RTX 8000s, and priced the hours on a GPU 1.8 times as fast at $1 an hour.
_PAPER_GPU_HOURS = {"base": 672, "large": 2_880}
_PAPER_SPEEDUP = 1.8


def preset_fields(preset: str | None) -> dict[str, int]:
    if preset is not None and preset not in PRESETS:
        raise InputError(f"{preset!r} is not a pretraining preset; use one of {', '.join(PRESETS)}.")
    return PRESETS[preset] if preset else {}


def default_tokens(size: str) -> int:
    return RECIPES[size].tokens or TOKENS_PER_PARAMETER * size_named(size).parameters


def budget(
    size: str = "base",
    *,
    preset: str | None = None,
    tokens: float | None = None,
    tokens_per_second: float | None = None,
    gpu_hours: float | None = None,
    price: float = 1.0,
    speedup: float | None = None,
    devices: int = 1,
) -> dict[str, Any]:
    """Parameters, tokens, hours and cost.

    The time comes from `gpu_hours`, else from `tokens_per_second` on one device, else from the paper's own rate.
    `price` is for an hour of one device that is `speedup` times as fast as the one timed.
    """
    given = {"tokens": tokens, "tokens_per_second": tokens_per_second, "gpu_hours": gpu_hours, "speedup": speedup}
    for name, value in (given | {"price": price, "devices": devices}).items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} is {value}; give a number above 0.")
    parameters = size_named(size).parameters
    tokens = tokens or (_preset_tokens(preset) if preset else default_tokens(size))
    if gpu_hours:
        basis = "the GPU-hours given"
    elif tokens_per_second:
        basis, gpu_hours = "the speed given", tokens / tokens_per_second / 3600
    elif size in _PAPER_GPU_HOURS:
        basis, gpu_hours = "the paper's reported speed", _PAPER_GPU_HOURS[size] * tokens / _preset_tokens("paper")
        speedup = speedup or _PAPER_SPEEDUP
    else:
        basis = "none: give tokens_per_second, which pretraining logs"
    return {
        "size": size,
        "parameters": parameters,
        "tokens_at_20_per_parameter": TOKENS_PER_PARAMETER * parameters,
        "tokens": round(tokens),
        "time_basis": basis,
        "gpu_hours": gpu_hours and round(gpu_hours, 2),
        "hours": gpu_hours and round(gpu_hours / devices, 2),
        "cost": gpu_hours and round(gpu_hours / (speedup or 1) * price, 2),
    }


def _preset_tokens(preset: str) -> int:
    fields = preset_fields(preset)
    return fields["tokens_per_step"] * fields["max_steps"]
