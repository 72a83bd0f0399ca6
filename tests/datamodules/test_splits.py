import pytest

from datamodules import ClassificationData
from datamodules.splits import match_splits, split_of
from heads import InputError
from tests.layouts import class_folders

PETS = ("cat", "dog")


@pytest.mark.parametrize(
    ("names", "own", "expected"),
    [
        (("Train", "val", "fold0"), {}, {"train": "Train", "val": "val"}),
        (("Train", "val", "fold0"), {"val": None, "test": "fold0"}, {"train": "Train", "test": "fold0"}),
        (("train", "val", "test"), {"val": "test"}, {"train": "train", "val": "test"}),
        (("train_list", "dev_list", "classes"), {}, {"train": "train_list", "val": "dev_list"}),
        (("train", "dev", "eval"), {"val": None}, {"train": "train"}),
    ],
)
def test_names_side_by_side_are_matched_to_splits(tmp_path, names, own, expected):
    assert match_splits(tmp_path, dict.fromkeys(names, ()), own) == expected


def test_null_is_no_name():
    assert split_of("None", {"val": None}) is None and split_of("val", {"val": None}) is None


@pytest.mark.parametrize("train", ["train", ""])
@pytest.mark.parametrize("val", ["val", "dev"])
def test_a_split_that_is_named_null_is_left_out_and_drawn(tmp_path, train, val):
    data = ClassificationData(root=class_folders(tmp_path, PETS, 5, (train, val)), split_names={"val": None})
    assert data.classes == list(PETS) and data.split_sizes() == {"train": 8, "val": 2}
    assert [name[:4] for names in data.left_out.values() for name in names] == [f"{val}/"] * 10


@pytest.mark.parametrize(("names", "cause"), [({"train": None}, "no train split"), ({"vall": "a"}, "'val'")])
def test_wrong_names_are_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        ClassificationData(root=class_folders(tmp_path, PETS, 2), split_names=names)
