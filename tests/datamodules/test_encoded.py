import numpy as np
import pytest
import torch

from datamodules.encoded import kept_features
from datamodules.images.sets import ImageArray, ImageFiles, Selected
from datamodules.images.stl10 import SIDE, MappedImages
from heads import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOROLAB_CACHE", str(tmp_path / "cache"))


def kept(images, value, rows=(0, 1)):
    return kept_features(images, rows, "encoder", lambda: [torch.full((2, 3), value)])[0, 0].item()


def test_batches_are_joined_in_order_whatever_their_strides():
    whole = torch.arange(15.0).view(3, 5).T
    images = ImageArray("train", np.zeros((5, 2, 2), np.uint8), range(5))
    assert torch.equal(kept_features(images, range(5), "encoder", lambda: whole.split(2)), whole)


def test_arrays_are_known_by_their_pixels_and_rows():
    pixels = np.zeros((3, 2, 2), np.uint8)
    assert kept(ImageArray("train", pixels, range(3)), 1.0) == 1
    assert kept(ImageArray("train", pixels.copy(), range(3)), 2.0) == 1
    assert kept(ImageArray("train", pixels, range(3)), 3.0, rows=(0, 2)) == 3
    pixels[1, 1, 1] = 1
    assert kept(ImageArray("train", pixels, range(3)), 4.0) == 4


def test_a_binary_file_is_known_by_its_status(tmp_path):
    for count in (2, 3):
        (tmp_path / "train_X.bin").write_bytes(bytes(count * 3 * SIDE**2))
        assert [kept(MappedImages(tmp_path, "train"), count + value) for value in (0.0, 0.5)] == [count] * 2


def test_a_held_out_part_is_known_by_its_files_without_decoding_them(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text("not an image")
    files = ImageFiles(tmp_path, list("abc"))
    assert kept(Selected(files, [0, 2]), 1.0) == kept(files, 2.0, rows=(0, 2)) == 1
    assert kept(Selected(files, [1, 2]), 3.0) == 3


def test_an_interrupted_computation_keeps_nothing():
    images = ImageArray("train", np.zeros((2, 2, 2), np.uint8), range(2))

    def interrupted():
        yield torch.zeros(1, 3)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kept_features(images, (0, 1), "encoder", interrupted)
    assert kept(images, 1.0) == 1


def test_a_cache_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match="HOROLAB_CACHE"):
        kept(ImageArray("train", np.zeros((2, 2, 2), np.uint8), range(2)), 1.0)
