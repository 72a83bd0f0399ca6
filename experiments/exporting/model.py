"""A whole classifier or DeepLab as model.onnx, and what else its user needs as model.json."""

import json
import logging
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from experiments.exporting.folders import MARK, check_replaceable, staging
from experiments.exporting.graph import check, convert
from heads import InputError
from heads._support.atomic import write
from heads.calibration import samples_needed
from lightning_modules import Classification, ImageSegmentation, Supervised, Task

FORMAT_VERSION = 1
ACCURACIES = (*(percent / 100 for percent in range(50, 100)), 0.995, 0.999)
"""Those for which model.json has a threshold, if the calibration had enough samples."""


class Probabilities(nn.Module):
    """Pixels to probabilities, ``(N, K)`` or ``(N, K, H, W)``, and labels if the head decides by the tree."""

    def __init__(self, task: Supervised, temperature: float) -> None:
        super().__init__()
        self.task, self.temperature = task, temperature
        self.outputs = ["probabilities", *([] if task.head.decision == "argmax" else ["labels"])]

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.task.features({"image": images})
        log_probs = self.task.head.log_probs(features)
        outputs = [(log_probs / self.temperature).softmax(-1).movedim(-1, 1)]
        if "labels" in self.outputs:
            outputs.append(self.task.head.predict_given(features, log_probs))
        return outputs


def export_model(task: Task, folder: Path) -> float:
    """Write both files. Returns the largest difference that onnxruntime showed from PyTorch."""
    if not isinstance(task, Classification | ImageSegmentation):
        raise InputError(
            f"The run is of the task {task.name!r}; only classify and segment can be exported to ONNX."
            + ("\nIts encoder exports for timm: leave --format out." if task.name == "pretrain" else "")
        )
    calibration = task.calibration()
    model = Probabilities(task, 1.0 if calibration is None else calibration.temperature).eval()
    if isinstance(task, ImageSegmentation):
        axes = {0: "batch", 2: "height", 3: "width"}
        # The exporter takes an axis of length 1 or of equal lengths for a rule, so the example has none.
        step: Any = task.backbone.multiple
        shapes: list[Any] = [(2, 2 * step + 3, 3 * step + 5), (1, 4 * step, 2 * step), (3, 29, 45)]
    elif width := task.preprocessing.get("feature_width"):
        axes, shapes = {0: "batch"}, [(2, width), (1, width), (5, width)]
    else:
        side = task.preprocessing["image_size"]
        axes, shapes = {0: "batch"}, [(2, side, side), (1, side, side), (5, side, side)]
    example, *others = (_images(*shape) if shape[2:] else _features(task, shape) for shape in shapes)

    check_replaceable(folder, "model.onnx", "model.json")
    graph = convert(model, example, axes, model.outputs)
    difference = check(graph, model, others)
    with staging(folder, "model.onnx", "model.json") as place:
        write(place / "model.json", json.dumps(describe(task), indent=2, ensure_ascii=False) + "\n")
        write(place / "model.onnx", graph)
    if calibration is None:
        logging.getLogger("horolab").warning(
            "The run is not calibrated, so the probabilities are the head's own and there are no "
            "thresholds. Run `horolab calibrate` on it, and export again."
        )
    return difference


def describe(task: Supervised) -> dict[str, Any]:
    """The contents of model.json, which docs/predicting.md explains."""
    answering, calibration = task.answering(), task.calibration()
    thresholds = {
        str(accuracy): math.exp(calibration.threshold(accuracy))
        for accuracy in ACCURACIES
        if calibration is not None and calibration.samples >= samples_needed(accuracy)
    }
    return {
        "format_version": FORMAT_VERSION,
        MARK: task.name,
        "classes": task.classes,
        "tree": {"names": answering.names, "parents": answering.tree.parents},
        "preprocessing": task.preprocessing,
        "calibration_samples": 0 if calibration is None else calibration.samples,
        "thresholds": thresholds,
    }


def _features(task: Any, shape: tuple[int, int]) -> Tensor:
    """At the scale of those that it was trained on."""
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(shape[0]))
    return getattr(task.standardize, "mean", 0) + getattr(task.standardize, "deviation", 1) * noise


def _images(count: int, height: int, width: int) -> Tensor:
    """Patches of colour. White noise would look alike everywhere to a network."""
    coarse = 255 * torch.rand(count, 3, 6, 6, generator=torch.Generator().manual_seed(count))
    return nn.functional.interpolate(coarse, (height, width), mode="bilinear")
