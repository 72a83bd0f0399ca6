import hashlib
import os
from collections import Counter

import pytest

from datamodules import ClassificationData, PretrainingData
from datamodules.inventory import file_digests
from heads import InputError
from tests.layouts import class_folders, photos

PETS = ("cat", "dog")


def by_split(data):
    return Counter(item.split for item in data.inventory())


def test_every_file_is_listed_with_its_label_contents_and_drawn_split(tmp_path):
    data = ClassificationData(root=class_folders(tmp_path, PETS, 40, [""]))
    items = list(data.inventory())
    for split in ("train", "val"):
        assert [item.file for item in items if item.split == split] == data.split(split).images.names()
    for item in items:
        contents = (tmp_path / item.file).read_bytes()
        assert item.digest.ljust(32, "0") == hashlib.sha256(contents).hexdigest()[:32]
        assert (item.label, item.size, item.group) == (item.file[:3], len(contents), "")


def test_a_holdout_leaves_the_validation_split_unused(tmp_path):
    photos(class_folders(tmp_path, PETS, 4), "unlabelled/0.png")
    assert by_split(ClassificationData(root=tmp_path, holdout=0.25)) == {"train": 6, "val": 2, "unused": 8}
    assert by_split(PretrainingData(root=tmp_path)) == {"train": 8, "val": 8, "unlabelled": 1}


def test_groups_are_listed(tmp_path):
    photos(tmp_path, *(f"{pet}/{owner}_{n}.png" for pet in PETS for owner in "abcde" for n in range(2)))
    items = list(ClassificationData(root=tmp_path, group_by="^[^_]+").inventory())
    assert all(item.group == item.file[4] for item in items)
    assert len({(item.group, item.split) for item in items}) == 5


def test_a_file_that_is_replaced_with_the_same_size_and_date_is_read_again(tmp_path):
    file, other = tmp_path / "a", tmp_path / "b"
    file.write_bytes(b"one")
    before = file_digests([file])
    other.write_bytes(b"two")
    os.utime(other, ns=(file.stat().st_atime_ns, file.stat().st_mtime_ns))
    other.replace(file)
    assert file_digests([file]) != before
    with pytest.raises(InputError, match="Cannot read"):
        file_digests([other])
