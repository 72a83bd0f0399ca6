import pytest

from heads._support.errors import InputError
from heads.hierarchy import Hierarchy


@pytest.mark.parametrize(
    ("leaf", "name"),
    [
        ("traffic light", "Traffic_Light"),
        ("other-vehicle", "other vehicle"),
        ("Black_footed_Albatross", "001.Black_footed_Albatross"),
        ("017.Cardinal", "cardinal"),
        ("Cardinal", "00017_cardinal"),
        ("caf\u00e9", "Cafe\u0301"),
        ("7", "007"),
        ("017.Cardinal", "17_cardinal"),
        ("017.Cardinal", "001.Cardinal"),
    ],
)
def test_a_class_keeps_its_own_spelling(leaf, name):
    tree = Hierarchy.from_nested({"a": [leaf, "x"], "b": ["y"]}, ["y", name, "x"])
    assert tree.classes == ["y", name, "x"]
    assert tree.distances()[1].tolist() == [4, 0, 2]


@pytest.mark.parametrize("pair", [("2_wheeler", "4_wheeler"), ("A", "a"), ("1.5", "2.5"), ("-", "_")])
def test_names_that_differ_only_in_what_is_ignored_keep_their_own_leaves(pair):
    tree = Hierarchy.from_nested({"first": [pair[0]], "second": [pair[1]]}, pair[::-1])
    assert [tree.names[parent] for parent in tree.parents[:2]] == ["second", "first"]


@pytest.mark.parametrize(
    ("leaves", "classes"),
    [
        (["20_limit", "50_limit"], ["20_limit", "30_limit"]),
        (["cat", "dog"], ["1.cat", "2.cat"]),
        (["a", "b"], ["0", "1"]),
        (["4_wheeler", "truck"], ["2_wheeler", "truck"]),
    ],
)
def test_no_match_is_guessed(leaves, classes):
    with pytest.raises(InputError, match="lacks"):
        Hierarchy.from_nested(leaves, classes)


def test_a_missing_class_gets_the_file_and_the_nearest_leaf(load):
    with pytest.raises(InputError, match=r"(?s)tree\.yaml.*1 of.*3.*'141.Artic_Tern'.*'Arctic_Tern'"):
        load(
            "gulls: [Arctic_Tern, Attic_Tern, Ivory_Gull]",
            ".yaml",
            ["141.Artic_Tern", "Attic_Tern", "Ivory_Gull"],
        )


def test_many_missing_classes_are_counted():
    with pytest.raises(InputError, match="and 92 more"):
        Hierarchy.from_nested(["a", "b"], [f"n{i}" for i in range(100)])


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["cat", "cat"], "2 classes named 'cat'"),
        ([], "empty"),
        ("cat", "list"),
    ],
)
def test_unusable_classes(classes, message):
    with pytest.raises(InputError, match=message):
        Hierarchy.from_nested({"animal": ["cat", "dog"]}, classes)


def test_leaves_that_the_data_lacks_are_dropped_in_one_line(caplog):
    nested = {"animal": {"pet": ["cat", "dog"], "wild": ["wolf"]}, "vehicle": ["car"]}
    tree = Hierarchy.from_nested(nested, ["car", "cat"])
    assert tree.names == ["car", "cat", "root", "vehicle", "animal", "pet"]
    assert tree.distances()[0, 1] == 5
    assert caplog.messages == ["Hierarchy: dropped 2 of 4 leaves, which the data lacks: 'dog', 'wolf'."]


def test_a_label_above_other_labels_is_coarse(tmp_path):
    (file := tmp_path / "tree.csv").write_text("pet,cat\npet,dog\nsky,sky\nsky,cloud\nroad,car\nroad,bus")
    labels = ["Pet", "cat", "sky", "cloud", "road"]
    tree, nodes = Hierarchy.load_labels(file, labels)
    assert tree == Hierarchy.from_nested([{"pet": ["cat"]}, {"sky": ["sky", "cloud"]}, "road"])
    assert nodes == [tree.parents[0], 0, 1, 2, 3]
    leaves = [{"pet": ["Pet", "cat"]}, {"sky": ["sky", "cloud"]}, "road"]
    assert Hierarchy.load(file, labels) == Hierarchy.from_nested(leaves)


def test_a_label_that_names_two_groups_is_refused():
    with pytest.raises(InputError, match=r"duplicate class 'other'.*'a'.*'b'"):
        Hierarchy.from_nested({"a": {"other": ["x"]}, "b": {"other": ["y"]}}, ["x", "other"])
