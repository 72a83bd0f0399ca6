import shutil
import unicodedata
from hashlib import sha256

import numpy as np
import pytest
from torchvision.datasets import ImageFolder

from datamodules.images import checks, open_images
from heads._support.errors import InputError
from tests import layouts
from tests.layouts import class_folders, photos


def names(images):
    return [images.name(index) for index in range(len(images))]


@pytest.mark.parametrize(
    "splits", [("train", "val"), ("Train", "VALID"), ("training", "Validation"), ("train", "test")]
)
def test_given_splits_are_read_as_torchvision_reads_them(tmp_path, splits):
    source = open_images("folder", class_folders(tmp_path, splits=splits))
    for images, split in zip((source.train, source.val), splits, strict=True):
        expected = ImageFolder(tmp_path / split)
        assert source.classes == expected.classes
        assert images.labels.dtype == np.int64 and images.labels.tolist() == expected.targets
        assert [str(tmp_path / name) for name in names(images)] == [path for path, _ in expected.samples]
        assert np.array_equal(images.image(7), expected[7][0])
    assert source.pretrain is source.train and source.hierarchy is None and source.notice is None


def test_the_made_split_is_stratified_seeded_and_complete(tmp_path):
    files = [
        f"{name}/{n}.png" for name, count in {"a": 20, "b": 10, "c": 2, "d": 1}.items() for n in range(count)
    ]
    source = open_images("folder", photos(tmp_path, *files))
    assert np.bincount(source.val.labels, minlength=4).tolist() == [4, 2, 1, 0]
    assert sorted(names(source.train) + names(source.val)) == sorted(files)
    assert [source.classes[label] for label in source.val.labels] == [name[0] for name in names(source.val)]
    assert names(open_images("folder", tmp_path).val) == names(source.val)
    assert names(open_images("folder", tmp_path, split_seed=1).val) != names(source.val)
    assert names(open_images("folder", tmp_path, need_labels=False).pretrain) == names(source.train)
    assert set(names(open_images("folder", photos(tmp_path, "b/new.png")).val)[:4]) == set(
        names(source.val)[:4]
    )


def test_the_made_split_ranks_each_class_by_a_hash_of_the_name_below_train(tmp_path):
    files = [f"{name}/{n}.png" for name in "ab" for n in range(5)]
    source = open_images("folder", photos(tmp_path, *(f"train/{file}" for file in files)), split_seed=7)
    first = [
        min(part, key=lambda file: sha256(f"7/{file}".encode()).digest()) for part in (files[:5], files[5:])
    ]
    assert names(source.val) == [f"train/{file}" for file in first]


def test_a_validation_split_may_lack_a_class_but_not_add_one(tmp_path):
    shutil.rmtree(class_folders(tmp_path) / "val" / "cat")
    assert set(open_images("folder", tmp_path).val.labels) == {0, 2}
    with pytest.raises(InputError, match="no training images: Cat"):
        open_images("folder", photos(tmp_path, "val/Cat/0.png"))


def test_a_class_may_be_called_train(tmp_path):
    source = open_images("folder", class_folders(tmp_path, ("bus", "train"), splits=("",)))
    assert source.classes == ["bus", "train"]


def test_litter_wrappers_and_empty_folders_change_nothing(tmp_path, caplog):
    accented = unicodedata.normalize("NFD", "café")
    top = class_folders(tmp_path / "archive", (accented, "tea"))
    photos(tmp_path, "__MACOSX/a.png", "archive/train/.ipynb_checkpoints/a.png", "archive/train/cover.png")
    (top / "train" / "tea" / "._0.png").write_text("resource fork")
    (top / "train" / "juice").mkdir()
    source = open_images("folder", tmp_path)
    assert source.classes == ["café", "tea"] and len(source.train) == len(source.val) == 10
    assert "juice" in caplog.text and "cover.png" in caplog.text


def test_test_is_kept_apart_from_validation(tmp_path):
    both = open_images("folder", class_folders(tmp_path / "both", splits=("train", "val", "test")))
    assert both.val.name(0).startswith("val/") and both.test.name(0).startswith("test/")
    contest = photos(class_folders(tmp_path / "contest", splits=("train",)), "test/1.png")
    source = open_images("folder", contest)
    assert len(source.val) == 3 and names(source.test) == ["test/1.png"] and source.test.labels is None


@pytest.mark.parametrize(
    ("files", "trained", "cause"),
    [
        (["a.png", "b.png"], ["a.png", "b.png"], "in no class folders"),
        (["a.png", "cat/b.png"], ["a.png", "cat/b.png"], "only one class"),
        (["x/a.png", "y/b.png"], ["x/a.png", "y/b.png"], "none to validate on"),
        (["train/a.png", "val/b.png"], ["train/a.png"], "in no class folders"),
        (
            ["train/x/a.png", "train/y/b.png", "val/c.png"],
            ["train/x/a.png", "train/y/b.png"],
            "val are in no class",
        ),
        (["x/a.png", "y/a.png", "test/b.png"], ["x/a.png", "y/a.png"], "no train/"),
    ],
)
def test_folders_without_usable_labels_serve_only_pretraining(tmp_path, files, trained, cause):
    source = open_images("folder", photos(tmp_path, *files), need_labels=False)
    assert names(source.pretrain) == trained
    assert source.classes == [] and source.val is None and source.train.labels is None
    with pytest.raises(InputError, match=cause):
        open_images("folder", tmp_path)


def test_pretraining_adds_the_images_that_have_no_class(tmp_path):
    photos(class_folders(tmp_path), "train/loose.png", "unlabeled/more.png")
    source = open_images("folder", tmp_path, need_labels=False)
    assert names(source.pretrain) == [*names(source.train), "train/loose.png", "unlabeled/more.png"]
    assert source.pretrain.image(16).size == (8, 8)


def test_damage_is_found_at_the_start_and_a_clean_check_is_remembered(tmp_path, monkeypatch):
    open_images("folder", class_folders(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(checks, "image_facts", lambda path, decoding: pytest.fail("read again"))
        open_images("folder", tmp_path)
    for name in ("train/cat/1.png", "val/dog/2.png"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:200])
    with pytest.raises(InputError, match=r"(?s)train/cat/1\.png.*val/dog/2\.png"):
        open_images("folder", tmp_path)


@pytest.mark.parametrize(
    ("dataset", "write", "advice"),
    [
        ("folder", layouts.cifar10, "looks like CIFAR-10: use DATASET=cifar10"),
        ("folder", layouts.cityscapes, "make cityscapes"),
        ("folder", layouts.mask_folder, "make segment"),
        ("folder", lambda root: layouts.mask_folder(root / "inner"), "inner looks like"),
        ("folder", lambda root: (root / "photos.zip").touch(), "Unpack photos.zip"),
        ("folder", lambda root: None, "holds nothing"),
        ("cifar100", layouts.cifar10, "DATASET=cifar10"),
        ("cifar100", class_folders, "DATASET=folder"),
        ("imagenet", layouts.stl10, "DATASET=stl10"),
        ("stl10", lambda root: layouts.cub200(root, classes=1), "DATASET=cub200"),
    ],
)
def test_another_layout_is_named_with_the_choices(tmp_path, dataset, write, advice):
    write(tmp_path)
    with pytest.raises(InputError, match=advice) as error:
        open_images(dataset, tmp_path)
    assert "folder, nested, cifar10, cifar100, stl10, cub200, imagenet" in str(error.value)
    assert len(str(error.value).splitlines()) <= 4


@pytest.mark.parametrize("others", [["train/a.png", "train/b.png"], ["a.png"], []])
def test_the_unlabelled_folder_is_no_class(tmp_path, others):
    files = [*others, "unlabelled/c.png", "unlabelled/d.png"]
    source = open_images("folder", photos(tmp_path, *files), need_labels=False)
    assert source.classes == [] and source.val is None and names(source.pretrain) == files


def test_the_unlabelled_folder_is_no_class_beside_classes(tmp_path, caplog):
    photos(class_folders(tmp_path, ("bus", "train"), splits=("",)), "unlabeled/a.png")
    assert open_images("folder", tmp_path).classes == ["bus", "train"]
    assert "unlabeled is not a class" in caplog.text
    assert names(open_images("folder", tmp_path, need_labels=False).pretrain)[-1] == "unlabeled/a.png"


@pytest.mark.parametrize("splits", [("train", "val"), ("train",)])
def test_a_test_split_with_none_of_the_classes_is_unlabelled(tmp_path, splits, caplog):
    source = open_images("folder", photos(class_folders(tmp_path, splits=splits), "test/unknown/1.png"))
    assert names(source.test) == ["test/unknown/1.png"] and source.test.labels is None
    assert source.val.name(0).startswith(splits[-1]) and "read as unlabelled" in caplog.text
    with pytest.raises(InputError, match="no training images: unknown"):
        open_images("folder", photos(tmp_path, "test/cat/1.png"))
