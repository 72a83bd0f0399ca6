"""The default for one's own photos: look-alikes are held out, the last blocks train, and then all photos."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import horolab as api
from experiments.runs import tuning
from experiments.runs.folder import Run
from experiments.runs.record import Record
from tests.running import assert_identical, checkpoint, finish, horolab, metrics, start

STOP = ["--trainer.max_time", "00:00:00:00"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tuning, "HEAD_STEPS", 5)


def shoot(folder, seed, bursts=3, frames=8):
    """Each burst repeats one pattern with a little noise, and only its faint tint tells the class."""
    rng = np.random.default_rng(seed)
    for label, name in enumerate(("red", "green", "blue")):
        Path(folder, name).mkdir(parents=True)
        for burst in range(bursts):
            scene = rng.integers(0, 180, (2, 2, 3)).repeat(7, 0).repeat(7, 1) + 60 * np.eye(3)[label]
            for frame in range(frames):
                pixels = (scene + rng.integers(0, 4, scene.shape)).astype(np.uint8)
                Image.fromarray(pixels).save(Path(folder, name, f"{burst}-{frame}.png"))
    return Path(folder)


def command(run, *options, root="photos", blocks=2):
    """A tiny ViT with random weights stands in for DINOv2."""
    return [
        *("fit", "--config", "classify/finetune", "--data.root", root, "--run", run, "--pictures", "false"),
        *("--model.backbone", "vit_mini", "--model.pretrained", "false", "--model.tuned_blocks", blocks),
        *("--model.dim", 8, "--data.image_size", 14, "--data.batch_size", 8, "--data.least_epoch_steps", 1),
        *("--trainer.max_epochs", 1, "--trainer.accelerator", "cpu", "--trainer.precision", "32-true"),
        *options,
    ]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "HEAD_STEPS", 5)
        assert horolab(*command(folder / "run", root=shoot(folder / "photos", 0))) == 0
    return folder


def test_whole_bursts_are_held_out_and_then_trained_on(home):
    items = Record.read(Run(home / "run")).items
    held = {item.file.rpartition("-")[0] for item in items if item.split == "calibration"}
    assert len(held) == 3 and sum(item.split == "calibration" for item in items) == 24
    assert metrics(home / "run")["calibration_samples"] == 24
    assert checkpoint(home / "run")["global_step"] == 2 * 48 // 8
    assert api.Predictor(home / "run", accuracy=0.9, among=["red", "blue"])(home / "photos/red/0-0.png").name


def test_the_last_stage_draws_from_all_photos_and_only_the_last_blocks_change(home, monkeypatch):
    seen, features = [], api.load(home / "run").__class__.training_step
    monkeypatch.setattr(
        "lightning_modules.Classification.training_step",
        lambda task, batch, index: (seen.append(batch["index"]), features(task, batch, index))[1],
    )
    assert horolab(*command("run", "--data.final_share", 1.5, root=home / "photos")) == 0
    first, last = (torch.cat(stage) for stage in (seen[:6], seen[6:]))
    assert (len(first.unique()), len(last)) == (48, 72) and first.max() == 47 and last.max() > 60
    assert horolab(*command("still", "--model.optimizer.lr", 0, root=home / "photos")) == 0
    tuned, still = (checkpoint(Path(run))["state_dict"] for run in ("run", "still"))
    changed = {name for name in tuned if name.startswith("backbone") and not tuned[name].equal(still[name])}
    assert {re.match(r"backbone.network.(blocks.\d|\w+)", name)[1] for name in changed} == {
        *("blocks.1", "blocks.2", "norm")
    }


@pytest.mark.parametrize("stops", [1, 7])
def test_a_run_resumes_exactly_in_either_stage(home, stops):
    for _ in range(stops):
        assert horolab(*command("run", *STOP, root=home / "photos")) == 124
    assert horolab(*command("run", root=home / "photos")) == 0
    assert_identical(checkpoint(Path("run"))["state_dict"], checkpoint(home / "run")["state_dict"])
    assert metrics(Path("run")) == metrics(home / "run")
    assert api.load("run").calibration().to_dict() == api.load(home / "run").calibration().to_dict()


def test_nothing_that_was_trained_on_scores_or_calibrates(home, capsys):
    run = shutil.copytree(home / "run", "run")
    renamed = shutil.copytree(home / "photos", Path("renamed"))
    for file in renamed.rglob("*.png"):
        file.rename(file.with_name(f"copy of {file.name}"))
    for words in (
        ["calibrate", run],
        ["calibrate", run, "--data.root", renamed],
        ["calibrate", run, "--data.final_share", 0, "--data.group_by", "null"],
        ["test", "--ckpt_path", run, "--data.root", renamed],
        ["probe", run, "--protocols", "knn"],
    ):
        assert horolab(*words) == 2, words
        assert "was trained on" in capsys.readouterr().err, words
    shutil.copytree(shoot("new", 1, frames=3), renamed, dirs_exist_ok=True)
    assert horolab("calibrate", run, "--data.root", renamed) == 0
    assert metrics(Path(run))["calibration_samples"] == 27
    capsys.readouterr()
    assert horolab("validate", "--ckpt_path", run) == 0
    assert re.search(rf"top1 +{metrics(home / 'run')['top1']:.4f}", capsys.readouterr().out)


def test_a_datasets_own_validation_split_scores_the_final_model_and_calibrates_nothing(capsys):
    shoot("photos/train", 0), shoot("photos/val", 1, frames=2)
    assert horolab(*command("run")) == 0
    scores, files = metrics(Path("run")), sorted(Path("photos/val").rglob("*.png"))
    right = [
        answer.name == file.parent.name
        for answer, file in zip(api.Predictor("run")(files), files, strict=True)
    ]
    assert scores["top1"] == pytest.approx(np.mean(right))
    assert (scores["calibration_samples"], scores["cross_validated"]) == (24, False)
    Image.new("RGB", (14, 14)).save("photos/train/red/added.png")
    assert horolab("validate", "--ckpt_path", "run") == 0


@pytest.mark.parametrize("new", [["red"], ["red", "green", "blue"]])
def test_what_the_starting_checkpoint_was_trained_on_does_not_calibrate(home, new):
    """One new class cannot speak for four."""
    shutil.copytree(home / "photos", "photos"), shoot("more", 1)
    for name in new:
        shutil.move(f"more/{name}", f"photos/other {name}")
    assert horolab(*command("run", "--model.init_from", home / "run", "--model.keep_head", "true")) == 0
    assert metrics(Path("run")).get("calibration_samples") == (24 if new[1:] else None)
    assert (api.load("run").calibration() is None) == (not new[1:])


def test_a_few_new_photos_in_each_class_calibrate_a_run_that_starts_from_another(home):
    shutil.copytree(home / "photos", "photos")
    for file in shoot("more", 5, frames=2).rglob("*.png"):
        file.rename(Path("photos", file.parent.name, f"new {file.name}"))
    assert horolab(*command("run", "--model.init_from", home / "run", "--model.keep_head", "true")) == 0
    held = [item.file for item in Record.read(Run(Path("run"))).items if item.split == "calibration"]
    assert len(held) == metrics(Path("run"))["calibration_samples"] == 18 and all(
        "new" in file for file in held
    )


def test_other_photos_are_scored_whole_and_a_calibration_is_not_lost_or_overstated(home, capsys):
    run, new = Path(shutil.copytree(home / "run", "run")), shoot("new", 1, frames=3)
    right = [a.name == f.parent.name for f in new.rglob("*.png") for a in [api.Predictor(run)(f)]]
    assert horolab("test", "--ckpt_path", run, "--data.root", new) == 0
    assert re.search(rf"top1 +{np.mean(right):.4f}", capsys.readouterr().out)
    assert horolab("validate", "--ckpt_path", run, "--model.head_options.decision", "argmax") == 2
    assert horolab("calibrate", run, "--data.root", shoot("few", 2, frames=1)) == 2
    assert "could not be made again" in capsys.readouterr().err and api.load(run).calibration().samples == 24
    assert horolab("calibrate", run, "--data.root", new) == 0 and horolab("validate", "--ckpt_path", run) == 0
    assert capsys.readouterr().out.count("27 images (all of new). It is a guarantee") == 2
    assert horolab("fit", "--ckpt_path", run, "--trainer.max_epochs", 2, "--run", "longer") == 0
    assert "27 images (all of new). It is a cautious estimate" in capsys.readouterr().out
    assert api.load("longer").calibrated.source.is_estimate


def test_a_validation_split_that_copies_the_training_split_scores_nothing(home):
    for split in ("train", "val"):
        shutil.copytree(home / "photos", f"photos/{split}")
    assert horolab(*command("run")) == 0
    assert metrics(Path("run"))["cross_validated"]


def test_a_finished_run_goes_on_only_with_its_own_splits(home, capsys):
    longer = ["fit", "--ckpt_path", home / "run", "--trainer.max_epochs", 2, "--run", "run"]
    assert horolab(*longer, "--data.final_share", 0) == 2
    assert "held-out samples too" in capsys.readouterr().err
    assert horolab(*longer) == 0
    assert checkpoint(Path("run"))["global_step"] == 6 + 12 and metrics(Path("run")) == metrics(home / "run")


@pytest.mark.parametrize(("before", "blocks"), [(1.0, 0), (-1.0, 3)])
def test_tuning_is_undone_if_it_gains_nothing(home, before, blocks, monkeypatch, capsys):
    note = tuning.FrozenStart.note
    monkeypatch.setattr(
        tuning.FrozenStart, "note", lambda s, *given: (note(s, *given), setattr(s, "top1", before))
    )
    words = command("run", root=home / "photos", blocks="auto")
    assert horolab(*words, *STOP) == 124 and horolab(*words) == 0
    assert ("stays frozen" in capsys.readouterr().out) == (not blocks)
    assert horolab(*command("frozen", "--data.final_share", 0, root=home / "photos", blocks=0)) == 0
    model, frozen = api.load("run"), api.load("frozen")
    assert model.tuned_blocks == blocks and model.calibration() is not None
    weights = frozen.backbone.state_dict()
    assert all(v.equal(weights[k]) for k, v in model.backbone.state_dict().items()) == (not blocks)


@pytest.mark.parametrize(("limit", "blocks"), [("time", 1), ("room", 0)])
def test_a_run_past_its_budget_tunes_less_and_says_how_to_override_it(
    home, limit, blocks, monkeypatch, capsys
):
    monkeypatch.setattr(tuning, "costs", lambda *_: (1.0, 30.0 if limit == "time" else 0.0, 10**5))
    monkeypatch.setenv("HOROLAB_CACHE_GB", "20" if limit == "time" else "0.01")
    assert horolab(*command("run", *STOP, root=home / "photos", blocks="auto")) == 124
    assert "--model.tuned_blocks 3 overrides" in capsys.readouterr().out
    assert api.load("run").tuned_blocks == blocks


def test_the_export_gives_the_predictors_probabilities(home):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert horolab("export", home / "run", "--format", "onnx", "--output", "out") == 0
    file = home / "photos" / "red" / "0-0.png"
    pixels = np.asarray(Image.open(file), np.float32).transpose(2, 0, 1)[None]
    session = onnxruntime.InferenceSession("out/model.onnx")
    found = session.run(None, {session.get_inputs()[0].name: pixels})[0][0]
    np.testing.assert_allclose(found, api.Predictor(home / "run").arrays(file)["probabilities"], atol=1e-4)


@pytest.mark.slow
def test_two_ranks_go_through_both_stages(home):
    finish(start(*command("run", "--trainer.devices", 2, root=home / "photos", blocks="auto")))
    assert checkpoint(Path("run"))["global_step"] == 12 and metrics(Path("run"))["calibration_samples"] == 24
    assert api.load("run").calibration() is not None


def test_a_cpu_with_bfloat16_trains_and_predicts_in_it_and_another_cpu_agrees(home, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    assert horolab(*command("run", "--trainer.precision", "null", root=home / "photos")) == 0
    files = sorted((home / "photos").rglob("*-0.png"))
    fast = np.stack([arrays["probabilities"] for arrays in api.Predictor("run").arrays(files)])
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    plain = np.stack([arrays["probabilities"] for arrays in api.Predictor("run").arrays(files)])
    assert checkpoint(Path("run"))["precision"] == "bf16-mixed" and 0 < abs(fast - plain).max() < 0.05


def test_added_photos_are_the_only_ones_encoded_and_wait_with_their_held_out_bursts(home, capsys):
    files = sorted(
        shutil.copytree(home / "photos", Path("new"), ignore=shutil.ignore_patterns("*-[1-7].png")).rglob(
            "*.png"
        )
    )
    for file in files:  # One more frame of each burst.
        Image.open(file).point(lambda value: value + 1).save(file)
    rows = (f"{file.relative_to('new')},{file.parent.name},chosen\n" for file in files)
    Path("labels.csv").write_text("".join(["file,label,drawn\n", *rows]))
    words = ["fit", "--config", home / "run/config.yaml", "--data.add+", "[new,labels.csv]", "--run", "more"]
    assert horolab(*words, *STOP) == 124 and horolab(*words) == 0
    assert re.findall(r"Computing the features of (\d+)", capsys.readouterr().err) == ["9"]
    splits = {item.file: item.split for item in Record.read(Run(Path("more"))).items}
    assert all(splits[file.as_posix()] == splits[file.relative_to("new").as_posix()] for file in files)
    assert metrics(Path("more"))["calibration_samples"] == 24
    assert checkpoint(Path("more"))["global_step"] == 2 * ((48 + 6) // 8)
