import json
import os
import shutil
import subprocess
import sys

import pyarrow.parquet
import pytest
from tokenizers import Tokenizer, models
from transformers import TrainingArguments

from sobert.cli import main
from sobert.commands.options import training_fields


@pytest.fixture
def sobert_command(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert status == 0, output.err
        return [json.loads(line) for line in output.out.splitlines()]

    return run


def test_help_imports_no_heavy_library():
    code = "import sys, sobert.cli; sobert.cli.build_parser().format_help(); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "sobert.commands.tasks" in imported
    assert {"torch", "transformers", "datasets", "pyarrow", "numpy"}.isdisjoint(imported)


def test_from_a_dump_to_predictions(sobert_command, sample_dump, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sobert_command("dump", sample_dump, "--out", "tables", "--tables", "posts,comments")
    sobert_command("corpus", "tables", "--out", "corpus")
    assert sobert_command("tokenizer", "corpus", "--out", "bpe", "--vocab-size", 400)[0]["tokens"] == 400
    (report,) = sobert_command("pretrain", "corpus", "--tokenizer", "bpe", "--out", "base", "--max-steps", 2)
    assert report["steps"] == 2

    rows = [f"{number};{word} {number};{word.upper()}" for number in range(10) for word in ("hq", "lq_close")]
    (tmp_path / "posts.csv").write_text("\n".join(["Id;Title;Y", *rows]))
    sobert_command("finetune", "quality", "--data", "posts.csv", "--model", "base", "--out", "task", "--max_steps=2")
    assert sobert_command("evaluate", "task", "--data", "posts.csv")[0]["examples"] == 4
    results = sobert_command("predict", "task", "--input", "posts.csv")
    assert [row["id"] for row in results] == [row.split(";")[0] for row in rows]
    assert sobert_command("predict", "task", "--format", "plain", "hq 0")[0]["scores"] == pytest.approx(
        results[0]["scores"], abs=1e-5
    )


def test_questions_align_in_order(sobert_command, tmp_path):
    (tmp_path / "site").mkdir()
    sections = "".join(
        f'<section id="{name}"><h2>{name}</h2><p>All about {name}.</p></section>' for name in ("cookies", "uploads")
    )
    (tmp_path / "site" / "index.html").write_text(
        f'<div role="main"><section id="top"><h1>Top</h1>{sections}</section></div>'
    )
    (tmp_path / "q.csv").write_text("id,text\nb,my uploads fail\na,set cookies\n")
    sobert_command(
        "finetune", "alignment", "--docs", tmp_path / "site", "--method", "bm25", "--out", tmp_path / "model"
    )
    for source in (["--docs", tmp_path / "site", "--method", "bm25"], ["--model", tmp_path / "model"]):
        answers = sobert_command("align", "--input", tmp_path / "q.csv", *source)
        assert [(row["id"], row["links"][0]) for row in answers] == [
            ("b", "index.html#uploads"),
            ("a", "index.html#cookies"),
        ]


def test_training_fields_come_typed_from_yaml_and_flags(tmp_path):
    (tmp_path / "a.yaml").write_text("learning-rate: 1e-4\neval_strategy: no\nseed: 1\nbf16: true\n")
    fields = training_fields(TrainingArguments, ["--seed", "2", "--use-cpu"], str(tmp_path / "a.yaml"))
    assert fields == {"learning_rate": 1e-4, "eval_strategy": "no", "seed": 2, "bf16": True, "use_cpu": True}


def test_the_shipped_recipe_runs(sobert_command, repository, sample_dump, tmp_path):
    recipe = repository / "examples" / "configs" / "paper-base.yaml"
    smaller = ["--size", "tiny", "--max-steps", 1, "--tokens-per-step", 2048]
    sobert_command("pretrain", sample_dump, "--out", tmp_path, "--config", recipe, *smaller)
    assert json.loads((tmp_path / "pretraining.json").read_text())["settings"]["max_length"] == 2048


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("pretrain missing.7z --out out", "missing.7z"),
        ("pretrain notes.7z --out out", "notes.7z"),
        ("pretrain posts-only --out out", "Comments"),
        ("pretrain posts-only --out out --learning-rate fast", "invalid float"),
        ("corpus posts-only --out out", "Comments"),
        ("finetune alignment --docs posts-only --out out", "posts-only"),
        ("finetune obsoletion --out out", "needs --data"),
        ("finetune obsoletion --data missing.csv --out out", "missing.csv does not exist"),
        ("align why --docs posts-only", "posts-only"),
        ("align why", "--docs SITE or --model DIR"),
        ("predict posts-only text", "not fine-tuned"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(command, cause, sample_dump, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.7z").write_text("not an archive")
    (tmp_path / "posts-only").mkdir()
    shutil.copy(sample_dump / "Posts.xml", tmp_path / "posts-only")
    assert main(command.split()) == 1
    output = capsys.readouterr()
    (line,) = output.err.splitlines()
    assert cause in line
    assert not output.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.7z", "posts-only"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs the device on which every write finds no space")
def test_a_full_disk_gives_one_line_whichever_library_meets_it(monkeypatch, capsys):
    writers = [
        lambda **_: Tokenizer(models.BPE()).save("/dev/full"),
        lambda **_: pyarrow.parquet.write_table(pyarrow.table({"a": [1]}), pyarrow.OSFile("/dev/full", "w")),
    ]
    for writer in writers:
        monkeypatch.setattr("sobert.commands.pretraining._export", writer)
        assert main(["export", "model", "--out", "copy"]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert "the disk is full; make room for copy" in line
