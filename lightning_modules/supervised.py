"""The loss and the scores that classification and both segmentations share."""

import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

import heads
from heads import IGNORE_INDEX, Calibration, Hierarchy, InputError
from heads.blocks import chunk_elements
from heads.calibration.paths import Among
from heads.geometry.precision import at_least_float32, no_autocast
from lightning_modules import ranks
from lightning_modules.answers.calibrated import KEY, Calibrated, Source, fingerprint
from lightning_modules.answers.held_out import Collector
from lightning_modules.losses import GroupLoss
from lightning_modules.metrics import Confusion, summarize
from lightning_modules.standardizing import Standardize
from lightning_modules.task import Task

Batch = dict[str, Any]
EVALUATION_SCORES = 2**21
"""Scores that the head computes at a time outside training, on a CPU."""


class Supervised(Task):
    """Backbone, linear map to ``dim``, head. A subclass calls ``attach`` and implements ``features``.

    Args:
        classes: The class names in label order; the DataModule provides them.
        head: A name from `horolab heads`, or the import path of your own head.
        head_options: The head's options, such as `curvature` or `init`.
        dim: The embedding size. Null gives the head the backbone's own features.
        hidden: The width of a ReLU layer in front of the linear map. A frozen backbone's features
            need one to fit into a low `dim`.
        freeze_backbone: Train only the linear map and the head.
        max_scores: The most scores (targets times classes) that the loss keeps at a time. Past it
            the loss goes in chunks, which the backward pass recomputes.
        hierarchy: The label tree as `Hierarchy.to_dict` gives it; the DataModule provides it.
        class_weights: Each class's weight in the loss; the DataModule provides them.
        dropout: The share of the backbone's features that training drops in front of the linear map.
        keep_head: With `init_from`, also keep that run's linear map and, for the classes that both runs
            share, its head.
        standardize: Centre the backbone's features and scale them to unit variance, as the first training
            batch has them.
        level_weight: The weight of a second loss that asks for the right group, averaged over the levels
            of the label tree. It does nothing without a tree.
        label_smoothing: The share of each target that is spread over all classes, as in `cross_entropy`.
        flip: For pixels and points, validate and predict on the mean of the embeddings of each sample and of
            its mirror image. By default as a checkpoint was calibrated, and otherwise off.
        kaiming_init: Start the linear map from Kaiming's normal weights, not PyTorch's smaller ones.
    """

    dense: ClassVar[bool]
    """Whether a sample has a target for each of its pixels or points."""
    class_weights: Tensor | None
    node_weights: Tensor | None

    def __init__(
        self,
        classes: list[str],
        head: str = "horosphere",
        head_options: dict[str, Any] | None = None,
        dim: int | None = 16,
        freeze_backbone: bool = False,
        max_scores: int = 2**27,
        hierarchy: dict[str, Any] | None = None,
        class_weights: list[float] | None = None,
        hidden: int | None = None,
        dropout: float = 0.0,
        keep_head: bool = False,
        level_weight: float = 0.0,
        standardize: bool = False,
        label_smoothing: float = 0.0,
        flip: bool | None = None,
        kaiming_init: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.keep_head = keep_head
        self.hparams.pop("keep_head", None)  # Like init_from, it only says how a run starts.
        if dim is not None and dim < 1:
            raise InputError(f"model.dim is {dim}; it must be at least 1, or null.")
        if hidden is not None and (hidden < 1 or dim is None):
            raise InputError(f"model.hidden is {hidden}; it must be at least 1, and needs a model.dim.")
        for option, share in {"dropout": dropout, "label_smoothing": label_smoothing}.items():
            if not 0 <= share < 1:
                raise InputError(f"model.{option} is {share}; it must be at least 0 and below 1.")
        if not 0 <= level_weight < math.inf:
            raise InputError(f"model.level_weight is {level_weight}; it must be a number of at least 0.")
        self.dropout, self._smoothing, self._asked_flip = dropout, label_smoothing, flip
        self.standardize: nn.Module = nn.Identity()
        self.classes, self.freeze_backbone, self.max_scores = list(classes), freeze_backbone, max_scores
        self.tree = None if hierarchy is None else Hierarchy.from_dict(hierarchy)
        self.group_loss = None if self.tree is None else GroupLoss(self.tree)
        has_levels = self.group_loss is not None and len(self.group_loss.ancestors) > 0 and len(classes) > 1
        self.level_weight = level_weight if has_levels else 0.0
        weights = None if class_weights is None else torch.tensor(class_weights)
        self.register_buffer("class_weights", weights, persistent=False)
        self.register_buffer("node_weights", None, persistent=False)
        self.has_coarse_targets = False
        self.confusion = Confusion(len(classes))
        self.latest_confusion: Tensor | None = None
        """The matrix of the latest evaluation, over all ranks. With many classes it is a sparse tensor."""
        self.held_out = Collector()
        self.calibrated: Calibrated | None = None
        """The latest calibration. ``calibration`` gives it only while the weights are the same."""
        self._fitted = False
        self.use_flip(flip)

    def use_flip(self, flip: bool | None) -> None:
        """Set the option ``flip``, which ``uses_flip`` then holds."""
        if flip and not self.dense:
            raise InputError(f"flip is for pixels and points, not for the task {self.name!r}. Leave it out.")
        self.uses_flip = bool(self.calibrated and self.calibrated.flip) if flip is None else flip
        if self.calibrated is not None and self.calibrated.flip != self.uses_flip:
            logging.getLogger("horolab").warning(
                f"The model is calibrated {'without' if flip else 'with'} flip, so these probabilities are "
                f"not calibrated. `horolab calibrate RUN --flip {str(flip).lower()}` changes that."
            )

    @property
    def confusion_matrix(self) -> Tensor | None:
        """``latest_confusion`` as an ordinary (K, K) tensor, which takes 8K² bytes."""
        return None if self.latest_confusion is None else self.latest_confusion.to_dense()

    def attach(self, backbone: nn.Module, width: int) -> None:
        """Put the linear map and the head on a backbone whose features have ``width`` channels."""
        dim, options = self.hparams["dim"], self.hparams["head_options"] or {}
        self.backbone = backbone
        if self.hparams["standardize"]:
            self.standardize = Standardize(width)
        self.embedding: nn.Module
        if hidden := self.hparams["hidden"]:
            self.embedding = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, dim))
        else:
            self.embedding = nn.Identity() if dim is None else nn.Linear(width, dim)
        if dim is not None and self.hparams["kaiming_init"]:
            nn.init.kaiming_normal_([*self.embedding.modules()][-1].get_parameter("weight"))
        self.head = heads.create(
            self.hparams["head"],
            dim=dim or width,
            num_classes=len(self.classes),
            hierarchy=self.tree,
            **options,
        )
        if self._smoothing and not self.head.softmax_loss:
            raise InputError(
                f"model.label_smoothing needs a softmax loss, which the head {self.hparams['head']} does not "
                "have.\nLeave the option out, or choose another head."
            )
        self.load_starting_backbone()
        if self.freeze_backbone:
            backbone.requires_grad_(False).eval()

    def expect_coarse_targets(self) -> None:
        """Let a training target be a group's node in the tree. Our DataModules call for this themselves.

        The task is told, because looking at each batch's targets would stall a GPU.
        """
        if self.group_loss is None:
            raise InputError(
                "The data has coarse labels, but the task has no label tree.\n"
                "Build the task with hierarchy=data.tree."
            )
        self.has_coarse_targets = True
        if self.class_weights is not None:
            self.node_weights = self.group_loss.node_weights(self.class_weights)

    def features(self, batch: Batch) -> Tensor:
        """``(..., dim)``, one row for each of the batch's targets, made with ``embed``."""
        raise NotImplementedError

    def per_sample(self, values: Tensor, batch: Batch) -> list[Tensor]:
        """``values``, shaped like the batch's targets, as one tensor for each sample."""
        return list(values)

    def embed(self, features: Tensor) -> Tensor:
        """The linear map, outside autocast: at a low ``dim`` half precision blurs the classes' directions."""
        with no_autocast(features):
            features = self.standardize(at_least_float32(features))
            if self.dropout and self.training:
                features = nn.functional.dropout(features, self.dropout)
            return self.embedding(features)

    def over_flips(self, embed: Callable[[bool], Tensor]) -> Tensor:
        """``embed(False)`` or, in evaluation under ``flip``, its mean with ``embed(True)``.

        Args:
            embed: Given True, it embeds the mirror image, and lays the result out like the original's.
        """
        plain = embed(False)
        return (plain + embed(True)) / 2 if self.uses_flip and not self.training else plain

    def forward(self, batch: Batch) -> Tensor:
        """The head's scores, ``(..., K)``."""
        return self.head(self.features(batch))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self.freeze_backbone)
        return self

    def loss(self, features: Tensor, target: Tensor) -> Tensor:
        """The head's loss. Its mean over the ranks is the mean over all their labelled targets."""
        features, target = features.flatten(0, -2), target.flatten()
        rows = max(self.max_scores // len(self.classes), 1)
        if len(target) <= rows:
            loss = self._head_loss(features, target)
            if ranks.world_size() == 1:
                return loss
            return loss * self._weight(target) / self._mean_weight(target)
        parts = [
            checkpoint(self._head_loss, chunk, labels, use_reentrant=False) * self._weight(labels)
            for chunk, labels in zip(features.split(rows), target.split(rows), strict=True)
        ]
        return torch.stack(parts).sum() / self._mean_weight(target)

    def log_prob_chunks(self, features: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The rows of ``features`` a few at a time, each chunk with its log-probabilities."""
        scores = chunk_elements(features.device, EVALUATION_SCORES)
        for chunk in features.flatten(0, -2).split(max(scores // len(self.classes), 1)):
            yield chunk, self.head.log_probs(chunk)

    def decide(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's predicted class and that class's probability, within bounded memory."""
        labels, probabilities = [], []
        for chunk, log_probs in self.log_prob_chunks(features):
            labels.append(self.head.predict_given(chunk, log_probs))
            probabilities.append(log_probs.gather(1, labels[-1][:, None]).exp())
        return torch.cat(labels).view(features.shape[:-1]), torch.cat(probabilities).view(features.shape[:-1])

    def calibration(self, among: Among | None = None) -> Calibration | None:
        """The calibration of the present weights and ``flip``, if any, for all classes or ``among`` some.

        It takes the head's ``log_probs`` as scores, and the head's decision as ``predicted``.
        """
        if self.calibrated is None or self.calibrated.flip != self.uses_flip:
            return None
        if self.calibrated.weights != fingerprint(self.state_dict()):
            return None
        return self.calibrated.adapted(self, among)

    def observe(self, batch: Batch, features: Tensor) -> Tensor:
        """Note an evaluation batch for ``score``, and return its predicted classes."""
        predicted, confidence = self.decide(features)
        self.confusion.update(predicted, confidence, batch["target"])
        self.held_out.add(self, batch, features, confidence)
        return predicted

    def observe_batch(self, batch: Batch) -> Tensor:
        """``observe`` with the batch's own features, which a task need not hold all at once."""
        return self.observe(batch, self.features(batch))

    def score(self, source: Source | None = None) -> dict[str, Any]:
        """The scores of what all ranks have observed, if anything was labelled. Every rank must call it.

        Args:
            source: Where the samples come from. Given that, the model is calibrated on them.
        """
        (matrix, calibration_error), held_out = self.confusion.compute(), self.held_out.gather()
        matrix = matrix.clone()
        self.confusion.reset()
        if held_out is None:
            return {}
        self.latest_confusion = matrix
        scores = {**summarize(matrix, self.classes, self.tree, self.dense), "ece": float(calibration_error)}
        if source is not None:
            self.calibrated = Calibrated.on(held_out, self, source)
        if self.calibrated is not None and self.calibration() is not None:
            scores |= self.calibrated.assess(self, held_out, matrix)
        return scores

    def on_train_start(self) -> None:
        self._fitted = True

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        features = self.features(batch)
        loss = self.loss(features, batch["target"])
        self.log_step(loss, features)
        return loss

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Tensor]:
        if "target" not in batch:
            raise InputError("This split has no labels to score. `horolab predict` writes its predictions.")
        return {"predicted": self.observe_batch(batch)}

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """The batch's features; whoever writes predictions asks the head what it needs of them."""
        return self.features(batch)

    def on_validation_epoch_end(self) -> None:
        # The weights that training ends on may not have been validated until now.
        due = self.trainer.state.fn == "fit" or (self._fitted and self.calibration() is None)
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        self._score("val", Source.of(data) if due and not self.trainer.sanity_checking else None)

    def on_test_epoch_end(self) -> None:
        self._score("test")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[KEY] = self.calibrated and self.calibrated.describing(checkpoint["state_dict"])

    def restore(self, checkpoint: dict[str, Any]) -> None:
        super().restore(checkpoint)
        self.calibrated = Calibrated.saved_in(checkpoint)
        self.use_flip(self._asked_flip if self.calibrated is None else None)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.calibrated = Calibrated.saved_in(checkpoint)
        if not self.resuming:
            self.use_flip(self._asked_flip)
        # Weights from before calibrations existed answer as they did, until they are trained on.
        self._fitted = self.resuming and KEY in checkpoint
        saved = checkpoint["hyper_parameters"]["hierarchy"]
        tree_matters = self.head.needs_hierarchy or self.resuming
        if tree_matters and self.tree != (saved and Hierarchy.from_dict(saved)):
            raise InputError(
                "The checkpoint was trained with another label tree than this run has.\n"
                "Restore the tree file, or start a new run with another RUN (--run)."
            )

    def _score(self, stage: str, source: Source | None = None) -> None:
        if scores := self.score(source):
            self.report(scores, stage)
        elif not self.trainer.sanity_checking:
            raise InputError(f"Every target of the {stage} split is ignored, so there is nothing to score.")

    def _head_loss(self, features: Tensor, target: Tensor) -> Tensor:
        own = partial(self.head.loss, features, ignore_index=IGNORE_INDEX, weight=self.class_weights)
        if self.has_coarse_targets or self.level_weight or self._smoothing:
            return self._loss_given(self.head.log_probs(features), target, own)
        return own(target)

    def _loss_given(
        self, log_probs: Tensor, target: Tensor, own: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        """Classes are learned by the head's ``own`` loss, or by cross-entropy; groups by ``log_probs``."""
        weights, nodes, is_group = self._weights(target), target.clamp_min(0), target >= len(self.classes)
        total = weights.sum().clamp_min(1e-12)
        share = weights.to(log_probs.dtype) / total
        if self.group_loss is not None and self.has_coarse_targets:
            entropies = self.group_loss(log_probs, nodes) * share
        else:
            entropies = -log_probs.gather(1, nodes[:, None].long())[:, 0] * share
        loss = cross_entropy = entropies.sum()
        if own is not None:
            of_classes = own(target.masked_fill(is_group, IGNORE_INDEX)) * (share * ~is_group).sum()
            loss = of_classes + (entropies * is_group).sum()
        if self._smoothing:
            # As a correction, it leaves any margin or penalty in the head's own loss as it is.
            spread = -(log_probs if self.class_weights is None else log_probs * self.class_weights).mean(1)
            loss = loss + self._smoothing * ((spread * (weights > 0)).sum() / total - cross_entropy)
        if self.group_loss is not None and self.level_weight:
            loss = loss + self.level_weight * (self.group_loss.over_levels(log_probs, nodes) * share).sum()
        return loss

    def _weights(self, target: Tensor) -> Tensor:
        labelled = target != IGNORE_INDEX
        weights = self.node_weights if self.has_coarse_targets else self.class_weights
        return labelled if weights is None else weights[target * labelled] * labelled

    def _weight(self, target: Tensor) -> Tensor:
        return self._weights(target).sum().float()

    def _mean_weight(self, target: Tensor) -> Tensor:
        """Over the ranks."""
        return ranks.stack(self._weight(target)).mean(0).clamp_min(1e-12)
