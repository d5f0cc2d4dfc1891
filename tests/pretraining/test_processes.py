"""Whole runs in other processes: several ranks, and runs that are killed."""

import importlib.util
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from torch.testing import assert_close

import sobert

pytestmark = pytest.mark.slow
needs_deepspeed = pytest.mark.skipif(not importlib.util.find_spec("deepspeed"), reason="needs the deepspeed extra")


def flags(options):
    return [part for name, value in options.items() for part in (f"--{name}", str(value))]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launcher(way, configs):
    """What goes before and after the `pretrain` arguments, and a file that shows that this way really ran."""
    port = free_port()
    torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    if way == "ddp":
        launch = ["accelerate.commands.launch", f"--config_file={configs / 'ddp.yaml'}", f"--main_process_port={port}"]
        return [*launch, "-m", "sobert"], [], "rng_state_1.pth"
    if way == "fsdp":
        return (
            [*torchrun, Path(__file__).with_name("fsdp_on_cpu.py")],
            ["--config", configs / "fsdp.yaml"],
            "optimizer.bin",
        )
    return (
        [*torchrun, "-m", "sobert"],
        ["--deepspeed", configs / f"deepspeed-{way}.json"],
        "global_step2/*rank_1*optim*",
    )


@pytest.mark.parametrize(
    "way", ["ddp", "fsdp", *(pytest.param(way, marks=needs_deepspeed) for way in ("zero2", "zero3"))]
)
def test_two_ranks_equal_one_process_and_resume(way, repository, sample_dump, short_run, outcome, tmp_path):
    options = short_run | {"per_device_train_batch_size": 2}
    sobert.pretrain(sample_dump, tmp_path / "one", **options)
    out = tmp_path / "two"
    environment = os.environ | {
        "DS_ACCELERATOR": "cpu",
        "OMP_NUM_THREADS": "1",
        "SOBERT_CACHE": str(tmp_path / "cache"),
    }
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"  # DeepSpeed runs ninja

    def run():
        before, after, evidence = launcher(way, repository / "examples" / "configs")
        command = [sys.executable, "-m", *before, "pretrain", sample_dump, "--out", out, *flags(options), *after]
        done = subprocess.run([*command, "--use-cpu"], env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        assert list((out / "checkpoint-2").glob(evidence))
        assert_close(outcome(out), outcome(tmp_path / "one"), atol=1e-5, rtol=1e-5)
        return done.stderr

    assert run().count("Pretraining ") == 1  # only the first rank reports
    shutil.rmtree(out / "checkpoint-4")
    (out / "model.safetensors").unlink()
    manifest = out / "pretraining.json"
    manifest.write_text(manifest.read_text().replace('"metrics": {', '"metrics": null, "was": {'))
    assert "resuming from" in run()


def test_two_ranks_fine_tune_to_one_model_and_one_report(repository, pretrained, tmp_path):
    before, _, _ = launcher("ddp", repository / "examples" / "configs")
    arguments = ["--data", repository / "examples" / "obsoletion.csv", "--model", pretrained, "--out", tmp_path / "out"]
    command = [sys.executable, "-m", *before, "finetune", "obsoletion", *arguments, "--use-cpu"]
    (report,) = subprocess.check_output(command, timeout=600).splitlines()
    assert json.loads(report)["examples"] == 8
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


KILL_DURING_SECOND_SAVE = """
import os, signal, sys
from sobert.cli import main

def kill_while_saving(event, arguments):
    if event == "open" and str(arguments[0]).endswith(os.path.join("checkpoint-4", "trainer_state.json")):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_while_saving)
main()
"""


def test_sigkill_during_a_save_resumes_to_the_unbroken_weights(sample_dump, short_run, outcome, tmp_path):
    options = short_run | {"dropout": 0.1, "max_steps": 6, "save_total_limit": 1}
    sobert.pretrain(sample_dump, tmp_path / "whole", **options)
    arguments = ["pretrain", sample_dump, "--out", tmp_path / "killed", *flags(options)]
    killed = subprocess.run([sys.executable, "-c", KILL_DURING_SECOND_SAVE, *arguments], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    assert list((tmp_path / "killed").glob(".saving/checkpoint-4/model.safetensors"))
    assert [path.name for path in (tmp_path / "killed").glob("checkpoint-*")] == ["checkpoint-2"]

    resumed = subprocess.run([sys.executable, "-m", "sobert", *arguments], capture_output=True, text=True, check=True)
    assert "step 2: loss" not in resumed.stderr
    assert "step 3: loss" in resumed.stderr
    assert_close(outcome(tmp_path / "killed"), outcome(tmp_path / "whole"), atol=0, rtol=0)


def test_texts_pretrain_without_datasets(short_run, tmp_path):
    code = f"""
import sys
sys.modules["datasets"] = sys.modules["evaluate"] = None
import sobert
print(sobert.pretrain([f"text number {{n}}" for n in range(200)], sys.argv[1], **{short_run}).metrics["steps"])
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert done.stdout.split()[-1:] == ["4"], done.stderr


def test_the_device_checks_and_benchmark_run(repository, sample_dump):
    script = repository / "benchmarks" / "pretraining_speed.py"
    command = [sys.executable, script, sample_dump, "--sizes", "tiny", "--precisions", "fp32"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("| tiny | fp32 |") == 3
