"""What masks and scans share: samples with a file of labels each, one for every pixel or point."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from datamodules.base import DataModule
from datamodules.holdout import divide, find_groups
from datamodules.known_classes import official_colours
from datamodules.label_table import LabelTable
from heads import IGNORE_INDEX
from heads._support.errors import InputError


class DenseData(DataModule):
    """The base of ``SegmentationData`` and ``LidarData``.

    Attributes:
        table: From the files' labels to the targets of evaluation, which ignores coarse labels.
        training_table: The same for training, where a coarse label is its group's node.
        groups: The groups of each drawn split's samples, if whole groups were held out.
    """

    sample: ClassVar[str]
    """What has one file of labels."""
    groups: Mapping[str, list[str]] = {}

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

    def draw(
        self, names: Sequence[str], paths: Sequence[str], fraction: float, seed: int
    ) -> dict[str, list[int]]:
        """The rows of the training samples that stay ``train``, and of those that become ``val``.

        The draw goes by their ``names``, and ``group_by`` looks in their ``paths``.
        """
        if len(names) < 2:
            raise InputError(
                f"{self.root} has one training {self.sample}, which leaves none to validate on. Add more."
            )
        groups = find_groups(paths, self.group_by)
        rows = divide(names, fraction, groups=groups, seed=seed)
        self.groups = {split: [groups[row] for row in chosen] for split, chosen in rows.items() if groups}
        self.note_draw(fraction, f"the training {self.sample}s")
        return rows
