"""What the device at hand does well."""

from typing import Any

import torch


def default_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def has_native_bf16(device: torch.device | None = None) -> bool:
    """Whether bf16 is faster than fp32 here. Where it is only emulated, it is several times slower."""
    kind = (device or default_device()).type
    if kind == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return kind == "cpu" and torch.cpu._is_avx512_bf16_supported()


def precision_arguments() -> dict[str, Any]:
    """The `TrainingArguments` fields that suit the default device."""
    kind = default_device().type
    return {"use_cpu": kind == "cpu", "bf16": has_native_bf16(), "dataloader_pin_memory": kind == "cuda"}
