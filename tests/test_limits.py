"""The table in docs/limits.md, and the outcome when memory is the limit."""

import os
import pkgutil
import subprocess
import sys

import pytest
from PIL import Image

from tests import layouts
from tests.damage import LAUGHS
from tests.running import ROOT, fit, tiny

CONSTANTS = {
    "A YAML file or a class list": "heads._support.documents:MAX_BYTES",
    "A JSON file, or a tree file in another format": "heads._support.documents:MAX_EXPORT_BYTES",
    "A table of files and labels": "datamodules.images.label_tables:MAX_BYTES",
    "Levels of a tree, or of nested YAML or JSON": "heads._support.documents:MAX_DEPTH",
    "Values in YAML that is not a tree": "heads._support.documents:MAX_YAML_VALUES",
    "Values in JSON that is not a tree": "heads._support.documents:MAX_JSON_VALUES",
    "Nodes or rows that a tree file lists": "heads.hierarchy.outline:MAX_LISTED",
    "Columns of a tree's table": "heads.hierarchy.header:MAX_COLUMNS",
    "Characters in a row of a nuScenes table": "datamodules.lidar.tables:LONGEST_ROW",
    "Nodes of the tree over your classes": "heads.hierarchy.outline:MAX_NODES",
    "Classes of a discovered tree": "heads.hierarchy.discovery:MAX_CLASSES",
    "Classes with a table of all their pairs": "heads.hierarchy.metric:MOST_TABULATED",
    "Nodes that Gromov-Wasserstein matches": "heads.prototypes.smart:MAX_MATCHED",
    "Uniform points that are optimised at dim 3": "heads.prototypes.uniform:SPIRAL_ABOVE",
    "Uniform points that are optimised above dim 3": "heads.prototypes.uniform:RANDOM_ABOVE",
    "Pixels of an image": "PIL.Image:MAX_IMAGE_PIXELS * 2",
    "A value in a mask": "datamodules.images.decoding:LARGEST_VALUE",
    "Pixels that a segmentation network takes whole": "lightning_modules.windows:WHOLE",
    "Images of a classification": "datamodules.images.folder:CHECK_LIMIT",
    "Points of a scan": "datamodules.lidar.clouds:MAX_POINTS",
    "A coordinate's magnitude, in metres": "datamodules.lidar.formats:MAX_RANGE",
    "A coordinate's magnitude, in voxels": "lightning_modules.backbones.sparse.voxels:MAX_COORDINATE",
    "A label's id": "datamodules.lidar.labels:LARGEST_ID",
    "Scans in a batch": "lightning_modules.backbones.sparse.voxels:MAX_SCANS",
    "Images, pixels or points": "lightning_modules.answers.held_out:MOST_ROWS",
    "Their features or scores": "lightning_modules.answers.held_out:MOST_VALUES * 4",
    "Pixels or points of one image or scan": "lightning_modules.answers.held_out:MOST_OF_A_SAMPLE",
    "Scores that fit the temperature": "heads.calibration.conformal:TEMPERATURE_SCORES",
    "Features that a checkpoint keeps": "lightning_modules.answers.calibrated:KEPT_VALUES * 4",
    "Classes that are named": "lightning_modules.pictures.labels:MOST_NAMES",
    "Classes that the picture of the tree names": "lightning_modules.pictures.tree:MOST_LEAVES",
    "Surfaces that are drawn": "lightning_modules.pictures.disk:MOST_SURFACES",
    "Rows of a matrix": "lightning_modules.pictures.matrices:MOST_ROWS",
    "Prototypes in `nearest`": "lightning_modules.pictures.mosaics:MOST_TILES",
    "Snapshots of the prototypes": "lightning_modules.callbacks.drawing:MOST_SNAPSHOTS",
    "The size of those snapshots": "lightning_modules.callbacks.drawing:MOST_VALUES * 4",
    "Runs in one figure": "experiments.drawing:MOST_SOURCES",
    "Images or scans of a split whose contents": "datamodules.inventory:READ_IN_FULL",
    "Runs of a sweep": "experiments.sweeps.grid:MOST_RUNS",
    "Weights of an ONNX export": "experiments.exporting.graph:LARGEST_FILE",
}
"""How each row starts, and its constant with any factor, such as the 4 bytes of a value."""
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
from horolab.__main__ import main
for sys.argv[1:] in {}:
    print("status", main(), flush=True)
"""


def test_the_table_agrees_with_the_constants():
    lines = (ROOT / "docs" / "limits.md").read_text().splitlines()
    rows = [line[2:].split(" | ") for line in lines if line.startswith("| ") and "**" not in line][2:]
    for (title, limit, _), (start, constant) in zip(rows, CONSTANTS.items(), strict=True):
        (number, _, unit), (name, _, factor) = limit.partition(" "), constant.partition(" * ")
        stated = int(number.replace(",", "")) * {"": 1, "MiB": 2**20, "GiB": 2**30}[unit]
        assert title.startswith(start)
        assert stated == pkgutil.resolve_name(name) * int(factor or 1), title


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
