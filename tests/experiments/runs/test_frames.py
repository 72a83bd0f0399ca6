"""By default for masks and scans, neighbouring frames are held out together, and then trained on."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import horolab as api
from experiments.runs.folder import Run
from experiments.runs.record import Record
from tests import layouts
from tests.running import assert_identical, checkpoint, horolab, metrics

BURSTS, FRAMES = 10, 3
SMALL = {
    "segment": "--model.backbone resnet10t --model.pretrained false --data.crop_size [16,16]",
    "nuscenes": "--data.voxel_size 2 --data.least_epoch_steps 1 --data.batch_size 8",
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def film(target, root):
    """The names do not tell which frames belong together. Returns each name's burst."""
    rng, bursts = np.random.default_rng(0), {}
    root.mkdir()
    (root / "classes.txt").write_text("sky\nroad\n")
    for burst, frame in itertools.product(range(BURSTS), range(FRAMES)):
        scene, name = np.random.default_rng(burst), f"{frame * BURSTS + burst:02}"
        bursts[name] = burst
        if target == "segment":
            pixels = scene.integers(0, 250, (4, 4, 3)).repeat(4, 0).repeat(4, 1) + rng.integers(
                0, 5, (16, 16, 3)
            )
            layouts.save(root / "images" / f"{name}.png", pixels.astype(np.uint8))
            layouts.save(root / "masks" / f"{name}.png", (pixels[..., 0] > 125).astype(np.uint8))
        else:
            points = scene.normal(0, 20, (6, 3)).repeat(20, 0) + rng.normal(0, 1, (120, 3))
            header = "ply\nformat ascii 1.0\nelement vertex 120\n" + "".join(
                f"property float {a}\n" for a in "xyz"
            )
            rows = "".join(f"{x} {y} {z} {int(z > 0)}\n" for x, y, z in points)
            (root / f"{name}.ply").write_text(f"{header}property int label\nend_header\n{rows}")
    return bursts


def command(target, run, *options):
    usual = f"fit --config {target}/finetune --data.root frames --run {run} --trainer.max_epochs 1"
    return [*usual.split(), *SMALL[target].split(), "--trainer.accelerator", "cpu", *options]


@pytest.mark.parametrize("target", ["segment", "nuscenes"])
def test_bursts_are_held_out_whole_and_then_trained_on(target, capsys):
    bursts = film(target, Path("frames"))
    assert horolab(*command(target, "run", "--pictures", "false")) == 0
    held = [Path(i.file).stem for i in Record.read(Run(Path("run"))).items if i.split == "calibration"]
    assert len(held) == 2 * FRAMES and len({bursts[name] for name in held}) == 2
    scores = metrics(Path("run"))
    assert scores["calibration_samples"] == 6 and scores["calibration_is_estimate"]
    assert "Training on all 30" in capsys.readouterr().out and checkpoint(Path("run"))["global_step"] == 4
    api.Predictor("run", accuracy=0.8, protect=["sky"])
    assert horolab("calibrate", "run") == 2 and "was trained on" in capsys.readouterr().err
    assert (
        horolab("validate", "--ckpt_path", "run") == 0 and f"{scores['miou']:.4f}" in capsys.readouterr().out
    )


@pytest.mark.slow
@pytest.mark.parametrize("target", ["segment", "nuscenes"])
def test_a_run_resumes_exactly_in_either_stage_and_can_be_drawn(target):
    film(target, Path("frames"))
    longer = ["--data.final_share", 1]
    assert horolab(*command(target, "whole", *longer)) == 0
    for _ in range(4):
        assert horolab(*command(target, "run", *longer, "--trainer.max_time", "00:00:00:00")) == 124
    assert horolab(*command(target, "run", *longer)) == 0
    assert_identical(checkpoint(Path("run"))["state_dict"], checkpoint(Path("whole"))["state_dict"])
    api.Predictor("run", accuracy=0.8, protect=["sky"])
    assert horolab("draw", "run", "--output", "figures") == 0
