"""The stages of training: without the held-out samples, which then score and calibrate, and on them all."""

import math
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from lightning import Trainer

from datamodules import ClassificationData, DataModule
from datamodules.dense import DenseData
from datamodules.encoded import EncodedData
from datamodules.holding_out import HoldingOut
from datamodules.holdout import LEARNED, divide
from datamodules.images import ImageSet
from datamodules.images.similar import similar_groups
from datamodules.rows import Rows
from experiments.backups import restore
from experiments.runs.datasets import follow_groups
from experiments.runs.features import encoder_for
from experiments.runs.folder import Run
from experiments.runs.planning import Plan
from experiments.runs.record import Record, data_changes, name_conflicts, refuse_other_data
from experiments.runs.score_lines import HELD_OUT
from experiments.runs.terminal import is_first_rank, say, with_progress
from experiments.runs.trained import SPLITTING, inherited_digests
from experiments.runs.tuning import FrozenStart, choose_blocks, fit_head
from heads._support.errors import InputError
from lightning_modules.callbacks.checkpointing import KeepBest
from lightning_modules.callbacks.rounds import Rounds
from lightning_modules.callbacks.watching import Watcher
from lightning_modules.checkpoints import read_checkpoint
from lightning_modules.metrics import CURVE, STILL_IMPROVING
from lightning_modules.task import FinalStage

WATCHED_SHARE, MOST_WATCHED = 0.2, 4000
"""How many training samples tell a run with ``min_gain`` when to stop."""


class Stages:
    """Trains ``task`` from the plan's checkpoint, if it has one, to the end."""

    def __init__(self, plan: Plan, task: Any, data: Any, trainer: Trainer) -> None:
        self.plan, self.task, self.data, self.trainer = plan, task, data, trainer
        saved = read_checkpoint(plan.checkpoint) if plan.checkpoint else {}
        self.step = saved.get("global_step", 0)
        self.final = FinalStage(**saved["final_stage"]) if saved.get("final_stage") else None
        self.is_auto = plan.config["model"].get("tuned_blocks") == "auto"
        self.start = FrozenStart()
        trainer.callbacks.insert(0, self.start)  # type: ignore[attr-defined]

    def prepare(self) -> None:
        """Hold the data to the run's record or, in a new run, split it and record it."""
        plan, run, data = self.plan, self.plan.run, self.data
        earlier = run if run.begun else Run.holding(plan.checkpoint) if plan.checkpoint else None
        if is_first_rank():
            refuse_other_data(run, data)
            if plan.checkpoint and not run.begun:
                self._check_continuation(earlier)
        if plan.tunes_blocks and not plan.checkpoint:
            choose_blocks(self.task, data, self.trainer, self.is_auto)
        trained = inherited_digests(plan.config, data)
        if earlier and data.final_share:  # The starting run may be gone by now.
            trained |= {item.digest for item in Record.read(earlier).items if item.split == "train"}
        data.hold_out(True, trained)
        if self._lacks_val() and not (earlier or trained or data.final_share or data.awaits_groups):
            raise InputError(
                f"Every validation {data.sample} in {data.root} is a copy of a training {data.sample}.\n"
                "Remove the copies. Without a validation split, one is drawn."
            )
        if not (is_first_rank() or data.awaits_groups):
            return
        run.folder.mkdir(parents=True, exist_ok=True)
        # Two devices' features differ in their last digits, so the first rank to come decides the groups.
        with FileLock(run.folder / ".groups.lock") if data.awaits_groups else nullcontext():
            if plan.checkpoint:  # Its backbone has changed, and would hold out what it was trained on.
                follow_groups(data, earlier)
            elif data.awaits_groups:
                self._find_groups(trained)
            restore(run.samples_file)
            if not (run.begun and Record.read(run).items):
                (record := Record.of(data, plan.config)).write(run)
                name_conflicts(record.items)

    def run(self) -> dict[str, Any]:
        """The run's scores."""
        if self.final:
            return self._on_all(self.final, self.plan.checkpoint)
        rounds = self._rounds()
        self._without_held_out(rounds)
        scores = rounds.results() if rounds else {}
        if not self.data.final_share:
            return self.task.results() | scores
        if self.start.undo_unless_better(self.task):
            self.trainer.validate(self.task, datamodule=self._served(), verbose=False)
        stage = FinalStage(self.trainer.global_step, self._length(), self.task.results() | scores)
        return self._on_all(stage, None)

    def _rounds(self) -> Rounds | None:
        """With ``min_gain``: a share of each class, in whole groups, tells when to stop."""
        if (min_gain := self.plan.config.get("min_gain")) is None:
            return None
        if not (items := self.data.listed("train")):
            raise InputError("min_gain needs a DataModule that lists its samples. Give --min_gain null.")
        files, labels, groups = zip(*((i.file, i.label, i.group or i.file) for i in items), strict=True)
        share, coarse = min(WATCHED_SHARE, MOST_WATCHED / len(items)), set(self.data.coarse_labels.values())
        is_held_out = torch.zeros(len(items), dtype=torch.bool)
        for units in (groups, files):  # A class may have no group to spare.
            # Its own seed, since the first seed's samples may have been drawn as the validation split.
            with suppress(InputError):
                is_held_out[divide(files, share, labels, units, seed=1, coarse=coarse)["val"]] = True
                return Rounds(min_gain, is_held_out)
        say("No class has a training sample to spare, so the training samples themselves tell when to stop.")
        return Rounds(min_gain, ~is_held_out)

    def _check_continuation(self, origin: Run | None) -> None:
        changes = data_changes(origin, self.data) if origin else []
        if self.final:
            then, now = origin.trained_config()["data"] if origin else {}, self.plan.config["data"]
            if changes or any(then.get(option, ...) != now.get(option) for option in SPLITTING):
                raise InputError(
                    f"{self.plan.checkpoint} was trained on its held-out samples too, so it can go on "
                    "only from its run's folder, with the same data and splits.\n"
                    "CKPT (--model.init_from) starts a new run from it."
                )
        if origin and changes:
            say(f"This run goes on from {origin.folder}, but on other data:", *changes)

    def _find_groups(self, trained: set[str]) -> None:
        data = self.data
        with suppress(InputError):  # A start that failed may have left those of other images.
            follow_groups(data, self.plan.run)
        if not data.awaits_groups:
            return
        share = min(data.holdout or 1, data.val_fraction)
        items = data.listed("train")
        rows = [row for row, item in enumerate(items) if item.digest not in trained]
        rows = rows if len(rows) > 1 else list(range(len(items)))
        if isinstance(data, DenseData):
            outlines = with_progress(data.outlines(rows), len(rows), "Finding look-alikes")
            clusters = similar_groups(np.stack(list(outlines)), None, share)
        else:
            encoder = encoder_for(self.task, data, self.trainer, self.plan.caches_features)
            images = data.found.train.select(rows)
            clusters = similar_groups(encoder.feature_rows(images), images.labels, share)
        found = dict(zip(rows, clusters, strict=True))
        data.use_groups({item.file: found.get(row, LEARNED) for row, item in enumerate(items)})

    def _lacks_val(self) -> bool:
        return (
            isinstance(self.data, HoldingOut)
            and bool(self.data.classes)
            and "val" not in self.data.split_sizes()
        )

    def _without_held_out(self, rounds: Rounds | None) -> None:
        task, data, trainer = self.task, self.data, self.trainer
        trainer.callbacks[:0] = [rounds] if rounds else []  # type: ignore[attr-defined]
        if self._lacks_val():
            say(f"Too few {data.sample}s are new to this model to be held out. Use `horolab calibrate`.")
            trainer.limit_val_batches = 0
        if self.plan.tunes_blocks and not self.plan.checkpoint:
            self._fit_head(rounds)
            sees_all = isinstance(trainer.limit_val_batches, float) and trainer.limit_val_batches == 1
            if self.is_auto and task.tuned_blocks and data.final_share and sees_all:
                self.start.note(task, *self._features("val"))
        trainer.fit(
            task.train(), datamodule=self._served(), ckpt_path=self.plan.checkpoint, weights_only=True
        )
        task.round = None
        if trainer.global_step == self.step and not self.plan.run.checkpoint.exists():
            raise InputError(
                f"{self.plan.checkpoint} has reached this run's limit, so nothing is left to train.\n"
                "Raise --trainer.max_epochs, and any --trainer.max_steps."
            )
        if task.scored_step != trainer.global_step and data.classes and trainer.limit_val_batches:
            self._validate_last()

    def _on_all(self, stage: FinalStage, checkpoint: Path | None) -> dict[str, Any]:
        """A second schedule, from a new optimiser. The calibration stays that of the first."""
        task, trainer = self.task, self.trainer
        self.data.hold_out(False)
        if not checkpoint:
            task.final_stage = stage
            if self.plan.tunes_blocks and not task.tuned_blocks:
                self._fit_head()
        (epochs, limit), (first_epochs, first_limit) = self._length(), stage.length
        longer = max(epochs / first_epochs, limit / stage.step if limit > first_limit else 0)
        steps = math.ceil(self.data.final_share * stage.step * longer)
        say(f"Training on all {self.data.split_sizes()['train']:,} {self.data.sample}s for {steps:,} steps.")
        trainer.fit_loop.max_epochs, trainer.fit_loop.epoch_loop.max_steps = -1, stage.step + steps
        trainer.callbacks = [  # type: ignore[attr-defined]
            callback
            for callback in trainer.callbacks  # type: ignore[attr-defined]
            if not (isinstance(callback, Watcher | KeepBest | Rounds) or getattr(callback, "monitor", None))
        ]  # These go by validation scores.
        trainer.limit_val_batches, task.carries_calibration = 0, True
        trainer.fit(task.train(), datamodule=self._served(), ckpt_path=checkpoint, weights_only=True)
        if "val" not in self.data.split_sizes():
            say(HELD_OUT if stage.scores else None)
            return stage.scores | (
                {"calibration_is_estimate": True} if "calibrated_on" in stage.scores else {}
            )
        trainer.limit_val_batches = self.plan.config["trainer"]["limit_val_batches"] or 1.0
        self._validate_last()
        return task.results() | {
            key: stage.scores[key] for key in (CURVE, STILL_IMPROVING) if key in stage.scores
        }

    def _length(self) -> list[int]:
        """The config's limits on epochs and on steps. Raising one lengthens the final stage too."""
        return [max(self.plan.config["trainer"][limit] or 1, 1) for limit in ("max_epochs", "max_steps")]

    def _validate_last(self) -> None:
        """The last checkpoint was written before this validation, which may calibrate its weights."""
        task, before = self.task, getattr(self.task, "calibrated", None)
        self.trainer.validate(task, datamodule=self._served(), verbose=False)
        if (
            self.trainer.is_global_zero
            and (after := getattr(task, "calibrated", None))
            and after is not before
        ):
            after.add_to(self.plan.run.checkpoint)

    def _served(self) -> DataModule:
        """The data as the task trains on it. Nothing is encoded until a checkpoint's weights are loaded."""
        if not (isinstance(self.data, ClassificationData) and self.plan.caches_features):
            return self.data
        return EncodedData(self.data, self._encoded, "tokens" if self.task.tuned_blocks else "encoded")

    def _encoded(self, images: ImageSet) -> Rows:
        was_training, encoder = self.task.training, encoder_for(self.task, self.data, self.trainer, True)
        rows = encoder.tokens(images) if encoder.top else encoder.feature_rows(images)
        self.task.train(was_training)
        return rows

    def _features(self, split: str, rounds: Rounds | None = None) -> tuple[Rows, Any]:
        images = self.data.split(split).images
        if rounds and not rounds.is_held_out.all():
            images = images.select((~rounds.is_held_out).nonzero()[:, 0].tolist())
        return encoder_for(self.task, self.data, self.trainer, True).feature_rows(images), images.labels

    def _fit_head(self, rounds: Rounds | None = None) -> None:
        if self.data.coarse_labels:
            self.task.expect_coarse_targets()
        fit_head(self.task, *self._features("train", rounds))
