import shutil
from pathlib import Path

import pytest

from sobert.dosa import Docs

SITE = Path(__file__).parent / "site"


@pytest.fixture
def site(tmp_path):
    """A copy of a small site, in new markup but for `api.html`."""
    return Path(shutil.copytree(SITE, tmp_path / "site"))


@pytest.fixture(scope="session")
def docs():
    return Docs.load(SITE)


@pytest.fixture(scope="session")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained("distilbert/distilgpt2", padding_side="left", pad_token="<|endoftext|>")


@pytest.fixture(scope="session")
def make_model():
    """A tiny causal model with seeded random weights."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    def make(family="gpt2", vocab_size=50257, eos=50256, layers=1):
        torch.manual_seed(0)
        sizes = {"hidden_size": 16, "num_hidden_layers": layers, "num_attention_heads": 2, "intermediate_size": 32}
        sizes |= {"num_key_value_heads": 2}
        tokens = {"vocab_size": vocab_size, "bos_token_id": eos, "eos_token_id": eos, "pad_token_id": eos}
        config = AutoConfig.for_model(family, initializer_range=0.3, **sizes, **tokens)
        return AutoModelForCausalLM.from_config(config).eval()

    return make
