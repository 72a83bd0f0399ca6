"""Training steps outside the Trainer: pretraining beside lightly's, and segmentation with two heads."""

import copy
import importlib.util
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import default_collate

from datamodules.views import Views
from experiments.benchmarks.generated_data import PHOTO
from experiments.benchmarks.measure import Step, print_comparison, print_costs, timed
from experiments.runs.planning import Planner
from heads import IGNORE_INDEX, Hierarchy
from lightning_modules import TASKS, Pretraining, Supervised
from lightning_modules.backbones.encoder import Normalize

Batch = dict[str, Tensor]
MOMENTUM = 0.996


def training_step(task: Pretraining | Supervised, batches: Iterator[Batch]) -> Step:
    """Forward and backward on the next batch, the task's own optimiser, and pretraining's target update."""
    optimizer = task.optimization.build(task, task.undecayed())

    def step() -> None:
        batch = next(batches)
        if isinstance(task, Pretraining):
            task.loss(batch)[0].backward()
        else:
            task.loss(task.features(batch), batch["target"]).backward()
        optimizer.step()
        optimizer.zero_grad()
        if isinstance(task, Pretraining):
            task.update_target(MOMENTUM)

    return step


def recipe_step(recipe: str, head: str, batch: Batch, **options: Any) -> Step:
    """A step on ``batch`` of the model that ``recipe`` trains with ``head``, from random weights."""
    config = Planner().config(recipe, {"model.head": head})
    task: Any = TASKS[config["task"]](**config["model"] | {"pretrained": False} | options)
    return training_step(task.to(next(iter(batch.values())).device), repeat(batch))


def segmentation(device: torch.device, crop: tuple[int, int] = (512, 1024)) -> None:
    tree, images = Hierarchy.load("cityscapes"), 2 if device.type == "cpu" else 8
    target = torch.randint(len(tree.classes), (images, *crop), device=device)
    target[:, -crop[0] // 8 :] = IGNORE_INDEX  # About as much as is void in Cityscapes.
    image = torch.randint(256, (images, 3, *crop), dtype=torch.uint8, device=device)
    batch, labels = {"image": image, "target": target}, {"classes": tree.classes, "hierarchy": tree.to_dict()}
    steps = {
        head: recipe_step("cityscapes/paper", head, batch, **labels) for head in ("euclidean", "horosphere")
    }
    title = f"One step of cityscapes/paper on {images} crops of noise, {crop[1]}×{crop[0]}, in float32"
    print_costs(title, steps, device, repeats=5)


def hmsn(device: torch.device) -> None:
    """A step with ViT-S/16 at the paper's views, and the making of those views."""
    if importlib.util.find_spec("lightly") is None:
        print("The HMSN benchmark compares with lightly, which is not installed: pip install lightly.\n")
        return
    views, images = Views(), 4 if device.type == "cpu" else 64
    batch = {
        "large": 255 * torch.rand(images, 1 + views.anchors, 3, views.size, views.size, device=device),
        "focal": 255 * torch.rand(images, views.focal, 3, views.focal_size, views.focal_size, device=device),
    }
    steps = {
        "lightly's MSN parts": _lightly_step(batch, device),
        "MSN (cosine)": recipe_step("pretrain/paper", "cosine", batch),
        "HMSN-IP (ideal, hyperbolic projector)": recipe_step("pretrain/paper", "ideal", batch),
    }
    print_costs(f"One step of ViT-S/16 on {images} images of noise, with 12 views each", steps, device)
    _compare_views(device, images=32)


def _lightly_step(batch: Batch, device: torch.device) -> Step:
    from lightly.loss import MSNLoss
    from lightly.models import modules, utils

    vit = timm.create_model("vit_small_patch16_224", num_classes=0, dynamic_img_size=True)
    encoder = modules.MaskedVisionTransformerTIMM(vit, pos_embed_initialization="learn")
    projector = modules.heads.MSNProjectionHead(vit.num_features)
    anchor = nn.ModuleList([encoder, projector]).to(device)
    target = copy.deepcopy(anchor).requires_grad_(False)
    prototypes = nn.Parameter(torch.randn(1024, 256, device=device))
    optimizer, criterion = torch.optim.AdamW([*anchor.parameters(), prototypes]), MSNLoss()
    whole, masked = (batch["large"] / 255).transpose(0, 1).contiguous()
    focal = (batch["focal"] / 255).transpose(0, 1).flatten(0, 1)

    def step() -> None:
        targets = target[1](target[0](whole))
        kept, _ = utils.random_token_mask((len(masked), encoder.sequence_length), 0.15, device=device)
        anchors = projector(torch.cat([encoder(masked, idx_keep=kept), encoder(focal)]))
        criterion(anchors, targets, prototypes).backward()
        optimizer.step()
        optimizer.zero_grad()
        utils.update_momentum(anchor, target, MOMENTUM)

    return step


def _compare_views(device: torch.device, images: int) -> None:
    from lightly.transforms import MSNTransform

    noise = np.random.default_rng(0).integers(0, 256, (images, *PHOTO[::-1], 3), np.uint8)
    photos = [Image.fromarray(pixels) for pixels in noise]
    views, normalize = Views(), Normalize(nn.Identity()).to(device)
    transform = MSNTransform(cj_strength=0.5)  # Half of its defaults is MSN's (0.4, 0.4, 0.4, 0.1).

    def ours() -> None:
        crops = default_collate([views.crop(photo) for photo in photos])
        for finished in views.augment({name: values.to(device) for name, values in crops.items()}).values():
            normalize(finished.flatten(0, 1))

    def theirs() -> None:
        for view in default_collate([transform(photo) for photo in photos]):
            view.to(device)

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # As in a loader's worker.
    seconds = timed({"lightly's MSNTransform": theirs, "horolab": ours}, device)
    torch.set_num_threads(threads)
    title = f"12 normalised views of decoded {PHOTO[0]}×{PHOTO[1]} images of noise, on one thread"
    print_comparison(title, {"Images a second": {name: images / time for name, time in seconds.items()}})
