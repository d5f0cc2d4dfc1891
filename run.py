"""Set up sobert in `.venv` and run it. Needs Python 3.11 or later and nothing else.

python run.py demo [DUMP]       pretrain a tiny SOBert, then link a question to Flask's documentation
python run.py test [--slow]     run the tests; other arguments go to pytest
python run.py docs              build the manual in site/
"""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
TORCH = "torch>=2.11"
CPU_BUILDS = "https://download.pytorch.org/whl/cpu"
QUESTION = "How do I upload a file?"


def run(*arguments: object) -> None:
    if status := subprocess.run([PYTHON, *map(str, arguments)]).returncode:
        sys.exit(status)


def try_pip(*arguments: str, **environment: str) -> bool:
    command = [PYTHON, "-m", "pip", "install", "--no-deps", *arguments, TORCH]
    return subprocess.run(command, capture_output=True, env=os.environ | environment).returncode == 0


def provide_torch() -> None:
    """Take the torch at hand, or a CPU build, before pip would fetch gigabytes of CUDA libraries."""
    if (installed := importlib.util.find_spec("torch")) and installed.origin:
        packages = subprocess.check_output([PYTHON, "-c", "import site; print(site.getsitepackages()[-1])"], text=True)
        Path(packages.strip(), "existing-torch.pth").write_text(f"{Path(installed.origin).parents[1]}\n")
    # This succeeds with a torch that is installed and recent enough, or that pip finds on disk.
    if try_pip("--no-index"):
        return
    # PyPI's builds for other systems are CPU builds already.
    if sys.platform == "linux" and not shutil.which("nvidia-smi"):
        print("Looking for a CPU build of torch", flush=True)
        try_pip("--index-url", CPU_BUILDS, "--retries", "0", "--timeout", "15", PIP_EXTRA_INDEX_URL=CPU_BUILDS)


def install(*extras: str) -> None:
    """Does nothing if these extras are installed and `pyproject.toml` has not changed since."""
    project = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    stamps = [ENVIRONMENT / f"installed-{project}-{extra}" for extra in ("core", *extras)]
    if all(stamp.exists() for stamp in stamps):
        return
    print(f"Installing sobert in {ENVIRONMENT}", flush=True)
    if not shutil.which("pip", path=PROGRAMS):
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    provide_torch()
    run("-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[{','.join(extras)}]" if extras else ROOT)
    for stamp in stamps:
        stamp.touch()


def sobert(*arguments: object) -> None:
    print("\n$ sobert", subprocess.list2cmdline(map(str, arguments)), flush=True)
    run("-m", "sobert", *arguments)


def demo(dump: object = ROOT / "examples" / "sample-dump") -> None:
    install()
    out = Path("runs", time.strftime("demo-%Y%m%d-%H%M%S"))
    sobert("pretrain", dump, "--size", "tiny", "--out", out)
    sobert("align", QUESTION, "--docs", "pypi:flask", "--top-k", 3)
    print(f"\nThe model is in {out}, and the `sobert` command in {PROGRAMS}.")


def test(*arguments: str) -> None:
    # DeepSpeed, which the slow tier runs on two CPU ranks, builds on Linux only.
    install("dev", *["deepspeed"] * ("--slow" in arguments and sys.platform == "linux"))
    os.chdir(ROOT)
    run("-m", "pytest", *arguments)


def docs() -> None:
    install("docs")
    os.chdir(ROOT)
    run("-m", "mkdocs", "build", "--strict")


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("sobert needs Python 3.11 or later; run this with a newer Python.")
    command, *arguments = sys.argv[1:] or ["--help"]
    if command == "demo" and len(arguments) <= 1 and not "".join(arguments).startswith("-"):
        demo(*arguments)
    elif command == "test":
        test(*arguments)
    elif command == "docs" and not arguments:
        docs()
    else:
        print(__doc__)
        sys.exit(0 if {"-h", "--help"} & {command, *arguments} else 2)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
