"""The default for one's own photos beside the usual script: a frozen ViT in float32, and scikit-learn."""

import os
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from timm.data import create_transform

from datamodules import ClassificationData
from datamodules.images import ImageFiles, list_images
from datamodules.samples import scenes
from experiments.benchmarks.measure import CPU, Row, print_comparison, print_table, timed
from experiments.predict.predictor import PREDICTORS, Predictor
from experiments.predict.task_predictors import Classifier
from experiments.runs.datasets import open_data_of
from experiments.runs.devices import cpu_has_bfloat16
from experiments.runs.features import FrozenEncoder
from experiments.runs.trained import keep_unseen
from experiments.runs.training import fit
from heads import Calibration
from heads.calibration.evaluation import evaluate
from lightning_modules import Classification
from lightning_modules.backbones.catalog import Blueprint

RECIPE, BACKBONE = "classify/finetune", "facebook/dinov2-small"
PENALTIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
PHONE = (4032, 3024)


def photos(data: str, test: str | None = None, options: dict[str, Any] | None = None) -> None:
    """Train the default, and score it beside a logistic regression on the backbone's frozen features.

    The regression chooses its C on the photos that the run held out, is calibrated on them, and is then
    fitted on all photos, as the run is.

    Args:
        data: The training photos, or `sample`.
        test: Photos to score, each in a folder named after its class. By default the dataset's own val.
        options: Further options of `horolab fit`, such as '{data.hierarchy: tree.csv}'.
    """
    run = fit(RECIPE, {"data.root": None if data == "sample" else data, **(options or {})})
    predictor, own = Predictor(run.folder), cast(ClassificationData, open_data_of(run, {}))
    task, files = cast(Classification, predictor.model), list_images(Path(test)) if test else []
    scores = run.metrics()
    ours = _row(scores["top1"], {key: scores[f"{key}_at_95"] for key in ("right", "specificity", "unsure")})
    if test:
        names = [file.relative_to(test).as_posix() for file in files]
        images: Any = ImageFiles(Path(test), names, [task.classes.index(file.parent.name) for file in files])
        points = np.stack([arrays["points"] for arrays in predictor.arrays(files, "points")])
        log_probs = task.head.log_probs(torch.from_numpy(points)).detach().numpy()
        ours = _scored(cast(Calibration, task.calibration()), log_probs, images.labels)
    else:
        keep_unseen(own, run)
        images = own.images("val")
    model = {key: run.config()["model"][key] for key in ("backbone", "backbone_options")}
    frozen = Classification(**model, pretrained=True, classes=task.classes, head="euclidean")
    with warnings.catch_warnings(action="ignore"):  # Of fits that stop before they converge.
        baseline = _logistic(FrozenEncoder(frozen, own, task.trained_precision), own, images, task)
    rows = [
        {
            "Model": f"horolab, {'all' if task.tuned_blocks is None else task.tuned_blocks} blocks tuned",
            **ours,
        },
        baseline,
    ]
    print_table(f"Trained on {data}, and asked for 95% on {test or 'its val'}", rows)


def training(device: torch.device) -> None:
    """Whole runs from an empty cache, on the groceries where HOROLAB_TEST_DATA has them."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(os.environ.get("HOROLAB_TEST_DATA", folder), "grocery", "train")
        if is_generated := not root.is_dir():
            root = _generated(Path(folder, "photos"), 2640, (144, 144))

        def script() -> None:
            files = list_images(root)
            _regression(0.1).fit(_features(_network(), files, 140), [file.parent.name for file in files])

        work: dict[str, Any] = {"timm and scikit-learn": script, "horolab": partial(_fit_anew, root, {})}
        work["horolab, frozen"] = partial(_fit_anew, root, {"model.freeze_backbone": True})
        title = f"Training on {'2,640 generated photos' if is_generated else root}, {_precision()}"
        print_comparison(title, {"Seconds": timed(work, CPU, repeats=1, warmup=0)})


def predicting(device: torch.device, count: int = 64) -> None:
    """A folder of 12-megapixel JPEGs, with the models loaded."""
    with tempfile.TemporaryDirectory() as folder:
        root, network = _generated(Path(folder, "photos"), count, PHONE), _network()
        brief = {"run": Path(folder, "run"), "trainer.max_steps": 1, "model.tuned_blocks": 4}
        _fit_anew(root, brief)
        predictor = Predictor(brief["run"], device="cpu")  # type: ignore[arg-type]
        with patch.dict(PREDICTORS, {Classification: Classifier}):
            plain = Predictor(brief["run"], device="cpu")  # type: ignore[arg-type]
        work: dict[str, Any] = {
            "timm": partial(_features, network, list_images(root), 224),
            "horolab": partial(predictor.write, root, Path(folder, "answers")),
            "horolab without review.html": partial(plain.write, root, Path(folder, "table")),
        }
        speeds = {name: count / seconds for name, seconds in timed(work, CPU, repeats=2).items()}
        print_comparison(f"Predicting for generated 12-megapixel JPEGs, {_precision()}", {"Photos/s": speeds})


def _fit_anew(root: Path, options: dict[str, Any]) -> None:
    with (
        tempfile.TemporaryDirectory() as new,
        patch.dict(os.environ, HOROLAB_CACHE=new),
        redirect_stdout(None),
    ):
        usual = {"data.root": root, "data.dataset": "nested", "trainer.accelerator": "cpu"}
        fit(RECIPE, usual | {"run": Path(new, "run")} | options)


def _generated(root: Path, count: int, size: tuple[int, int]) -> Path:
    """With a camera's grain, so that a file takes as long to decode as a photo."""
    rng = np.random.default_rng(0)
    grain = rng.normal(0, 4, (*size[::-1], 3)).astype(np.int16)
    for number in range(count):
        scene = np.asarray(Image.fromarray(scenes.scene(f"photo {number}")[0]).resize(size))
        (folder := root / f"class {number % 8}").mkdir(parents=True, exist_ok=True)
        Image.fromarray((scene + grain).clip(0, 255).astype(np.uint8)).save(
            folder / f"{number}.jpg", quality=90
        )
    return root


def _network() -> Any:
    return Blueprint.of(BACKBONE).build(True, num_classes=0, dynamic_img_size=True).eval()


@torch.no_grad()
def _features(network: Any, files: Sequence[Path], side: int) -> np.ndarray:
    transform = create_transform(side, crop_pct=1.0, interpolation="bicubic")
    batches = (files[start : start + 32] for start in range(0, len(files), 32))
    pixels = (torch.stack([transform(Image.open(f).convert("RGB")) for f in batch]) for batch in batches)
    return torch.cat(list(map(network, pixels))).numpy()


def _regression(c: float) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=c, max_iter=300)


def _logistic(encoder: FrozenEncoder, data: ClassificationData, test: Any, task: Classification) -> Row:
    everything = encoder.features(data.found.train).numpy()
    mean, scale = everything.mean(0), (everything - everything.mean(0)).std()

    def rows(images: Any) -> tuple[np.ndarray, np.ndarray]:
        return (encoder.features(images).numpy() - mean) / scale, images.labels

    data.hold_out(True)
    train, (held, labels) = rows(data.images("train")), rows(data.images("val"))
    models = {c: _regression(c).fit(*train) for c in PENALTIES}
    c = max(models, key=lambda c: models[c].score(held, labels))
    scores = models[c].decision_function(held)
    calibration = Calibration.fit(scores, labels, task.answer_tree, predicted=scores.argmax(1), check=False)
    scores = _regression(c).fit(*rows(data.found.train)).decision_function(rows(test)[0])
    return {"Model": f"logistic regression, C = {c}", **_scored(calibration, scores, test.labels)}


def _scored(calibration: Calibration, scores: np.ndarray, labels: np.ndarray) -> Row:
    answers = evaluate(calibration, scores, labels, [0.95], predicted=scores.argmax(1))["answers"][0.95]
    return _row(float(np.mean(scores.argmax(1) == labels)), answers)


def _row(top1: float, answers: dict[str, Any]) -> Row:
    shares = {"Top-1": top1, "Right": answers["right"], "Declined": answers["unsure"]}
    return {title: 100 * share for title, share in shares.items()} | {"Specificity": answers["specificity"]}


def _precision() -> str:
    return f"on a CPU {'with' if cpu_has_bfloat16() else 'without'} bfloat16"
