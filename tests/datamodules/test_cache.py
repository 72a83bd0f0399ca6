import errno
import random

import numpy as np
import pytest

from datamodules.cache import cached, cached_rows
from heads._support.errors import InputError
from tests.damage import DAMAGES, spoil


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


def test_any_order_overlap_and_repeat_of_keys_gives_their_rows_and_computes_only_new_ones():
    rng, seen = np.random.default_rng(0), set()
    table = rng.normal(size=(40, 3))
    # NumPy drops the trailing zero bytes of such keys.
    keys = np.array([bytes([number]).ljust(16, b"\0") for number in range(40)], "S16")
    for _ in range(20):
        asked = rng.integers(40, size=rng.integers(1, 12))

        def compute(places, asked=asked):
            assert seen.isdisjoint(asked[places])
            seen.update(asked[places])
            return np.array_split(table[asked[places]], 2)

        np.testing.assert_array_equal(cached_rows("rows", keys[asked], compute), table[asked])


def test_a_computation_that_stops_short_leaves_nothing():
    keys = np.array([b"a", b"b"], "S16")
    with pytest.raises(ValueError, match="mmap length"):
        cached_rows("rows", keys, lambda places: [np.zeros((1, 2))])
    assert cached_rows("rows", keys, lambda places: [np.ones((2, 2))]).all()


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["rows.npy", "keys.npy", ".checksums.json"])
def test_a_damaged_part_is_computed_again(name, damage, cache, caplog):
    keys, table = np.array([b"a", b"b", b"c"], "S16"), np.random.default_rng(0).normal(size=(3, 200))
    cached_rows("rows", keys, lambda places: [table[places]])
    (file,) = cache.glob(f"rows/*.part/{name}")
    spoil(file, damage, random.Random(0))
    np.testing.assert_array_equal(
        cached_rows("rows", keys[1:], lambda places: [table[1:][places]]), table[1:]
    )
    assert "is damaged" in caplog.text and not file.exists()
