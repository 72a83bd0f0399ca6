"""Each task starts to train as it did in the last release."""

import json
from pathlib import Path

import pytest

from tests.released.first_losses import OPTIMISED, PORTABLE, arithmetic, first_losses

RECORD = json.loads((Path(__file__).parent / "0.2.0" / "first-losses.json").read_bytes())


@pytest.fixture(autouse=True)
def alone(one_thread, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recorded(case):
    return pytest.approx(RECORD["losses"][case], rel=5e-4, abs=5e-5)


@pytest.mark.parametrize("case", [*PORTABLE, *OPTIMISED])
def test_the_first_losses_are_unchanged(case, tmp_path):
    if case in OPTIMISED and arithmetic() != RECORD["arithmetic"]:
        pytest.skip("this processor or these libraries place the prototypes elsewhere")
    assert first_losses(case, tmp_path) == recorded(case)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        "--seed_everything=1",
        "--data.augmentation=flip",
        "--model.head_options.init=uniform",
        "--model.optimizer.schedule=poly",
        "--model.optimizer.warmup=0.3",
    ],
)
def test_the_tolerance_lets_no_other_training_pass(change, tmp_path):
    assert first_losses("classify", tmp_path, change) != recorded("classify")
