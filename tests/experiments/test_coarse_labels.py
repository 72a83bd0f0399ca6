"""Coarse labels teach the group in all three tasks, and every command copes with them.

What is labelled only "pet" looks most like the vehicles, and the reverse. Validation has those looks
with a class of the group, so only a model that has used the coarse labels gets their groups right.
"""

import csv

import numpy as np
import pytest
from PIL import Image

from tests.datamodules.lidar import writing
from tests.layouts import save
from tests.running import fit, horolab

LOOKS = {
    "cat": (250, 0, 0),
    "pet": (0, 60, 130),
    "dog": (250, 120, 0),
    "vehicle": (130, 60, 0),
    "car": (0, 0, 250),
    "bus": (0, 120, 250),
}
"""In label order. A colour, or a point's intensity and height."""
VALIDATED_AS = {"pet": "cat", "vehicle": "car"}


def labels(split):
    return [list(LOOKS).index(VALIDATED_AS.get(name, name) if split == "val" else name) for name in LOOKS]


def photos(root):
    for split in ("train", "val"):
        for label, (name, colour) in zip(labels(split), LOOKS.items(), strict=True):
            for number in range(4):
                pixels = np.full((12, 12, 3), colour, np.uint8) + np.uint8(number)
                pixels[0, 0, 0] ^= split == "val"  # A copy would not be scored.
                save(root / split / list(LOOKS)[label] / f"{name}{number}.png", pixels)
    save(root / "val/pet/unscored.png", pixels)
    return ["--data.batch_size", 24, "--data.epoch_size", 24 * 40]


def masks(root):
    for split in ("train", "val"):
        for label, (name, colour) in zip(labels(split), LOOKS.items(), strict=True):
            pixels = np.full((32, 32, 3), colour, np.uint8) + np.uint8(split == "val")
            save(root / "images" / split / f"{name}.png", pixels)
            save(root / "masks" / split / f"{name}.png", np.full((32, 32), label, np.uint8))
    (root / "classes.txt").write_text("\n".join(LOOKS))
    steps = ["--data.batch_size", 6, "--data.epoch_size", 6 * 60, "--model.optimizer.lr", 0.02]
    return ["--data.dataset", "folder", "--data.color_jitter", 0, "--data.scale", "[1, 1]", *steps]


def scans(root):
    writing.class_list(root, {name: label for label, name in enumerate(LOOKS)})
    red, green, blue = np.repeat(list(LOOKS.values()), 4, 0).T
    place = np.arange(24) % 4 * 200 - 300 + np.arange(24) // 4 * 32
    for split, sequence in {"train": "00", "val": "08"}.items():
        rows = [
            place,
            0 * place + 0.01 * (split == "val"),
            green / 10,
            (255 + red - blue) / 510,
            np.repeat(labels(split), 4),
        ]
        writing.kitti(root / "sequences" / sequence, np.column_stack(rows))
    data = [
        "--data.dataset",
        "semantickitti",
        "--data.features",
        "[intensity, height]",
        "--data.augment",
        False,
    ]
    return [*data, "--data.batch_size", 1, "--data.epoch_size", 120]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "write"), [("classify", photos), ("segment", masks), ("lidar", scans)])
def test_coarse_labels_teach_the_group(tmp_path, capsys, task, write):
    root, run, tree = tmp_path / "data", tmp_path / "run", tmp_path / "tree.yaml"
    tree.write_text("pet: [cat, dog]\nvehicle: [car, bus]\n")
    options = [
        *write(root),
        "--data.root",
        root,
        "--data.hierarchy",
        tree,
        "--trainer.limit_val_batches",
        1.0,
    ]
    scores = fit(task, run, *options)
    assert scores["top1_level1" if task == "classify" else "miou_level1"] > 0.95
    assert "have only a group (pet, vehicle)" in capsys.readouterr().out

    sheet = ["--output", tmp_path / "sheet.png", "--data.hierarchy", tree]
    assert horolab("inspect", root, *sheet) == 0
    count = {"classify": "4", "segment": "1,024", "lidar": "4"}[task]
    assert ["pet", count] in [line.split() for line in capsys.readouterr().out.splitlines()]
    assert horolab("calibrate", run) == 0
    if task == "classify":
        assert len(np.load(run / "correct.npy")) == 24
        for file in root.glob("train/*/*.png"):
            save(tmp_path / "new" / file.parent.name / file.name, np.asarray(Image.open(file))[1:])
        assert horolab("calibrate", run, "--data.root", tmp_path / "new") == 0
        assert "16 images" in capsys.readouterr().out
        return

    source = root / ("images/val" if task == "segment" else "sequences/08/velodyne")
    assert (
        horolab("predict", "--ckpt_path", run, "--input", source, "--output", run / "out", "--threshold", 0.9)
        == 0
    )
    with (run / "out/legend.csv").open() as file:
        values = {row["class"]: int(row["value"]) for row in csv.DictReader(file)}
    assert [values[name] for name in LOOKS] == list(range(6)) and len(set(values.values())) == 7
