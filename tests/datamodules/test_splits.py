import pytest

from datamodules import ClassificationData
from datamodules.splits import find_splits, split_of
from heads import InputError
from tests.layouts import class_folders

PETS = ("cat", "dog")


def test_folders_and_lists_are_found_by_the_same_rules(tmp_path):
    for name in ("Train", "val", "fold0"):
        (tmp_path / name).mkdir()
    for name in ("train_list.txt", "dev_list.TXT", "classes.txt", "mine.txt"):
        (tmp_path / name).touch()

    def found(*arguments):
        return {split: path.name for split, path in find_splits(tmp_path, *arguments).items()}

    assert found() == {"train": "Train", "val": "val"}
    assert found({"val": None, "test": "fold0"}) == {"train": "Train", "test": "fold0"}
    assert found({}, ".txt") == {"train": "train_list.txt", "val": "dev_list.TXT"}
    assert found({"train": "mine.txt", "val": None}, ".txt") == {"train": "mine.txt"}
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
