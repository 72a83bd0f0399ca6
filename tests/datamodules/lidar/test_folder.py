import sys
from functools import partial

import numpy as np
import pytest

from datamodules.lidar import LidarData
from heads import InputError
from tests.datamodules.lidar.writing import (
    IDS,
    assert_reads,
    class_list,
    fields,
    names,
    pcd,
    ply,
    points,
    write,
)

pytest.importorskip("pypcd4", reason="needs the extra `scans`")
pytest.importorskip("trimesh", reason="needs the extra `scans`")

PCL_ELEMENTS = "element face 0\nelement camera 1\nproperty float view_px\n"
FACE = "element face 1\nproperty list uchar int vertex_indices\n"
WRITERS = {
    "binary.pcd": pcd,
    "ascii.pcd": partial(pcd, data="ascii"),
    "spaced.PCD": partial(pcd, data="ascii", separator=" \t", end=" \r\n"),
    "compressed.pcd": partial(pcd, data="binary_compressed"),
    "organised.pcd": partial(pcd, height=4),
    "padded.pcd": partial(pcd, padded=True),
    "little.ply": ply,
    "big.ply": partial(ply, form="binary_big_endian"),
    "ascii.ply": partial(ply, form="ascii"),
    "windows.ply": partial(ply, form="ascii", end="\r\n", elements=PCL_ELEMENTS, after=b"0\r\n"),
    "pcl.ply": partial(ply, elements=PCL_ELEMENTS, after=bytes(4)),
    "mesh.ply": partial(ply, form="ascii", elements=FACE, after=b"3 2 1 0\n"),
}


def folder(root, val, file="binary.pcd", train=None, **options):
    """The data of a folder with one scan to train on, by default the same as the one to validate on."""
    class_list(root)
    WRITERS[file](root / "train" / file, train or val)
    WRITERS[file](root / "val" / file, val)
    return LidarData("folder", root=str(root), **options)


@pytest.mark.parametrize("file", WRITERS)
@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"intensity": "scalar_Intensity", "label": "scalar_Classification", "label_type": "f4"},
        {"intensity": "reflectance", "label": "class", "label_type": "u1", "position_type": "f8"},
    ],
)
def test_every_way_of_saving_a_scan_reads_the_same(tmp_path, file, spelling):
    data = folder(tmp_path, fields(points(), **spelling), file)
    assert data.classes == list(IDS)
    assert_reads(data, points())


@pytest.mark.parametrize("file", WRITERS)
def test_a_file_cut_short_is_named_at_start_up(tmp_path, file):
    path = WRITERS[file](tmp_path / "train/z" / file, fields(points()))
    content = path.read_bytes()
    # Whole points are cut off, which a reader would not notice by itself.
    is_text = b"ascii" in content
    path.write_bytes(b"".join(content.splitlines(keepends=True)[:-3]) if is_text else content[:-160])
    with pytest.raises(InputError, match=f"z/{file} cannot be read"):
        folder(tmp_path, fields(points()))


@pytest.mark.parametrize("file", ["binary.pcd", "ascii.pcd", "compressed.pcd", "little.ply", "ascii.ply"])
@pytest.mark.parametrize("count", [0, 1])
def test_an_empty_scan_and_a_single_point(tmp_path, file, count):
    data = folder(tmp_path, fields(points()[:count]), file, train=fields(points()))
    assert names(data) == ["gravel"] * count


@pytest.mark.parametrize("scale", [1, 100, 255, 4095, 65535])
def test_one_intensity_scale_is_found_for_all_scans(tmp_path, scale):
    dim = points(scale=0.3 * scale)
    data = folder(tmp_path, fields(dim), train=fields(points(scale=scale)))
    assert data.preprocessing["intensity_scale"] == scale
    assert_reads(data, dim, scale)


def test_a_given_scale_clips_a_few_bright_points_but_must_fit(tmp_path, caplog):
    rows = points(scale=1)
    rows[0, 3] = 900
    assert folder(tmp_path, fields(rows), intensity_scale=1).split("val")[0]["features"][0, 0] == 1
    with pytest.raises(InputError, match=r"outside 0 to 1 .*\nSet --data.intensity_scale"):
        folder(tmp_path, fields(points()), intensity_scale=1)
    folder(tmp_path, fields(points()), intensity_scale=65535)
    assert "reach only 255 of 65535" in caplog.text


def test_scans_without_an_intensity_are_read_by_their_shape(tmp_path, caplog):
    data = folder(tmp_path, fields(points(), intensity=None))
    assert data.preprocessing["features"] == ["height", "range"]
    np.testing.assert_allclose(data.split("val")[0]["features"][:, 0], points()[:, 2] / 4)
    assert "no intensity" in caplog.text
    with pytest.raises(InputError, match=r"val/binary\.pcd has no intensity, but .*train/binary\.pcd has"):
        folder(tmp_path, fields(points(), intensity=None), train=fields(points()))


def test_other_field_names_are_asked_for(tmp_path):
    named = fields(points(), intensity="signal", label="truth")
    with pytest.raises(InputError, match=r"x, y, z, signal, truth\.\n.*--data\.label_field"):
        folder(tmp_path, named)
    assert_reads(folder(tmp_path, named, label_field="Truth", intensity_field="signal"), points())
    with pytest.raises(InputError, match=r"no field 'true', which data\.label_field names"):
        folder(tmp_path, named, label_field="true")
    with pytest.raises(InputError, match=r"label, class\.\nChoose one with --data\.label_field"):
        folder(tmp_path, fields(points()) | {"class": np.zeros(24, "u1")})
    assert_reads(folder(tmp_path, fields(points()) | {"reflectivity": np.zeros(24, "u2")}), points())


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (4, 0, r"unknown labels: 0\.\n.*classes\.txt"),
        (4, 3 + 2**16, "unknown labels: 65539"),
        (4, -7, "unknown labels: -7"),
        (4, 3.5, "3.5, which is no whole number"),
        (0, 4.5e5, "beyond 1,000"),
        (3, -12, "intensity outside"),
    ],
)
def test_a_bad_value_in_any_scan_is_named_at_start_up(tmp_path, column, value, message):
    rows = points()
    rows[5, column] = value
    pcd(tmp_path / "train/last.pcd", fields(rows, label_type="f4"))
    with pytest.raises(InputError, match=rf"last\.pcd .*{message}"):
        folder(tmp_path, fields(points()))


def test_unlabelled_points_are_ignored(tmp_path):
    rows = points()
    rows[:3, 4] = [np.nan, -1, 255]
    assert_reads(folder(tmp_path, fields(rows, label_type="f4")), rows)


@pytest.mark.parametrize("file", ["organised.pcd", "ascii.pcd", "ascii.ply"])
def test_points_without_a_return_keep_their_place_in_predictions(tmp_path, file):
    rows, lost = points(), [2, 7, 23]
    rows[lost] = [np.nan, np.nan, np.nan, np.nan, 9999]
    data = folder(tmp_path, fields(rows), file)
    assert_reads(data, np.delete(rows, lost, axis=0))
    assert data.label_counts().tolist() == [8, 7, 6]
    data.write_prediction(0, data.split("val")[0]["target"], tmp_path / "out")
    rows[lost, 4] = 255
    written = tmp_path / "out/point_labels" / f"{file.partition('.')[0]}.label"
    assert np.fromfile(written, "<u4").tolist() == rows[:, 4].tolist()


def test_a_validation_split_is_drawn_by_scan_or_by_group(tmp_path):
    class_list(tmp_path)
    for n in range(20):
        pcd(tmp_path / f"day{n % 5}/{n}.pcd", fields(points(n)))

    def splits(**options):
        data = LidarData("folder", root=str(tmp_path), **options)
        return data, *({scan.name for scan in data.split(split).scans} for split in ("train", "val"))

    data, train, val = splits()
    assert (len(train), len(val), len(train | val), data.validation_is_random) == (16, 4, 20, True)
    assert splits(split_seed=1)[2] != val
    _, kept, held = splits(holdout=0.25)
    assert (kept | held, len(held)) == (train, 4)
    data, _, val = splits(group_by="folder")
    assert (len(val), len({name[:4] for name in val}), data.validation_is_random) == (4, 1, False)


def test_what_is_not_read_is_named_and_the_test_split_may_lack_labels(tmp_path):
    write(tmp_path / "train/survey.e57", "")
    write(tmp_path / "train/binary.laz", "")  # What binary.pcd was converted from.
    write(tmp_path / "train/._binary.pcd", "")
    pcd(tmp_path / "stray.pcd", fields(points()))
    pcd(tmp_path / "test/new.pcd", fields(points(), label=None))
    data = folder(tmp_path, fields(points()), test_split="test")
    assert list(data.left_out.values()) == [["train/survey.e57"], ["stray.pcd"]]
    assert "target" not in data.split("test")[0]


def test_mistakes_in_the_folder_are_named(tmp_path):
    def refused(message):
        with pytest.raises(InputError, match=message):
            LidarData("folder", root=str(tmp_path))

    refused(r"no \.pcd, \.ply or \.las scans")
    pcd(tmp_path / "a.pcd", fields(points()))
    refused(r"has no classes\.txt")
    class_list(tmp_path)
    refused("one training scan")
    ply(tmp_path / "a.ply", fields(points()))
    refused("namesake")
    (tmp_path / "a.ply").unlink()
    write(tmp_path / "b.ply", "ply\nformat ascii 1.0\nelement vertex 20000001\nend_header\n")
    refused("the limit is 20,000,000")
    ply(tmp_path / "b.ply", fields(points(), intensity="return strength"), "ascii")
    refused("'return strength' holds a space")


@pytest.mark.parametrize("file", ["tile.las", "tile.LAZ"])
@pytest.mark.parametrize("origin", [(0, 0, 0), (512_000, 5_403_000, 1200)])
def test_las_is_scaled_and_a_tile_on_a_map_is_centred(tmp_path, file, origin):
    laspy = pytest.importorskip("laspy")
    places = np.array([[-8.25, 3.5, 0], [8.25, -3.5, 0], [1.01, 2.02, 3.03]])
    tile = laspy.create(point_format=6)
    tile.header.scales, tile.header.offsets = np.full(3, 0.01), np.array(origin)
    tile.x, tile.y, tile.z = (places + origin).T
    tile.intensity, tile.classification = np.array([0, 100, 400]), np.array([2, 6, 2])
    write(tmp_path / "classes.txt", "2 ground\n6 roof\n")
    for split in ("train", "val"):
        (tmp_path / split).mkdir()
        tile.write(tmp_path / split / file)
    data = LidarData("folder", root=str(tmp_path))
    assert np.allclose(data.split("val").points(0), np.c_[places, [0, 0.25, 1]], atol=1e-4)
    assert data.label_counts().tolist() == [2, 1]


@pytest.mark.parametrize(("zeros", "keep", "lost"), [(5, False, 5), (5, True, 0), (1, False, 0)])
def test_points_of_zeros_are_beams_with_no_return(tmp_path, zeros, keep, lost):
    cloud = points()
    cloud[:zeros, :4] = 0
    assert folder(tmp_path, fields(cloud), keep_zeros=keep).label_counts().sum() == len(cloud) - lost


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypcd4", None)
    with pytest.raises(InputError, match=r"horolab\[scans\]"):
        folder(tmp_path, fields(points()))


@pytest.mark.parametrize("splits", [("TrainSet", "ValSet"), ("scans/train", "scans/valid")])
def test_split_folders_under_other_names_or_in_one_folder(tmp_path, splits):
    class_list((tmp_path / splits[0]).parent)
    for seed, split in enumerate(splits):
        pcd(tmp_path / split / "a.pcd", fields(points(seed)))
    data = LidarData("folder", root=str(tmp_path))
    assert data.validation_source == f"the folder {splits[1]}/"
    assert_reads(data, points(1))


def test_split_names_name_a_split_or_deny_it(tmp_path):
    class_list(root := tmp_path / "scans")
    for name in ("town/a", "town/b", "village/c", "test/d"):
        pcd(root / f"{name}.pcd", fields(points()))

    def used(**split_names):
        data = LidarData("folder", root=str(root), split_names=split_names)
        return [(item.file, item.split) for item in data.inventory()][1:], list(data.left_out.values())

    assert used(train="town", val="village") == ([("a", "train"), ("b", "train"), ("c", "val")], [])
    items, left_out = used(val="village", test=None)
    assert [name for name, _ in items] == ["town/a", "town/b", "c"] and left_out == [["test/d.pcd"]]
    with pytest.raises(InputError, match="calls the val split 'city'"):
        used(val="city")


@pytest.mark.parametrize(
    ("file", "old", "new"), [("binary.pcd", b"VERSION 0.7", b"VERSION .6"), ("little.ply", b" x\n", b" X\n")]
)
def test_older_versions_and_capital_axes(tmp_path, file, old, new):
    folder(tmp_path, fields(points()), file)
    path = tmp_path / "val" / file
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    assert_reads(LidarData("folder", root=str(tmp_path)), points())
