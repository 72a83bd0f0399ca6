"""From a run to a tree file, by clustering the classes of its training data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor
from torch.nn.functional import interpolate, normalize
from torch.utils.data import DataLoader

from datamodules import ClassificationData, DataModule
from experiments.runs.datasets import open_data_of
from experiments.runs.devices import best_precision, choose_device
from experiments.runs.features import FrozenEncoder
from experiments.runs.folder import Run
from experiments.runs.terminal import with_progress
from heads import Hierarchy
from heads._support.atomic import write
from heads._support.errors import InputError
from heads.hierarchy.discovery import discover, to_yaml
from lightning_modules import Classification, ImageSegmentation, PointSegmentation, Task, load
from lightning_modules.backbones.deeplab import DeepLab
from lightning_modules.checkpoints import locate
from lightning_modules.pictures.sample import evenly

MOST_PER_CLASS = 200
MOST_SCENES = 200
COMMENT = """\
Model-made: `horolab hierarchy --discover` clustered these classes by their features in the run {run}.
The groups say which classes look alike to that model. Rename, move or remove them as you see fit."""


def discover_tree(
    source: str, output: Path, root: str | None = None, device: str | None = None, trust_code: bool = False
) -> Hierarchy:
    """Write the tree of the run or checkpoint ``source`` to ``output``, which must be a new file."""
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"The discovered tree is YAML, so --output must end in .yaml; found {output}.")
    if output.exists():
        raise InputError(f"{output} exists, and may hold your edits. Remove it, or choose another --output.")
    run = Run.holding(locate(source))
    if run is None:
        raise InputError(f"{source} lies in no run folder, whose config.yaml would say how to read the data.")
    task = load(source, trust_code=trust_code).to(choose_device(device))
    if not isinstance(task, Classification | ImageSegmentation | PointSegmentation):
        raise InputError(
            f"{source} is a {task.name!r} run. A tree is discovered from a classification, segmentation or "
            "LiDAR run. For a pretrained encoder, first train a classifier on it with CKPT=."
        )
    data = open_data_of(run, {"workers": None} | ({"root": root} if root else {}), trust_code)
    if isinstance(data, ClassificationData):
        precision = run.config().get("trainer", {}).get("precision") or best_precision(task.device.type)
        features, labels = _image_features(FrozenEncoder(task, data, str(precision)))
    else:
        features, labels = map(torch.cat, zip(*_scene_features(task, data), strict=True))
    tree = discover(features, labels, data.classes)
    write(output, to_yaml(tree, COMMENT.format(run=run.folder.resolve().name)))
    return tree


def _image_features(encoder: FrozenEncoder) -> tuple[Tensor, Tensor]:
    """The features and labels of enough training images to fix each class's mean."""
    images = encoder.data.source.train
    labels = torch.as_tensor(images.labels)
    by_class = labels.argsort(stable=True).split(labels.unique(return_counts=True)[1].tolist())
    rows = torch.cat([rows[evenly(len(rows), MOST_PER_CLASS)] for rows in by_class]).sort().values
    return encoder.features(images, rows.tolist()), labels[rows]


@torch.no_grad()
def _scene_features(task: Task, data: DataModule) -> Iterator[tuple[Tensor, Tensor]]:
    """For each of some training images or scans, the mean feature of each class in it, and those classes."""
    scenes: Any = data.unaugmented("train")
    collate = data.evaluation_loader(scenes).collate_fn
    loader = DataLoader(scenes, sampler=evenly(len(scenes), MOST_SCENES), collate_fn=collate)
    for loaded in with_progress(loader, len(loader), "Computing the classes' features"):
        features, target = _backbone_rows(task, move_data_to_device(loaded, task.device))
        labels, places = target.long().unique(return_inverse=True)
        sums = features.new_zeros(len(labels), features.shape[1]).index_add_(0, places, normalize(features))
        yield sums.cpu(), labels.cpu()


def _backbone_rows(task: Task, batch: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """The backbone's features, (N, width), and the label of each."""
    backbone = cast(torch.nn.Module, task.backbone)
    if isinstance(task, PointSegmentation):
        voxels, place = backbone(batch["features"], batch["coordinates"])
        return voxels[place], batch["target"]
    if isinstance(task, Classification):
        return backbone(batch["image"]), batch["target"]
    # The labels are shrunk to the features, which at the image's size would take gigabytes.
    height, width = (-(-side // DeepLab.stride) for side in batch["image"].shape[-2:])
    coarse = backbone(batch["image"])[..., :height, :width]
    target = interpolate(batch["target"][:, None].float(), (height, width), mode="nearest-exact")
    return coarse.movedim(1, -1).flatten(0, -2), target.flatten()
