import os
import random

import numpy as np
import pytest
import torch

from datamodules import rows as stored
from datamodules.images.sets import ImageArray, ImageFiles, Selected
from datamodules.rows import cached_rows
from heads import InputError
from tests.damage import DAMAGES, spoil


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOROLAB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def cached_features(images, rows, name, compute):
    def batches(places):
        return (batch.numpy() for batch in compute([rows[place] for place in places]))

    return torch.from_numpy(cached_rows(name, images.digests(rows), batches)[:])


def cached(images, value, rows=(0, 1)):
    return cached_features(images, rows, "encoder", lambda new: [torch.full((len(new), 3), value)])[
        0, 0
    ].item()


def test_batches_are_joined_in_order_whatever_their_strides():
    whole = torch.arange(15.0).view(3, 5).T
    images = ImageArray("train", np.arange(20, dtype=np.uint8).reshape(5, 2, 2), range(5))
    assert torch.equal(cached_features(images, range(5), "encoder", lambda new: whole.split(2)), whole)


def test_only_new_images_are_encoded_whatever_the_order_of_the_requests():
    rng, seen = np.random.default_rng(0), []
    images = ImageArray("train", np.arange(40, dtype=np.uint8).reshape(40, 1, 1), range(40))

    def encode(rows):
        seen.extend(rows)
        return torch.tensor(rows, dtype=torch.float32)[:, None].split(3)

    for _ in range(12):
        rows = rng.permutation(40)[: rng.integers(1, 15)].tolist()
        assert cached_features(images, rows, "encoder", encode)[:, 0].tolist() == rows
    assert len(seen) == len(set(seen)) > 30


def test_a_file_is_known_by_its_bytes_without_decoding_it(tmp_path):
    for name in ("a", "b", "copy"):
        (tmp_path / name).write_text("not an image" + name.replace("copy", "a"))
    assert cached(Selected(ImageFiles(tmp_path, ["b", "b", "a"]), [2, 0]), 1.0) == 1
    assert cached(ImageFiles(tmp_path, ["copy", "b"]), 2.0) == 1
    (tmp_path / "copy").write_text("another")
    assert cached(ImageFiles(tmp_path, ["copy", "b"]), 3.0) == 3


def test_an_interrupted_computation_keeps_nothing():
    images = ImageArray("train", np.zeros((2, 2, 2), np.uint8), range(2))

    def interrupted(new):
        yield torch.zeros(1, 3)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_features(images, (0, 1), "encoder", interrupted)
    assert cached(images, 1.0) == 1


def test_a_cache_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match="HOROLAB_CACHE"):
        cached(ImageArray("train", np.zeros((2, 2, 2), np.uint8), range(2)), 1.0)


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

        np.testing.assert_array_equal(cached_rows("rows", keys[asked], compute)[:], table[asked])


def test_a_computation_that_stops_short_is_refused():
    keys = np.array([b"a", b"b"], "S16")
    with pytest.raises(ValueError, match="Too few rows"):
        cached_rows("rows", keys, lambda places: [np.zeros((1, 2))])
    assert cached_rows("rows", keys, lambda places: [np.ones((len(places), 2))])[1:].all()


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["rows.npy", "keys.npy", ".checksums.json"])
def test_a_damaged_part_is_computed_again(name, damage, cache, caplog):
    keys, table = np.array([b"a", b"b", b"c"], "S16"), np.random.default_rng(0).normal(size=(3, 200))
    cached_rows("rows", keys, lambda places: [table[places]])
    (file,) = cache.glob(f"rows/*.part/{name}")
    spoil(file, damage, random.Random(0))
    np.testing.assert_array_equal(
        cached_rows("rows", keys[1:], lambda places: [table[1:][places]])[:], table[1:]
    )
    assert "is damaged" in caplog.text and not file.exists()


def fill(name, first, count=4):
    """Rows of 80 KB. Gives how many had to be computed."""
    computed = []

    def compute(places):
        computed.extend(places)
        return (np.full((1, 10_000), first + place, float) for place in places)

    found = cached_rows(name, stored.as_keys(b"%d" % n for n in range(first, first + count)), compute)
    assert found[np.arange(count)[::-1]][:, 0].tolist() == [*range(first, first + count)][::-1]
    return len(computed)


def test_the_cache_drops_what_was_used_longest_ago(cache, monkeypatch):
    monkeypatch.setenv("HOROLAB_CACHE_GB", "0.0007")  # Room for two of the three.
    for day, name in enumerate(("features/a", "features/b")):
        fill(name, 0)
        os.utime(next((cache / name).glob("*.part")), (day * 86400, day * 86400))
    assert fill("features/a", 0) == 0
    fill("features/c", 0)
    assert [fill(f"features/{name}", 0) for name in "acb"] == [0, 0, 4]
    assert len(list(cache.rglob("rows.npy"))) == 3  # All are in use by now.


def test_a_folder_that_another_process_renames_meanwhile_is_passed_over(cache, monkeypatch):
    (other := cache / "rows" / "x.part.partial").mkdir(parents=True)
    scandir = os.scandir

    def racing(path):
        if str(path).rstrip("/").endswith(other.name):
            other.rmdir()
        return scandir(path)

    monkeypatch.setattr(os, "scandir", racing)
    assert fill("rows", 0) == 4 and not other.exists()


def test_a_long_computation_is_saved_in_parts_and_a_look_up_stops_when_it_has_all(cache, monkeypatch, caplog):
    monkeypatch.setattr(stored, "PART_BYTES", 150_000)
    assert fill("rows", 0, 6) == 6
    earlier = list(cache.glob("rows/*.part"))
    assert len(earlier) == 3 and fill("rows", 10) == 4
    for part in earlier:
        (part / "keys.npy").write_text("never read")
        os.utime(part, (0, 0))
    assert fill("rows", 10) == 0 and not caplog.text
