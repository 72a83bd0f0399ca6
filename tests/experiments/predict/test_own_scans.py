"""A user's own scans, classes and layout, from training to an answer for every point."""

import csv
import shutil
import subprocess

import numpy as np
import pytest
import torch

from datamodules.lidar.inputs import ScanReader
from datamodules.lidar.scans import ScanLayout
from experiments.predict import Predictor
from heads import InputError
from tests.datamodules.lidar.writing import IDS, class_list, fields, pcd, ply, points, write
from tests.running import ROOT, checkpoint, horolab, made, metrics, plan
from tests.test_docs import blocks

pytest.importorskip("pypcd4", reason="needs the extra `scans`")
pytest.importorskip("trimesh", reason="needs the extra `scans`")

SHORT = [
    "--model.backbone=minkunet_small",
    "--trainer.max_epochs=1",
    "--trainer.accelerator=cpu",
    "--pictures=false",
]
ROWS = points(seed=9, count=60)  # So many that the size of a .bin file fits four columns and five alike.
LAYOUT = """
from datamodules.lidar.scans import Scan, ScanLayout

class Mine(ScanLayout):
    def scans(self, split):
        return [Scan(p.stem, p, p.with_suffix(".ids")) for p in sorted(self.root.glob(f"{split}_*.bin"))]
"""


def table(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def headerless(path, rows, columns, scale=255):
    values = np.column_stack([rows[:, :3], rows[:, 3] * scale / 255, np.ones((len(rows), 4))])
    return write(path, values[:, :columns].astype("<f4").tobytes())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run that `make nuscenes DATASET=folder` starts, whose data is gone."""
    folder = tmp_path_factory.mktemp("own")
    class_list(folder / "scans")
    tree = write(folder / "tree.yaml", "ground: [gravel]\nupright: [hedge, post]\n")
    for n in range(5):
        pcd(folder / f"scans/{n}.pcd", fields(points(n)))
    command = made(
        "nuscenes", f"DATA={folder}/scans", "DATASET=folder", f"HIERARCHY={tree}", f"RUN={folder}/run"
    )
    assert "nuscenes/finetune" in command
    assert horolab(*command, *SHORT) == 0
    shutil.rmtree(folder / "scans")
    return folder / "run"


def test_every_format_gets_the_same_answers(run, tmp_path):
    predictor = Predictor(run)
    expected = predictor(pcd(tmp_path / "a.pcd", fields(ROWS)))
    assert (list(metrics(run)["iou_per_class"]), expected.names[:3]) == (list(IDS), list(IDS))
    assert expected.distance.std() > 0
    for source in (
        ply(tmp_path / "a.ply", fields(ROWS, intensity="scalar_Intensity", label=None)),
        headerless(tmp_path / "own.bin", ROWS, 4),
        headerless(tmp_path / "kitti.bin", ROWS, 4, scale=1),
        headerless(tmp_path / "nuscenes.pcd.bin", ROWS, 5),
        ROWS[:, :4],
        torch.from_numpy(ROWS),
        np.rec.fromarrays(ROWS.T[::-1], names="label,intensity,z,y,x"),
    ):
        np.testing.assert_allclose(predictor(source).distance, expected.distance, rtol=1e-5)
    told = Predictor(run, columns=7, intensity_scale=65535)(headerless(tmp_path / "b.bin", ROWS, 7, 65535))
    np.testing.assert_allclose(told.distance, expected.distance, rtol=1e-5)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("features", [["intensity"], ["height"]])
@pytest.mark.parametrize("trained", ["nuscenes", "semantickitti"])
def test_a_model_of_either_dataset_tells_their_scans_apart(tmp_path, trained, features, seed):
    scale = 255 if trained == "nuscenes" else 1
    files = ScanLayout.named(trained).format.to_dict()
    reader = ScanReader({"scan_files": files, "intensity_scale": scale, "features": features})
    rows = points(seed, count=40 + 5 * seed)
    expected = rows[:, :4] * [1, 1, 1, ("intensity" in features) / 255]
    for columns, scale in ((4, 1), (5, 255)):
        found = reader.from_file(headerless(tmp_path / "a.bin", rows, columns, scale))
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_scans_that_do_not_suit_the_model_are_refused(run, tmp_path):
    predictor = Predictor(run)
    for source, message in (
        (ROWS * [1, 1, 1, 1 / 255, 1], "reach only 1 of 255: set --intensity_scale"),
        (ROWS * [1, 1, 1, 257, 1], "Set --intensity_scale"),
        (ROWS[:, :3], "has no intensity"),
        (ROWS.T, "Transpose it"),
        (ROWS[0], "one row of numbers per point"),
        (headerless(tmp_path / "a.bin", ROWS[:59], 7), "--columns"),
        (write(tmp_path / "a.e57", bytes(80)), "Convert it"),
        (tmp_path / "absent.pcd", "Cannot read"),
    ):
        with pytest.raises(InputError, match=message):
            predictor(source)


def test_the_command_writes_every_point_in_its_place(run, tmp_path, caplog):
    rows, lost = ROWS.copy(), [0, 31]
    rows[lost, :3] = np.nan
    pcd(tmp_path / "in/a.pcd", fields(rows), height=4)
    ply(tmp_path / "in/b.ply", fields(rows[lost]))
    headerless(tmp_path / "in/b.bin", ROWS, 4)
    write(tmp_path / "in/c.e57", "")
    out = tmp_path / "out"
    assert horolab("predict", f"--ckpt_path={run}", f"--input={tmp_path}/in", f"--output={out}") == 0
    assert "c.e57" in caplog.text
    first, _, empty = table(out / "predictions.csv")
    assert (empty["labels"], empty["points"], empty["mean_uncertainty"]) == (
        "point_labels/b.ply.label",
        "2",
        "",
    )

    legend = {int(row["value"]): row["class"] for row in table(out / "legend.csv")}
    written = [legend[value] for value in np.fromfile(out / first["labels"], "<u4")]
    whole, without = Predictor(run)([rows, np.delete(rows, lost, axis=0)])
    assert written == [whole.names[label] for label in whole.labels]
    assert [n for n, name in enumerate(written) if name not in IDS] == lost
    assert np.delete(whole.labels, lost).tolist() == without.labels.tolist()
    with np.load(out / first["scores"]) as scores:
        for key, values in {"radius": without.distance, "uncertainty": without.uncertainty}.items():
            assert np.isnan(scores[key][lost]).all()
            np.testing.assert_array_equal(np.delete(scores[key], lost), values)
    assert float(first["mean_uncertainty"]) == pytest.approx(without.uncertainty.mean(), abs=1e-4)


def test_groups_never_take_the_id_of_a_class(run, tmp_path):
    Predictor(run, threshold=1.0).write(pcd(tmp_path / "a.pcd", fields(ROWS)), tmp_path)
    assert [int(row["value"]) for row in table(tmp_path / "legend.csv")] == [3, 21, 100, 101, 102]
    assert set(np.fromfile(tmp_path / "point_labels/a.label", "<u4")) <= {101, 102}


@pytest.mark.slow
def test_the_manuals_three_commands_take_pcd_scans_to_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for n in range(5):
        pcd(tmp_path / f"scans/{n}.pcd", fields(points(n, ids=(0, 1, 2, 3))))
    pcd(tmp_path / "new_scans/a.pcd", fields(ROWS, label=None))
    name, train, predict = blocks("lidar.md", "sh")[0].splitlines()
    subprocess.run(name, shell=True, check=True)
    assert horolab(*made(*train.split()[1:]), *SHORT) == 0
    assert horolab(*predict.split()[1:]) == 0
    assert [row["class"] for row in table(tmp_path / "labelled/legend.csv")] == [
        "ground",
        "plant",
        "building",
    ]
    assert np.isin(np.fromfile("labelled/point_labels/a.label", "<u4"), [1, 2, 3]).sum() == len(ROWS)


def test_a_run_takes_the_point_features_of_the_checkpoint_that_it_starts_from(run, tmp_path):
    saved = checkpoint(run)
    saved["hyper_parameters"]["preprocessing"]["features"] = ["intensity"]
    torch.save(saved, tmp_path / "earlier.ckpt")
    planned = plan("fit", ["--config=nuscenes/paper", f"--model.init_from={tmp_path}/earlier.ckpt"])
    assert planned.config["data"]["features"] == ["intensity"]


def test_a_users_layout_trains_and_is_not_needed_to_predict(tmp_path):
    layout = write(tmp_path / "my/layouts.py", LAYOUT)
    ids = {"no": 3, "1.5": 21, "null": 100}
    class_list(tmp_path / "scans", ids)
    for shift, name in enumerate(("train_a", "train_b", "val_a")):
        headerless(tmp_path / f"scans/{name}.bin", ROWS + [shift, 0, 0, 0, 0], 6)  # noqa: RUF005
        ROWS[:, 4].astype("<u4").tofile(tmp_path / f"scans/{name}.ids")
    data = [f"--data.root={tmp_path}/scans", f"--data.dataset={layout}:Mine", "--data.columns=6"]
    run = tmp_path / "run"
    assert horolab("fit", "--config=nuscenes/finetune", f"--run={run}", *data, *SHORT) == 0
    saved = [f"--config={run}/config.yaml", f"--ckpt_path={run}/checkpoints/last.ckpt"]
    assert horolab("predict", *saved, "--trust_code") == 0
    layout.unlink()
    answer = Predictor(run)(tmp_path / "scans/val_a.bin")
    written = np.fromfile(run / "predictions/point_labels/val_a.label", "<u4")
    assert [ids[answer.names[label]] for label in answer.labels] == written.tolist()


def test_a_checkpoint_cannot_have_a_layout_imported(tmp_path):
    layout = write(tmp_path / "layouts.py", "raise SystemExit")
    saved = torch.load(ROOT / "tests/released/0.1.0/lidar/checkpoints/last.ckpt")
    saved["hyper_parameters"]["preprocessing"]["scan_format"] = f"{layout}:Mine"
    torch.save(saved, tmp_path / "edited.ckpt")
    with pytest.raises(InputError, match="Unknown scan format"):
        Predictor(tmp_path / "edited.ckpt")


def test_a_released_checkpoint_takes_a_pcd_file(tmp_path, caplog):
    predictor = Predictor(ROOT / "tests/released/0.1.0/lidar")
    scans = [pcd(tmp_path / "a.pcd", fields(ROWS)), headerless(tmp_path / "a.pcd.bin", ROWS, 5)]
    np.testing.assert_array_equal(*(answer.distance for answer in predictor(scans)))
    assert not caplog.text
