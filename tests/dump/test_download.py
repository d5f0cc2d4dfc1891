import random

import pytest

from sobert.download import download
from sobert.errors import InputError

CONTENT = random.Random(0).randbytes(5000)


@pytest.fixture
def fetch(server, tmp_path):
    server.files["/a.7z"] = CONTENT
    return lambda name="a.7z", **options: download(f"{server.url}/{name}", tmp_path / "a.7z", **options).read_bytes()


def interrupt(server, fetch, tmp_path):
    server.cuts = [2000, 0, 0, 0]
    with pytest.raises(InputError, match=r"stopped at byte 2,000 .* run again to resume"):
        fetch()
    assert not (tmp_path / "a.7z").exists()


def test_a_broken_transfer_goes_on_by_itself(server, fetch):
    server.cuts = [1000] * 4
    assert fetch() == CONTENT
    assert [start for _, start in server.downloads] == [0, 999, 1998, 2997, 3996]


def test_a_later_run_resumes(server, fetch, tmp_path):
    interrupt(server, fetch, tmp_path)
    assert fetch() == CONTENT
    assert server.downloads[-1] == ("/a.7z", 1999)


@pytest.mark.parametrize("changed", [CONTENT[::-1], b"shorter"], ids=["same-size", "shorter"])
def test_two_versions_are_never_joined(server, fetch, tmp_path, changed):
    interrupt(server, fetch, tmp_path)
    server.files["/a.7z"] = changed
    assert fetch() == changed


def test_a_server_without_ranges_starts_over(server, fetch, tmp_path):
    interrupt(server, fetch, tmp_path)
    server.ranges = False
    assert fetch() == CONTENT


def test_refresh_follows_a_change_and_survives_an_outage(server, fetch):
    assert fetch() == fetch(refresh=True) == CONTENT
    assert len(server.downloads) == 1
    server.files["/a.7z"] = b"new"
    assert (fetch(), fetch(refresh=True)) == (CONTENT, b"new")
    server.files.clear()
    assert fetch(refresh=True) == b"new"


def test_bad_addresses(fetch, tmp_path):
    with pytest.raises(InputError, match=r"b\.7z: the server answered 404"):
        fetch("b.7z")
    with pytest.raises(InputError, match="only http and https"):
        download(tmp_path.as_uri(), tmp_path / "copy")
