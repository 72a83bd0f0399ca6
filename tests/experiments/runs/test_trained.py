"""Nothing that a model was trained on scores or calibrates it, however it comes back."""

import shutil

import pytest
from lightning import Trainer

import horolab as api
from datamodules import ClassificationData
from experiments.runs.folder import Run
from experiments.runs.record import Record
from lightning_modules import Classification
from tests import layouts
from tests.released import folders
from tests.released.stored import Copy, results
from tests.running import fit, horolab, metrics, tiny

CLASSES = ("car", "cat", "dog")
HALF = ["--data.val_fraction", 0.5, "--trainer.limit_val_batches", 1.0]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Of its 120 photos, 60 are held out."""
    folder = tmp_path_factory.mktemp("home")
    photos = layouts.class_folders(folder / "photos", CLASSES, 40, ("",))
    fit("classify", folder / "run", "--data.root", photos, *HALF)
    return folder


def rests_on_held_out_photos_only(run, home):
    """Told by their embeddings, so that no digest of the code under test is trusted."""
    ours, first = (api.load(folder).calibrated.evidence.rows.features for folder in (run, home / "run"))
    return (ours[:, None] - first).norm(dim=2).amin(1).max() < 1e-5


@pytest.mark.parametrize(
    "options",
    [
        ["--data.holdout", 0.5],
        ["--data.val_fraction", 0.9],
        ["--data.split_seed", 1],
        ["--data.group_by", r"\d+"],
    ],
)
def test_another_draw_brings_no_trained_photo(home, tmp_path, options, capsys):
    run = shutil.copytree(home / "run", tmp_path / "run")
    status = horolab("calibrate", run, *options)
    assert status == (2 if "--data.holdout" in options else 0), capsys.readouterr().err
    assert rests_on_held_out_photos_only(run, home)


def test_validation_on_another_draw_leaves_out_the_same_photos(home, caplog):
    assert horolab("validate", "--ckpt_path", home / "run", "--data.split_seed", 1) == 0
    trained = {item.file for item in Record.read(Run(home / "run")).items if item.split == "train"}
    drawn = ClassificationData(root=home / "photos", val_fraction=0.5, split_seed=1).images("val").names()
    assert f" and {len(trained.intersection(drawn)) - 3} more" in caplog.text


def test_a_run_that_goes_on_under_another_draw_holds_out_only_what_was_never_trained_on(home, tmp_path):
    longer = ["--trainer.max_epochs", 2, "--data.split_seed", 1, "--run", tmp_path / "run"]
    assert horolab("fit", "--ckpt_path", home / "run", *longer) == 0
    first, second = (
        {i.file for i in Record.read(Run(f / "run")).items if i.split == "val"} for f in (home, tmp_path)
    )
    assert metrics(tmp_path / "run")["calibration_samples"] == len(first & second) < 45
    assert horolab("calibrate", tmp_path / "run") == 0
    assert metrics(tmp_path / "run")["calibration_samples"] == len(first & second)


def test_a_trainer_of_ones_own_validates_on_no_copy(tmp_path):
    photos = layouts.class_folders(tmp_path / "photos")
    shutil.copy(photos / "train/cat/0.png", photos / "val/cat/copy.png")
    data = ClassificationData(root=photos, image_size=12, batch_size=4)
    task = Classification("resnet8", classes=data.classes, dim=2)
    Trainer(max_epochs=1, logger=False, enable_checkpointing=False, accelerator="cpu").fit(task, data)
    assert task.calibration().samples == 15


def test_renamed_photos_are_known(home, tmp_path):
    run, photos = (shutil.copytree(home / name, tmp_path / name) for name in ("run", "photos"))
    for file in list(photos.rglob("*.png")):
        file.rename(file.with_stem(f"IMG {file.stem}"))
    for split in ("val", "all"):
        assert horolab("calibrate", run, "--data.root", photos, "--split", split) == 0
        assert rests_on_held_out_photos_only(run, home) and metrics(run)["calibration_is_random"]


def test_the_training_split_with_one_new_photo_replaces_no_calibration(tmp_path, capsys):
    photos, run = layouts.class_folders(tmp_path / "photos"), tmp_path / "run"
    before = fit("classify", run, "--data.root", photos)
    layouts.save(photos / "train/cat/new.png", layouts.picture(1, (24, 32), 999))
    assert horolab("calibrate", run, "--data.root", photos / "train") == 2
    assert "trained on all but 1 of these 16" in capsys.readouterr().err and metrics(run) == before
    assert horolab("calibrate", run, "--data.root", photos / "val", "--split", "all") == 0


def test_copies_are_not_scored_and_count_once(home, tmp_path):
    photos = shutil.copytree(home / "photos", tmp_path / "photos")
    for file in list(photos.rglob("*.png")):
        shutil.copy(file, file.with_stem(f"{file.stem} (1)"))
    scores = fit("classify", tmp_path / "run", "--data.root", photos, *HALF)
    held = {item.file for item in Record.read(Run(tmp_path / "run")).items if item.split == "val"}
    assert (
        scores["calibration_samples"] == sum(file.replace(".png", " (1).png") in held for file in held) > 10
    )


@pytest.mark.parametrize("task", ["classify", "segment"])
def test_a_validation_split_that_links_to_the_training_split_is_refused(task, tmp_path, capsys):
    if task == "classify":
        places = [root := layouts.class_folders(tmp_path / "data", splits=("train",))]
    else:
        root = layouts.mask_folder(tmp_path / "data", splits=("train",))
        places = [root / "images", root / "masks"]
    for place in places:
        (place / "val").symlink_to("train")
    assert horolab(*tiny(task, tmp_path / "run", "--data.root", root, "--data.dataset", "folder")) == 2
    assert "is a copy of a training image" in capsys.readouterr().err


def test_a_photo_in_two_classes_is_named(tmp_path, caplog):
    photos = layouts.class_folders(tmp_path / "photos")
    shutil.copy(photos / "train/cat/1.png", photos / "train/dog/stray.png")
    fit("classify", tmp_path / "run", "--data.root", photos)
    assert "train/cat/1.png = train/dog/stray.png" in caplog.text


def test_trained_masks_are_known_after_a_move(tmp_path, capsys):
    root, run = layouts.mask_folder(tmp_path / "masks", per_split=5, splits=("",)), tmp_path / "run"
    fit("segment", run, "--data.root", root, "--data.dataset", "folder")
    assert horolab("calibrate", run, "--data.root", root.rename(tmp_path / "moved")) == 2
    assert "trained on all but 1 of these 5" in capsys.readouterr().err


def test_a_run_on_the_built_in_sample_knows_what_it_was_trained_on(tmp_path, capsys):
    fit("classify", tmp_path / "run")
    assert horolab("calibrate", tmp_path / "run", "--data.holdout", 0.2) == 2
    assert "trained on all but 0" in capsys.readouterr().err


def test_a_released_run_knows_it_too(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    folders.write_all(tmp_path)
    run = Copy.of("0.2.0", "similar", results("0.2.0")["runs"]["similar"])
    assert horolab("calibrate", run.folder, *run.data, "--split", "val", "--data.split_seed", 1) == 2
    assert "was trained on" in capsys.readouterr().err
    assert horolab("calibrate", run.folder, *run.data, "--split", "val") == 0
