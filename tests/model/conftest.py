import pytest
import torch


@pytest.fixture(scope="session")
def fields():
    """A small model whose weights are large enough for a wrong attention pattern to show."""
    return {
        "vocab_size": 50,
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "intermediate_size": 48,
        "max_position_embeddings": 16,
        "hidden_dropout_prob": 0.0,
        "attention_probs_dropout_prob": 0.0,
        "initializer_range": 0.3,
    }


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
