"""A label for every point of raw LiDAR scans."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from datamodules.lidar import clouds
from datamodules.lidar.batches import collate, network_input
from datamodules.lidar.folder import scan_names
from datamodules.lidar.formats import returned
from datamodules.lidar.inputs import ScanReader
from datamodules.lidar.scans import LABEL_FOLDER
from experiments.predict.legend import LEGEND_TABLE, file_values, legend_rows
from experiments.predict.task_predictors import ANSWER_OPTIONS, Source, TaskPredictor
from heads._support.atomic import write
from heads._support.errors import InputError
from lightning_modules.answers.decisions import Answering
from lightning_modules.point_segmentation import PointSegmentation
from lightning_modules.prediction_files import TABLE, filling, write_archive, write_table

FOLDER, SCORES = LABEL_FOLDER, "point_scores"
FIRST_GROUP_ID = 100
"""Groups, which a threshold can answer with, take the ids from here on that the labels do not use."""
NO_RETURN = "(no return)"


@dataclass(frozen=True, eq=False)
class PointLabels:
    """What a model says of one scan. Each array has one value per point, in the file's order.

    Attributes:
        labels: Each point's answer, an index into ``names``.
        probability: That of each point's answer.
        uncertainty: The entropy of the classes' probabilities over its largest value, from 0 to 1.
        distance: From the origin, in the head's geometry: the point's radius.
        names: The classes in training order, and then the groups that a threshold can answer with.
            Points without a return, if there are any, get one more name, and NaN in the other arrays.
    """

    labels: np.ndarray
    probability: np.ndarray = field(repr=False)
    uncertainty: np.ndarray = field(repr=False)
    distance: np.ndarray = field(repr=False)
    names: list[str]


class ScanLabeller(TaskPredictor):
    """``PointLabels`` for each scan, written as label files in the training set's format and ids.

    The ``reading`` options are those of ``ScanReader``.
    """

    task: PointSegmentation
    kind = "scans"
    sources = (str, os.PathLike, Image.Image, np.ndarray, Tensor)
    options = (*ANSWER_OPTIONS, "columns", "intensity_scale")
    outputs = (FOLDER, SCORES, LEGEND_TABLE, TABLE)

    def __init__(self, task: Any, answering: Answering, **reading: Any) -> None:
        super().__init__(task, answering)
        self.reader = ScanReader(task.preprocessing, **reading)
        self.format = self.reader.format
        own, coarse = self.format.submitted.values(), task.preprocessing.get("group_values", ())
        taken = {*own, *self.format.reserved, self.format.void}
        ids = file_values(answering, own, coarse, taken, FIRST_GROUP_ID)
        # The one after the last node is for points without a return.
        self.ids = np.append(ids, self.format.void).astype(
            np.promote_types(self.format.label_type, ids.dtype)
        )

    def find(self, folder: Path) -> list[str]:
        names = scan_names(folder, (".bin", *clouds.SUFFIXES))
        return [name for name in names if not name.endswith(("_lidarseg.bin", self.format.label_suffix))]

    def read(self, source: Source | np.ndarray | Tensor) -> Tensor:
        if isinstance(source, Image.Image):
            raise InputError(
                "This model labels scans, not images. Give a scan's path, or an array of points."
            )
        if isinstance(source, Tensor):
            source = source.detach().cpu().float().numpy()
        if isinstance(source, np.ndarray):
            return self.reader.from_array(source)
        return self.reader.from_file(Path(source).expanduser())

    def predict(self, samples: list[Tensor]) -> list[PointLabels]:
        batch, kept = self._batch(samples)
        return list(map(self._answer, self.task.per_sample(self.task.features(batch), batch), kept))

    def encode(self, samples: list[Tensor], with_features: bool) -> Iterator[tuple[Tensor, Any]]:
        for sample in samples:
            (batch, (kept,)), features = self._batch([sample]), None
            if with_features:
                voxels, place = self.task.backbone(batch["features"], batch["coordinates"])
                features = _in_place(voxels[place], kept)
            yield _in_place(self.task.features(batch), kept), features

    def write(self, folder: Path, names: Sequence[str], results: Iterable[tuple[str, PointLabels]]) -> None:
        stems, legend, rows, no_return = _stems(names), legend_rows(self.answering, self.ids), [], []
        with filling(folder):
            for name, result in results:
                labels = f"{FOLDER}/{stems[name]}{self.format.label_suffix}"
                write(folder / labels, self.ids[result.labels].tobytes())
                scores = f"{SCORES}/{stems[name]}.npz"
                arrays = {"probability": result.probability, "uncertainty": result.uncertainty}
                write_archive(folder / scores, **arrays, radius=result.distance)
                answered = result.uncertainty[result.labels < len(self.answering.names)]
                if len(answered) < len(result.labels):
                    no_return = [[self.format.void, NO_RETURN, ""]]
                mean = float(answered.mean()) if len(answered) else ""
                rows.append([name, labels, len(result.labels), mean, scores])
            write_table(folder / LEGEND_TABLE, ["value", "class", "ancestors"], [*legend, *no_return])
            write_table(folder / TABLE, ["file", "labels", "points", "mean_uncertainty", "scores"], rows)

    def _batch(self, samples: list[Tensor]) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The network's input, and which points of each scan are in it."""
        kept = [returned(points) for points in samples]
        inputs = [
            network_input(points[rows], self.task.preprocessing) | {"index": 0}
            for points, rows in zip(samples, kept, strict=True)
        ]
        return {key: value.to(self.task.device) for key, value in collate(inputs).items()}, kept

    def _answer(self, features: Tensor, kept: Tensor) -> PointLabels:
        answers, names = self.answering(features), self.answering.names
        scores = answers.probability, answers.uncertainty, answers.distance
        probability, uncertainty, distance = (_in_place(values, kept).cpu().numpy() for values in scores)
        labels = _in_place(answers.node, kept, len(names)).cpu().numpy()
        names = names if kept.all() else [*names, NO_RETURN]
        return PointLabels(labels, probability, uncertainty, distance, names)


def _in_place(values: Tensor, kept: Tensor, void: float = math.nan) -> Tensor:
    """A row for each point of the scan, from the rows of those that were ``kept``."""
    rows = values.new_full((len(kept), *values.shape[1:]), void)
    return rows.index_put_((kept.to(values.device),), values)


def _stems(names: Sequence[str]) -> dict[str, str]:
    """What each scan's results are called. A file keeps its extension if it has a namesake."""
    stems = {name: re.sub(r"(?i)((\.pcd)?\.bin|\.pcd|\.ply|\.la[sz])$", "", name) for name in names}
    uses = Counter(stem.casefold() for stem in stems.values())
    stems |= {
        name: name for name in names if clouds.is_cloud(Path(name)) and uses[stems[name].casefold()] > 1
    }
    uses = Counter(stem.casefold() for stem in stems.values())
    if clashes := [name for name in names if uses[stems[name].casefold()] > 1]:
        raise InputError(f"{', '.join(clashes[:4])} would share their label files. Rename them.")
    return stems
