"""Which samples are held out just now, and keeping what was trained on out of every score."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from datamodules.base import DataModule
from datamodules.holdout import describe_draw
from datamodules.splits import missing_split
from heads._support.errors import InputError, some
from heads._support.task_data import Source

FEWEST_HELD_OUT = 19
"""What an accuracy of 95% needs."""


class HoldingOut(DataModule):
    """The base of images, masks and scans. A subclass implements ``divide``, ``listed`` and ``keep``."""

    sample: ClassVar[str]
    """What one file is, in the singular."""
    val_fraction: float
    holds_out_similar = False
    clusters: Mapping[str, str] = {}
    """Under ``holds_out_similar``, each training file's cluster of look-alikes, once they are known."""
    clustered_by: str | None = None
    """The column that gave the ``clusters``, if they were not found by their looks."""
    _is_apart = _is_fitted = False
    _trained: frozenset[str] = frozenset()

    def plan_draw(self, has_val: bool, spare: int) -> None:
        """Decide whether anything is drawn from the training data, which has ``spare`` samples to give."""
        if not 0 <= self.final_share < math.inf:
            raise InputError(f"data.final_share is {self.final_share}; it must be zero or more.")
        if has_val and self.val_fraction * spare < FEWEST_HELD_OUT:
            self.final_share = 0.0  # So few could promise nothing, and the validation split may.
        self.validation_is_drawn = bool(self.holdout or self.final_share or not has_val)
        self.holds_out_similar = self.validation_is_drawn and self.group_by == "similar"

    def divide(self) -> None:
        """Put each sample into the split that it is used in just now."""
        raise NotImplementedError

    def training_files(self) -> list[str]:
        """The names of all that can be trained on."""
        raise NotImplementedError

    def score_training_files(self) -> None:
        """Let ``val`` be all that could be trained on, for a model that was trained on other data."""
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        if stage == "fit" and not self._is_fitted:  # Under a user's own Trainer.
            self.hold_out(True)

    def hold_out(self, apart: bool, trained: Collection[str] = ()) -> None:
        self._is_apart, self._trained = apart and bool(self.final_share), self._trained.union(trained)
        self._is_fitted = True
        self._divide_anew()
        if (
            self.group_by not in (None, "similar")
            and not self.validation_is_drawn
            and self.counted(["val"])[0].unit != "groups"
        ):
            logging.getLogger("horolab").warning(
                "data.group_by finds no groups in the validation split, and has no effect."
            )

    @property
    def awaits_groups(self) -> bool:
        return self.holds_out_similar and not self.clusters

    def use_groups(self, groups: Mapping[str, str]) -> None:
        if not self.awaits_groups:
            return
        given = {file: group for file, group in groups.items() if group}
        # With fewer samples too, other clusters would be drawn, and among them some that were trained on.
        if changed := given.keys() ^ set(self.training_files()):
            if not self._draws_val:
                return
            raise InputError(
                f"The training {self.sample}s have changed since their clusters were found, so the same "
                f"{self.sample}s cannot be held out: {some(sorted(changed))}.\n"
                "Put them back as they were, or start a new run."
            )
        self.clusters = given
        self._divide_anew()

    def counted(self, splits: Sequence[str]) -> tuple[Source, list[str] | None]:
        items = [item for split in splits for item in self.listed(split)]
        unit = "groups" if any(item.group for item in items) else f"{self.sample}s"
        is_estimate = self._is_apart or (self._draws_val and self.holds_out_similar)
        keys = [item.group or item.digest for item in items]
        source = Source(self.validation_source, self.validation_is_random, is_estimate, unit)
        return source, keys if len(set(keys)) < len(keys) else None

    @property
    def _draws_val(self) -> bool:
        """Whether ``val`` is a part of the training samples just now."""
        return self._is_apart or bool(self.holdout) or (self.validation_is_drawn and not self.final_share)

    def _used_as(self, split: str) -> str:
        """What a sample is just now, given the ``split`` of its ``Item``."""
        used = {"calibration": "val", "val": "unused"} if self._is_apart else {"calibration": "train"}
        return used.get(split, split)

    def _describe_val(self, given: str | None, drawn_from: str) -> None:
        """Say where ``val`` comes from. ``given`` describes the data's own, if it has one."""
        self.validation_source, self.validation_is_random = given or "", False
        if self._draws_val or not given:
            share = self.val_fraction if self._is_apart else self.holdout or self.val_fraction
            self.validation_source = describe_draw(share, self.clustered_by or self.group_by, drawn_from)
            self.validation_is_random = self.group_by is None

    def _missing(self, split: str, was_found: bool) -> InputError:
        """The error for asking for a split that has no sample just now."""
        if split == "val" and self.awaits_groups and self._draws_val:
            return InputError(
                "data.group_by is 'similar', which needs the clusters that `horolab fit` finds.\n"
                "Train first, or leave data.group_by out."
            )
        if was_found or (split == "val" and self.classes):
            return InputError(
                f"The model was trained on the {self.sample}s in {self.root or 'the built-in sample'}, so "
                f"none can be scored as {split}.\nGive other labelled {self.sample}s with --data.root"
                + (", or train with --data.final_share 0." if self.final_share else ".")
            )
        return missing_split(self.root, split)

    def _divide_anew(self) -> None:
        self.divide()
        # A built-in sample has no copies.
        if self._is_fitted and (self._trained or not self.sample_notice):
            self.leave_out(self._trained.union(item.digest for item in self.listed("train")), ["val"])
