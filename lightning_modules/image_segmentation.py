"""Semantic segmentation of images."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd import grad
from torch.nn.functional import interpolate

from heads.geometry.precision import no_autocast
from lightning_modules import windows
from lightning_modules.answers.decisions import decide
from lightning_modules.backbones.deeplab import DeepLab
from lightning_modules.supervised import Batch, Supervised
from lightning_modules.warm_start import record_backbone


class ImageSegmentation(Supervised):
    """One label per pixel, from DeepLab-v3+.

    Args:
        backbone: The encoder: DINOv2, or any timm model that gives feature maps for images of any size.
        backbone_options: Further arguments of smp's `DeepLabV3Plus`, and through it of timm.
        pretrained: Start from the encoder's published weights.
        output_stride: The stride to which the encoder is dilated or, failing that, its maps are resized.
        backbone_config: What a backbone's repository says of its shape; a checkpoint provides it.
    """

    name = "segment"
    dense = True
    classes_suffice = False
    """If set, ``predict_step`` gives the classes of images whose features would be too large."""

    def __init__(
        self,
        backbone: str = "resnet50",
        backbone_options: dict[str, Any] | None = None,
        pretrained: bool = False,
        output_stride: Literal[8, 16] = 16,
        backbone_config: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        config = record_backbone(self, backbone, backbone_config)
        network = DeepLab(backbone, backbone_options, pretrained, output_stride, config)
        self.attach(network, network.width)

    def features(self, batch: Batch) -> Tensor:
        """``(B, H, W, dim)``, at the files' own ``size`` where the images were shrunk."""
        height, width = batch["image"].shape[-2:]
        coarse = self._coarse(batch["image"]).movedim(-1, 1)
        with no_autocast(coarse):
            fine = interpolate(coarse, scale_factor=DeepLab.stride, mode="bilinear")[..., :height, :width]
            if "size" in batch and (size := _size_of(batch)) != (height, width):
                fine = interpolate(fine, size, mode="bilinear")
        return fine.movedim(1, -1)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Features that would be too large are upsampled in strips: as scores, if the head is linear."""
        target = batch["target"]
        is_plain = "size" not in batch and not self._overrides("features", "loss")
        if target.numel() * self.head.dim <= self.max_scores or not is_plain:
            return super().training_step(batch, batch_idx)
        features = self._coarse(batch["image"])
        maps = self.head(features) / self.head.temperature if self.head.is_linear else features
        losses = [self._summed_loss(coarse, labels) for coarse, labels in zip(maps, target, strict=True)]
        loss = torch.stack(losses).sum() / self.head_loss.mean_weight(target)
        self.log_step(loss, features)
        return loss

    def fits(self, batch: Batch) -> bool:
        """Whether evaluation can hold the batch's features whole."""
        pixels = math.prod(_size_of(batch))
        return pixels <= windows.WHOLE and len(batch["image"]) * pixels * self.head.dim <= self.max_scores

    def pieces(self, image: Tensor, size: tuple[int, int]) -> windows.Pieces:
        """The ``features`` of one image, whose file has this ``size``, within bounded memory."""

        def network(window: Tensor) -> Callable[[slice], Tensor]:
            images = window[None].to(self.device)
            if self._overrides("features"):
                return self.features({"image": images})[0].__getitem__
            return partial(_upsampled, self._coarse(images)[0], width=window.shape[-1])

        return windows.pieces(network, image, size, self.head.dim)

    def observe(self, batch: Batch) -> Tensor:
        if self.fits(batch):
            return super().observe(batch)
        pieces = [self.pieces(image, _size_of(batch)) for image in batch["image"]]
        samples = zip(pieces, batch["target"], self.tally.indices(batch, len(pieces)).tolist(), strict=True)
        return torch.stack([self.tally.add_pieces(self.head, *sample) for sample in samples])

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        if not self.classes_suffice or self.fits(batch):
            return super().predict_step(batch, batch_idx)
        predicted = torch.empty(len(batch["image"]), *_size_of(batch), dtype=torch.int32)
        for image, labels in zip(batch["image"], predicted, strict=True):
            for place, features in self.pieces(image, _size_of(batch)):
                labels[place] = decide(self.head, features)[0].cpu()
        return predicted

    def thinned(self, batch: Batch) -> tuple[Batch, Tensor]:
        """The batch and its features at every few pixels, which is enough for a picture."""
        size, images = _size_of(batch), batch["image"]
        step = math.ceil((len(images) * math.prod(size) / windows.most_pixels(self.head.dim)) ** 0.5)
        shape = len(images), *(math.ceil(side / step) for side in size), self.head.dim
        features = torch.empty(shape, device=self.device)
        for image, grid in zip(images, features, strict=True):
            for spans, piece in self.pieces(image, size):
                place = tuple(slice(*(math.ceil(n / step) for n in (s.start, s.stop))) for s in spans)
                grid[place] = piece[tuple(slice(-s.start % step, None, step) for s in spans)]
        image_step = max(step * images.shape[-1] // size[1], 1)
        changes = {"target": batch["target"][:, ::step, ::step].long()} if "target" in batch else {}
        return batch | changes | {"image": images[..., ::image_step, ::image_step]}, features

    def _coarse(self, images: Tensor) -> Tensor:
        """``(B, h, w, dim)``, at the decoder's stride."""

        def embed(mirror: bool) -> Tensor:
            maps = self.backbone(images, mirror=True) if mirror else self.backbone(images)
            return self.embed(maps.movedim(1, -1))

        return self.over_flips(embed)

    def _summed_loss(self, coarse: Tensor, target: Tensor) -> Tensor:
        """That of one image. Each strip's gradients are taken at once, so that nothing of it is kept."""
        parameters = () if self.head.is_linear else self.head.parameters()
        inputs = [x for x in (coarse, *parameters) if x.requires_grad]
        total, gradients = coarse.new_zeros(()), [torch.zeros_like(x) for x in inputs]
        height = max(windows.most_pixels(coarse.shape[-1]) // target.shape[1], 1)
        for top in range(0, len(target), height):
            labels = target[top : top + height]
            fine = _upsampled(coarse, slice(top, top + len(labels)), target.shape[1]).flatten(0, 1)
            if self.head.is_linear:
                mean = self.head_loss.of_log_probs(self.head, fine.log_softmax(1), labels.flatten())
            else:
                mean = self.head_loss.of_features(self.head, fine, labels.flatten())
            loss = mean * self.head_loss.weight(labels)
            total += loss.detach()
            for gradient, part in zip(gradients, grad(loss, inputs, materialize_grads=True), strict=True):
                gradient += part
        # Each term is zero, and has that gradient.
        return total + sum(((x - x.detach()) * g).sum() for x, g in zip(inputs, gradients, strict=True))

    def _overrides(self, *methods: str) -> bool:
        return any(getattr(type(self), name) is not getattr(ImageSegmentation, name) for name in methods)


def _size_of(batch: Batch) -> tuple[int, int]:
    """The height and width of a batch's files."""
    height, width = batch["size"][0].tolist() if "size" in batch else batch["image"].shape[-2:]
    return height, width


def _upsampled(coarse: Tensor, rows: slice, width: int) -> Tensor:
    """Some rows of ``coarse`` (h, w, channels) as ``features`` upsamples it, without making the others."""
    first = max(rows.start // DeepLab.stride - 1, 0)
    near = coarse[None, first : math.ceil(rows.stop / DeepLab.stride) + 1].movedim(-1, 1)
    with no_autocast(near):
        fine = interpolate(near, scale_factor=DeepLab.stride, mode="bilinear").movedim(1, -1).squeeze(0)
    top = first * DeepLab.stride
    return fine[rows.start - top : rows.stop - top, :width]
