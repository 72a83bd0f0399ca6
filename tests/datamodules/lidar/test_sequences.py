"""KITTI's files with other classes, columns and intensities."""

import numpy as np
import pytest

from datamodules.layouts import recognise
from datamodules.lidar import LidarData
from datamodules.lidar.inputs import ScanReader
from heads import InputError
from tests.datamodules.lidar.writing import IDS, assert_reads, class_list, kitti, names, points, write

OFFICIAL = {"car": 10, "road": 40, "pole": 80}
YAML = """
labels: {0: unlabeled, 3: gravel, 4: sand, 21: hedge, 50: noise, 100: no}
learning_map: {0: 0, 3: 2, 4: 2, 21: 1, 50: 0, 100: 3}
learning_map_inv: {0: 0, 1: 21, 2: 4, 3: 100}
learning_ignore: {0: True, 1: False, 2: False, 3: False}
split:
  train: [8, 010]
  valid: [0]
"""


def sequences(root, rows, numbers=("00", "08"), **how):
    for number in numbers:
        kitti(root / "sequences" / number, rows, **how)
    return str(root)


def drawn_from(data):
    return [sorted({scan.name.split("/")[0] for scan in data.split(s).scans}) for s in ("train", "val")]


@pytest.mark.parametrize("columns", [4, 5, 6, 9])
def test_the_sizes_of_the_files_tell_the_columns(tmp_path, columns):
    rows = points(scale=1, ids=(10, 40, 80))
    data = LidarData("semantickitti", root=sequences(tmp_path, rows, columns=columns))
    assert_reads(data, rows, 1, OFFICIAL)
    assert (len(data.classes), data.preprocessing["scan_files"]["columns"]) == (19, columns)


def test_three_columns_have_no_intensity_and_eight_are_asked_for(tmp_path):
    rows = points(scale=1, ids=(10, 40, 80))
    data = LidarData("semantickitti", root=sequences(tmp_path, rows, columns=3))
    assert data.preprocessing["features"] == ["height", "range"]
    with pytest.raises(InputError, match=r"has 8 values, set --data\.columns 8"):
        LidarData("semantickitti", root=sequences(tmp_path, rows, columns=8))
    assert_reads(LidarData("semantickitti", root=str(tmp_path), columns=8), rows, 1, OFFICIAL)


@pytest.mark.parametrize("scale", [255, 1 / 255])
def test_an_intensity_scale_that_does_not_fit_is_asked_for(tmp_path, scale):
    rows = points(scale=scale, ids=(10, 40, 80))
    with pytest.raises(InputError, match=r"data\.intensity_scale"):
        LidarData("semantickitti", root=sequences(tmp_path, rows))
    assert_reads(LidarData("semantickitti", root=str(tmp_path), intensity_scale=scale), rows, scale, OFFICIAL)


def test_nuscenes_with_intensities_up_to_one_is_asked_for_its_scale(nuscenes_root):
    for path in nuscenes_root.rglob("*.pcd.bin"):
        (np.fromfile(path, "<f4").reshape(-1, 5) / np.float32([1, 1, 1, 255, 1])).tofile(path)
    with pytest.raises(InputError, match=r"reach only .* of 255\.\nSet --data\.intensity_scale"):
        LidarData(root=str(nuscenes_root))
    assert LidarData(root=str(nuscenes_root), intensity_scale=1).split("val")[0]["features"].max() > 0.3


def test_nuscenes_holds_out_whole_scenes(tmp_path):
    from datamodules.samples import scans

    scans.write(tmp_path, scans_per_scene=3, azimuths=4)
    data = LidarData(root=str(tmp_path), holdout=0.25, group_by="folder")
    train, val = ({scan.path.name[:10] for scan in data.split(s).scans} for s in ("train", "val"))
    assert (len(train), len(val), len(train | val)) == (6, 2, 8)


def test_a_class_list_replaces_the_classes_the_tree_and_the_scale(tmp_path, caplog):
    rows = points(ids=(0, *IDS.values()))
    with pytest.raises(InputError, match=r"unknown labels: 3, 21, 100\.\n.*classes\.txt"):
        LidarData("semantickitti", root=sequences(tmp_path, rows), intensity_scale=255)
    class_list(tmp_path)
    caplog.clear()
    data = LidarData("semantickitti", root=sequences(tmp_path, rows, ["12"]))
    assert_reads(data, rows)
    assert (data.classes, data.tree, drawn_from(data)) == (list(IDS), None, [["00", "12"], ["08"]])
    assert not caplog.text


def test_without_sequence_08_whole_sequences_are_held_out(tmp_path):
    class_list(tmp_path)
    for frame in "012":
        sequences(tmp_path, points(), ["yard", "lane", "gate", "barn", "pond"], frame=frame)
    data = LidarData("semantickitti", root=str(tmp_path))
    train, val = drawn_from(data)
    assert (len(train), len(val), len({*train, *val}), data.validation_is_random) == (4, 1, 5, False)
    _, *items = data.inventory()
    assert {(item.group, item.split) for item in items} == {*((n, "train") for n in train), (val[0], "val")}
    assert len(items) == 15 and all(item.digest and item.label for item in items)


def test_a_yaml_file_merges_ignores_orders_and_splits(tmp_path):
    write(tmp_path / "farm.yaml", YAML)
    write(tmp_path / "sensor.yaml", "beams: 64")
    root = sequences(tmp_path, points(count=6, ids=(0, 3, 4, 21, 50, 100)), ["00", "05", "08", "10"])
    data = LidarData("semantickitti", root=root)
    assert data.layout.format.submitted == {"hedge": 21, "sand": 4, "no": 100}
    assert data.classes == ["hedge", "sand", "no"]
    assert names(data) == [None, "sand", "sand", "hedge", None, "no"]
    assert drawn_from(data) == [["08", "10"], ["00"]]
    assert list(data.left_out.values()) == [["05"]]
    write(tmp_path / "other.yml", "labels: {3: a, 4: b}")
    with pytest.raises(InputError, match=r"farm\.yaml, .*other\.yml\.\nChoose one with --data\.class_list"):
        LidarData("semantickitti", root=root)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (YAML.replace("learning_map_inv", "inverse"), "no entry for 'learning_map_inv'"),
        (YAML.replace("valid: [0]", "valid: [8]"), "sequence 8 in both"),
        ("labels: [a, b]", "Expected `labels:`"),
        ("labels: {1: a, 70000: b}", "the id 70000"),
        ("labels: {0: void, 1: a}", "fewer than two"),
    ],
)
def test_a_wrong_yaml_file_is_named(tmp_path, text, message):
    write(tmp_path / "farm.yaml", text)
    with pytest.raises(InputError, match=rf"(?s)farm\.yaml.*{message}"):
        LidarData("semantickitti", root=sequences(tmp_path, points()))


def test_the_datasets_own_lists_change_nothing_unless_they_are_named(tmp_path):
    root = sequences(tmp_path, points(scale=1, ids=(10, 252)))
    before = LidarData("semantickitti", root=root)
    ids = {**before.layout.format.submitted, "moving-car": 252}
    path = write(tmp_path / "all.yaml", "labels:\n" + "".join(f"  {n}: {name}\n" for name, n in ids.items()))
    assert LidarData("semantickitti", root=root).preprocessing == before.preprocessing
    assert names(LidarData("semantickitti", root=root, class_list=str(path)))[:2] == ["car", "moving-car"]


def test_semanticposs_as_it_downloads(tmp_path):
    rows = points(ids=(0, 4, 5, 12, 22))
    sequences(tmp_path / "dataset", rows, [f"{n:02}" for n in range(6)])
    (tmp_path / "dataset/sequences/00/tag").mkdir()
    data = LidarData("semanticposs", root=str(tmp_path))
    assert names(data)[:5] == [None, "person", "person", "traffic-sign", "ground"]
    assert (len(data.classes), drawn_from(data)[1], data.preprocessing["intensity_scale"]) == (
        13,
        ["02"],
        255,
    )
    with pytest.raises(InputError, match="DATASET=semanticposs"):
        LidarData("semantickitti", root=str(tmp_path))
    assert recognise(tmp_path).title == "SemanticPOSS"


def test_rellis3d_as_it_downloads(tmp_path):
    folders = ("os1_cloud_node_kitti_bin", "os1_cloud_node_semantickitti_label_id")
    rows = points(scale=0.1, ids=(0, 1, 3, 34))
    for split, frame in (("train", "000001"), ("val", "000002"), ("test", "000003")):
        kitti(tmp_path / "Rellis-3D/00000", rows, folders=folders, frame=frame)
        write(
            tmp_path / f"pt_{split}.lst", f"00000/{folders[0]}/{frame}.bin 00000/{folders[1]}/{frame}.label\n"
        )
    data = LidarData("rellis3d", root=str(tmp_path))
    assert_reads(data, rows, 1, {"grass": 3, "rubble": 34})
    assert (len(data.classes), data.sample_name(0)) == (14, "00000/000002")
    assert names(data, "test") == names(data)
    for dataset in ("semantickitti", "nuscenes", "folder"):
        with pytest.raises(InputError, match="DATASET=rellis3d"):
            LidarData(dataset, root=str(tmp_path))


def test_other_files_beside_the_dataset_change_nothing(tmp_path):
    write(tmp_path / "labels.txt", "sequences/00/labels/000000.label\n")
    write(tmp_path / "training.yaml", "data:\n  labels: here\n")
    assert len(LidarData("semantickitti", root=sequences(tmp_path, points(scale=1, ids=(10,)))).classes) == 19


def test_the_columns_of_a_class_list_can_be_named(tmp_path):
    write(tmp_path / "classes.csv", "a,b,c\n" + "".join(f"{n + 1},{name},{n}\n" for name, n in IDS.items()))
    columns = {"name": "b", "value": "c"}
    data = LidarData("semantickitti", root=sequences(tmp_path, points()), class_columns=columns)
    assert_reads(data, points())
    assert data.unaugmented("train")[0]["coordinates"].tolist() == (points()[:, :3] // 0.1).tolist()


def test_ids_and_names_in_labels_txt_are_the_classes(tmp_path):
    sequences(tmp_path, points(scale=1, ids=(10, 40)))
    (tmp_path / "labels.txt").write_text("10 hedge\n40 gravel\n")
    assert LidarData("semantickitti", root=str(tmp_path)).classes == ["hedge", "gravel"]


def test_a_model_that_was_trained_on_dim_scans_takes_them(tmp_path):
    rows = points(scale=1, ids=(10, 40))
    sequences(tmp_path, rows)
    data = LidarData("semantickitti", root=str(tmp_path), intensity_scale=255)
    read = ScanReader(data.preprocessing).from_file(next(tmp_path.rglob("*.bin")))
    assert read[:, 3].tolist() == pytest.approx((rows[:, 3] / 255).tolist())
