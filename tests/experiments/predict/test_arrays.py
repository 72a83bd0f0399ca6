import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import entropy

from datamodules.images import evaluation_transform
from experiments.predict import Predictor
from heads import InputError
from tests import layouts
from tests.running import ROOT, fit, horolab

RELEASED = ROOT / "tests" / "released" / "0.1.0"


def test_a_classifiers_arrays_explain_its_answers(photos, tmp_path):
    fit("classify", tmp_path / "run", "--data.root", photos)
    command = ["predict", "--ckpt_path", tmp_path / "run", "--input", photos, "--output", tmp_path / "out"]
    assert (
        horolab(*command, "--arrays", "probabilities,points", "--arrays=features", "--among", "[red,blue]")
        == 0
    )
    saved, predictor = (
        np.load(tmp_path / "out" / "arrays.npz"),
        Predictor(tmp_path / "run", among=["red", "blue"]),
    )
    answers = predictor([photos / name for name in saved["files"]])
    assert saved["classes"][saved["probabilities"].argmax(1)].tolist() == [answer.name for answer in answers]
    assert saved["probabilities"].max(1) == pytest.approx([answer.probability for answer in answers])
    assert saved["probabilities"].sum(1) == pytest.approx(1)
    assert not saved["probabilities"][:, 1].any()
    weight, bias = (parameter.detach().numpy() for parameter in predictor.model.embedding.parameters())
    assert saved["points"] == pytest.approx(saved["features"] @ weight.T + bias, abs=1e-5)


@torch.no_grad()
def test_pretraining_gives_the_projectors_clipped_points_and_no_probabilities(photos):
    predictor, file = Predictor(RELEASED / "pretrain"), photos / "red" / "0.bmp"
    arrays, model = predictor.arrays(file), predictor.model
    assert arrays.keys() == {"features", "points"}
    assert arrays["features"] == pytest.approx(predictor(file))
    point = model.features({"image": evaluation_transform(model.preprocessing)(Image.open(file))[None]})[0]
    assert arrays["points"] == pytest.approx(
        (point * min(model.head.clip / point.norm(), 1)).numpy(), abs=1e-6
    )
    with pytest.raises(InputError, match="Choices: all, features, points"):
        predictor.arrays(file, "probabilities")


def test_pixels_have_arrays_at_the_files_size(tmp_path):
    layouts.save(file := tmp_path / "in" / "a.png", layouts.picture(0, (37, 50)))
    predictor = Predictor(RELEASED / "segment")
    predictor.write(file.parent, tmp_path / "out", "all")
    saved, answer = np.load(tmp_path / "out" / "arrays" / "a.png.npz"), predictor(file)
    assert (saved["probabilities"].argmax(-1) == answer.mask).all()
    assert 2 * np.linalg.norm(saved["points"], axis=-1) == pytest.approx(answer.distance, abs=1e-5)
    assert saved["features"].shape[:2] == tuple(-(-side // 4) for side in answer.mask.shape)


def test_points_without_a_return_keep_their_rows():
    points = torch.rand(50, 4, generator=torch.Generator().manual_seed(0)) * torch.tensor([40, 40, 3, 255])
    points[7] = torch.nan
    predictor = Predictor(RELEASED / "lidar")
    arrays, answer = predictor.arrays(points), predictor(points)
    assert all(np.isnan(array).any(1).nonzero()[0].tolist() == [7] for array in arrays.values())
    assert arrays["probabilities"].max(1) == pytest.approx(answer.probability, nan_ok=True)


def test_uncertainty_is_relative_to_the_classes_that_can_occur():
    predictor, image = Predictor(RELEASED / "segment", among=["road", "car"]), Image.new("RGB", (20, 20))
    bits = entropy(predictor.arrays(image, "probabilities")["probabilities"], base=2, axis=-1)
    assert predictor(image).uncertainty == pytest.approx(bits, abs=1e-5)
