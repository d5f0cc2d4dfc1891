import re

import pytest

import sobert


@pytest.fixture(scope="session")
def pretrained(sample_dump, tmp_path_factory):
    """Two steps are enough to upload."""
    out = tmp_path_factory.mktemp("pretrained") / "model"
    return sobert.pretrain(sample_dump, out, max_length=128, tokens_per_step=256, max_steps=2, vocab_size=400)


@pytest.fixture
def uploaded(hub, tmp_path_factory, repository, capsys):
    """Check what any upload must satisfy, run its card's snippet, and return the files and the card."""

    def check(repo_id):
        repo = hub.repo(repo_id)
        files = repo.files()
        assert repo.private
        assert not [name for name in files if re.search(r"\.(bin|pt|pth|pkl)$|checkpoint|trainer_state|^\.", name)]
        for name, content in files.items():
            for secret in (hub.token, tmp_path_factory.getbasetemp(), repository, "is_local"):
                assert str(secret).encode() not in content, (name, secret)
        card = files["README.md"].decode()
        assert "CC BY-SA" in card
        capsys.readouterr()
        exec(re.search(r"```python\n(.*?)```", card, re.S)[1], {})
        assert capsys.readouterr().out.strip()
        return files, card

    return check
