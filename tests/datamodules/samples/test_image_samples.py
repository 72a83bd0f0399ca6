from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.datasets import FashionMNIST

from datamodules.classification import ClassificationData
from datamodules.known_classes import CITYSCAPES_IDS
from datamodules.samples import fashion_mnist, scenes
from datamodules.segmentation import SegmentationData

DEBIAN_PACKAGE = Path("/usr/share/datasets/fashion-mnist")


def test_fashion_mnist_is_balanced_small_and_announced():
    data = ClassificationData(image_size=28)
    assert data.label_counts().tolist() == [1120] * 10
    assert np.bincount(data.source.val.labels).tolist() == [200] * 10
    assert data.classes == [name.lower().split("/")[0].replace(" ", "_") for name in FashionMNIST.classes]
    assert data.tree is not None and "DATA=/path" in data.sample_notice
    assert sum(path.stat().st_size for path in fashion_mnist.ARCHIVE.parent.iterdir()) <= 5_000_000


@pytest.mark.skipif(not DEBIAN_PACKAGE.is_dir(), reason="needs Debian's dataset-fashion-mnist")
@pytest.mark.parametrize("part", ["train", "t10k"])
def test_fashion_mnist_is_drawn_as_stated(part):
    for shipped, drawn in zip(
        fashion_mnist.load(part), fashion_mnist.draw(DEBIAN_PACKAGE, part), strict=True
    ):
        assert np.array_equal(shipped, drawn)


def test_a_scene_depends_on_its_seed_alone():
    first, again, other = (np.dstack(scenes.scene(seed)) for seed in "aab")
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_scenes_hold_every_class_and_say_what_they_are():
    data = SegmentationData(test_split="test")
    val = data.split("val")
    present = torch.cat([val[index]["target"].unique() for index in range(len(val))]).unique()
    assert present[1:].tolist() == list(range(19)) and data.label_counts().min() > 0
    assert "not Cityscapes" in data.sample_notice and "DATA=/path" in data.sample_notice


def test_colour_alone_does_not_tell_the_classes():
    def pixels(seeds):
        pictures, masks = zip(*(scenes.scene(str(seed)) for seed in seeds), strict=True)
        return (np.stack(pictures) // 16 @ [256, 16, 1]).ravel(), np.ravel(masks)

    votes = np.zeros((16**3, 34), int)
    np.add.at(votes, pixels(range(30)), 1)
    colours, truth = pixels(range(30, 45))
    guess = votes.argmax(1)[colours]
    ids = CITYSCAPES_IDS.values()
    ious = [((guess == k) & (truth == k)).sum() / ((guess == k) | (truth == k)).sum() for k in ids]
    assert np.mean(ious) < 0.3
