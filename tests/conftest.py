import logging
import os
import runpy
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


@pytest.fixture(autouse=True)
def library_logging():
    """Undo what `main` sets up, whose handler would outlive the stream that pytest captures."""
    yield
    logger = logging.getLogger("sobert")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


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


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """A Hub on loopback, to which the real client sends every request, logged in and with an empty cache."""
    import datasets
    import huggingface_hub
    from huggingface_hub import constants
    from huggingface_hub.utils._http import default_client_factory

    module = runpy.run_path(str(Path(__file__).with_name("loopback_hub.py")))
    server, home = module["LoopbackHub"](), tmp_path_factory.mktemp("hf-home")
    server.token, server.read_token = module["TOKEN"], module["READ_TOKEN"]

    # The variables are for child processes. This one read them when it imported the libraries.
    for name, value in {"HF_ENDPOINT": server.url, "HF_HOME": home, "HF_TOKEN": server.token}.items():
        monkeypatch.setenv(name, str(value))
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(home / "hub"))
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(home / "token"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", home / "datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    huggingface_hub.set_client_factory(server.client)
    yield server
    huggingface_hub.set_client_factory(default_client_factory)
    huggingface_hub.HfFileSystem.clear_instance_cache()
    server.shutdown()
    server.server_close()
