import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin

from datamodules.images.checks import check_images
from datamodules.images.reading import Decoding, image_facts, read_image, stored_mask
from heads._support.errors import InputError
from tests.layouts import save

RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
WIDE = RGB * np.uint16(257)
INFRARED = RGB[..., 0] // 2 + 20


def tiff(folder, values, planar=False, name="a.tif", **options):
    if planar:
        values, options = np.moveaxis(values, 2, 0), {"planarconfig": "separate", **options}
    tifffile.imwrite(folder / name, values, **options)
    return folder / name


def narrowed(values, bits):
    return np.rint(values * ((2**bits - 1) / 255)).astype(np.uint16)


@pytest.mark.parametrize("values", [RGB, WIDE, RGB / np.float32(255), RGB / 255], ids=lambda v: v.dtype.name)
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">", "compression": "lzw"},
        {"bigtiff": True, "compression": "zlib", "tile": (16, 16)},
    ],
)
def test_a_tiff_reads_the_same_however_it_is_stored(tmp_path, values, planar, options):
    path = tiff(tmp_path, values, planar, photometric="rgb", **options)
    assert np.array_equal(read_image(path), RGB) and image_facts(path)[:2] == (6, 10)
    grey = tiff(tmp_path, values[..., 0], **options)
    assert np.array_equal(read_image(grey), RGB[..., [0, 0, 0]])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_pillow_turns_a_plain_one(tmp_path, orientation):
    tags = [(274, "H", 1, orientation)]
    with Image.open(tiff(tmp_path, RGB, name="plain.tif", extratags=tags, compression="zlib")) as plain:
        assert np.array_equal(
            read_image(tiff(tmp_path, WIDE, True, photometric="rgb", extratags=tags)), plain
        )


def test_channels_are_colours_but_a_stack_needs_a_choice(tmp_path):
    pages = np.moveaxis(RGB, 2, 0)
    assert np.array_equal(read_image(tiff(tmp_path, pages, imagej=True, metadata={"axes": "CYX"})), RGB)
    stack = tiff(tmp_path, pages, imagej=True, metadata={"axes": "ZYX"})
    with pytest.raises(InputError, match=r"(?s)3 pages.*data\.bands"):
        read_image(stack)
    with pytest.raises(InputError, match="3 pages"):
        stored_mask(stack)
    assert np.array_equal(read_image(stack, Decoding([2])), RGB[..., [1, 1, 1]])


def test_an_overview_is_no_page(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", WIDE)
    assert np.array_equal(read_image(tiff(tmp_path, WIDE[::2, ::2], append=True, subfiletype=1)), RGB)


@pytest.mark.parametrize("planar", [False, True])
def test_many_bands_need_a_choice(tmp_path, planar):
    options = {"photometric": "minisblack", "planarconfig": "separate" if planar else "contig"}
    path = tiff(tmp_path, np.tile(WIDE, 5)[..., :13], planar, **options)
    with pytest.raises(InputError, match=r"(?s)13 bands.*data\.bands"):
        read_image(path)
    assert np.array_equal(read_image(path, Decoding([6, 5, 4])), RGB[..., ::-1])
    with pytest.raises(InputError, match="only 13 bands"):
        read_image(path, Decoding([14]))


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize("kind", ["unassalpha", "assocalpha"])
def test_a_fourth_band_is_alpha_only_if_something_is_opaque(tmp_path, scale, kind):
    def four(band, kind):
        return tiff(tmp_path, np.dstack([RGB, band]) * scale, photometric="rgb", extrasamples=[kind])

    assert np.array_equal(read_image(four(INFRARED, "unspecified")), RGB)
    with pytest.raises(InputError, match=r"(?s)fourth band.*alpha.*data\.bands"):
        read_image(four(INFRARED, kind))
    assert np.array_equal(read_image(four(INFRARED, kind), Decoding([1, 2, 3])), RGB)
    opaque = RGB[..., :1] > 99
    assert np.array_equal(read_image(four(opaque * np.uint8(255), kind)), np.where(opaque, RGB, 255))


def test_a_fourth_band_in_most_files_stops_the_run_and_in_few_is_a_notice(tmp_path, caplog):
    veiled, plain = save(tmp_path / "a.png", np.dstack([RGB, INFRARED])), save(tmp_path / "b.png", RGB)
    with pytest.raises(InputError, match=r"data\.bands"):
        check_images([veiled])
    assert check_images([veiled], Decoding([1, 2, 3])).tolist() == [[6, 10]] and not caplog.text
    check_images([veiled, plain])
    assert "a.png" in caplog.text


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("kind", ["grey.png", "colour.png", "grey.tif", "colour.tif"])
def test_a_narrow_scale_is_asked_for_and_then_serves_every_image(tmp_path, bits, kind):
    def write(name, pixels):
        values = narrowed(pixels if "colour" in kind else pixels[..., 0].copy(), bits)
        imagecodecs.imwrite(tmp_path / f"{name}-{kind}", values)
        return tmp_path / f"{name}-{kind}"

    bright = np.concatenate([RGB, np.full_like(RGB, 255)])
    paths = [write("dim", RGB // 4), write("bright", bright)]
    with pytest.raises(InputError, match=f"{bits}-bit.*white_level {2**bits - 1}"):
        check_images(paths)
    decoding, rows = Decoding(white_level=2**bits - 1), [0, 1, 2] if "colour" in kind else [0, 0, 0]
    check_images(paths, decoding)
    for path, pixels in zip(paths, (RGB // 4, bright), strict=True):
        assert np.array_equal(read_image(path, decoding), pixels[..., rows])


def test_a_dark_image_among_true_16_bit_ones_stays_dark(tmp_path, caplog):
    dark = RGB[..., 0] // 20
    paths = [save(tmp_path / "dark.png", dark * np.uint16(257)), save(tmp_path / "b.png", WIDE[..., 0])]
    check_images(paths)
    assert np.array_equal(np.asarray(read_image(paths[0]))[..., 0], dark) and not caplog.text


def test_floats_past_one_need_a_white_level(tmp_path):
    path = tiff(tmp_path, np.array([[[-5, np.nan, 2000], [10000, 12000, 0]]], np.float32), photometric="rgb")
    with pytest.raises(InputError, match=r"(?s)floats.*data\.white_level"):
        read_image(path)
    assert np.array_equal(read_image(path, Decoding(white_level=10000)), [[[0, 0, 51], [255, 255, 0]]])
    assert np.array_equal(read_image(save(tmp_path / "a.png", RGB), Decoding(white_level=10000)), RGB)


@pytest.mark.parametrize("dtype", ["int64", "uint32", "float64", ">i2"])
def test_a_tiff_mask_may_have_any_number_type(tmp_path, dtype):
    assert np.array_equal(stored_mask(tiff(tmp_path, RGB[..., 0].astype(dtype)))[0], RGB[..., 0])


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("block", [bytes(40), b"II*\0", b"MM\0*\xff\xff\xff\xff", b"not a directory"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_a_corrupt_exif_block_is_passed_over(tmp_path, suffix, block):
    path = save(tmp_path / f"a.{suffix}", RGB, exif=b"Exif\0\0" + block, dpi=(96, 96))
    assert np.array_equal(read_image(path), read_image(save(tmp_path / f"b.{suffix}", RGB)))
    assert image_facts(path)[:2] == (6, 10)


def test_large_metadata_is_passed_over_and_pillows_limit_stays(tmp_path):
    notes, limit = PngImagePlugin.PngInfo(), PngImagePlugin.MAX_TEXT_CHUNK
    notes.add_text("history", "x" * 2 * limit, zip=True)
    for options in ({"pnginfo": notes}, {"icc_profile": bytes(2 * limit)}):
        assert np.array_equal(read_image(save(tmp_path / "a.png", RGB, **options)), RGB)
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


def test_too_many_pixels_are_refused_as_that(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 20)
    for path in (save(tmp_path / "a.png", RGB), tiff(tmp_path, WIDE)):
        with pytest.raises(InputError, match=r"(?s)more than 40 pixels.*tiles"):
            read_image(path)


def test_a_valid_file_of_an_unsupported_kind_is_not_called_damaged(tmp_path):
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(narrowed(RGB, 12), bitspersample=12))
    with pytest.raises(InputError, match="not supported") as error:
        read_image(tmp_path / "a.jpg")
    assert "damaged" not in str(error.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("options", [{"bands": []}, {"bands": [0, 1, 2]}, {"white_level": 0}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(InputError, match=f"data.{next(iter(options))}"):
        Decoding(**options)


WITHOUT_CODECS = """
import sys; sys.modules["imagecodecs"] = None
from datamodules.images import read_image
for path in sys.argv[1:]:
    try: print(read_image(path).tobytes().hex())
    except ValueError as error: print(str(error).splitlines()[-1])
"""


@pytest.mark.slow
def test_without_the_extra_usual_lzw_files_read_the_same_and_others_name_it(tmp_path):
    four = np.dstack([RGB, INFRARED])
    usual = [
        (RGB, {"planar": True, "photometric": "rgb"}),
        (WIDE, {}),
        (WIDE[..., 0], {"byteorder": ">"}),
        (RGB[..., 0] / np.float32(255), {"predictor": True}),
        (four, {"photometric": "rgb", "extrasamples": ["unspecified"]}),
    ]
    rarer = [(WIDE, {"planar": True, "photometric": "rgb"}), (RGB / np.float32(255), {"photometric": "rgb"})]
    paths = [
        tiff(tmp_path, values, name=f"{number}.tif", compression="lzw", **options)
        for number, (values, options) in enumerate(usual + rarer)
    ]
    lines = subprocess.check_output([sys.executable, "-c", WITHOUT_CODECS, *paths], text=True).splitlines()
    assert lines[:5] == [read_image(path).tobytes().hex() for path in paths[:5]]
    assert ["horolab[codecs]" in line for line in lines[5:]] == [True, True]


@pytest.mark.parametrize("values", [RGB, WIDE, RGB / np.float32(255)], ids=lambda v: v.dtype.name)
@pytest.mark.parametrize("byteorder", "<>")
def test_zero_may_be_white(tmp_path, values, byteorder):
    path = tiff(tmp_path, values[..., 0], photometric="miniswhite", byteorder=byteorder)
    assert np.array_equal(np.asarray(read_image(path))[..., 0], 255 - RGB[..., 0])


def test_complex_numbers_are_refused_as_that(tmp_path):
    with pytest.raises(InputError, match="complex numbers"):
        read_image(tiff(tmp_path, RGB[..., 0].astype(np.complex64)))
