import os
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from datamodules.images import list_images, read_image
from datamodules.images.reading import image_facts, plain_values, stored_mask, upright
from heads._support.errors import InputError
from tests.layouts import picture, save


def palette(values, colours):
    image = Image.fromarray(np.array(values, np.uint8))
    image.putpalette(colours)
    return image


def turned(path, pixels, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return save(path, pixels, exif=exif)


@pytest.mark.parametrize(
    ("name", "image", "options", "expected"),
    [
        ("grey.png", Image.new("L", (4, 3), 90), {}, (90, 90, 90)),
        ("bits.png", Image.new("1", (4, 3), 1), {}, (255, 255, 255)),
        ("cmyk.jpg", Image.new("CMYK", (4, 3), (255, 0, 0, 0)), {"quality": 100}, (0, 255, 255)),
        ("clear.png", Image.new("RGBA", (4, 3), (9, 9, 9, 0)), {}, (255, 255, 255)),
        ("half.png", Image.new("RGBA", (4, 3), (0, 0, 255, 51)), {}, (204, 204, 255)),
        ("grey_alpha.png", Image.new("LA", (4, 3), (0, 51)), {}, (204, 204, 204)),
        ("palette.png", palette([[1] * 4] * 3, [0, 0, 0, 10, 20, 30]), {}, (10, 20, 30)),
        ("keyed.gif", palette([[1] * 4] * 3, [0, 0, 0, 10, 20, 30]), {"transparency": 1}, (255, 255, 255)),
        ("deep.png", Image.fromarray(np.full((3, 4), 100 * 257, np.uint16)), {}, (100, 100, 100)),
        ("deep.pgm", Image.fromarray(np.full((3, 4), 100 * 257, np.uint16)), {}, (100, 100, 100)),
        ("big_endian.tif", Image.fromarray(np.full((3, 4), 25600, ">u2")), {}, (100, 100, 100)),
        ("float.tif", Image.new("F", (4, 3), 0.2), {}, (51, 51, 51)),
        ("png.JPEG", Image.new("RGB", (4, 3), (1, 2, 3)), {"format": "PNG"}, (1, 2, 3)),
    ],
)
def test_every_kind_of_file_is_eight_bit_rgb(tmp_path, name, image, options, expected):
    path = save(tmp_path / name, image, **options)
    assert np.array_equal(read_image(path), np.full((3, 4, 3), expected))
    assert image_facts(path)[:2] == (3, 4)


@pytest.mark.parametrize(("orientation", "quarter_turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
def test_exif_rotation_is_applied(tmp_path, suffix, orientation, quarter_turns):
    pixels = picture(0, (16, 32))
    stored = np.asarray(read_image(turned(tmp_path / f"plain.{suffix}", pixels, 1)))
    path = turned(tmp_path / f"turned.{suffix}", pixels, orientation)
    upright = np.rot90(stored, quarter_turns)
    assert np.array_equal(read_image(path), upright)
    assert image_facts(path)[:2] == upright.shape[:2]


@pytest.mark.parametrize("read", [read_image, image_facts])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7, None])
def test_a_damaged_or_missing_file_is_named(tmp_path, read, suffix, kept):
    data = save(tmp_path / f"whole.{suffix}", picture(0, (64, 64))).read_bytes()
    path = tmp_path / f"broken.{suffix}"
    if kept is not None:
        path.write_bytes(data[: int(kept * len(data))])
    with pytest.raises(InputError, match=f"broken.{suffix}"):
        read(path)


def test_values_with_no_known_white_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"depth\.tif has values from 7"):
        read_image(save(tmp_path / "depth.tif", Image.new("F", (2, 2), 7.0)))


VALUES = np.array([[0, 1], [2, 255]], np.uint8)


def read_mask(path):
    return plain_values(stored_mask(path)[0], path)


@pytest.mark.parametrize(
    "mask",
    [VALUES, VALUES.astype(np.uint16), np.dstack([VALUES] * 3), palette(VALUES, [200, 10, 90] * 256)],
    ids=["grey", "16-bit", "three equal channels", "palette"],
)
def test_masks_give_their_values_not_their_colours(tmp_path, mask):
    assert np.array_equal(read_mask(save(tmp_path / "mask.png", mask)), VALUES)


@pytest.mark.parametrize(
    ("name", "mask", "cause"),
    [
        ("m.png", picture(0, (4, 4)), "colour image"),
        ("m.jpg", VALUES, "is a JPEG"),
        ("m.tif", np.full((2, 2), -1, np.int32), "whole numbers"),
        ("m.tif", np.full((2, 2), 0.5, np.float32), "whole numbers"),
    ],
)
def test_what_is_no_mask_is_refused(tmp_path, name, mask, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_mask(save(tmp_path / name, mask))


def test_listing_is_sorted_recursive_and_skips_litter(tmp_path):
    root = tmp_path / ".hidden above the root is fine"
    images = ["B.JPG", "a.png", "sub/deep/c.Tiff"]
    litter = [".DS_Store", "._a.png", ".ipynb_checkpoints/a.png", "__MACOSX/a.png", "notes.txt", "a.NEF"]
    for name in images[::-1] + litter:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    assert list_images(root) == [root / name for name in images]


@pytest.mark.skipif(os.name == "nt", reason="links need privileges")
def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    save(tmp_path / "store" / "a.png", VALUES)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "cat").symlink_to(tmp_path / "store")
    (tmp_path / "store" / "back").symlink_to(tmp_path / "data")
    assert list_images(tmp_path / "data") == [tmp_path / "data" / "cat" / "a.png"]


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_turned_as_pillow_turns_it_and_only_once(tmp_path, orientation):
    path = turned(tmp_path / "a.png", picture(0, (16, 32)), orientation)
    with Image.open(path) as image:
        assert np.array_equal(upright(read_image(path)), ImageOps.exif_transpose(image))


@pytest.mark.parametrize(("name", "read"), [("a.jpg", read_image), ("a.png", read_mask)])
def test_a_mistyped_exif_tag_does_not_matter(tmp_path, name, read):
    # The orientation, and a resolution unit that is text where a number belongs.
    tags = struct.pack("<HHI4s", 274, 3, 1, b"\6") + struct.pack("<HHI4s", 296, 2, 2, b"2")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    path = save(tmp_path / name, Image.new("L", (16, 8)), exif=exif)
    assert np.asarray(read(path)).shape[:2] == image_facts(path)[:2] == (16, 8)


def test_white_in_a_one_bit_mask_is_255(tmp_path):
    mask = read_mask(save(tmp_path / "mask.png", Image.fromarray(VALUES > 1)))
    assert mask.dtype == np.uint8 and mask.tolist() == [[0, 0], [255, 255]]
