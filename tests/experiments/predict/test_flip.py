"""Flipping, from validation to the answers, and the calibration that goes with each setting."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from experiments.predict import Predictor
from heads import InputError
from lightning_modules import ImageSegmentation, load
from tests import layouts
from tests.running import assert_identical, checkpoint, fit, horolab


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The same run without and with flip."""
    folder = tmp_path_factory.mktemp("flip")
    data = ["--data.root", layouts.mask_folder(folder / "data"), "--data.dataset", "folder"]
    for name, options in {"plain": [], "flipped": ["--model.flip", "true"]}.items():
        fit("segment", folder / name, *data, *options, "--trainer.limit_val_batches", 4)
    return folder


def test_training_is_the_same_and_the_points_are_the_mean_over_both_views(runs):
    assert_identical(*(checkpoint(runs / name)["state_dict"] for name in ("plain", "flipped")))
    pixels = layouts.picture(0, (21, 48))
    plain, mirrored = Predictor(runs / "plain").arrays(
        [Image.fromarray(p) for p in (pixels, pixels[:, ::-1])]
    )
    mean = (plain["points"] + mirrored["points"][:, ::-1]) / 2
    assert not np.allclose(mean, plain["points"], atol=1e-4)
    for predictor in (Predictor(runs / "flipped"), Predictor(runs / "plain", flip=True)):
        np.testing.assert_allclose(predictor.arrays(Image.fromarray(pixels))["points"], mean, atol=1e-5)


@pytest.mark.parametrize(("name", "flip"), [("plain", True), ("flipped", False)])
def test_a_calibration_is_never_used_under_the_other_setting(runs, name, flip, caplog):
    with pytest.raises(InputError, match=f"calibrate RUN --flip {str(flip).lower()}"):
        Predictor(runs / name, flip=flip, accuracy=0.6)
    assert "not calibrated" in caplog.text
    predictor = Predictor(runs / name, flip=flip)
    arrays = predictor.arrays(runs / "data/images/val/0.png")
    own = predictor.model.head.log_probs(torch.from_numpy(arrays["points"])).exp()
    np.testing.assert_allclose(arrays["probabilities"], own.detach(), atol=1e-6)
    assert Predictor(runs / name, flip=not flip, accuracy=0.6).model.calibration() is not None


def test_calibrating_with_flip_makes_it_the_runs_setting(runs, tmp_path, capsys, monkeypatch):
    run = shutil.copytree(runs / "plain", tmp_path / "run")

    def validated(folder, *options):
        capsys.readouterr()
        assert horolab("validate", "--ckpt_path", folder, *options) == 0
        return capsys.readouterr().out.partition("These are")[0]

    assert "calibrat" not in validated(run, "--model.flip", "true").lower()
    assert horolab("calibrate", run, "--flip", "true") == 0
    ours, expected = load(run), load(runs / "flipped")
    assert ours.uses_flip and ours.calibration().temperature == expected.calibration().temperature
    assert not ours.calibrated.evidence.rows.features.equal(
        load(runs / "plain").calibrated.evidence.rows.features
    )
    assert validated(run) == validated(runs / "flipped")

    # The split is written in pieces, and new files whole.
    images = runs / "data/images/val"
    assert horolab("predict", "--ckpt_path", run, "--input", images, "--output", run / "new") == 0
    monkeypatch.setattr(ImageSegmentation, "fits", lambda task, batch: False)
    assert horolab("predict", "--config", run / "config.yaml") == 0
    masks = [np.asarray(Image.open(run / folder / "0.png")) for folder in ("predictions", "new/masks")]
    assert np.array_equal(*masks)
