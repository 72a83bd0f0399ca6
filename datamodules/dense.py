"""What masks and scans share: samples with a file of labels each, one for every pixel or point."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from datamodules.holding_out import HoldingOut
from datamodules.holdout import divide, find_groups, named_groups, unseen_calibration
from datamodules.inventory import Item, file_digests, file_items
from datamodules.known_classes import official_colours
from datamodules.label_table import LabelTable
from heads import IGNORE_INDEX
from heads._support.errors import InputError

Entry = tuple[str, Path, Path | None]
"""A sample's name, its file, and its file of labels."""


class DenseData(HoldingOut):
    """The base of ``SegmentationData`` and ``LidarData``, which implement ``found`` and call ``begin``.

    Attributes:
        table: From the files' labels to the targets of evaluation, which ignores coarse labels.
        training_table: The same for training, where a coarse label is its group's node.
    """

    split_seed: int
    train_folder = ""
    """What the training samples' names start with. A drawn validation split does not depend on it."""
    own_groups: str | None = None
    """The ``group_by`` that tells the dataset's own groups, if it has any."""
    _has_val = True
    _given = ""
    _used: dict[str, tuple[str, Sequence[int]]]

    def use_table(self, table: LabelTable) -> list[int]:
        """``use_labels`` for the labels of a dataset's own table, with all that follows from them."""
        targets = self.use_labels(table.classes)
        scored = [IGNORE_INDEX if target in self.coarse_labels else target for target in targets]
        self.table = table.relabelled(scored, len(self.classes))
        self.training_table = table.relabelled(targets, len(self.classes))
        self.colours = self.table.palette or official_colours(self.classes)
        # Predictions write a coarse label as the files do.
        if pairs := [[t, v] for t, v in zip(targets, table.values, strict=True) if t in self.coarse_labels]:
            self.preprocessing["group_values"] = pairs
        return targets

    def found(self, split: str) -> Sequence[Entry]:
        """The samples of a split as the files give it, which may be none."""
        raise NotImplementedError

    def grouped_as(self, entry: Any) -> str:
        """The path in which ``group_by`` looks for the sample's group."""
        return entry[0]

    def outline(self, sample: dict[str, Any]) -> Tensor:
        """A few hundred numbers from 0 to 1 that neighbouring frames nearly share."""
        raise NotImplementedError

    def begin(self, has_val: bool, given: str) -> None:
        """Divide the samples. ``given`` says where the data's own validation split comes from."""
        self._has_val, self._given, count = has_val, given, len(self.found("train"))
        self.plan_draw(has_val, count)
        if self.validation_is_drawn and count < 2:
            raise InputError(
                f"{self.root} has one training {self.sample}, which leaves none to validate on. Add more."
            )
        self.divide()

    def rows(self, split: str) -> tuple[str, Sequence[int]]:
        """The found split that ``split`` is a part of just now, and its rows of that."""
        origin, rows = self._place(split)
        if not rows:
            raise self._missing(split, bool(self.found(origin)))
        return origin, rows

    def sample_name(self, index: int) -> str:
        origin, rows = self.rows(self.test_split)
        return self.found(origin)[rows[index]][0]

    def training_files(self) -> list[str]:
        return [name for name, _, _ in self.found("train")]

    def outlines(self, rows: Sequence[int]) -> Iterator[np.ndarray]:
        """The ``outline`` of these training samples, before any is held out."""
        samples = self.unaugmented("train")
        return (self.outline(samples[row]).flatten().numpy() for row in rows)

    def divide(self) -> None:
        self._describe_val(self._given if self._has_val else None, f"the training {self.sample}s")
        used = [self._used_as(item.split) for item in self._drawn()]
        self._used = {
            s: ("train", [row for row, now in enumerate(used) if now == s]) for s in ("train", "val")
        }
        if not self._draws_val:
            del self._used["val"]

    def listed(self, split: str) -> list[Item]:
        origin, rows = self._place(split)
        found = self.found(origin)
        group_by = self.own_groups if self.group_by in (None, "similar") else self.group_by
        groups = named_groups(list(map(self.grouped_as, found)), group_by)
        digests = zip(rows, file_digests([found[row][1] for row in rows]), strict=True)
        return [Item(found[row][0], "", split, groups[row], digest.hex()) for row, digest in digests]

    def keep(self, split: str, rows: Sequence[int]) -> None:
        origin, before = self._place(split)
        self._used[split] = origin, [before[row] for row in rows]

    def score_training_files(self) -> None:
        self._used["val"] = self._used["train"]

    def inventory(self) -> Iterator[Item]:
        for item, drawn in zip(_items(self.found("train"), "train"), self._drawn(), strict=True):
            if (
                drawn.split != "unused" or self.holds_out_similar
            ):  # The record is where the clusters are kept.
                yield item._replace(split=drawn.split, group=drawn.group)
        if self._has_val and not self.holdout:
            yield from _items(self.found("val"), "val")

    def _place(self, split: str) -> tuple[str, Sequence[int]]:
        return self._used.get(split) or (split, range(len(self.found(split))))

    def _drawn(self) -> list[Item]:
        """The found training samples, each with its split and its group."""
        found = self.found("train")
        items = [Item(name, "", "train") for name, _, _ in found]

        def draw(fraction: float, seed: int, into: str, folder: str = "") -> None:
            rows = [row for row, item in enumerate(items) if item.split == "train"]
            paths = [self.grouped_as(found[row]).removeprefix(folder) for row in rows]
            groups = (
                [self.clusters[items[row].file] for row in rows]
                if self.clusters
                else find_groups(paths, self.group_by)
            )
            names = [items[row].file.removeprefix(folder) for row in rows]
            held = set(divide(names, fraction, groups=groups, seed=seed)["val"])
            items[:] = (item._replace(split="unused") if item.split == into else item for item in items)
            for place, row in enumerate(rows):
                items[row] = Item(
                    items[row].file, "", into if place in held else "train", groups[place] if groups else ""
                )

        if self.awaits_groups:
            return items
        if not (self._has_val or self.final_share):
            draw(self.val_fraction, self.split_seed, "val", self.train_folder)
        if self.holdout:
            draw(self.holdout, 0, "val")
        if self.final_share and self._is_fitted:
            draw(self.val_fraction, self.split_seed, "calibration", self.train_folder)
            digests = [digest.hex() for digest in file_digests([file for _, file, _ in found])]
            return unseen_calibration(items, digests, self._trained)
        return items


def _items(entries: Sequence[Entry], split: str) -> Iterator[Item]:
    names, files, labels = zip(*entries, strict=True)
    return file_items(names, split, files, labels)
