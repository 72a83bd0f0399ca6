import logging

import pytest
import torch

from datamodules import ClassificationData, DataModule
from tests.layouts import class_folders, photos


class Own(DataModule):
    classes = ("even", "odd\n")

    def split(self, name):
        return [{"target": torch.tensor(n % 2), "index": n} for n in range({"train": 1201, "val": 3}[name])]


def test_the_summary_names_the_layout_splits_classes_tree_and_leftovers(tmp_path):
    photos(class_folders(tmp_path, ("pets/cat", "pets/dog", "car"), splits=[""]), "cover.png")
    data = ClassificationData("nested", 32, root=tmp_path)
    other = ClassificationData(root=class_folders(tmp_path / "other"))
    assert data.summary() == [
        f"Data: {tmp_path}, read as class folders inside group folders, at 32×32 pixels.",
        "Splits: 12 train, 3 val. Validation uses a random fifth of each class.",
        "Classes: 3 (car, cat, dog), in a tree of depth 2.",
        "Left out: cover.png. `horolab inspect` lists each, with the reason.",
    ]
    assert other.summary()[1:] == [
        "Splits: 15 train, 15 val. Validation uses the folder val/.",
        "Classes: 3 (car, cat, dog), with no tree.",
        "Left out: nothing.",
    ]
    assert data.validation_is_random and not other.validation_is_random


def test_left_out_files_are_known_while_logging_is_off(tmp_path):
    logging.disable(logging.WARNING)
    try:
        data = ClassificationData(root=photos(class_folders(tmp_path), "cover.png"))
    finally:
        logging.disable(logging.NOTSET)
    assert list(data.left_out.values()) == [["cover.png"]]


def test_a_user_s_own_datamodule_needs_only_its_classes_and_splits():
    data = Own()
    assert data.summary()[1].startswith("Splits: 1,201 train, 3 val.") and r"'odd\n'" in data.summary()[2]
    assert [data.class_counts(split).tolist() for split in ("train", "val")] == [[601, 600], [2, 1]]


@pytest.mark.parametrize(("size", "side"), [((20, 20), 112), ((300, 144), 140), ((260, 300), 224)])
def test_the_image_size_can_follow_the_images(tmp_path, size, side):
    data = ClassificationData(image_size="auto", root=class_folders(tmp_path, per_class=1, size=size))
    assert data.preprocessing["image_size"] == side == data.unaugmented("train")[0]["image"].shape[-1]
