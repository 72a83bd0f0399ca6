"""What classification and both segmentations share: all but how a batch becomes features."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

import heads
from heads import Calibration, Hierarchy, InputError
from heads._support.task_data import Source, TaskData
from heads.calibration.paths import Among, flat_tree
from heads.geometry.precision import at_least_float32, no_autocast
from lightning_modules import warm_start
from lightning_modules.answers.calibrated import Calibrated, fingerprint
from lightning_modules.answers.decisions import Answering
from lightning_modules.answers.held_out import Tally
from lightning_modules.embedding import Standardize, dropped, embedding, widths
from lightning_modules.losses import HeadLoss
from lightning_modules.metrics import summarize
from lightning_modules.task import Task, our_data

Batch = dict[str, Any]


class Supervised(Task):
    """Backbone, linear map to ``dim``, head. A subclass calls ``attach`` and implements ``features``.

    Args:
        classes: The class names in label order; the DataModule provides them.
        head: A name from `horolab heads`, or the import path of your own head.
        head_options: The head's options, such as `curvature` or `init`.
        dim: The embedding size. Null gives the head the backbone's own features.
        hidden: The widths of layers with batch norm and ReLU in front of the linear map, as in [256, 256].
            A frozen backbone's features need them to fit into a low `dim`. A bare number has no batch norm.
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
        hidden: int | list[int] | None = None,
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
        self.hparams.pop("keep_head", None)  # Like init_from, it only says how a run starts.
        if dim is not None and dim < 1:
            raise InputError(f"model.dim is {dim}; it must be at least 1, or null.")
        if hidden is not None and (min(widths(hidden), default=0) < 1 or dim is None):
            raise InputError(f"model.hidden is {hidden}; it must be at least 1, and needs a model.dim.")
        for option, share in {"dropout": dropout, "label_smoothing": label_smoothing}.items():
            if not 0 <= share < 1:
                raise InputError(f"model.{option} is {share}; it must be at least 0 and below 1.")
        if not 0 <= level_weight < math.inf:
            raise InputError(f"model.level_weight is {level_weight}; it must be a number of at least 0.")
        self.classes, self.freeze_backbone, self.max_scores = list(classes), freeze_backbone, max_scores
        self.dropout, self.keep_head, self._asked_flip = dropout, keep_head, flip
        self.tree = None if hierarchy is None else Hierarchy.from_dict(hierarchy)
        self.standardize: nn.Module = nn.Identity()
        self.head_loss = HeadLoss(self.tree, class_weights, label_smoothing, level_weight)
        self.tally = Tally(len(classes))
        self.latest_confusion: Tensor | None = None
        """The matrix of the latest evaluation, over all ranks. With many classes it is a sparse tensor."""
        self.calibrated: Calibrated | None = None
        """The latest calibration. ``calibration`` gives it only while the weights are the same."""
        self.carries_calibration = False
        """Whether it is to stay, as a cautious estimate, while training goes on."""
        self._fitted = False
        """Whether the weights were trained in this process. Only then does a validation calibrate them."""
        self.use_flip(flip)

    # The method

    def attach(self, backbone: nn.Module, width: int) -> None:
        """Put the linear map and the head on a backbone whose features have ``width`` channels."""
        head, dim, options = self.hparams["head"], self.hparams["dim"], self.hparams["head_options"] or {}
        self.backbone = backbone
        if self.hparams["standardize"]:
            self.standardize = Standardize(width)
        self.embedding = nn.Identity() if dim is None else embedding(width, self.hparams["hidden"], dim)
        if dim is not None and self.hparams["kaiming_init"]:
            nn.init.kaiming_normal_([*self.embedding.modules()][-1].get_parameter("weight"))
        self.head = heads.create(head, dim or width, len(self.classes), self.tree, **options)
        if self.head_loss.smoothing and not self.head.softmax_loss:
            raise InputError(
                f"model.label_smoothing needs a softmax loss, which the head {head} does not have.\n"
                "Leave the option out, or choose another head."
            )
        if self.init_from is not None:
            warm_start.start_supervised(self, self.init_from)
        if self.freeze_backbone:
            backbone.requires_grad_(False).eval()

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
                features = dropped(features, self.dropout)
            if isinstance(self.embedding, nn.Sequential):  # Batch norm takes rows.
                return self.embedding(features.flatten(0, -2)).unflatten(0, features.shape[:-1])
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

    def loss(self, features: Tensor, target: Tensor) -> Tensor:
        """The head's loss. Its mean over the ranks is the mean over all their labelled targets."""
        rows = max(self.max_scores // len(self.classes), 1)
        return self.head_loss(self.head, features.flatten(0, -2), target.flatten(), rows)

    def expect_coarse_targets(self) -> None:
        """Let a training target be a group's node in the tree. With our DataModules this is automatic."""
        self.head_loss.expect_coarse_targets()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        features = self.features(batch)
        loss = self.loss(features, batch["target"])
        self.log_step(loss, features)
        return loss

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self.freeze_backbone)
        return self

    # Scores and answers

    def observe(self, batch: Batch) -> Tensor:
        """Note an evaluation batch for ``score``, and return its predicted classes."""
        target = batch["target"]
        sizes = [part.numel() for part in self.per_sample(target, batch)] if self.dense else None
        indices = self.tally.indices(batch, len(sizes or target))
        return self.tally.add(self.head, self.features(batch), target, indices, sizes)

    def score(self, source: Source | None = None, groups: Sequence[str] | None = None) -> dict[str, Any]:
        """The scores of what all ranks have observed, if anything was labelled. Every rank must call it.

        Args:
            source: Where the samples come from. Given that, the model is calibrated on them.
            groups: Each sample's group, by its index. A group counts as one sample.
        """
        matrix, calibration_error, rows = self.tally.finish()
        if rows is None or not matrix.sum():
            return {}
        self.latest_confusion, rows = matrix, rows.grouped(groups) if groups else rows
        scores = {**summarize(matrix, self.classes, self.tree, self.dense), "ece": calibration_error}
        if source is not None:
            weights, flip = fingerprint(self.state_dict()), self.uses_flip
            self.calibrated = Calibrated.fit(self.head, self.answer_tree, rows, source, weights, flip)
        if self.calibrated is not None and self.calibration() is not None:
            scores |= self.calibrated.assess(self.head, self.answer_tree, rows, matrix)
        return scores

    @property
    def answer_tree(self) -> Hierarchy:
        """The label tree or, if there is none, the classes under one root."""
        return self.tree or flat_tree(self.classes)

    def calibration(self, among: Among | None = None, protects: bool = False) -> Calibration | None:
        """The calibration of the present weights and ``flip``, if any, for all classes or ``among`` some.

        It takes the head's ``log_probs`` as scores, and the head's decision as ``predicted``.
        """
        if self.calibrated is None or self.calibrated.flip != self.uses_flip:
            return None
        if self.calibrated.weights != fingerprint(self.state_dict()):
            return None
        return self.calibrated.adapted(self.head, self.answer_tree, among, protects)

    def answering(
        self,
        threshold: float | None = None,
        accuracy: float | None = None,
        among: Among | None = None,
        protect: Among | None = None,
    ) -> Answering:
        """What turns this model's features into answers, with its calibration if it has one."""
        calibration = self.calibration() if accuracy is None else self.calibration(among, protect is not None)
        if accuracy is not None and calibration is None:
            differs = self.calibrated is not None and self.calibrated.flip != self.uses_flip
            flip = f" --flip {str(self.uses_flip).lower()}" * differs
            raise InputError(
                f"This checkpoint has no calibration{flip and f' for{flip}'}, which an accuracy needs.\n"
                f"Run `horolab calibrate RUN{flip}` once. Its --data.root DIR names other labelled data."
            )
        known = self.calibrated if calibration else None
        met = (known.usual, known.met_unknown) if known else ((), False)
        return Answering(self.head, self.answer_tree, calibration, threshold, accuracy, among, protect, *met)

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

    # Lightning's hooks

    def on_fit_start(self) -> None:
        self._fitted = True

    def take_data(self, data: TaskData, training: bool) -> None:
        super().take_data(data, training)
        if not data.classes:
            return
        if self.classes != list(data.classes):
            raise InputError(
                f"The task has the classes {self.classes!r:.120}, but the DataModule has "
                f"{data.classes!r:.120}.\nBuild the task with classes=data.classes."
            )
        if data.tree and self.tree is None and training:
            logging.getLogger("horolab").warning(
                "The DataModule has a label tree, but the task was built without hierarchy=data.tree. "
                "Its head, scores and answers will not use the tree."
            )
        if data.tree and self.tree not in (None, Hierarchy.from_dict(data.tree)):
            raise InputError(
                "The task and the DataModule have different label trees.\n"
                "Build the task with hierarchy=data.tree."
            )
        if training and self.head_loss.class_weights is None and data.loss_weights is not None:
            self.hparams["class_weights"] = data.loss_weights
            self.head_loss.class_weights = torch.tensor(data.loss_weights)
        if training and data.coarse_labels:
            self.expect_coarse_targets()

    def on_train_end(self) -> None:
        super().on_train_end()
        self._carry_calibration()

    def _carry_calibration(self) -> None:
        if self.carries_calibration and self.calibrated:
            self.calibrated.carry_to(fingerprint(self.state_dict()))

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Tensor]:
        if "target" not in batch:
            raise InputError("This split has no labels to score. `horolab predict` writes its predictions.")
        return {"predicted": self.observe(batch)}

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """The batch's features; whoever writes predictions asks the head what it needs of them."""
        return self.features(batch)

    def on_validation_epoch_end(self) -> None:
        # The weights that training ends on may not have been validated until now.
        due = self.trainer.state.fn == "fit" or (self._fitted and self.calibration() is None)
        source, groups = (our_data(self.trainer) or TaskData()).counted(["val"])
        self.report(self.score(source if due and not self.trainer.sanity_checking else None, groups), "val")

    def on_test_epoch_end(self) -> None:
        data = our_data(self.trainer) or TaskData()
        self.report(self.score(None, data.counted([data.test_split])[1]), "test")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        self._carry_calibration()
        checkpoint["calibration"] = self.calibrated and self.calibrated.to_dict(checkpoint["state_dict"])

    def restore(self, checkpoint: dict[str, Any]) -> None:
        super().restore(checkpoint)
        self.calibrated = Calibrated.from_dict(checkpoint["calibration"])
        self.use_flip(self._asked_flip if self.calibrated is None else None)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.calibrated = Calibrated.from_dict(checkpoint["calibration"])
        if self.calibrated and self._trainer and Path(self.trainer.ckpt_path or "").is_file():
            self.calibrated.find_evidence(Path(str(self.trainer.ckpt_path)))
        if not self.resuming:
            self._fitted = False
            self.use_flip(self._asked_flip)
        tree = checkpoint["hyper_parameters"]["hierarchy"]
        if (self.head.needs_hierarchy or self.resuming) and self.tree != (tree and Hierarchy.from_dict(tree)):
            raise InputError(
                "The checkpoint was trained with another label tree than this run has.\n"
                "Restore the tree file, or start a new run with another RUN (--run)."
            )
