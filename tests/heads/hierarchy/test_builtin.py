import pytest
import torch
from cityscapesscripts.helpers.labels import labels

from heads._support.errors import InputError
from heads.hierarchy import Hierarchy

SIZES = {
    "camvid": 11,
    "cifar10": 10,
    "cifar100": 100,
    "cityscapes": 19,
    "cub200": 200,
    "fashion_mnist": 10,
    "nuscenes": 16,
    "semantickitti": 19,
}


def test_each_loads_whole_and_in_silence(caplog):
    assert {name: len(Hierarchy.load(name).classes) for name in Hierarchy.builtin()} == SIZES
    assert Hierarchy.builtin() == sorted(SIZES)
    assert not caplog.messages


def test_an_unknown_name_gets_the_choices():
    with pytest.raises(InputError, match=r"(?s)'cityscape'.*Did you mean 'cityscapes'.*nuscenes"):
        Hierarchy.load("cityscape")


def test_a_wrong_path_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv.*no such file"):
        Hierarchy.load(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is a folder"):
        Hierarchy.load(tmp_path)


def test_cityscapes_is_the_official_one():
    official = sorted(
        (label for label in labels if 0 <= label.trainId < 255), key=lambda label: label.trainId
    )
    tree = Hierarchy.load("cityscapes")
    assert tree.classes == [label.name for label in official]
    assert [tree.names[node] for node in tree.levels()[0]] == [label.category for label in official]


def test_nuscenes_has_five_branches_and_every_class_at_depth_three():
    tree = Hierarchy.load("nuscenes")
    assert {len(tree.path(leaf)) for leaf in range(16)} == {4}
    assert len(tree.levels()[0].unique()) == 5


def test_cub200_has_the_datasets_names_and_the_published_distances(real_data):
    classes = (real_data / "trees/cub200-classes.txt").read_text().split()[1::2]
    tree = Hierarchy.load("cub200")
    assert tree.classes == classes
    assert torch.equal(tree.distances(), Hierarchy.load(real_data / "trees/cub200-levels.csv").distances())
    with pytest.raises(InputError, match=r"(?s)Violetear'.*'Green_Violet_ear'.*Artic_Tern'.*'Arctic_Tern'"):
        Hierarchy.load(real_data / "trees/cub200-levels.csv", classes)


def test_label_orders_of_real_datasets(real_data):
    classes = sorted(folder.name for folder in (real_data / "cifar100/train").iterdir())
    assert Hierarchy.load("cifar100").classes == classes
    assert len(Hierarchy.load(real_data / "trees/cifar100-edges.csv", classes).levels()) == 7
    assert Hierarchy.load("camvid").classes == (real_data / "camvid/classes.txt").read_text().split()
