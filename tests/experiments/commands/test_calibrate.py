"""`horolab calibrate`, and what a calibrated run says and answers."""

import csv
import shutil

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

from datamodules.samples import scans
from experiments.predict import Predictor
from heads import InputError
from tests import layouts
from tests.running import ROOT, assert_identical, checkpoint, fit, horolab, metrics

RELEASED = ROOT / "tests/released/0.1.0"
CLASSES = ("007", "car", "cat", "dog")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run that ends on a step with no validation. Its 32 validation photos are drawn at random."""
    folder = tmp_path_factory.mktemp("trained")
    photos = layouts.class_folders(folder / "photos", CLASSES, 16, ("",))
    (folder / "tree.yaml").write_text("Pet: [cat, dog]\nThing: [car, '007']\n")
    data = ["--data.root", photos, "--data.hierarchy", folder / "tree.yaml", "--data.val_fraction", 0.5]
    length = ["--trainer.max_epochs", 15, "--trainer.check_val_every_n_epoch", 14, "--data.batch_size", 12]
    fit("classify", folder / "run", *data, *length)
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained / "run", tmp_path / "run")


def predicted(run, source, *options):
    assert horolab("predict", "--ckpt_path", run, "--input", source, "--output", run / "out", *options) == 0
    with (run / "out/predictions.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_run_ends_calibrated_and_says_what_it_will_do(run, capsys):
    before, scores = (run / "checkpoints/last.ckpt").read_bytes(), metrics(run)
    assert checkpoint(run)["calibration"]["scores"]["specificity"] == scores["specificity"]
    assert scores["class_at_90"] + scores["level1_at_90"] + scores["unsure_at_90"] == pytest.approx(1)
    assert horolab("validate", "--ckpt_path", run) == 0
    output = capsys.readouterr().out
    for words in (
        "a random",
        "32 samples",
        "near-duplicates",
        f"{scores['right_at_95']:.1%}",
        "0.99 needs 99",
    ):
        assert words in output
    assert (run / "checkpoints/last.ckpt").read_bytes() == before
    assert horolab("draw", run, "--only", "answers", "--format", "svg", "--output", run / "out") == 0
    assert f"{scores['right_at_95']:.1%}" in (run / "out/answers.svg").read_text()


def test_predict_takes_an_accuracy_and_among(run, trained, capsys):
    rows = predicted(run, trained / "photos", "--accuracy", 0.9)
    assert [row["class"] for row in rows[:16]] == [
        answer.name
        for answer in Predictor(run, accuracy=0.9)(trained / "photos" / row["file"] for row in rows[:16])
    ]
    assert "best_class" in rows[0]
    for among in (["--among", "pet", "--among=007"], ["--among", "[cat, DOG, 007]"]):
        names = {row["class"] for row in predicted(run, trained / "photos", *among)}
        assert {"007"} < names <= {"cat", "dog", "007"}
    with pytest.raises(
        InputError, match="at least 19 calibration samples of the chosen classes; there are 16"
    ):
        Predictor(run, accuracy=0.95, among="Pet")
    with pytest.raises(InputError, match="not both"):
        Predictor(run, accuracy=0.9, threshold=0.9)
    assert horolab("predict", "--config", run / "config.yaml", "--accuracy", 0.9) == 2
    assert "--input DIR" in capsys.readouterr().err


def test_unfamiliar_photos_get_a_warning(run, trained, caplog):
    predictor, files = Predictor(run), sorted((trained / "photos").rglob("*.png"))
    pixels = np.array([Image.open(file) for file in files], float)
    blends = [Image.fromarray((pixels.mean(0) + n % 5).astype(np.uint8)) for n in range(40)]
    predictor(files), predictor(blends[:5])
    assert not caplog.text
    predictor(blends)
    assert "horolab calibrate" in caplog.text


def test_other_photos_are_matched_by_name_and_nothing_else_changes(run, trained, tmp_path, capsys):
    for theirs, ours in {"Dog": "dog", "car": "car"}.items():
        shutil.copytree(trained / "photos" / ours, tmp_path / "new" / theirs)
    expected = [
        row["file"].partition("/")[0].lower() == row["class"] for row in predicted(run, tmp_path / "new")
    ]
    before, scores = checkpoint(run), metrics(run)
    (run / "pictures").mkdir()
    assert horolab("calibrate", run, "--data.root", tmp_path / "new") == 0
    assert f"{np.mean(expected):.4f}" in capsys.readouterr().out.splitlines()[1]
    after, now = checkpoint(run), metrics(run)
    assert (now["calibration_samples"], now["missing_classes"]) == (32, ["007", "cat"])
    assert (now["calibrated_on"], now["calibration_is_random"]) == (f"all of {tmp_path / 'new'}", False)
    assert (now["top1"], now["specificity"]) == (scores["top1"], scores["specificity"])
    assert Predictor(run).model.calibrated.kept.labels.unique().tolist() == [1, 3]
    assert (run / "pictures/answers.png").is_file()
    assert after.keys() == before.keys() and after["hyper_parameters"] == before["hyper_parameters"]
    assert_identical(after["state_dict"], before["state_dict"])
    assert_identical(after["optimizer_states"][0]["state"], before["optimizer_states"][0]["state"])

    lone = shutil.copy(trained / "run/checkpoints/last.ckpt", tmp_path / "lone.ckpt")
    assert horolab("calibrate", lone, "--data.root", tmp_path / "new") == 0
    assert torch.load(lone)["calibration"]["kept"]["labels"].bincount().tolist() == [0, 16, 0, 16]


def test_other_photos_are_not_read_with_the_run_s_table_and_the_tree_file_may_be_gone(run, trained, tmp_path):
    config = yaml.safe_load((run / "config.yaml").read_text())
    config["data"]["hierarchy"] = str(tmp_path / "gone.yaml")
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    assert horolab("calibrate", run) == 0 and metrics(run)["calibration_samples"] == 32
    config["data"] |= {"labels": "gone.csv", "split_names": {"train": "A", "val": "B"}}
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    other = shutil.copytree(trained / "photos", tmp_path / "other")
    assert horolab("calibrate", run, "--data.root", other, "--split", "all") == 0
    assert metrics(run)["calibration_samples"] == 64


@pytest.mark.parametrize("draw", [[], ["--data.holdout", 0.4], ["--data.group_by", "similar"]])
def test_the_runs_own_photos_are_noticed_after_a_move(tmp_path, draw, capsys):
    photos, run = layouts.class_folders(tmp_path / "photos", CLASSES, 10, ("",)), tmp_path / "run"
    before = fit("classify", run, "--data.root", photos, "--data.bands", "[3,2,1]", *draw)
    moved, kept = (
        photos.rename(tmp_path / "moved"),
        checkpoint(run)["calibration"]["kept"]["features"].clone(),
    )
    assert horolab("calibrate", run, "--data.root", moved) == 2
    assert "--split val" in capsys.readouterr().err
    assert horolab("calibrate", run, "--data.root", moved, "--split", "val") == 0
    assert metrics(run)["calibration_samples"] == before["calibration_samples"]

    # A checkpoint without its run reads the same bands.
    lone = shutil.copy(run / "checkpoints/last.ckpt", tmp_path)
    assert horolab("calibrate", lone, "--data.root", moved) == 0
    assert torch.cdist(kept, torch.load(lone)["calibration"]["kept"]["features"]).amin(1).max() < 1e-3


def test_the_runs_own_masks_are_noticed_after_a_move(tmp_path, capsys):
    root, run = layouts.mask_folder(tmp_path / "masks", per_split=5, splits=("",)), tmp_path / "run"
    fit("segment", run, "--data.root", root, "--data.dataset", "folder")
    assert horolab("calibrate", run, "--data.root", root.rename(tmp_path / "moved")) == 2
    assert "--split val" in capsys.readouterr().err


def test_the_runs_training_split_is_not_taken_for_new_photos(tmp_path):
    photos, run = layouts.class_folders(tmp_path / "photos"), tmp_path / "run"
    fit("classify", run, "--data.root", photos)
    assert horolab("calibrate", run, "--data.root", photos / "train") == 2
    assert horolab("calibrate", run, "--data.root", photos / "val", "--split", "all") == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split", "all"], "trained on that split"),
        (["--data.image_size", "8"], "cannot change"),
        (["--data.white_level", "4095"], "cannot change"),
        (["--data.rot", "x"], "Did you mean 'data.root'"),
        (["--data.root", "{}"], "'cart', which the model lacks. The nearest are 'ca"),
    ],
)
def test_a_refusal_leaves_the_checkpoint(run, tmp_path, options, message, capsys):
    before = (run / "checkpoints/last.ckpt").read_bytes()
    other = layouts.class_folders(tmp_path / "other", ("cart", "cat"))
    assert horolab("calibrate", run, *(word.format(other) for word in options)) == 2
    assert message in capsys.readouterr().err
    assert (run / "checkpoints/last.ckpt").read_bytes() == before


@pytest.mark.parametrize("task", ["segment", pytest.param("lidar", marks=pytest.mark.slow)])
def test_a_released_run_gets_a_calibration_in_which_each_image_or_scan_is_one_sample(task, tmp_path):
    run = shutil.copytree(RELEASED / task, tmp_path / "run")
    with pytest.raises(InputError, match="horolab calibrate RUN"):
        Predictor(run, accuracy=0.5)
    if task == "segment":
        root = layouts.cityscapes(tmp_path / "data", per_split=3)
        files = sorted(root.glob("leftImg8bit/[tv][ra]*/*/*.png"))  # The test split has no labels.
    else:
        root = shutil.copytree(scans.folder(), tmp_path / "data")
        files = sorted(root.rglob("*.pcd.bin"))
    assert horolab("calibrate", run, "--data.root", root, "--split", "all", "--data.group_by", "null") == 0
    assert metrics(run)["calibration_samples"] == len(files)
    plain, careful = (Predictor(run, accuracy=accuracy)(files[0]) for accuracy in (None, 0.75))
    assert (careful.probability >= plain.probability - 1e-5).all()
    assert careful.probability.mean() > plain.probability.mean()
    with pytest.raises(InputError, match="at least 999 calibration samples"):
        Predictor(run, accuracy=0.999)
