import json
from pathlib import Path

import pytest
from safetensors.torch import load_file


@pytest.fixture(scope="session")
def short_run():
    """With no clipping and a huge epsilon, the final weights show each step's gradient at its true scale."""
    return {
        "max_length": 32,
        "tokens_per_step": 256,
        "max_steps": 4,
        "vocab_size": 400,
        "adam_epsilon": 1.0,
        "learning_rate": 0.01,
        "max_grad_norm": 1000.0,
        "warmup_steps": 0,
        "bf16": False,
        "peak_tflops": 1.0,
        "save_steps": 2,
        "eval_steps": 2,
    }


@pytest.fixture(scope="session")
def outcome():
    def read(folder):
        history = json.loads(Path(folder, "trainer_state.json").read_text())["log_history"]
        curves = {name: [entry[name] for entry in history if name in entry] for name in ("loss", "eval_loss")}
        return {"weights": load_file(Path(folder, "model.safetensors")), **curves}

    return read
