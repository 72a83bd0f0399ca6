import re

import numpy as np
import pytest
from PIL import Image

from experiments.main import main
from tests import layouts


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def inspect(capsys, *arguments):
    assert main(["inspect", *map(str, arguments)]) == 0
    text = capsys.readouterr().out
    with Image.open(text.rpartition(" is in ")[2].strip()) as sheet:
        return text, np.asarray(sheet)


def area(sheet, colour):
    return (np.abs(sheet - np.array(colour)).max(-1) <= 1).sum()


def test_it_lists_the_tree_the_counts_and_every_file_left_out(tmp_path, capsys):
    root = layouts.class_folders(tmp_path / "data", ("pets/cat", "pets/dog", "car"), 2)
    layouts.save(root / "val/car/plain.png", np.full((9, 9, 3), (10, 200, 30), np.uint8))
    layouts.photos(root, *(f"train/{n}.png" for n in range(5)))
    text, sheet = inspect(capsys, root, "--data.dataset", "nested", "--data.image_size", "32")
    assert re.search(r"\ncar +2 +3\npets *\n\| cat +2 +2\n\| dog +2 +2\n", text)
    assert all(f"  train/{n}.png\n" in text for n in range(5))
    assert area(sheet, (10, 200, 30)) == pytest.approx(152 * 152, rel=0.02)


@pytest.mark.parametrize(
    ("write", "recipe", "colour"),
    [
        (layouts.mask_folder, "segment/finetune", (35, 65, 90)),  # Cityscapes' sky, half over black.
        (layouts.semantickitti, "nuscenes/paper", (255, 0, 255)),  # SemanticKITTI's road.
    ],
)
def test_it_finds_the_task_and_draws_the_labels(tmp_path, capsys, write, recipe, colour):
    root = write(tmp_path / "data")
    for path in root.glob("images/*/*.png"):
        Image.new("RGB", Image.open(path).size).save(path)
    text, sheet = inspect(capsys, root)
    assert recipe in text and area(sheet[:700], colour) > 200


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("classes.txt", "40,way,1,200,30\n50,house,0,0,0\n"),
        ("own.yaml", "labels: {40: way, 50: house}\ncolor_map: {40: [30, 200, 1], 50: [0, 0, 0]}"),
    ],
)
def test_scans_have_the_colours_of_the_users_table(tmp_path, capsys, file, text):
    (layouts.semantickitti(tmp_path / "data") / file).write_text(text)
    _, sheet = inspect(capsys, tmp_path / "data")
    assert area(sheet[:700], (1, 200, 30)) > 200


def test_it_needs_no_backbone_to_show_data_that_is_split_by_similarity(tmp_path, capsys):
    root = layouts.class_folders(tmp_path / "data", splits=[""])
    assert re.search(r"\ncat +5\n", inspect(capsys, root, "--data.group_by", "similar")[0])


def test_it_never_writes_into_the_data(tmp_path, capsys, monkeypatch):
    root = layouts.class_folders(tmp_path / "data", per_class=1)
    before = sorted(root.rglob("*"))
    monkeypatch.chdir(root)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    inspect(capsys, ".", "--task", "pretrain")
    assert main(["inspect", ".", "--output", "sheet.png"]) == 2
    assert "lies in the data folder" in capsys.readouterr().err and sorted(root.rglob("*")) == before


def test_the_sheet_has_the_format_that_its_name_ends_in(tmp_path, capsys):
    root = layouts.class_folders(tmp_path / "data", per_class=1)
    assert main(["inspect", str(root), "--output", "sheet.txt"]) == 2
    assert "such as sheet.png" in capsys.readouterr().err
    inspect(capsys, root, "--output", "sheet.jpg")
    assert Image.open("sheet.jpg").format == "JPEG"
