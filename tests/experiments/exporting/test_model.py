import json
import runpy
import sys

import numpy as np
import pytest
from PIL import Image

from experiments.predict import Predictor
from heads import InputError
from lightning_modules import PointSegmentation, Pretraining
from tests.running import ROOT, fit, horolab

onnxruntime = pytest.importorskip("onnxruntime")
from experiments.exporting.model import export_model  # noqa: E402


def noisy_photos(folder, count, seed):
    """Four overlapping classes, so that answers back off. Some photos are turned or partly transparent."""
    rng = np.random.default_rng(seed)
    colours = {"rose": (170, 90, 110), "ruby": (170, 90, 90), "navy": (90, 90, 170), "teal": (90, 120, 170)}
    for name, colour in colours.items():
        (folder / name).mkdir(parents=True)
        for index in range(count):
            pixels = rng.normal(rng.normal(colour, 18), 20, (*rng.integers(12, 40, 2), 3))
            image, exif = Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), Image.Exif()
            exif[274] = (1, 6, 1)[index % 3]
            if index % 5 == 0:
                image.putalpha(240)
            image.save(folder / name / f"{index}.png", exif=exif)


@pytest.mark.slow
@pytest.mark.parametrize("decision", ["argmax", "tree"])
def test_the_documented_script_gives_the_predictors_answers(tmp_path, decision):
    for seed, (part, count) in enumerate({"data/train": 16, "data/val": 15, "new": 15}.items()):
        noisy_photos(tmp_path / part, count, seed)
    (tmp_path / "tree.yaml").write_text("red: [rose, ruby]\nblue: [navy, teal]\n")
    run, files = tmp_path / "run", sorted((tmp_path / "new").rglob("*.png"))
    options = {
        "data.root": tmp_path / "data",
        "data.hierarchy": tmp_path / "tree.yaml",
        "data.crop_fraction": 0.8,
        "data.batch_size": 16,
        "data.epoch_size": 640,
        "trainer.limit_val_batches": 1.0,
        "model.head_options.decision": decision,
    }
    fit("classify", run, *(f"--{option}={value}" for option, value in options.items()))
    assert horolab("export", run, "--format", "onnx") == 0
    assert sorted(file.name for file in (run / "export").iterdir()) == ["model.json", "model.onnx"]

    names = runpy.run_path(str(ROOT / "docs" / "examples" / "onnx_answers.py"))
    model, given = names["Model"](run / "export"), set()
    assert max(map(float, model.about["thresholds"])) == 0.98  # All that 60 samples can promise.
    for accuracy in (0.5, 0.8, 0.95):
        for file, expected in zip(files, Predictor(run, accuracy=accuracy)(files), strict=True):
            assert model.answer(file, accuracy) == (
                expected.name,
                pytest.approx(expected.probability, abs=1e-4),
            )
            given.add(expected.name)
    assert given & {"red", "blue"} and given & {"rose", "ruby", "navy", "teal"}


@pytest.mark.slow
def test_deeplab_gives_the_predictors_masks_at_any_size(tmp_path):
    fit("segment", tmp_path / "run", "--model.head", "his")
    assert horolab("export", tmp_path / "run", "--format", "onnx", "--output", tmp_path / "out") == 0
    session, predictor = (
        onnxruntime.InferenceSession(tmp_path / "out/model.onnx"),
        Predictor(tmp_path / "run"),
    )
    assert json.loads((tmp_path / "out/model.json").read_text())["classes"] == predictor.model.classes
    for size in [(16, 16), (64, 32), (51, 130)]:
        pixels = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
        found = session.run(None, {"images": pixels.transpose(2, 0, 1)[None].astype(np.float32)})[0][0]
        expected = predictor(Image.fromarray(pixels))
        np.testing.assert_allclose(
            np.take_along_axis(found, expected.mask[None], 0)[0], expected.probability, atol=1e-4
        )


def test_other_tasks_are_refused_by_name(tmp_path):
    pretraining = Pretraining("cosine", backbone="vit_mini", projector_width=8)
    for task in (pretraining, PointSegmentation("minkunet_small", classes=["a", "b"])):
        with pytest.raises(InputError, match=f"task '{task.name}'; only classify and segment"):
            export_model(task, tmp_path)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "experiments.exporting.graph")
    with pytest.raises(InputError, match=r"needs the package onnxruntime.\n.*horolab\[onnx\]"):
        __import__("experiments.exporting.graph")
