import math

import pytest
import torch

from tests.running import TASKS, checkpoint, fit
from tests.spies import using


def record(task, run, *options):
    fit(task, run, *using("Record"), *options)
    return torch.load(run / "fit-0.pt", map_location="cpu")


def half(scale):
    return ["--trainer.plugins", "tests.spies.HalfOnCpu", "--trainer.plugins.scale", scale]


@pytest.mark.parametrize("task", TASKS)
def test_bf16_trains_close_to_float32(task, tmp_path):
    exact = record(task, tmp_path / "exact")["losses"]
    mixed = record(task, tmp_path / "mixed", "--trainer.precision", "bf16-mixed")["losses"]
    assert all(map(math.isfinite, mixed))
    assert mixed[0] != exact[0]
    assert mixed[0] == pytest.approx(exact[0], rel=0.1, abs=0.3)


def test_the_fp16_scaler_unscales_the_prototypes_gradient(tmp_path):
    exact = record("classify", tmp_path / "exact")["gradients"]["head.prototypes"]
    scaled = record("classify", tmp_path / "half", *half(256.0))["gradients"]["head.prototypes"]
    torch.testing.assert_close(scaled, exact, atol=0.02 * exact.abs().max(), rtol=0)


def test_an_overflow_that_the_scaler_handles_skips_every_parameter_and_stops_nothing(tmp_path):
    still = record("classify", tmp_path / "still", "--model.optimizer.lr", "0")["weights"]
    skipped = record("classify", tmp_path / "skipped", *half(1e30))["weights"]
    torch.testing.assert_close(skipped, still)
    assert not checkpoint(tmp_path / "skipped")["optimizer_states"][0]["state"]


def test_clipping_covers_the_prototypes(tmp_path):
    fit("classify", tmp_path, "--trainer.gradient_clip_val", "1e-6")
    optimizer = checkpoint(tmp_path)["optimizer_states"][0]
    (prototypes,) = optimizer["param_groups"][-1]["params"]
    assert 0 < optimizer["state"][prototypes]["exp_avg"].norm() < 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("task", ["pretrain", "classify"])
def test_a_compiled_backbone_gives_the_same_gradients_and_a_plain_checkpoint(task, tmp_path):
    options = [*using("NoBatchNoise"), "--trainer.limit_val_batches", "1"]
    plain = record(task, tmp_path / "plain", *options)
    compiled = record(task, tmp_path / "compiled", *options, "--model.compile", "true")
    torch.testing.assert_close(compiled["gradients"], plain["gradients"], atol=1e-3, rtol=1e-3)
    assert (
        checkpoint(tmp_path / "plain")["state_dict"].keys()
        == checkpoint(tmp_path / "compiled")["state_dict"].keys()
    )
