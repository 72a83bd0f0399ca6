import shutil

import numpy as np
import pytest
import torch

from datamodules.lidar import LidarData
from heads import IGNORE_INDEX, InputError

# A car with an instance number, a moving car, a bus, a lane marking, an outlier and a traffic sign.
LABELS = [10 + (7 << 16), 252, 13, 60, 1, 81]


@pytest.fixture
def root(tmp_path):
    for number in range(22):
        sequence = tmp_path / f"dataset/sequences/{number:02}"
        (sequence / "velodyne").mkdir(parents=True)
        np.full((len(LABELS), 4), 0.25, np.float32).tofile(sequence / "velodyne/000000.bin")
        (sequence / "velodyne/._000000.bin").write_bytes(b"macOS")
        if number <= 10:
            (sequence / "labels").mkdir()
            np.array(LABELS, np.uint32).tofile(sequence / "labels/000000.label")
    return tmp_path


def kitti(root, **options):
    return LidarData("semantickitti", root=str(root), **options)


@pytest.mark.parametrize("below", ["", "dataset", "dataset/sequences"])
def test_the_official_splits_from_any_of_the_downloads_folders(root, below, caplog):
    data = kitti(root / below)
    found = {
        split: [int(scan.name[:2]) for scan in data.split(split).scans] for split in ("train", "val", "test")
    }
    assert found == {"train": [0, 1, 2, 3, 4, 5, 6, 7, 9, 10], "val": [8], "test": list(range(11, 22))}
    assert not caplog.text


def test_labels_map_to_the_nineteen_classes(root):
    data = kitti(root)
    sample = data.split("val")[0]
    found = [None if label == IGNORE_INDEX else data.classes[label] for label in sample["target"]]
    assert found == ["car", "car", "other-vehicle", "road", None, "traffic-sign"]
    assert sample["features"][:, 0].unique().tolist() == [0.25]
    assert len(data.classes) == 19
    assert data.tree is not None


def test_predictions_are_the_datasets_own_ids(root):
    data = kitti(root, test_split="test")
    data.write_prediction(1, torch.tensor([0, 4, 8, 18]), root / "out")
    assert np.fromfile(root / "out/sequences/12/predictions/000000.label", np.uint32).tolist() == [
        10,
        20,
        40,
        81,
    ]


def test_a_missing_sequence_is_announced(root, caplog):
    shutil.rmtree(root / "dataset/sequences/03")
    assert len(kitti(root).split("train")) == 9
    assert "lacks sequence 03" in caplog.text


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        ("sequences/02/labels", r"1 of 10 label files are missing.*02/labels/000000\.label"),
        ("sequences/02/velodyne", r"1 of 10 scans are missing.*02/velodyne/000000\.bin"),
        ("sequences/08", "no scans of the val split, which is sequence 08"),
        ("sequences", "not a SemanticKITTI folder"),
    ],
)
def test_an_incomplete_download_is_named_at_start_up(root, removed, message):
    shutil.rmtree(root / "dataset" / removed)
    with pytest.raises(InputError, match=message):
        kitti(root)


def test_real_scans_put_the_road_below_the_buildings(real_data):
    data = kitti(real_data / "semantickitti", features=["height"], augment=False)
    assert (len(data.split("train")), len(data.split("val"))) == (36, 4)
    batch = data.collate([*data.split("train"), *data.split("val")])
    road, building = (
        batch["features"][batch["target"] == data.classes.index(c)] for c in ("road", "building")
    )
    assert road.quantile(0.95) < building.median()
