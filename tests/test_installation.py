"""The wheel and a git URL, each in a new environment outside the checkout that borrows only the dependencies."""

import json
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

FIRST_USE = """
import {first}, {second}
assert type(transformers.AutoModel.from_pretrained("tiny")).__module__ == "sobert.model.encoder"
print(sobert.__file__)
"""


@pytest.fixture(scope="module")
def clone(repository, tmp_path_factory):
    """The files that git would take, uncommitted changes included, as a repository of their own."""
    if not (repository / ".git").exists():
        pytest.skip("not a git checkout")
    folder = tmp_path_factory.mktemp("clone")
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=repository, text=True).splitlines():
        if (repository / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(repository / name, folder / name)
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm test"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "first", "second"), [("wheel", "sobert", "transformers"), ("git", "transformers", "sobert")]
)
def test_an_installed_copy_does_the_main_job(form, first, second, clone, sample_dump, tmp_path):
    def run(program, *arguments):
        return subprocess.check_output([shutil.which(program, path=programs), *arguments], cwd=tmp_path, text=True)

    pip, source = [sys.executable, "-m", "pip", "--quiet"], f"git+{clone.as_uri()}"
    if form == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, clone], check=True)
        (source,) = tmp_path.glob("*.whl")
    environment = tmp_path / "environment"
    venv.create(environment)
    programs = environment / ("Scripts" if sys.platform == "win32" else "bin")
    subprocess.run([*pip, "--python", environment, "install", "--no-deps", source], check=True)
    packages = Path(run("python", "-c", "import site; print(site.getsitepackages()[-1])").strip())
    borrowed = [path for path in sys.path if path in site.getsitepackages() or path.endswith("-packages")]
    (packages / "borrowed.pth").write_text("\n".join(borrowed))

    assert json.loads(run("sobert", "pretrain", sample_dump, "--out", "tiny", "--max-steps", "1"))["steps"] == 1
    used = Path(run("python", "-c", FIRST_USE.format(first=first, second=second)).strip())
    assert used.is_relative_to(packages)
    assert used.with_name("py.typed").exists()
