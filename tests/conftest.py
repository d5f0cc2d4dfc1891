import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

REPOSITORY = Path(__file__).resolve().parent.parent


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow tier")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="slow tier: run with --slow"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["SOBERT_CACHE"] = str(tmp_path_factory.mktemp("sobert-cache"))


@pytest.fixture(scope="session")
def repository():
    return REPOSITORY


@pytest.fixture(scope="session")
def shared_data():
    path = REPOSITORY.parent / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the real data is not at ../shared/data")
    return path


@pytest.fixture(scope="session")
def sample_dump():
    return REPOSITORY / "examples" / "sample-dump"


@pytest.fixture(scope="session")
def pretrained(sample_dump, tmp_path_factory):
    """A tiny SOBert after a short run on the sample dump."""
    import sobert

    out = tmp_path_factory.mktemp("pretrained") / "model"
    return sobert.pretrain(sample_dump, out, max_length=128, tokens_per_step=1024, learning_rate=1e-3, vocab_size=800)
