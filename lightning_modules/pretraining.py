"""Masked Siamese pretraining. The head's prototypes decide between MSN, HMSN and HMSN-IP."""

import copy
import logging
import math
from dataclasses import replace
from typing import Any, Literal

import torch
from torch import Tensor

import heads
from heads import InputError
from heads.signatures import check_count, check_positive
from lightning_modules import ranks
from lightning_modules.backbones.encoder import MaskedViT
from lightning_modules.hmsn import CLIP, EuclideanProjector, Health, HyperbolicProjector, Objective
from lightning_modules.optimization import Optimization
from lightning_modules.probes.knn import NEIGHBOURS, knn_predict
from lightning_modules.task import Task
from lightning_modules.warm_start import record_backbone, start_pretraining

AS_IN_MSN = Optimization(
    start_factor=0.2, final_factor=1e-3, weight_decay=0.04, final_weight_decay=0.4, stretch=1.25
)
ENTROPY_WEIGHT = 0.3
"""HMSN-IP's β. Like its clip it is ours, since the paper's supplement was not at hand."""


class Pretraining(Task):
    """Masked and focal views of an image learn the prototypes that a slower copy gives the whole view.

    Args:
        head: The prototypes: `cosine` is MSN, `geodesic` is HMSN and `ideal` is HMSN-IP.
        head_options: The head's options, such as `curvature` or `clip`.
        dim: The size of the projector's output.
        num_prototypes: K.
        backbone: `vit_mini`, DINOv2 or any plain ViT of timm.
        backbone_options: Further arguments of `timm.create_model`.
        pretrained: Start from the backbone's published weights.
        projector: The geometry of the three layers between the encoder and the prototypes.
        projector_width: The size of their hidden layers.
        projector_clip: The largest norm of the hyperbolic projector's input.
        projector_curvature: Its curvature, if not the head's (1 under a Euclidean head).
        mask_ratio: The share of the large anchor's patch tokens that is dropped.
        momentum: The target's momentum at the first step and at the schedule's end.
        objective: The temperatures and the weights of the loss.
        neighbours: The k of the online k-NN score.
        backbone_config: What a backbone's repository says of its shape; a checkpoint provides it.
        grad_checkpointing: Recompute each transformer block in the backward pass. It takes a fraction of
            the memory and a third more time, and unlike accumulation it leaves the objective as it is.
        optimizer: The optimiser and its schedule.
    """

    name = "pretrain"
    kept_backbone = "target_backbone"
    untrained_knn: Tensor

    def __init__(
        self,
        head: str = "ideal",
        head_options: dict[str, Any] | None = None,
        dim: int = 64,
        num_prototypes: int = 1024,
        backbone: str = "vit_small_patch16_224",
        backbone_options: dict[str, Any] | None = None,
        pretrained: bool = False,
        projector: Literal["euclidean", "hyperbolic"] = "hyperbolic",
        projector_width: int = 2048,
        projector_clip: float = CLIP,
        projector_curvature: float | None = None,
        mask_ratio: float = 0.15,
        momentum: tuple[float, float] = (0.996, 1.0),
        objective: Objective = Objective(),  # noqa: B008 (frozen)
        neighbours: int = NEIGHBOURS,
        backbone_config: dict[str, Any] | None = None,
        grad_checkpointing: bool = False,
        optimizer: Optimization = AS_IN_MSN,
        **kwargs: Any,
    ) -> None:
        super().__init__(optimizer=optimizer, **kwargs)
        if heads.describe(head).needs_hierarchy:
            choices = [name for name in heads.names() if not heads.describe(name).needs_hierarchy]
            raise InputError(
                f"The head {head!r} needs a label tree, and pretraining has no labels.\n"
                f"Choices: {', '.join(choices)}."
            )
        if not 0 <= mask_ratio < 1:
            raise InputError(f"model.mask_ratio is {mask_ratio}; it must be at least 0 and below 1.")
        if not all(0 <= value <= 1 for value in momentum):
            raise InputError(f"model.momentum is {momentum}; both values must be in 0..1.")
        check_count("model.neighbours", neighbours)
        check_count("model.projector_width", projector_width)
        check_positive("model.projector_clip", projector_clip)
        if unused := sorted({"temperature", "decision"} & set(head_options or {})):
            logging.getLogger("horolab").warning(
                f"Pretraining divides raw scores by model.objective.temperature, and ignores the head's "
                f"{' and '.join(unused)}."
            )
        self.objective = Objective(**objective) if isinstance(objective, dict) else objective
        usual = heads.describe(head).options
        is_fixed = bool(usual.get("freeze"))  # As the prototypes of HMSN-IP are.
        if self.objective.entropy_weight is None:
            self.objective = replace(self.objective, entropy_weight=ENTROPY_WEIGHT * is_fixed)
        self.hparams["objective"] = dict(vars(self.objective))
        self.mask_ratio, self.momentum, self.neighbours = mask_ratio, momentum, neighbours

        config = record_backbone(self, backbone, backbone_config)
        self.backbone = MaskedViT(backbone, backbone_options, pretrained, config)
        if self.init_from is not None:
            start_pretraining(self, self.init_from)
        options: dict[str, Any] = ({"clip": CLIP} if is_fixed and usual.get("clip", CLIP) is None else {}) | (
            head_options or {}
        )
        self.head = heads.create(head, dim=dim, num_classes=num_prototypes, **options)
        sizes = self.backbone.width, projector_width, dim
        curvature = projector_curvature or self.head.curvature or 1.0
        self.projector_curvature = check_positive("model.projector_curvature", curvature)
        self.projector = (
            HyperbolicProjector(*sizes, curvature, projector_clip)
            if projector == "hyperbolic"
            else EuclideanProjector(*sizes)
        )
        self.target_backbone = copy.deepcopy(self.backbone).requires_grad_(False)
        self.target_projector = copy.deepcopy(self.projector).requires_grad_(False)
        self.backbone.network.set_grad_checkpointing(grad_checkpointing)
        self.health = Health()
        self.register_buffer("untrained_knn", torch.tensor(math.nan))
        self._encoded: list[tuple[int, Tensor, Tensor, Tensor]] = []

    def forward(self, images: Tensor) -> Tensor:
        """The representation that pretraining is for: the target encoder's class token."""
        return self.target_backbone(images)

    def features(self, batch: dict[str, Tensor]) -> Tensor:
        """The target branch's embeddings of whole images, which the head compares with its prototypes."""
        return self.target_projector(self(batch["image"]))

    def loss(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """The loss, the anchors' embeddings and what to log, from ``(B, views, 3, H, W)`` images.

        The first ``large`` view is the target and the others are masked anchors; ``focal`` may be absent.
        """
        large = batch["large"].transpose(0, 1)
        with torch.no_grad():
            target_features = self.target_backbone(large[0])
            target_scores = self.head(self.target_projector(target_features))
        features = [self.backbone(large[1:].flatten(0, 1), self.mask_ratio)]
        if "focal" in batch:
            features.append(self.backbone(batch["focal"].transpose(0, 1).flatten(0, 1)))
        anchors = self.projector(torch.cat(features))
        loss, terms = self.objective(self.head(anchors).view(-1, *target_scores.shape), target_scores)
        return loss, anchors, {**terms, "feature_spread": self.health.observe(target_features, target_scores)}

    @torch.no_grad()
    def update_target(self, momentum: float) -> None:
        """The exponential moving average: target ← m·target + (1 − m)·anchor."""
        target = [*self.target_backbone.parameters(), *self.target_projector.parameters()]
        anchor = [*self.backbone.parameters(), *self.projector.parameters()]
        torch._foreach_lerp_(target, anchor, 1 - momentum)  # type: ignore[arg-type]

    def training_step(self, batch: dict[str, Tensor], batch_idx: int) -> Tensor:
        loss, anchors, terms = self.loss(batch)
        if (prototypes := getattr(self.head, "prototypes", None)) is not None:
            terms["prototype_norm"] = prototypes.detach().norm(dim=-1).mean()
        self.log_step(loss, anchors, **terms)
        return loss

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        first, last = self.momentum
        momentum = first + (last - first) * self.progress / self.optimization.stretch
        super().optimizer_step(*args, **kwargs)
        self.update_target(momentum)

    def undecayed(self) -> tuple[str, ...]:
        return (*super().undecayed(), "head.")

    def on_train_start(self) -> None:
        if (parts := self.trainer.accumulate_grad_batches) > 1:
            logging.getLogger("horolab").warning(
                f"Accumulating {parts} batches changes the objective: Sinkhorn and the mean entropy see "
                f"1/{parts} of data.batch_size at a time. More devices do not change it, and nor does "
                "--model.grad_checkpointing true, which also saves memory."
            )

    def on_train_epoch_end(self) -> None:
        self.health.finish_epoch(self.current_epoch)
        self.log("train/prototypes_in_use", self.health.prototypes_in_use, sync_dist=True)

    def validation_step(self, batch: dict[str, Tensor], batch_idx: int, dataloader_idx: int = 0) -> None:
        """The first loader gives the k-NN's labelled bank, and the second its queries."""
        self._encoded.append(
            (dataloader_idx, batch["index"].cpu(), self(batch["image"]).cpu(), batch["target"].cpu())
        )

    def test_step(self, batch: dict[str, Tensor], batch_idx: int, dataloader_idx: int = 0) -> None:
        self.validation_step(batch, batch_idx, dataloader_idx)

    def predict_step(self, batch: dict[str, Tensor], batch_idx: int) -> Tensor:
        return self(batch["image"])

    def on_validation_epoch_end(self) -> None:
        top1 = self._knn_top1()
        if not self.trainer.sanity_checking:
            self.report({"knn_top1": top1}, "val")
        elif self.global_step == 0 and self.trainer.num_sanity_val_steps == math.inf:
            self.untrained_knn.fill_(top1)

    def on_test_epoch_end(self) -> None:
        self.report({"knn_top1": self._knn_top1()}, "test")

    def results(self) -> dict[str, Any]:
        kept = {"knn_top1_untrained": self.untrained_knn, "prototypes_in_use": self.health.prototypes_in_use}
        return {
            **self.scores,
            **{name: round(float(value), 6) for name, value in kept.items() if value.isfinite()},
        }

    def _knn_top1(self) -> float:
        batches, self._encoded = ranks.concatenate(self._encoded), []

        def joined(loader: int) -> tuple[Tensor, Tensor]:
            index, features, labels = map(
                torch.cat, zip(*(b[1:] for b in batches if b[0] == loader), strict=True)
            )
            order = index.argsort()  # So that ties fall the same way on any number of ranks.
            return features[order].to(self.device), labels[order].to(self.device)

        queries, truth = joined(1)
        return int((knn_predict(*joined(0), queries, self.neighbours) == truth).sum()) / len(truth)
