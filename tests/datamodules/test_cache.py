import errno

import pytest

from datamodules.cache import cached
from heads._support.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOROLAB_CACHE", str(tmp_path / "above" / "cache"))
    return tmp_path / "above" / "cache"


def failing(error):
    def build(folder):
        (folder / "half").touch()
        raise error

    return build


def test_a_folder_that_cannot_be_made_is_explained(cache):
    cache.parent.touch()
    with pytest.raises(InputError, match=r"(?s)above.*HOROLAB_CACHE"):
        cached("checks/a", lambda folder: None)


def test_a_full_disk_is_explained_and_leaves_nothing_behind(cache):
    with pytest.raises(InputError, match=r"(?s)No space left.*HOROLAB_CACHE"):
        cached("a", failing(OSError(errno.ENOSPC, "No space left on device")))
    assert not list(cache.rglob("half"))


@pytest.mark.parametrize(
    "error", [InputError("A bad mask."), OSError(errno.EIO, "Unreadable", "data/a.json")]
)
def test_a_builders_own_error_is_not_blamed_on_the_cache(error):
    with pytest.raises(type(error)) as raised:
        cached("a", failing(error))
    assert raised.value is error


def test_a_folder_whose_files_were_purged_is_filled_again():
    def build(folder):
        (folder / "index").write_text("whole")

    for file in list(cached("a", build).iterdir()):
        file.unlink()
    assert (cached("a", build) / "index").read_text() == "whole"
