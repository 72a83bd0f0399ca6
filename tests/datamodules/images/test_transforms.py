import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import functional as reference

from datamodules.images import class_colours, evaluation_transform
from datamodules.images.masks import LabelTable
from datamodules.images.masks.crops import RandomCrop
from datamodules.images.transforms import training_transform
from heads import IGNORE_INDEX
from tests.layouts import picture

sides = st.integers(1, 70)
seeded = settings(max_examples=60, deadline=None, derandomize=True)


@seeded
@given(sides, sides, st.integers(1, 40), st.sampled_from([1.0, 0.875, 0.6]))
def test_evaluation_is_torchvisions_resize_and_centre_crop(height, width, size, fraction):
    image = Image.fromarray(picture(0, (height, width)))
    resized = reference.resize(image, round(size / fraction), reference.InterpolationMode.BICUBIC)
    expected = reference.pil_to_tensor(reference.center_crop(resized, size))
    result = evaluation_transform({"image_size": size, "crop_fraction": fraction})(image)
    assert result.dtype == torch.uint8 and result.shape == expected.shape
    assert (result.int() - expected.int()).abs().max() <= 2


@pytest.mark.parametrize(
    ("preprocessing", "shape"),
    [
        ({}, (30, 40)),
        ({"max_size": None}, (30, 40)),
        ({"max_size": 99}, (30, 40)),
        ({"max_size": 20}, (15, 20)),
    ],
)
def test_whole_images_only_ever_shrink(preprocessing, shape):
    assert evaluation_transform(preprocessing)(Image.new("RGB", (40, 30))).shape == (3, *shape)


@pytest.mark.parametrize(("augmentation", "padding"), [("flip", 0), ("pad_crop", 4)])
def test_shifts_and_flips_are_all_drawn_and_nothing_else(augmentation, padding):
    pixels = picture(0, (8, 8))
    padded = np.pad(pixels.transpose(2, 0, 1), ((0, 0), (padding, padding), (padding, padding)))
    shifts = range(2 * padding + 1)
    possible = {
        padded[:, y : y + 8, x : x + 8][..., ::way].tobytes()
        for y in shifts
        for x in shifts
        for way in (1, -1)
    }
    transform = training_transform(augmentation, {"image_size": 8, "crop_fraction": 1.0})
    torch.manual_seed(0)
    assert {transform(Image.fromarray(pixels)).numpy().tobytes() for _ in range(2000)} == possible


@pytest.mark.parametrize("augmentation", ["pad_crop", "resized_crop"])
def test_torchs_seed_decides_the_augmentation(augmentation):
    transform = training_transform(augmentation, {"image_size": 16, "crop_fraction": 1.0})

    def draw(seed):
        torch.manual_seed(seed)
        return transform(Image.fromarray(picture(0, (30, 50))))

    assert draw(0).shape == (3, 16, 16)
    assert torch.equal(draw(0), draw(0)) and not torch.equal(draw(0), draw(1))


@seeded
@given(sides, sides, st.tuples(sides, sides), st.floats(0.5, 2.5), st.integers(0, 999))
def test_a_crops_labels_stay_on_their_pixels(height, width, size, scale, seed):
    """Red and green are ramps across and down, and the label says which column and row a pixel came from."""
    rows, columns = np.mgrid[:height, :width]
    image = Image.fromarray(np.dstack([3 * columns, 3 * rows, np.full_like(rows, 255)]).astype(np.uint8))
    mask = Image.fromarray((rows * 100 + columns).astype(np.uint16))
    table = LabelTable([str(value) for value in range(7000)], range(7000), [], "")
    torch.manual_seed(seed)
    crop, target = RandomCrop(size, (scale, scale), 0)(image, mask, table)
    assert crop.shape == (3, *size) and target.shape == size and target.dtype == torch.int64
    inside = target != IGNORE_INDEX
    assert torch.equal(inside, crop[2] == 255)
    kept = [
        min(max(round(side * scale), 1), limit) for side, limit in zip((height, width), size, strict=True)
    ]
    assert inside.sum() == kept[0] * kept[1]
    assert (crop[0][inside] / 3 - target[inside] % 100).abs().max() <= 1
    assert (crop[1][inside] / 3 - target[inside] // 100).abs().max() <= 1


def test_jitter_changes_brightness_within_its_strength():
    table = LabelTable(["a", "b"], [0, 1], [], "")
    image, mask = Image.new("RGB", (4, 4), (100, 100, 100)), Image.new("L", (4, 4))
    torch.manual_seed(0)
    levels = [RandomCrop((4, 4), (1, 1), 0.4)(image, mask, table)[0][0, 0, 0].item() for _ in range(200)]
    assert 58 <= min(levels) < 66 and 134 < max(levels) <= 141


@pytest.mark.parametrize("count", [0, 20, 400])
def test_class_colours_are_distinct(count):
    colours = class_colours([*map(str, range(count)), "road", "sky"])
    assert colours.dtype == np.uint8 and colours[-2].tolist() == [128, 64, 128]
    assert len(np.unique(colours, axis=0)) == count + 2
