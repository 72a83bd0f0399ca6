"""What a model was trained on, by content. Whatever scores or calibrates a run asks here."""

from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from datamodules import DataModule
from datamodules.holding_out import HoldingOut
from datamodules.inventory import Item
from experiments.config.options import Config
from experiments.runs.datasets import open_data_of
from experiments.runs.folder import Run
from experiments.runs.record import Record, changed_samples, data_changes
from heads._support.errors import InputError
from lightning_modules import Pretraining
from lightning_modules.checkpoints import locate

SPLITTING = ("final_share", "val_fraction", "holdout", "group_by", "split_seed")
"""The options of the data that decide which samples are trained on."""


def keep_unseen(data: DataModule, run: Run, splits: Sequence[str] = ("val", "test")) -> None:
    """Take all that ``run`` was trained on out of these splits, however it is named or split now."""
    if run.config_file.is_file() and (config := run.trained_config())["task"] != Pretraining.name:
        samples = _samples(run, data)
        trained = _digests(samples) | inherited_digests(config, data, (run,))
        # Where the record lacks a digest, a file of the same label and size may be the same file.
        if alike := {(item.label, item.size) for item in _trained(samples) if item.digest is None}:
            trained |= {item.digest for item in data.inventory() if (item.label, item.size) in alike}
        # Nothing is drawn for a run that ends on all its samples, so whatever is new can be scored.
        lacks_val = isinstance(data, HoldingOut) and data.final_share and "val" not in data.split_sizes()
        if lacks_val and "val" in splits and any(item.digest not in trained for item in data.listed("train")):
            cast(HoldingOut, data).score_training_files()
        data.leave_out(trained, splits)


def inherited_digests(config: Config, at_hand: DataModule, later: tuple[Run, ...] = ()) -> set[str]:
    """Of the labelled samples that a run's starting weights have learned, as far as their runs are there."""
    with suppress(InputError):
        path = config["continues"] or config["model"]["init_from"]
        start = path and Run.holding(locate(path))
        if start and start not in later and (theirs := start.trained_config())["task"] != Pretraining.name:
            samples = _samples(start, at_hand)
            if config["continues"]:  # It goes on holding out what that run does.
                samples = [item for item in samples if item.split != "calibration"]
            elif theirs["model"].get("freeze_backbone") and not config["model"].get("keep_head"):
                samples = []
            return _digests(samples) | inherited_digests(theirs, at_hand, (*later, start))
    return set()


def _samples(run: Run, at_hand: DataModule) -> list[Item]:
    """The run's record or, where that has gaps, its data if that can be found as it was."""
    items, options = Record.read(run).items, run.trained_config()["data"]
    if items and not any(None in (item.split, item.digest) for item in items):
        return items

    def is_as_it_was(data: DataModule) -> bool:
        return not any(changed_samples(items, data) if items else data_changes(run, data))

    is_split_alike = all(
        getattr(at_hand, name, None) == options[name] for name in SPLITTING if name in options
    )
    if is_split_alike and is_as_it_was(at_hand):
        return list(at_hand.inventory())
    moved = {
        "root": at_hand.root and str(at_hand.root),
        "hierarchy": at_hand.hierarchy or options.get("hierarchy"),
    }
    for changes in ({}, moved) if items else ({},):
        with suppress(InputError):
            if is_as_it_was(own := open_data_of(run, changes | {"download": False})):
                return list(own.inventory())
    return items


def _trained(items: list[Item]) -> list[Item]:
    return [item for item in items if item.split in ("train", "calibration", None)]


def _digests(items: list[Item]) -> set[str]:
    return {item.digest for item in _trained(items) if item.digest}
