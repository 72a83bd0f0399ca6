"""A checkpoint's encoder in a form that plain timm loads."""

import math
from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError
from timm.models import save_for_hf

from experiments.exporting.folders import MARK, check_replaceable, staging
from heads._support.errors import InputError
from lightning_modules import Classification, Pretraining, Task
from lightning_modules.backbones.dinov2 import Dinov2
from lightning_modules.backbones.encoder import ImageEncoder


def export_encoder(task: Task, folder: Path) -> None:
    """Write pretraining's target encoder, or a classifier's backbone, as safetensors with timm's config."""
    if not isinstance(task, Classification | Pretraining):
        raise InputError(
            f"The run is of the task {task.name!r}; only pretrain and classify can be exported for timm.\n"
            "An image segmentation model takes --format onnx."
        )
    encoder = task.get_submodule(task.kept_backbone)
    if not (isinstance(encoder, ImageEncoder) and hasattr(encoder, "timm_name")):
        raise InputError(
            f"The backbone {task.hparams['backbone']!r} is not one of timm's, so timm could not load it.\n"
            "Use --format onnx. In Python it is horolab.load(checkpoint).backbone."
        )
    network = encoder.network
    options = {key: value for key, value in encoder.timm_options.items() if "pretrained_cfg" not in key}
    size, crop_fraction = task.preprocessing["image_size"], task.preprocessing["crop_fraction"]
    if isinstance(network, Dinov2):
        # timm would resize the position embeddings in its own way, so it gets them ready-made.
        options = options | {"img_size": size, "dynamic_img_size": False, "dynamic_img_pad": False}
        plain: Any = timm.create_model(encoder.timm_name, num_classes=0, **options)
        positions = network.positions(*plain.patch_embed.grid_size)
        plain.load_state_dict(network.state_dict() | {"pos_embed": positions})
        network = plain
    # timm's published test settings would take the place of ours.
    config = {key: value for key, value in network.pretrained_cfg.items() if not key.startswith("test_")}
    network.pretrained_cfg = config | _data_config(encoder, size, crop_fraction)
    check_replaceable(folder, "model.safetensors", "config.json")
    with staging(folder, "model.safetensors", "config.json") as place:
        try:
            save_for_hf(network, str(place), {MARK: task.name}, options, safe_serialization=True)
        except SafetensorError as error:  # A full disk arrives as this.
            raise OSError(error) from error


def _data_config(encoder: ImageEncoder, image_size: int, crop_fraction: float) -> dict[str, Any]:
    """Our evaluation transform and normalisation, in timm's terms."""
    short = round(image_size / crop_fraction)
    if math.floor(image_size / crop_fraction) != short:  # timm rounds the resized side down.
        crop_fraction = image_size / (short + 0.25)
    return {
        "input_size": (3, image_size, image_size),
        "crop_pct": crop_fraction,
        "crop_mode": "center",
        "interpolation": "bicubic",
        # Through text, a float32 is 0.485 and not 0.48500001.
        "mean": [float(str(value)) for value in encoder.normalize.mean.numpy().flat],
        "std": [float(str(value)) for value in encoder.normalize.std.numpy().flat],
    }
