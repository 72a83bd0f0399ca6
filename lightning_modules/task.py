"""What all four tasks share: optimisation, seeding, scores and the checkpoint's contents."""

import logging
import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, ClassVar, NamedTuple

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import BaseFinetuning, StochasticWeightAveraging
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor, nn
from torch.optim import Optimizer

from heads import Head
from heads._support.errors import InputError
from heads._support.task_data import TaskData
from heads.geometry.manifolds import load_geoopt
from lightning_modules import migrate
from lightning_modules.checkpoints import stamp
from lightning_modules.optimization import FLUSH_STEPS, MixedOptimizer, Optimization


class FinalStage(NamedTuple):
    """Training on all samples, from ``step`` on. Until then a run of this ``length`` gave ``scores``."""

    step: int
    length: list[int]
    scores: dict[str, Any]


class Task(lightning.LightningModule):
    """A backbone and a head, and how they are trained.

    Args:
        optimizer: The optimiser and its schedule.
        init_from: A checkpoint whose backbone starts a new run. Resuming is `--ckpt_path`.
        compile: Run the backbone through `torch.compile`.
        preprocessing: How a file becomes the model's input; the DataModule provides it.
    """

    name: ClassVar[str]
    kept_backbone: ClassVar[str] = "backbone"
    """The submodule that later runs start from."""

    trained_precision = "32-true"
    """That of the Trainer that wrote the checkpoint."""

    backbone: nn.Module
    head: Head

    def __init__(
        self,
        optimizer: Optimization = Optimization(),  # noqa: B008 (frozen)
        init_from: str | None = None,
        compile: bool = False,
        preprocessing: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.optimization = Optimization(**optimizer) if isinstance(optimizer, dict) else optimizer
        # Without the options that fetch starting weights, a checkpoint rebuilds its model by itself.
        self.save_hyperparameters(ignore=["pretrained", "init_from"], logger=False)
        self.hparams["optimizer"] = asdict(self.optimization)
        self.init_from, self.compiled = init_from, compile
        self.preprocessing = preprocessing or {}
        self.seed = torch.initial_seed()
        self.scores: dict[str, Any] = {}
        self.scored_step: int | None = None
        self.final_stage: FinalStage | None = None
        self.round: tuple[int, int] | None = None
        """The steps that the schedule spans just now, if it runs several times."""
        self.feature_norms = torch.zeros(0)
        """The norms of some of the head's latest inputs, for logs and for explaining a non-finite loss."""

    @property
    def progress(self) -> float:
        """The share of the schedule's optimiser steps that is done. The final stage has its own."""
        first, last = self.round or (self.final_stage.step if self.final_stage else 0, self.total_steps)
        return min((self.global_step - first) / (last - first), 1.0)

    @property
    def lr(self) -> float:
        """``optimizer.lr``, under the name that Lightning's learning rate finder sets."""
        return self.optimization.lr

    @lr.setter
    def lr(self, value: float) -> None:
        self.optimization = replace(self.optimization, lr=float(value))
        self.hparams["optimizer"] = asdict(self.optimization)

    def features(self, batch: dict[str, Any]) -> Tensor:
        """What the head reads of an evaluation batch, ``(..., dim)``."""
        raise NotImplementedError

    def undecayed(self) -> tuple[str, ...]:
        """Prefixes of the names of parameters, beside biases and norms, that weight decay leaves alone."""
        names = getattr(self.backbone, "undecayed", ())
        return tuple(f"backbone.{name}" for name in names)

    def take_data(self, data: TaskData, training: bool) -> None:
        """Take what the checkpoint needs from one of our DataModules, and refuse any disagreement."""
        if training and self.trainer.overfit_batches:  # type: ignore[attr-defined]
            raise InputError(
                "trainer.overfit_batches would replace the sampler that seeds each sample's augmentation.\n"
                "To check that a model can overfit, train on a folder with a few samples."
            )
        # In an unseeded program each rank has its own seed, and their shares of an epoch would overlap.
        data.seed = self.trainer.strategy.broadcast(data.seed)
        if not self.preprocessing or (training and data.preprocessing):
            self.preprocessing = self.hparams["preprocessing"] = data.preprocessing

    def setup(self, stage: str) -> None:
        if (data := our_data(self.trainer)) is not None:
            self.take_data(data, stage == "fit")
        elif not is_overridden("on_before_batch_transfer", self):
            # As a method, the hook would draw a warning from Lightning in every run with a DataModule.
            self.on_before_batch_transfer = _name_pair  # type: ignore[method-assign]
        if stage != "fit":
            return
        self._check_finetuning()
        per_class = ("classes", "hierarchy", "class_weights")
        for logger in self.loggers if self.trainer.enable_autolog_hparams else ():
            logger.log_hyperparams({k: v for k, v in self.hparams.items() if k not in per_class})

    def _check_finetuning(self) -> None:
        """Refuse the uses of Lightning's fine-tuning callbacks that would go wrong in silence."""
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        for name in (type(c).__name__ for c in callbacks if isinstance(c, BaseFinetuning)):
            if self.trainer.world_size > 1:
                raise InputError(
                    f"{name} works on one device only: DDP does not average the gradients of weights that "
                    "were frozen at the start.\nUse one device, or a low model.optimizer.backbone_lr instead."
                )
            if self.hparams.get("freeze_backbone"):
                raise InputError(f"{name} unfreezes the backbone, so model.freeze_backbone must be false.")

    def configure_optimizers(self) -> Optimizer:
        self.total_steps = self.trainer.estimated_stepping_batches
        check_length(self.total_steps)
        if self.compiled:
            # A graph for each size of view: the compiler fails on timm's resampling with symbolic sizes.
            self.backbone.compile(dynamic=False)
        return self.optimization.build(self, self.undecayed())

    def on_train_epoch_start(self) -> None:
        # On resuming, BackboneFinetuning gives the optimiser its groups back but leaves them frozen.
        for group in self.trainer.optimizers[0].param_groups:
            for parameter in () if "part" in group else group["params"]:
                parameter.requires_grad_()
        self._project_average()

    def on_train_end(self) -> None:
        self._project_average()

    @torch.no_grad()
    def _project_average(self) -> None:
        """An average of points on a sphere lies inside it."""
        if any(isinstance(c, StochasticWeightAveraging) for c in self.trainer.callbacks):  # type: ignore[attr-defined]
            for parameter in self.parameters():
                if isinstance(parameter, load_geoopt().ManifoldParameter):
                    parameter.proj_()

    def _follow_schedule(self) -> None:
        """A scheduler that a callback brings, as weight averaging does, takes over the rates."""
        self.optimization.set_progress(
            self.trainer.optimizers[0], self.progress, not self.trainer.lr_scheduler_configs
        )

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._follow_schedule()  # Callbacks read the next step's rates before this module's next hook runs.

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        self._follow_schedule()
        optimizer = self.trainer.optimizers[0]
        if self.global_step % FLUSH_STEPS == 0 and isinstance(optimizer, MixedOptimizer):
            optimizer.flush()
        # Dropout and masks depend on the step and the rank alone, so a resumed run draws the same.
        place = [
            self.seed,
            self.global_step,
            batch_idx % self.trainer.accumulate_grad_batches,
            self.global_rank,
        ]
        # On the CPU, torch.manual_seed would format a stack trace for each kind of absent accelerator.
        seed_with = torch.default_generator.manual_seed if self.device.type == "cpu" else torch.manual_seed
        seed_with(int(np.random.SeedSequence(place).generate_state(1)[0]))

    def log_step(self, loss: Tensor, features: Tensor, **terms: Tensor | float) -> None:
        """Log a training step under the names that every task uses."""
        rows = features.detach().flatten(0, -2)
        self.feature_norms = rows[:: max(len(rows) // 4096, 1)].float().norm(dim=-1)
        # Logging a term costs about as much as a head, so it waits for a step that is written.
        interval = max(self.trainer.log_every_n_steps, 1)  # type: ignore[attr-defined]
        if self.global_step and (self.global_step + 1) % interval:
            return
        terms |= {"loss": loss, "lr": self.optimization.lr * self.optimization.lr_factor(self.progress)}
        if self.trainer.lr_scheduler_configs:
            terms["lr"] = self.trainer.optimizers[0].param_groups[0]["lr"]
        if len(rows):
            terms["feature_norm"] = self.feature_norms.mean()
            if self.head.clip is not None:
                terms["clipped_share"] = (self.feature_norms > self.head.clip).float().mean()
        self.log_dict({f"train/{name}": value for name, value in terms.items()})

    def report(self, scores: dict[str, Any], stage: str) -> None:
        """Keep and log an evaluation's scores, which are the same on every rank."""
        if not scores:
            if self.trainer.sanity_checking:
                return
            raise InputError(f"Every target of the {stage} split is ignored, so there is nothing to score.")
        self.scores, self.scored_step = scores, self.global_step
        numbers = {f"{stage}/{name}": value for name, value in scores.items() if isinstance(value, float)}
        self.log_dict(numbers, sync_dist=True)

    def results(self) -> dict[str, Any]:
        """What a run's metrics.json holds."""
        return self.scores

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stamp(checkpoint, self)
        checkpoint["precision"] = self._trainer.precision if self._trainer else self.trained_precision
        checkpoint["final_stage"] = self.final_stage and self.final_stage._asdict()
        if self.hparams["preprocessing"] is None:
            warnings.warn(
                "The checkpoint does not say how images are prepared, so it may predict wrongly on files. "
                'Build the task with preprocessing=data.preprocessing, or such as {"image_size": 224}.',
                stacklevel=1,
            )

    def restore(self, checkpoint: dict[str, Any]) -> None:
        """Take the state of the checkpoint whose hyper-parameters built this model."""
        self.load_state_dict(checkpoint["state_dict"])
        self.trained_precision = checkpoint["precision"]

    @property
    def resuming(self) -> bool:
        """Whether a checkpoint is being loaded to train on, rather than to be used."""
        return self._trainer is not None and self.trainer.state.fn == "fit"

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        theirs = migrate.checkpoint(checkpoint, "The checkpoint")["hyper_parameters"]
        self.final_stage = FinalStage(**stage) if (stage := checkpoint["final_stage"]) else None
        saved, asked = (_fixed_options(options, self.resuming) for options in (theirs, self.hparams))
        for option in (option for option in saved if saved[option] != asked[option]):
            raise InputError(
                f"The checkpoint has {option} {saved[option]!r:.120}, but this run has "
                f"{asked[option]!r:.120}.\nUse the config.yaml of the checkpoint's run, or start from "
                "its backbone with --model.init_from."
            )
        for option, value in (theirs["preprocessing"] or {}).items():
            if self.preprocessing.get(option) != value:
                logging.getLogger("horolab").warning(
                    f"The checkpoint was trained with {option} {value}; "
                    f"this run uses {self.preprocessing.get(option)}."
                )


def our_data(trainer: lightning.Trainer) -> TaskData | None:
    """The Trainer's DataModule, if it is one of ours."""
    data = trainer.datamodule  # type: ignore[attr-defined]
    return data if isinstance(data, TaskData) else None


def check_length(*limits: float | None) -> None:
    """Refuse a run that none of these counts of steps or epochs ends: the schedules span the run."""
    if not any(limit and 0 < limit < float("inf") for limit in limits):
        raise InputError("The run has no length. Set trainer.max_epochs or trainer.max_steps.")


def _name_pair(batch: Any, dataloader_idx: int) -> Any:
    """A plain dataset's (image, target) as a batch of ours."""
    return dict(zip(("image", "target"), batch, strict=False)) if isinstance(batch, list | tuple) else batch


_FIXED = ("head", "dim", "hidden", "standardize", "backbone", "classes", "output_stride", "num_prototypes")
_FIXED_PROJECTOR = ("projector", "projector_width", "projector_clip", "projector_curvature")


def _fixed_options(hyper_parameters: Mapping[str, Any], resuming: bool) -> dict[str, Any]:
    """The options that give a checkpoint's tensors their meaning. How a head decides is not one."""
    options = {name: hyper_parameters.get(name) for name in (*_FIXED, *_FIXED_PROJECTOR)}
    for name in ("head_options", "backbone_options"):
        options[name] = {k: v for k, v in (hyper_parameters.get(name) or {}).items() if k != "decision"}
    if resuming:
        options |= {name: hyper_parameters.get(name) for name in ("freeze_backbone", "tuned_blocks")}
        options |= {
            f"optimizer.{name}": hyper_parameters["optimizer"][name] for name in ("name", "decay_all")
        }
    return options
