import random

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.stats import ks_2samp
from torch.utils.data import default_collate
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2 import functional as tv

from datamodules.views import Views, blur, random_box, shift_hue
from heads import InputError


def noise(*shape):
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def test_colour_changes_match_torchvision():
    views = Views(size=16, focal_size=8, focal=3, blur_chance=0.0)
    torch.manual_seed(0)
    photo = Image.fromarray(noise(30, 40, 3).numpy())
    batch = default_collate([views.crop(photo) for _ in range(12)])
    finished = views.augment(batch)

    assert finished["large"].shape == (12, 2, 3, 16, 16)
    assert finished["focal"].shape == (12, 3, 3, 8, 8)
    for kind, ours in finished.items():
        rows = zip(*(t.flatten(0, 1) for t in (batch[kind], batch[f"{kind}_choices"], ours)), strict=True)
        for crop, choices, view in rows:
            flip, brightness, contrast, saturation, hue, grey, _ = choices.tolist()
            image = tv.horizontal_flip(crop / 255) if flip else crop / 255
            image = tv.adjust_contrast(tv.adjust_brightness(image, 1 + brightness), 1 + contrast)
            image = tv.adjust_hue(tv.adjust_saturation(image, 1 + saturation), hue)
            image = tv.rgb_to_grayscale(image, 3) if grey else image
            torch.testing.assert_close(view, 255 * image, atol=0.1, rtol=0)


@pytest.mark.parametrize("turns", [-0.5, -0.1, 0.0, 0.07, 0.5])
def test_hue_on_greys_and_ties(turns):
    corners = torch.cartesian_prod(*[torch.tensor([0.0, 100.0, 255.0])] * 3).T.reshape(1, 3, 3, 9)
    expected = 255 * tv.adjust_hue(corners / 255, turns)
    torch.testing.assert_close(
        shift_hue(corners, torch.full((1, 1, 1, 1), turns)), expected, atol=0.01, rtol=0
    )


def test_each_image_gets_its_own_blur():
    images, sigmas = noise(3, 3, 20, 24).float(), [0.0, 0.7, 2.0]
    for image, ours, sigma in zip(images, blur(images, torch.tensor(sigmas), 6), sigmas, strict=True):
        expected = gaussian_filter(image.numpy(), sigma, mode="nearest", radius=6, axes=(1, 2))
        np.testing.assert_allclose(ours, expected, atol=1e-3)


@pytest.mark.parametrize("size", [(375, 500), (40, 400)])
def test_boxes_follow_torchvisions_distribution(size):
    rng = random.Random(0)
    torch.manual_seed(0)
    boxes = [random_box(rng, *size, (0.3, 1.0)) for _ in range(600)]
    ours = np.array([(y.start, x.start, y.stop - y.start, x.stop - x.start) for y, x in boxes])
    image = torch.empty(3, *size)
    theirs = np.array([RandomResizedCrop.get_params(image, [0.3, 1.0], [3 / 4, 4 / 3]) for _ in range(600)])
    assert (ours[:, :2] + ours[:, 2:] <= size).all()
    assert ks_2samp(ours, theirs, method="asymp").pvalue.min() > 0.01


def test_choices_occur_at_msns_rates():
    torch.manual_seed(0)
    choices = Views(size=2, focal_size=2, focal=2000).crop(Image.new("RGB", (4, 4)))["focal_choices"]
    rates = (choices != 0).float().mean(0)
    torch.testing.assert_close(rates, torch.tensor([0.5, 0.8, 0.8, 0.8, 0.8, 0.2, 0.5]), atol=0.04, rtol=0)
    torch.testing.assert_close(
        choices[:, 1:5].amin(0), -torch.tensor([0.4, 0.4, 0.4, 0.1]), atol=0.01, rtol=0
    )


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("focal_area", (0.5, 0.1)),
        ("anchors", 0),
        ("focal", -1),
        ("grey_chance", 20),
        ("jitter", (0.4, -0.4, 0.4, 0.1)),
        ("blur_sigma", (2.0, 0.1)),
    ],
)
def test_an_impossible_option_is_refused(option, value):
    with pytest.raises(InputError, match=f"views.{option} is"):
        Views(**{option: value})
