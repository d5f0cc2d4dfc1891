"""Each notebook runs in a real kernel, from a copy of examples/, with its settings made small."""

import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parent.parent / "examples"
NOTEBOOKS = sorted(path.stem for path in EXAMPLES.glob("*.ipynb"))


@pytest.fixture
def run_notebook(tmp_path):
    def run(name, **settings):
        """What the cells display, as HTML, and how many pictures are among it."""
        folder = shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("runs"))
        notebook = nbformat.read(folder / f"{name}.ipynb", 4)
        (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
        for setting, value in settings.items():
            assert f"{setting} = " in cell.source
            cell.source += f"\n{setting} = {value!r}"
        NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
        shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
        html = "".join(data.get("text/html", "") for data in shown)
        return html, html.count("data:image/png") + sum("image/png" in data for data in shown)

    return run


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_is_stored_without_outputs(name):
    notebook = nbformat.read(EXAMPLES / f"{name}.ipynb", 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)


def test_from_a_dump_to_a_pretrained_model(run_notebook):
    html, pictures = run_notebook("1-pretrain", STEPS=2)
    assert pictures == 2
    assert "unigram_loss" in html


@pytest.mark.slow
def test_the_four_tasks(run_notebook, pretrained):
    html, pictures = run_notebook("2-tasks", BACKBONES=[str(pretrained)], TRAINING={"max_steps": 2})
    assert pictures == 2
    assert "&lt;" in html
    assert "<select>" not in html
    assert all(f"<td>{task}</td>" in html for task in ("ner", "quality", "closed", "obsoletion"))


@pytest.mark.slow
def test_the_obsolete_answers(run_notebook, pretrained):
    html, _ = run_notebook("4-obsolete-answers", BACKBONE=str(pretrained), TRAINING={"num_train_epochs": 8})
    assert "called_obsolete" in html


@pytest.mark.slow
def test_alignment_with_and_without_the_trie(run_notebook, repository):
    site = str(repository / "tests" / "dosa" / "site")
    html, _ = run_notebook("3-alignment", DOCS=site, TRAINING={"supervision": "windows", "max_steps": 1})
    assert "<ol>" in html
    with_the_trie = re.findall(r"<td>(True|False)</td>\s*</tr>", html)
    assert with_the_trie == ["True"] * 5
