"""Splits, masks and horolab's own output never become classes or photos."""

import numpy as np
import pytest

from datamodules.images.sources import find_images
from datamodules.left_out import LeftOut
from datamodules.listing import OUTPUT_MARK
from heads import InputError
from tests.layouts import class_folders, photos, reading, save

PETS = ("cat", "dog")


def mask(path):
    save(path, np.tri(8, dtype=np.uint8) * 255)


@pytest.mark.parametrize(
    "splits",
    [
        ("pets_train/pets_train", "pets_test/pets_test"),
        ("Training Set", "Validation Set"),
        ("trainset", "testset"),
        ("train2019", "val2019"),
        ("TrainingData", "eval_images"),
        ("trn", "tst"),
        ("train/images", "valid/images"),
    ],
)
@pytest.mark.parametrize("need_labels", [True, False])
def test_split_folders_under_other_names(tmp_path, splits, need_labels):
    photos(class_folders(tmp_path, PETS, 1, splits), "to_predict/0.png")
    found = reading(find_images("folder", tmp_path, need_labels=need_labels))
    folders = dict(zip(("train", "val"), splits, strict=True))
    assert found == {split: {f"{at}/{pet}/0.png": pet for pet in PETS} for split, at in folders.items()}


@pytest.mark.parametrize(
    "classes",
    [
        ("freight_train", "test_tube", "valley"),
        ("mask", "no_mask", "with_mask"),
        ("predictions", "runs"),
        ("dev", "ops", "train"),
        ("toy_car", "toy_test", "toy_train"),
        ("figures", "inspect"),
    ],
)
def test_classes_may_have_such_names(tmp_path, classes):
    source = find_images("folder", class_folders(tmp_path, classes, 3, [""]))
    assert source.classes == list(classes) and len(source.train) == 3 * len(classes)


def test_splits_that_cannot_be_told_are_named_by_the_user(tmp_path, caplog):
    class_folders(tmp_path / "a", PETS, 1, ("learn", "check"))
    assert find_images("folder", tmp_path / "a").classes == ["check", "learn"]
    assert "--data.split_names" in caplog.text
    source = find_images("folder", tmp_path / "a", split_names={"train": "learn", "val": "check"})
    assert source.val.names() == ["check/cat/0.png", "check/dog/0.png"]
    with pytest.raises(InputError, match="calls the val split 'chek'"):
        find_images("folder", tmp_path / "a", split_names={"train": "learn", "val": "chek"})

    class_folders(tmp_path / "b", PETS, 1, ("train_a", "train_b", "test"))
    with pytest.raises(InputError, match=r"(?s)train_a, train_b could be the train split.*split_names"):
        find_images("folder", tmp_path / "b")
    assert (
        find_images("folder", tmp_path / "b", split_names={"train": "train_b"}).train.name(0)[:7] == "train_b"
    )


@pytest.mark.parametrize(
    ("photo", "masks"),
    [
        ("{c}/{c} ({n}).png", ["{c}/{c} ({n})_mask.png", "{c}/{c} ({n})_mask_1.png"]),
        ("{c}/{n}.jpg", ["{c}/{n}-Segmentation.png"]),
        ("{c}/img_{n}.jpg", ["{c}/mask_{n}.png"]),
        ("{c}/images/{n}.png", ["{c}/masks/{n}.png"]),
        ("{c}/{c}/{n}.png", ["{c}/{c} GT/{n}.png"]),
        ("{c}/{c}{n}.jpg", ["ground_truth/{c}{n}.png"]),
        ("labels-v2/{c}/{n}.jpg", ["labels-v2/{c}/{n}.gt.png"]),
    ],
)
@pytest.mark.parametrize("need_labels", [True, False])
def test_masks_are_left_out(tmp_path, photo, masks, need_labels):
    expected = {photo.format(c=pet, n=n): pet for pet in PETS for n in range(2)}
    for name in masks:
        for pet in PETS:
            for n in range(2):
                mask(tmp_path / name.format(c=pet, n=n))
    left_out = LeftOut()
    source = find_images("folder", photos(tmp_path, *expected), need_labels=need_labels, left_out=left_out)
    assert reading(source) == {"train": expected}
    assert len(left_out["Masks of other images are left out"]) == 4 * len(masks)


def test_a_photo_of_someone_in_a_mask_is_a_photo(tmp_path):
    files = [f"{name}/1{ending}.jpg" for name in ("ann", "bob") for ending in ("", "_mask")]
    assert find_images("folder", photos(tmp_path, *files)).train.names() == files


@pytest.mark.parametrize("wrapper", ["", "photos/"])
@pytest.mark.parametrize("need_labels", [True, False])
def test_runs_and_predictions_are_not_data(tmp_path, wrapper, need_labels):
    expected = {f"{wrapper}{pet}/{n}.png": pet for pet in PETS for n in range(2)}
    photos(
        tmp_path, *expected, "runs/a/pictures/disk.png", "predictions/b/legend.png", "predictions/b/c/0.png"
    )
    for name in ("runs/a/config.yaml", "runs/a/environment.json", "predictions/b/legend.csv"):
        (tmp_path / name).touch()
    assert reading(find_images("folder", tmp_path, need_labels=need_labels)) == {"train": expected}


def test_a_dev_folder_validates_unless_the_user_denies_it(tmp_path, caplog):
    class_folders(tmp_path, PETS, 2, ("train", "dev"))
    assert find_images("folder", tmp_path).val.name(0) == "dev/cat/0.png"
    assert find_images("folder", tmp_path, split_names={"val": None}).val is None
    assert "To validate" not in caplog.text


def test_a_folder_with_the_training_classes_waits_to_be_named(tmp_path, caplog):
    class_folders(tmp_path, PETS, 2, ("train", "check"))
    assert find_images("folder", tmp_path).val is None and "'{val: check}'" in caplog.text


def test_drawn_figures_and_contact_sheets_are_not_classes(tmp_path):
    photos(class_folders(tmp_path, PETS, 2, [""]), "figures/disk.png", "figures/tree.png", "inspect/a.png")
    (tmp_path / "inspect" / OUTPUT_MARK).touch()
    assert find_images("folder", tmp_path).classes == list(PETS)


def test_a_readme_may_lie_beside_the_folder_that_holds_everything(tmp_path):
    class_folders(tmp_path / "pets", PETS, 2)
    (tmp_path / "README.txt").touch()
    assert find_images("folder", tmp_path).val.name(0) == "pets/val/cat/0.png"


def test_the_deepest_folders_are_no_classes_if_they_are_splits_or_all_alike(tmp_path):
    photos(
        tmp_path / "a",
        *(f"pets/{pet}/images/{n}.png" for pet in PETS for n in range(2)),
        "wild/fox/images/0.png",
    )
    assert find_images("nested", tmp_path / "a").classes == [*PETS, "fox"]
    photos(tmp_path / "b", *(f"{pet}/{split}/0.png" for pet in PETS for split in ("train", "val")))
    with pytest.raises(InputError, match="are splits"):
        find_images("nested", tmp_path / "b")
