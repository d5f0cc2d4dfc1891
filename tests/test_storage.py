import subprocess
import sys

import pytest

from sobert.errors import InputError
from sobert.storage import atomic_directory, atomic_file, read_manifest, write_manifest


def write(out, *names, fail=False):
    with atomic_directory(out, "marker") as folder:
        for name in ("marker", *names):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(name)
        if fail:
            raise KeyboardInterrupt


def visible(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file())


def test_a_failure_leaves_the_earlier_output(tmp_path):
    write(tmp_path / "out", "old")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "out", "new", fail=True)
    with pytest.raises(ZeroDivisionError), atomic_file(tmp_path / "out" / "old") as partial:
        partial.write_text("half")
        raise ZeroDivisionError
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert visible(tmp_path / "out") == ["marker", "old"]
    assert (tmp_path / "out" / "old").read_text() == "old"


def test_replacing_an_output_drops_our_files_and_keeps_the_users(tmp_path):
    write(tmp_path / "out", "part/old")
    (tmp_path / "out" / "part" / "notes").write_text("mine")
    for _ in range(2):
        write(tmp_path / "out", "new")
        assert visible(tmp_path / "out") == ["marker", "new", "part/notes"]


def test_a_strangers_folder_is_refused(tmp_path):
    (tmp_path / "thesis").write_text("x")
    with pytest.raises(InputError, match="already holds other files"):
        write(tmp_path)


def test_what_a_killed_write_left_does_not_block_a_folder(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / ".partial-0-marker").write_text("half")
    write(tmp_path / "out")
    assert visible(tmp_path / "out") == ["marker"]


def test_manifests_check_kind_and_version(tmp_path):
    write_manifest(tmp_path / "m.json", "corpus", 2, rows=3)
    assert read_manifest(tmp_path / "m.json", "corpus", 2)["rows"] == 3
    with pytest.raises(InputError, match="upgrade sobert"):
        read_manifest(tmp_path / "m.json", "corpus", 1)
    with pytest.raises(InputError, match="does not describe a sobert task"):
        read_manifest(tmp_path / "m.json", "task", 2)


KILLED_WRITER = """
import os, sys, pathlib
from sobert.storage import atomic_directory
rename, renames = pathlib.Path.rename, iter(range(int(sys.argv[2])))
pathlib.Path.rename = lambda *paths: os._exit(9) if next(renames, None) is None else rename(*paths)
with atomic_directory(sys.argv[1], "marker") as folder:
    (folder / "marker").write_text("killed")
"""


@pytest.mark.parametrize("renames_before_the_kill", [0, 1, 2])
def test_the_next_writer_tidies_after_a_killed_one_and_loses_nothing(tmp_path, renames_before_the_kill):
    (tmp_path / "out").mkdir()
    for name in ("marker", "notes"):
        (tmp_path / "out" / name).write_text(name)
    killed = subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "out", str(renames_before_the_kill)])
    assert killed.returncode == 9
    assert list(tmp_path.glob(".partial-*"))
    write(tmp_path / "other")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["other", "out"]
    assert visible(tmp_path / "out") == ["marker", "notes"]


def test_a_running_writer_is_left_alone(tmp_path):
    other = "import sys; from sobert.storage import write_manifest; write_manifest(sys.argv[1], 'x', 1)"
    with atomic_file(tmp_path / "slow") as partial:
        partial.write_text("whole")
        subprocess.run([sys.executable, "-c", other, tmp_path / "quick"], check=True)
    assert (tmp_path / "slow").read_text() == "whole"
