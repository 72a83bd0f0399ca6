import json
import pickle

import numpy as np
import pytest
import torch

from datamodules.lidar import LidarData
from datamodules.lidar.batches import rotate_flip_scale
from heads import IGNORE_INDEX, InputError

SCAN, LABELS = "samples/LIDAR_TOP/scene-0916-0.pcd.bin", "lidarseg/v1.0-mini/scene-0916-0_lidarseg.bin"


def test_the_built_in_sample_is_announced_and_has_every_class_in_both_splits():
    data = LidarData()
    assert f"{len(data.split('train')) + len(data.split('val'))} generated" in data.sample_notice
    assert (data.label_counts() > 0).all()
    assert data.collate(list(data.split("val")))["target"].unique().tolist() == [IGNORE_INDEX, *range(16)]
    assert json.loads(json.dumps(data.preprocessing)) == data.preprocessing


def test_a_batch_keeps_every_point_in_the_files_order(nuscenes_root):
    data = LidarData(root=str(nuscenes_root), voxel_size=0.5, features=["range", "intensity", "height"])
    (batch,) = data.val_dataloader()
    points = np.fromfile(nuscenes_root / SCAN, np.float32).reshape(-1, 5)
    second = batch["coordinates"][:, 0] == 1
    assert data.sample_notice is None
    assert batch["index"].tolist() == [0, 1]
    assert batch["sizes"].tolist() == [len(batch["target"]) - len(points), len(points)]
    assert batch["coordinates"][second, 1:].tolist() == (points[:, :3] // 0.5).tolist()
    expected = np.stack(
        [np.hypot(points[:, 0], points[:, 1]) / 50, points[:, 3] / 255, points[:, 2] / 4], axis=1
    )
    np.testing.assert_allclose(batch["features"][second], expected, rtol=1e-6)


def test_only_training_is_augmented_and_workers_change_nothing(nuscenes_root):
    torch.manual_seed(0)
    data, plain = LidarData(root=str(nuscenes_root)), LidarData(root=str(nuscenes_root), augment=False)
    moved, still = (pickle.loads(pickle.dumps(d.split("train")))[0] for d in (data, plain))
    assert not torch.equal(moved["coordinates"], still["coordinates"])
    assert torch.equal(moved["target"], still["target"])
    assert torch.equal(data.split("val")[0]["coordinates"], plain.split("val")[0]["coordinates"])
    first = next(iter(data.train_dataloader()))
    data.workers = 1
    torch.testing.assert_close(next(iter(data.train_dataloader())), first, rtol=0, atol=0)


def test_augmentation_keeps_shapes_upright_and_mirrors_half():
    torch.manual_seed(0)
    matrices = torch.stack([rotate_flip_scale(torch.eye(3), 0.1) for _ in range(200)])
    scales = matrices[:, 2, 2]
    assert 0.9 <= scales.min() < 0.92 < 1.08 < scales.max() <= 1.1
    torch.testing.assert_close(matrices @ matrices.mT, scales[:, None, None] ** 2 * torch.eye(3))
    assert 70 < (matrices.det() < 0).sum() < 130
    assert matrices[:, :2, :2].mean(0).abs().max() < 0.2


@pytest.mark.parametrize(
    ("file", "cut", "message"),
    [
        (SCAN, 7, r"scene-0916-0\.pcd\.bin has .* bytes.*\n.*cut short"),
        (SCAN, 20, r"0916-0_lidarseg\.bin has \d+ labels, but .*0916-0\.pcd\.bin has \d+ points"),
        (LABELS, 1, r"0916-0_lidarseg\.bin has \d+ labels, but"),
    ],
)
def test_a_file_cut_short_is_named_at_start_up(nuscenes_root, file, cut, message):
    (nuscenes_root / file).write_bytes((nuscenes_root / file).read_bytes()[:-cut])
    with pytest.raises(InputError, match=message):
        LidarData(root=str(nuscenes_root))


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        (0, np.nan, "non-finite"),
        (2, -np.inf, "non-finite"),
        (3, np.nan, "non-finite"),
        (1, 2e4, "beyond 1,000"),
        (3, 300, "intensity outside 0 to 255"),
        (3, -1, "intensity outside"),
    ],
)
def test_a_bad_value_is_named_with_its_file_and_point(nuscenes_root, column, value, cause):
    points = np.fromfile(nuscenes_root / SCAN, np.float32).reshape(-1, 5)
    points[17, column] = value
    points.tofile(nuscenes_root / SCAN)
    with pytest.raises(InputError, match=rf"0916-0\.pcd\.bin has .*{cause}.* point 17"):
        LidarData(root=str(nuscenes_root)).split("val")[1]


def test_an_undefined_label_is_named(nuscenes_root):
    (nuscenes_root / LABELS).write_bytes(b"\xc8" + (nuscenes_root / LABELS).read_bytes()[1:])
    with pytest.raises(InputError, match=r"0916-0_lidarseg\.bin holds unknown labels: 200"):
        LidarData(root=str(nuscenes_root)).split("val")[1]


def test_a_scan_past_the_limit_is_refused_unread(nuscenes_root):
    with (nuscenes_root / SCAN).open("r+b") as file:
        file.truncate(20 * 20_000_001)
    with pytest.raises(InputError, match="the limit is 20,000,000"):
        LidarData(root=str(nuscenes_root))


def test_an_empty_scan_joins_a_batch(nuscenes_root):
    for file in (SCAN, LABELS):
        (nuscenes_root / file).write_bytes(b"")
    (batch,) = LidarData(root=str(nuscenes_root)).val_dataloader()
    assert batch["sizes"].tolist() == [len(batch["target"]), 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": "semantic_kitti"}, "Did you mean 'semantickitti'"),
        ({"dataset": "semantickitti", "root": None}, "Give DATA"),
        ({"dataset": "semantickitti", "version": "v1.0-mini"}, "only nuScenes has versions"),
        ({"version": "v1.0-trainval"}, r"v1\.0-trainval is missing"),
        ({"test_split": "test"}, r"v1\.0-test is missing"),
        ({"split_names": {"val": "a"}}, "is for DATASET=folder"),
        ({"voxel_size": 0.0}, "voxel_size"),
        ({"voxel_size": float("nan")}, "voxel_size"),
        ({"intensity_scale": 1.0}, "intensity outside 0 to 1 "),
        ({"features": ["hieght"]}, "Did you mean 'height'"),
        ({"features": []}, "data.features"),
        ({"scaling": 1.0}, "scaling"),
        ({"jitter": -0.1}, "jitter"),
        ({"swap": 50}, "swap"),
        ({"paste": ["bycicle"]}, "Did you mean 'bicycle'"),
    ],
)
def test_a_wrong_option_is_refused_at_start_up(nuscenes_root, options, message):
    with pytest.raises(InputError, match=message):
        LidarData(**{"root": str(nuscenes_root), **options})
