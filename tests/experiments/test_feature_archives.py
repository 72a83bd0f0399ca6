"""Anyone's features in place of images, from training to answers."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import horolab as api
from datamodules import ClassificationData, feature_archive
from tests.running import horolab, made, metrics

NAMES = np.array(["bus", "car", "cat", "dog"])
BRIEF = ["--trainer.max_epochs", 2, "--trainer.check_val_every_n_epoch", 2]


def rows(count, seed):
    """Far from the origin and large, as no backbone's features are."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(4, size=count)
    return 300 + 50 * (rng.normal(size=(count, 12)) + 2 * np.eye(4, 12)[labels]), NAMES[labels]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder, (features, labels) = tmp_path_factory.mktemp("home"), rows(600, 0)
    np.savez(folder / "features.npz", features=features, labels=labels)
    (folder / "tree.csv").write_text("class,group\nbus,vehicle\ncar,vehicle\ncat,pet\ndog,pet\n")
    variables = [f"DATA={folder}/features.npz", f"HIERARCHY={folder}/tree.csv", f"RUN={folder}/run"]
    assert horolab(*made("classify", *variables), "--pictures", "false", *BRIEF) == 0
    return folder


def test_the_default_is_level_with_a_logistic_regression_and_keeps_its_promise(home):
    features, labels = rows(2000, 1)
    np.savez("new.npz", features=features)
    assert horolab("predict", "--ckpt_path", home / "run", "--input", "new.npz", "--accuracy", 0.95) == 0
    table = list(csv.DictReader(Path("predictions/new.npz/predictions.csv").read_text().splitlines()))
    assert [row["file"] for row in table] == list(map(str, range(2000)))
    old, old_labels = rows(600, 0)
    baseline = LogisticRegression().fit((old - 300) / 50, old_labels).score((features - 300) / 50, labels)
    assert np.mean([row["best_class"] for row in table] == labels) > baseline - 0.03
    groups = np.where(np.isin(labels, ["cat", "dog"]), "pet", "vehicle")
    answers = np.array([row["class"] for row in table])
    assert np.mean((answers == labels) | (answers == groups) | (answers == "(unsure)")) > 0.94

    predictor = api.Predictor(home / "run", accuracy=0.95)
    for given in ("new.npz", features, torch.tensor(features), list(features)):
        assert [answer.name for answer in predictor(given)] == answers.tolist()
    assert predictor(features[7]).name == answers[7]
    with pytest.raises(api.InputError, match=r"expected numbers of shape \(N, 12\)"):
        predictor(features[:, :5])


def test_other_features_calibrate_and_trained_rows_do_not(home, capsys):
    run, (old, new) = shutil.copytree(home / "run", "run"), (rows(600, 0), rows(90, 2))
    np.savez("more.npz", features=np.r_[old[0], new[0]], labels=np.r_[old[1], new[1]])
    assert horolab("calibrate", run, "--data.root", "more.npz") == 0
    assert (metrics(Path(run))["calibration_samples"], metrics(Path(run))["calibration_unit"]) == (90, "rows")
    assert horolab("inspect", "more.npz") == 0 and "features of width 12" in capsys.readouterr().out
    assert horolab("probe", run) == 2 and "no encoder" in capsys.readouterr().err


@pytest.mark.slow
def test_it_is_drawn_exported_and_compared(home, caplog):
    onnxruntime, features = pytest.importorskip("onnxruntime"), rows(5, 3)[0].astype(np.float32)
    assert horolab("export", home / "run", "--format", "onnx", "--output", "out") == 0
    (found,) = onnxruntime.InferenceSession("out/model.onnx").run(None, {"images": features})
    expected = [arrays["probabilities"] for arrays in api.Predictor(home / "run").arrays(features)]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert horolab("draw", home / "run", "--format", "png") == 0 and Path("figures/disk.png").is_file()
    words = made("compare", f"DATA={home}/features.npz", "HEAD=busemann", "DIM=2", "SEED=0", "RUN=compared")
    assert horolab(*words, "--data.epoch_size", 2560) == 0
    assert "busemann" in Path("compared/report.md").read_text() and "Could not draw" not in caplog.text


def test_splits_groups_and_numbers_are_read_as_people_save_them():
    features, numbers = rows(60, 0)[0], np.tile([10.0, 2.0, 1.0], 20)
    split, group = np.repeat([b"Train", b"training", b"VAL"], 20), np.arange(60) // 6
    np.savez_compressed(
        "a.npz", Features=features, labels=numbers[:, None], split=split, group=group, note=[{}]
    )
    data = ClassificationData(root="a.npz")
    assert data.classes == ["1", "2", "10"] and data.split_sizes() == {"train": 40, "val": 20}
    assert (
        data.split("val")[0]["image"].equal(torch.tensor(features[40]).float())
        and data.split("val")[0]["target"] == 1
    )
    assert len(set(data.counted(["val"])[1])) == 4
    np.savez("b.npz", features=features, labels=numbers, group=group)
    train, val = (
        {int(i.file) // 6 for i in ClassificationData(root="b.npz").listed(s)} for s in ("train", "val")
    )
    assert len(val) == 2 and not train & val
    np.savez("c.npz", features=features, labels=numbers, split=np.arange(60) // 12)
    assert ClassificationData(root="c.npz", split_names={"val": 3}).split_sizes() == {"train": 48, "val": 12}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"features": None, "X": np.ones((6, 2))}, "has no `features`, but"),
        ({"features": np.ones((6, 2, 2))}, r"shape \(6, 2, 2\)"),
        ({"features": np.eye(6) * [1, 1, 1, 1e99, 1, 1]}, "not finite in the rows 3"),
        ({"labels": np.eye(6)}, r"expected \(6,\)"),
        ({"labels": [0, 1, np.nan, 0, 1, 0]}, "nan in the rows 2"),
        ({"labels": ["a", "b", "a", "b", " ", "a"]}, "'' in the rows 4"),
        ({"labels": ["a", "b", "a", "b", "a", "N/A"]}, "'N/A' in the rows 5"),
        ({"labels": np.array(list("ababab"), object)}, "Python objects are not read"),
        ({"labels": [1] * 6}, "two classes or more"),
        ({"split": [0, 0, 0, 0, 1, 1]}, "split_names"),
        ({"split": ["train", "val"] * 3}, "no training row has the label 1"),
        ({"groups": range(6)}, "Call it `group`"),
        ({"features": np.ones((6, 999))}, "which is the limit"),
    ],
)
def test_a_bad_archive_is_refused_with_its_cause(changes, message, monkeypatch):
    monkeypatch.setattr(feature_archive, "MOST_BYTES", 9999)
    arrays = {"features": np.eye(6), "labels": [0, 1] * 3} | changes
    np.savez("a.npz", **{name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(api.InputError, match=message):
        ClassificationData(root="a.npz")
