"""The table that review.html saves, as a sample to calibrate on and as photos to add."""

import shutil
from pathlib import Path

import pytest

from datamodules import ClassificationData
from datamodules.images.checked import unspent
from datamodules.inventory import Item
from heads import Hierarchy, InputError
from tests import layouts

ROWS = "a.png,cat,random\nval/b.png,dog,random\nc.png,fox,chosen\nd.png,(none of these),random\n"
HEADER = "file,label,drawn\n"


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layouts.class_folders(Path("photos"), ("cat", "dog"), 10, ("",))
    for n, name in enumerate(("a.png", "val/b.png", "c.png", "d.png", "e.png")):
        layouts.save(Path("new", name), layouts.picture(n, (8, 8), 99))
    Path("labels.csv").write_text(HEADER + ROWS)


def sample(**options):
    data = ClassificationData(
        **{"root": "new", "dataset": "checked", "labels": "labels.csv"} | options, final_share=1
    )
    return {item.file: item.label for item in data.found.items("train", "val")}


def added(data):
    return {item.file: (item.label, item.split) for item in data.inventory() if item.file.startswith("new/")}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: (
            "My checks\n\n" + text.replace(HEADER, HEADER.upper()).replace("random", "Random") + ",,\n"
        ),
        lambda text: "".join(
            f"{c}\t{a}\t{b}\tnote\n" for a, b, c in (r.split(",") for r in text.splitlines())
        ),
    ],
)
def test_the_sample_is_the_random_rows_however_the_table_is_saved(saved):
    Path("labels.csv").write_text(saved(HEADER + ROWS))
    assert sample() == {"a.png": "cat", "val/b.png": "dog", "d.png": "(none of these)"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "c.png,fox,chosen\n", "No row of .* is drawn at random"),
        (HEADER + ROWS + "gone.png,cat,random\n", "line 6: 'gone.png' is not in new"),
        (HEADER + ROWS + "e.png,,random\n", "line 6: expected a file, its label"),
        (HEADER + ROWS + "e.png,cat,maybe\n", "random or chosen"),
        (HEADER + ROWS + "a.png,dog,chosen\n", "both 'cat' and 'dog'"),
        ("file,class,drawn\n" + ROWS, "no column label"),
    ],
)
def test_a_table_that_would_bias_the_sample_is_refused(text, message):
    Path("labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        sample()


def test_as_a_dataset_of_its_own_it_has_every_row_with_a_label():
    Path("labels.csv").write_text(HEADER + ROWS + "e.png,cat,chosen\n")
    assert sample(dataset="folder") == {"a.png": "cat", "val/b.png": "dog", "c.png": "fox", "e.png": "cat"}


@pytest.mark.parametrize("options", [{}, {"holdout": 0.5}, {"group_by": r"\d"}, {"val_fraction": 0.8}])
def test_added_photos_are_trained_on_and_change_no_draw(options, caplog):
    plain, more = (
        ClassificationData(root="photos", add=add, **options) for add in (None, ["new", "labels.csv"])
    )
    assert more.classes == ["cat", "dog", "fox"] and "new classes: fox" in caplog.text
    assert more.listed("val") == plain.listed("val")
    expected = {"new/a.png": "cat", "new/val/b.png": "dog", "new/c.png": "fox"}
    assert added(more) == {file: (label, "train") for file, label in expected.items()}
    assert more.unaugmented("train")[len(more.images("train")) - 2]["target"] == 2


def test_an_added_photo_of_a_held_out_group_is_neither_trained_on_nor_scored():
    for n in range(10):
        layouts.save(Path(f"new/{n}.png"), layouts.picture(n, (8, 8), 77))
    Path("labels.csv").write_text(HEADER + "".join(f"{n}.png,cat,chosen\n" for n in range(10)))
    data = ClassificationData(root="photos", add=["new", "labels.csv"], group_by=r"\d")
    train, val = ({Path(name).stem for name in data.images(split).names()} for split in ("train", "val"))
    assert not train & val and data.split_sizes() == {"train": 24, "val": 4}


@pytest.mark.parametrize("add", ["new", "new/labels.csv", ["new", "labels.csv", "new"]])
def test_the_table_may_lie_among_its_photos_and_the_latest_label_wins(add):
    Path("new/labels.csv").write_text(
        HEADER + ROWS.replace("a.png,cat", "a.png,DOG").replace("c.png", "e.png")
    )
    shutil.copy("photos/cat/0.png", "new/e.png")
    data = ClassificationData(root="photos", add=add)
    assert added(data)["new/a.png"] == ("dog", "train") and "new/e.png" not in added(data)
    assert {item.file: item.label for item in data.inventory()}["cat/0.png"] == "fox"


def test_one_table_cannot_serve_two_folders_whose_files_share_their_names():
    shutil.copytree("new", "newer")
    with pytest.raises(InputError, match="Each needs its own table"):
        ClassificationData(root="photos", add=["new", "labels.csv", "newer", "labels.csv"])


def test_a_stretch_that_was_trained_on_goes_whole_with_its_none_of_these():
    labels = dict(
        enumerate("cat none cat none cat dog none cat dog".replace("none", "(none_of_these)").split())
    )
    drawn = [Item(str(n), label, "train", "", "") for n, label in labels.items()]
    assert unspent(drawn, set("13568")) == ["5", "6", "8"]  # Photo 7 was chosen, and trained on, earlier.
    assert unspent(drawn, set("012345678")) == list("012345678")


def test_the_folders_own_tree_takes_new_classes_and_groups():
    layouts.class_folders(Path("nested"), ("pet/cat", "pet/dog", "wild/wolf"), 5, ("",))
    Path("labels.csv").write_text(HEADER + ROWS + "e.png,pet,chosen\n")
    data = ClassificationData(root="nested", dataset="nested", add=["new", "labels.csv"])
    expected = Hierarchy.from_nested({"pet": ["cat", "dog"], "wild": ["wolf"], "fox": None}, data.classes)
    assert Hierarchy.from_dict(data.tree).distances().equal(expected.distances())
    assert list(data.coarse_labels.values()) == ["pet"] and added(data)["new/e.png"] == ("pet", "train")


def test_a_missing_place_is_named():
    with pytest.raises(InputError, match=r"label\.csv: cannot be read"):
        ClassificationData(root="photos", add=["new", "label.csv"])
