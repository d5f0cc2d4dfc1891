import _thread
import json
import signal
import subprocess
import sys
import threading
from functools import partial

import pytest

from sobert.dump import write_corpus
from sobert.dump.database import open_database
from sobert.dump.sources import Source
from sobert.dump.tables import cached_tables
from sobert.errors import InputError


def test_ctrl_c_in_a_query_is_an_interrupt(sample_dump, request):
    # A job that a shell put in the background starts with Ctrl-C ignored.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    with pytest.raises(KeyboardInterrupt), open_database(cached_tables(Source(sample_dump), ["posts"])) as database:
        threading.Timer(0.2, _thread.interrupt_main).start()
        database.number("SELECT sum(hash(range)) FROM range(10_000_000_000)")


def test_two_runs_share_one_empty_cache(sample_dump, tmp_path, monkeypatch):
    monkeypatch.setenv("SOBERT_CACHE", str(tmp_path / "cache"))
    command = [sys.executable, "-m", "sobert", "corpus", sample_dump, "--out"]
    runs = [subprocess.Popen([*command, tmp_path / name], stdout=subprocess.PIPE) for name in "ab"]
    first, second = (json.loads(run.communicate()[0]) for run in runs)
    assert first == second == write_corpus(sample_dump).report


def test_a_failed_export_of_ids_does_not_pass_for_no_exclusions(sample_dump, tmp_path):
    (tmp_path / "ids.txt").touch()
    with pytest.raises(InputError, match="holds no ids"):
        write_corpus(sample_dump, exclude_ids=tmp_path / "ids.txt")
    (tmp_path / "ids.txt").write_text("2\r\n", encoding="utf-16")
    assert write_corpus(sample_dump, exclude_ids=tmp_path / "ids.txt").report["dropped"]["excluded"] == 1
