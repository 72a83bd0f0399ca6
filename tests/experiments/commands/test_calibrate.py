"""`horolab calibrate`, and what a calibrated run says and answers."""

import csv
import itertools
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
        "32 images",
        "95% interval",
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


def new_photos(folder, classes, count=16):
    """``classes`` maps each folder's name to the class whose colour its photos have."""
    for name, like in classes.items():
        for number in range(count):
            seed = 1000 * (1 + list(classes).index(name)) + number
            layouts.save(
                folder / name / f"{number}.png", layouts.picture(CLASSES.index(like), (24, 32), seed)
            )
    return folder


def test_unfamiliar_photos_are_novel_and_get_a_warning(run, trained, tmp_path, caplog):
    usual = [
        float(row["novelty"])
        for row in predicted(run, new_photos(tmp_path / "new", dict(zip(CLASSES, CLASSES, strict=True))))
    ]
    assert not caplog.text and 0.35 < np.mean(usual) < 0.65
    pixels = np.array([Image.open(file) for file in (trained / "photos").rglob("*.png")], float)
    for n in range(40):
        layouts.save(tmp_path / "blends" / f"{n}.png", (pixels.mean(0) + n % 5).astype(np.uint8))
    assert np.mean([float(row["novelty"]) for row in predicted(run, tmp_path / "blends")]) > 0.75
    assert "horolab calibrate" in caplog.text


def test_other_photos_are_matched_by_name_and_nothing_else_changes(run, trained, tmp_path, capsys):
    new_photos(tmp_path / "new", {"Dog": "dog", "car": "car"})
    expected = [
        row["file"].partition("/")[0].lower() == row["class"] for row in predicted(run, tmp_path / "new")
    ]
    before, scores = checkpoint(run), metrics(run)
    (run / "pictures").mkdir()
    capsys.readouterr()
    layouts.save(run / "for the app" / "a.png", np.zeros((1, 1), np.uint8)).rename(
        run / "for the app/model.onnx"
    )
    assert horolab("calibrate", run, "--data.root", tmp_path / "new") == 0
    output = capsys.readouterr().out
    assert f"{np.mean(expected):.4f}" in output.splitlines()[0] and "for the app has the earlier" in output
    assert str(tmp_path).encode() not in (run / "checkpoints/last.ckpt").read_bytes()
    after, now = checkpoint(run), metrics(run)
    assert (now["calibration_samples"], now["missing_classes"]) == (32, ["007", "cat"])
    assert (now["calibrated_on"], now["calibration_is_random"]) == ("all of new", False)
    assert (now["top1"], now["specificity"]) == (scores["top1"], scores["specificity"])
    assert Predictor(run).model.calibrated.evidence.rows.labels.unique().tolist() == [1, 3]
    assert (run / "pictures/answers.png").is_file()
    assert after.keys() == before.keys() and after["hyper_parameters"] == before["hyper_parameters"]
    assert_identical(after["state_dict"], before["state_dict"])
    assert_identical(after["optimizer_states"][0]["state"], before["optimizer_states"][0]["state"])

    lone = shutil.copy(trained / "run/checkpoints/last.ckpt", tmp_path / "lone.ckpt")
    assert horolab("calibrate", lone, "--data.root", tmp_path / "new") == 0
    assert Predictor(lone).model.calibrated.evidence.rows.labels.bincount().tolist() == [0, 16, 0, 16]


def test_other_photos_are_not_read_with_the_run_s_table_and_the_tree_file_may_be_gone(run, trained, tmp_path):
    config = yaml.safe_load((run / "config.yaml").read_text())
    config["data"]["hierarchy"] = str(tmp_path / "gone.yaml")
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    assert horolab("calibrate", run) == 0 and metrics(run)["calibration_samples"] == 32
    config["data"] |= {"labels": "gone.csv", "split_names": {"train": "A", "val": "B"}}
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    other = new_photos(tmp_path / "other", dict(zip(CLASSES, CLASSES, strict=True)))
    assert horolab("calibrate", run, "--data.root", other, "--split", "all") == 0
    assert metrics(run)["calibration_samples"] == 64


def test_a_checkpoint_holds_nothing_of_a_photo_and_answers_as_its_run_does(run, trained, tmp_path):
    lone = shutil.copy(run / "checkpoints/last.ckpt", tmp_path / "sent.ckpt")
    assert "tensor" not in repr(checkpoint(run)["calibration"]) and b"photos" not in lone.read_bytes()
    files = sorted((trained / "photos").rglob("*.png"))
    assert Predictor(lone, accuracy=0.9)(files) == Predictor(run, accuracy=0.9)(files)
    for asked in ({"among": ["Pet"]}, {"protect": ["cat"]}):
        with pytest.raises(InputError, match=r"last-evidence\.pt"):
            Predictor(lone, accuracy=0.8, **asked)
    shutil.copy(run / "last-evidence.pt", tmp_path)
    assert Predictor(lone, accuracy=0.8, protect="cat")(files) == Predictor(run, accuracy=0.8, protect="cat")(
        files
    )

    # That of another calibration is not taken for this one's.
    assert (
        horolab("calibrate", run, "--data.root", new_photos(tmp_path / "new", {"cat": "cat", "dog": "dog"}))
        == 0
    )
    shutil.copy(tmp_path / "last-evidence.pt", run)
    with pytest.raises(InputError, match="not beside this checkpoint"):
        Predictor(run, accuracy=0.8, among=["Pet"])


def test_predict_protects_a_class_and_says_how_sure_the_promise_is(run, trained, capsys):
    rows = predicted(run, trained / "photos", "--accuracy", 0.8, "--protect", "007", "--protect", "cat")
    answers = Predictor(run, accuracy=0.8, protect=["007", "cat"])(
        trained / "photos" / r["file"] for r in rows
    )
    assert [row["class"] for row in rows] == [answer.name for answer in answers]
    assert (
        "80% of the answers to be right (95% interval: 63.3% to 90.3%).\nThe promise rests on 32 images"
        in capsys.readouterr().out
    )


def test_classes_that_the_model_lacks_count_under_their_group_of_the_whole_tree(run, tmp_path, caplog):
    config = yaml.safe_load((run / "config.yaml").read_text())
    config["data"]["hierarchy"] = str(tmp_path / "whole.yaml")
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    (tmp_path / "whole.yaml").write_text(
        "Pet: [cat, dog, Small: [hamster]]\nThing: [car, '007']\nPlant: [fern]\n"
    )
    new = new_photos(
        tmp_path / "new", {"cat": "cat", "car": "car", "Hamster": "cat", "fern": "dog", "smudge": "007"}
    )
    assert horolab("calibrate", run, "--data.root", new) == 0
    assert (
        "Hamster (Pet), fern (root), smudge (root)" in caplog.text
        and metrics(run)["calibration_samples"] == 80
    )
    right = {"cat": {"cat", "Pet"}, "car": {"car", "Thing"}, "Hamster": {"Pet"}, "fern": (), "smudge": ()}
    for accuracy, count in {0.6: 49, 0.9: 73}.items():
        rows = predicted(run, new, "--accuracy", accuracy)
        assert (
            sum(row["class"] in ("(unsure)", *right[row["file"].partition("/")[0]]) for row in rows) >= count
        )
    assert any(row["class"] != "(unsure)" for row in predicted(run, new, "--accuracy", 0.6))


def test_a_group_of_all_classes_is_no_answer_once_other_things_occur(tmp_path):
    (tmp_path / "tree.yaml").write_text("Pet: [cat, dog]\nThing: [car]\n")
    photos = layouts.class_folders(tmp_path / "photos", ("cat", "dog"))
    fit(
        "classify", run := tmp_path / "run", "--data.root", photos, "--data.hierarchy", tmp_path / "tree.yaml"
    )
    new = new_photos(tmp_path / "new", {"cat": "cat", "car": "car"})
    assert horolab("calibrate", run, "--data.root", new) == 0
    assert {row["class"] for row in predicted(run, new / "car", "--accuracy", 0.96)} == {"(unsure)"}


def test_named_groups_count_as_one_sample_each(tmp_path, capsys):
    def visits(folder, patients, seed):
        for label, patient, number in itertools.product(range(2), range(patients), range(6)):
            pixels = layouts.picture(label, (12, 12), seed + 10 * patient + number)
            layouts.save(folder / CLASSES[label] / f"p{patient}_{number}.png", pixels)
        return folder

    data = ["--data.root", visits(tmp_path / "photos", 10, 0), "--data.group_by", "^[^_]+"]
    scores = fit("classify", run := tmp_path / "run", *data)
    assert (scores["calibration_samples"], scores["calibration_unit"]) == (2, "groups")
    with pytest.raises(InputError, match=r"(?s)at least 19 calibration samples; there are 2.*at most 0.66"):
        Predictor(run, accuracy=0.95)
    new = ["calibrate", run, "--data.root", visits(tmp_path / "new", 3, 1000)]
    assert horolab(*new) == 0 and metrics(run)["calibration_samples"] == 3
    assert horolab(*new, "--data.group_by", "null") == 0 and metrics(run)["calibration_samples"] == 36
    layouts.save(tmp_path / "new/car/_stray.png", layouts.picture(1, (12, 12), 5000))
    assert horolab(*new) == 0 and metrics(run)["calibration_samples"] == 4
    assert horolab(*new, "--data.group_by", "^cam") == 2 and "finds no group" in capsys.readouterr().err


@pytest.mark.parametrize("draw", [[], ["--data.holdout", 0.4], ["--data.group_by", "similar"]])
def test_the_runs_own_photos_are_noticed_after_a_move(tmp_path, draw, capsys):
    photos, run = layouts.class_folders(tmp_path / "photos", CLASSES, 10, ("",)), tmp_path / "run"
    before = fit("classify", run, "--data.root", photos, "--data.bands", "[3,2,1]", *draw)
    moved, kept = photos.rename(tmp_path / "moved"), Predictor(run).model.calibrated.evidence.rows.features
    assert horolab("calibrate", run, "--data.root", moved, "--split", "val") == 0
    assert metrics(run)["calibration_samples"] == before["calibration_samples"]

    # A checkpoint without its run reads the same bands.
    lone = shutil.copy(run / "checkpoints/last.ckpt", tmp_path)
    assert horolab("calibrate", lone, "--data.root", moved) == 0
    assert "nothing tells whether it was trained on" in capsys.readouterr().out
    assert torch.cdist(kept, Predictor(lone).model.calibrated.evidence.rows.features).amin(1).max() < 1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--split", "all"], "trained on that split"),
        (["--data.image_size", "8"], "cannot change"),
        (["--data.white_level", "4095"], "cannot change"),
        (["--data.rot", "x"], "Did you mean 'data.root'"),
        (["--data.root", "{}"], "None of the model's classes"),
    ],
)
def test_a_refusal_leaves_the_checkpoint(run, tmp_path, options, message, capsys):
    before = (run / "checkpoints/last.ckpt").read_bytes()
    other = new_photos(tmp_path / "other", {"cart": "car", "cot": "cat"})
    assert horolab("calibrate", run, *(word.format(other) for word in options)) == 2
    assert message in capsys.readouterr().err
    assert (run / "checkpoints/last.ckpt").read_bytes() == before


@pytest.mark.parametrize("task", ["segment", pytest.param("lidar", marks=pytest.mark.slow)])
def test_a_released_run_gets_a_calibration_in_which_each_image_or_scene_is_one_sample(task, tmp_path):
    run = shutil.copytree(RELEASED / task, tmp_path / "run")
    with pytest.raises(InputError, match="horolab calibrate RUN"):
        Predictor(run, accuracy=0.5)
    if task == "segment":
        root = layouts.cityscapes(tmp_path / "data", per_split=3)
        files, count = sorted(root.glob("leftImg8bit/val/*/*.png")), 3
    else:
        root = shutil.copytree(scans.folder(), tmp_path / "data")
        files, count = sorted(root.rglob("*.pcd.bin")), 2
    assert horolab("calibrate", run, "--data.root", root) == 0
    assert metrics(run)["calibration_samples"] == count
    plain, careful = (Predictor(run, accuracy=accuracy)(files[0]) for accuracy in (None, 0.66))
    assert (careful.probability >= plain.probability - 1e-5).all()
    assert careful.probability.mean() > plain.probability.mean()
    with pytest.raises(InputError, match="at least 999 calibration samples"):
        Predictor(run, accuracy=0.999)
