"""The table in docs/limits.md, and the outcome when memory is the limit.

A limit that is quick to exceed is tested by exceeding it. The others are held to their constants.
"""

import importlib
import math
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from datamodules import ClassificationData, LidarData, SegmentationData
from datamodules.images import read_image
from horolab import Hierarchy, InputError, Predictor
from lightning_modules.backbones.sparse import MinkUNet
from tests import layouts
from tests.damage import LAUGHS
from tests.released import folders
from tests.running import ROOT, fit, horolab, tiny


def written(name, text):
    Path(name).write_text(text)
    return name


def hollow(name, size):
    """A file that takes no room."""
    os.truncate(written(name, ""), size)
    return name


def label_table(size):
    folders.listed_photos(Path("photos"))
    ClassificationData(root="photos", labels=str(Path(hollow("photos/labels.csv", size)).resolve()))


def nested_tree(levels):
    Hierarchy.load(
        written("tree.json", "".join(f'{{"{n}": ' for n in range(levels)) + '["a", "b"]' + "}" * levels)
    )


def aliased_yaml(values):
    text = f"base: classify/quick\nmodel: {{momentum: [&a [{'0, ' * 999}], {'*a, ' * (values // 1000)}]}}"
    horolab("fit", "--config", written("mine.yaml", text))


def wide_table(columns):
    rows = (",".join(f"{name}{n}" for n in range(columns)) for name in "abc")
    Hierarchy.load(written("tree.csv", "\n".join(rows)))


def mask_with(value):
    folders.masks(Path("streets"), [""], 5)
    Path("streets/masks/00.png").unlink()
    Image.new("I", (20, 20), value).save("streets/masks/00.tif")
    SegmentationData(root="streets", dataset="folder")


def scan_reaching(metres):
    Predictor(ROOT / "tests/released/0.2.0/lidar")(np.array([[1, 1, 0, 50], [metres, 1, 0, 60]], "f4"))


def voxels_at(scan=0, x=0):
    network = MinkUNet("minkunet_small", in_channels=1, engine="torch")
    network(torch.ones(2, 1), torch.tensor([[0, 1, 1, 1], [scan, x, 0, 0]]))


def scans_with(label):
    folders.scans(Path("scans"))
    written("scans/classes.txt", f"0 ignore\n1 ground\n2 plant\n3 building\n{label} sky\n")
    LidarData(root="scans", dataset="semantickitti")


def sweep_of(runs):
    seeds, dims = list(range(100)), list(range(2, 2 + math.ceil(runs / 100)))
    text = f"recipe: classify/quick\nseeds: {seeds}\ngrid: {{dim: {dims}}}"
    horolab("sweep", written("grid.yaml", text), "--cells=true")


def flat_tree(classes):
    Hierarchy.from_nested([f"c{n}" for n in range(classes)])


REFUSED = {
    "A YAML file or a class list": lambda size: Hierarchy.load(hollow("tree.yaml", size)),
    "A JSON file, or a tree file in another format": lambda size: Hierarchy.load(hollow("tree.json", size)),
    "A table of files and labels": label_table,
    "Levels of a tree, or of nested YAML or JSON": nested_tree,
    "Values in YAML that is not a tree": aliased_yaml,
    "Columns of a tree's table": wide_table,
    "Nodes of the tree over your classes": flat_tree,
    "Pixels of an image": lambda pixels: read_image(Path(written("wide.pgm", f"P5 {pixels} 1 255 "))),
    "A value in a mask": mask_with,
    "A coordinate's magnitude, in metres": scan_reaching,
    "A coordinate's magnitude, in voxels": lambda voxels: voxels_at(x=voxels),
    "A label's id": scans_with,
    "Scans in a batch": lambda scans: voxels_at(scan=scans - 1),
    "Runs in one figure": lambda runs: horolab("draw", *["cifar10"] * runs),
    "Runs of a sweep": sweep_of,
}
"""How a row starts, and a function that asks for so much."""
CONSTANTS = {
    "Values in JSON that lists images": "MAX_VALUES",
    "Values in other JSON that is not a tree": "MAX_JSON_VALUES",
    "Nodes or rows that a tree file lists": "MAX_LISTED",
    "Characters in a row of a nuScenes table": "LONGEST_ROW",
    "Classes of a discovered tree": "MAX_CLASSES",
    "Classes with a table of all their pairs": "MOST_TABULATED",
    "Nodes that Gromov-Wasserstein matches": "MAX_MATCHED",
    "Uniform points that are optimised at dim 3": "SPIRAL_ABOVE",
    "Uniform points that are optimised above dim 3": "RANDOM_ABOVE",
    "Pixels that a segmentation network takes whole": "WHOLE",
    "Images of a classification": "CHECK_LIMIT",
    "The arrays in an archive": "MOST_BYTES",
    "Points of a scan": "MAX_POINTS",
    "Images, pixels or points": "MOST_ROWS",
    "Their features or scores": "MOST_VALUES * 4",
    "Pixels or points of one image or scan": "MOST_OF_A_SAMPLE",
    "Scores that fit the temperature": "TEMPERATURE_SCORES",
    "Features that a run keeps": "KEPT_VALUES * 4",
    "Classes that are named": "MOST_NAMES",
    "Classes that the picture of the tree names": "MOST_LEAVES",
    "Surfaces that are drawn": "MOST_SURFACES",
    "Rows of a matrix": "MOST_ROWS",
    "Prototypes in `nearest`": "MOST_TILES",
    "Snapshots of the prototypes": "MOST_SNAPSHOTS",
    "The size of those snapshots": "MOST_VALUES * 4",
    "Weights of an ONNX export": "LARGEST_FILE",
}
"""How a row starts, and its constant in whichever module, with any factor, such as the 4 bytes of a value."""
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
from horolab.__main__ import main
for sys.argv[1:] in {}:
    print("status", main(), flush=True)
"""


@cache
def table():
    text = (ROOT / "docs" / "limits.md").read_text("utf-8")
    rows = re.findall(r"^\| (.+?) \| ([\d,]+) ?(\w*) \|", text, re.MULTILINE)
    units = {"": 1, "MiB": 2**20, "GiB": 2**30}
    return {title: int(number.replace(",", "")) * units[unit] for title, number, unit in rows}


def stated(start):
    (limit,) = (limit for title, limit in table().items() if title.startswith(start))
    return limit


def values_of(constant):
    """Its value in each module that defines it."""
    definition = re.compile(rf"^(\w+, )*{constant}\b[^=\n]*= ", re.MULTILINE)
    for package in ("heads", "datamodules", "lightning_modules", "experiments"):
        for file in (ROOT / package).rglob("*.py"):
            if definition.search(file.read_text("utf-8")):
                module = ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
                yield getattr(importlib.import_module(module), constant)


def test_every_row_is_tested():
    assert not [title for title in table() if not title.startswith((*REFUSED, *CONSTANTS))]


@pytest.mark.parametrize("row", REFUSED)
def test_just_past_a_limit_the_refusal_names_it(row, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    limit = stated(row)
    try:
        REFUSED[row](limit + 1)
        message = capsys.readouterr().err
    except InputError as error:
        message = str(error)
    assert re.search(rf"\b({limit}|{limit:,}|{limit / 2**20:g} Mi?B|{limit / 2**30:g} Gi?B)\b", message)


@pytest.mark.parametrize("row", CONSTANTS)
def test_the_table_agrees_with_the_constant(row):
    constant, _, factor = CONSTANTS[row].partition(" * ")
    assert stated(row) / int(factor or 1) in list(values_of(constant))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
def test_refusals_need_less_than_two_gigabytes(tmp_path):
    fit("classify", tmp_path / "run")
    layouts.class_folders(tmp_path / "photos")
    large = next((tmp_path / "photos" / "train").iterdir()) / "large.png"
    Image.new("L", (13_000, 13_000)).save(large, transparency=1, compress_level=1)
    (tmp_path / "aliases.yaml").write_text(f"model: {LAUGHS}")
    (tmp_path / "deep.json").write_text("[" * 100_000)
    commands = [
        ["fit", "--config", "aliases.yaml"],
        ["sweep", "deep.json"],
        ["hierarchy", "deep.json"],
        list(map(str, tiny("classify", "other", "--data.root", "photos"))),
        ["inspect", "photos"],
        ["predict", "--ckpt_path", "run", "--input", str(large)],
    ]
    variables = {**os.environ, "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", CAPPED.format(commands)]
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.stdout.count("status 2") == 6, done.stderr
    assert done.stderr.count("which is the limit") == 3
    assert done.stderr.count("large.png. The machine ran out of memory") == 3
    assert "Traceback" not in done.stderr and "Warning" not in done.stderr
