"""A label for every pixel: masks, colour overlays, maps of uncertainty and radius, and their legend."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from datamodules.images import class_colours, evaluation_transform
from datamodules.known_classes import official_colours
from datamodules.label_table import VOID
from experiments.predict.legend import LEGEND_PICTURE, LEGEND_TABLE, file_values, write_legend
from experiments.predict.review import PAGE, THUMBNAILS, thumbnail
from experiments.predict.task_predictors import ANSWER_OPTIONS, TaskPredictor
from heads._support.atomic import write_picture
from heads._support.errors import InputError
from lightning_modules import ImageSegmentation
from lightning_modules.answers.decisions import Answering
from lightning_modules.backbones.deeplab import DeepLab
from lightning_modules.prediction_files import TABLE, filling, write_table
from lightning_modules.windows import WHOLE

FOLDERS = ("masks", "overlays", "uncertainty", "radius")


@dataclass(frozen=True, eq=False)
class Segmentation:
    """What a segmentation model says of one image. Each map is (H, W), at the upright image's size.

    Attributes:
        mask: Each pixel's answer, an index into ``names``.
        probability: That of each pixel's answer.
        uncertainty: The entropy of the classes' probabilities over its largest value, from 0 to 1.
        distance: From the origin, in the head's geometry: the pixel's radius.
        names: The classes in training order, and then the groups that a threshold can answer with.
        colours: (len(names), 3), in RGB.
        image: The image, upright and in RGB.
    """

    mask: np.ndarray
    probability: np.ndarray = field(repr=False)
    uncertainty: np.ndarray = field(repr=False)
    distance: np.ndarray = field(repr=False)
    names: list[str]
    colours: np.ndarray = field(repr=False)
    image: Image.Image = field(repr=False)

    def overlay(self, opacity: float = 0.55) -> Image.Image:
        """The image under its answers' colours."""
        return Image.blend(self.image, Image.fromarray(self.colours[self.mask]), opacity)


class Segmenter(TaskPredictor):
    """A ``Segmentation`` an image, pictures of each, and the page that shows the overlays."""

    task: ImageSegmentation
    options = (*ANSWER_OPTIONS, "max_size", "radius")
    outputs = (*FOLDERS, LEGEND_PICTURE, LEGEND_TABLE, TABLE, PAGE, THUMBNAILS)

    def __init__(
        self, task: Any, answering: Answering, max_size: int | None = None, radius: bool = False
    ) -> None:
        super().__init__(task, answering)
        self.radius = radius
        if max_size is not None:
            if max_size < 1:
                raise InputError(f"max_size is {max_size}; it must be at least 1.")
            if answering.accuracy is not None and max_size != task.preprocessing.get("max_size"):
                raise InputError(
                    "The accuracy is calibrated at the run's own image size, so it cannot be promised at "
                    "another.\nLeave out max_size, or use a threshold."
                )
            task.preprocessing = {**task.preprocessing, "max_size": max_size}
        self.transform = evaluation_transform(task.preprocessing)
        self.values = mask_values(answering, task.preprocessing)
        # Groups go by number, since one may share its name with a class.
        groups = [f"\0{node}" for node in answering.possible[len(task.classes) :]]
        own = task.preprocessing.get("mask_colours") or official_colours(task.classes) or []
        self.colours = np.zeros((len(answering.names), 3), np.uint8)
        self.colours[answering.possible] = class_colours([*task.classes, *groups], own)
        if [255, 255, 255] not in own:
            self.colours[answering.tree.parents.index(-1)] = 255

    def predict(self, samples: list[Image.Image]) -> list[Segmentation]:
        return [self._segment(image) for image in samples]

    def encode(self, samples: list[Image.Image], with_features: bool) -> Iterator[tuple[Tensor, Any]]:
        for image in samples:
            pixels, size, features = self.transform(image), (image.height, image.width), None
            if with_features:
                if pixels[0].numel() > WHOLE:
                    raise InputError(
                        f"The backbone's features need an image of at most {WHOLE:,} pixels, and one has "
                        f"{pixels[0].numel():,}.\nGive --max_size, or ask for the other arrays only."
                    )
                height, width = (-(-side // DeepLab.stride) for side in pixels.shape[1:])
                maps = self.task.backbone(pixels[None].to(self.task.device))
                features = maps[0, :, :height, :width].movedim(0, -1)
            points = torch.empty(*size, self.task.head.dim, device=self.task.device)
            for place, piece in self.task.pieces(pixels, size):
                points[place] = piece
            yield points, features

    def write(self, folder: Path, names: Sequence[str], results: Iterable[tuple[str, Segmentation]]) -> None:
        write_legend(folder, self.answering, self.values, self.colours)
        pictures, rows = picture_names(names), []
        with filling(folder):
            for name, result in results:
                made, doubt = self._pictures(result), float(result.uncertainty.mean())
                for kind, picture in made.items():
                    path = folder / kind / pictures[name]
                    path = path.with_suffix(".tif") if picture.mode == "F" else path  # No PNG holds floats.
                    write_picture(path, picture, compress_level=1 if kind == "overlays" else 6)
                rows.append([name, f"masks/{pictures[name]}", doubt])
                overlay = quote(os.fsencode(f"overlays/{pictures[name]}"))
                self.review.add(name, thumbnail(made["overlays"]), round(doubt, 4), overlay)
            write_table(folder / TABLE, ["file", "mask", "mean_uncertainty"], rows)
            shown = ((self.answering.names[node], self.colours[node]) for node in self.answering.possible)
            self.review.write(legend=[[name, f"#{colour.tobytes().hex()}"] for name, colour in shown])

    def _segment(self, image: Image.Image) -> Segmentation:
        size, names = (image.height, image.width), self.answering.names
        mask = np.empty(size, np.min_scalar_type(len(names) - 1))
        probability, uncertainty, distance = np.empty((3, *size), np.float32)
        for place, features in self.task.pieces(self.transform(image), size):
            answers = self.answering(features)
            mask[place], probability[place] = answers.node.cpu(), answers.probability.cpu()
            uncertainty[place], distance[place] = answers.uncertainty.cpu(), answers.distance.cpu()
        return Segmentation(mask, probability, uncertainty, distance, names, self.colours, image)

    def _pictures(self, result: Segmentation) -> dict[str, Image.Image]:
        mask = Image.fromarray(self.values[result.mask])
        if mask.mode == "L":
            palette, nodes = np.zeros((256, 3), np.uint8), self.answering.possible
            palette[self.values[nodes]] = self.colours[nodes]
            mask.putpalette(palette.tobytes())
        pictures = [
            mask,
            result.overlay(),
            Image.fromarray((result.uncertainty * 255).round().astype(np.uint8)),
        ]
        pictures += [Image.fromarray(result.distance)] if self.radius else []
        return dict(zip(FOLDERS, pictures, strict=False))


def mask_values(answering: Answering, saved: dict[str, Any]) -> np.ndarray:
    """Each node's value in a mask file, given the ``saved`` preprocessing."""
    own = saved.get("mask_values", range(len(answering.tree.classes)))
    taken = {*own, *saved.get("void_values", [VOID])}
    # Counting on from a class at 255 would need 16 bits, and lose the palette.
    start = max((value for value in own if value < VOID), default=0) + 1
    return file_values(answering, own, saved.get("group_values", ()), taken, start)


def picture_names(names: Sequence[str]) -> dict[str, str]:
    """A PNG's name for each image's. No two are the same, even where letter case does not count."""
    stems = {name: str(PurePosixPath(name).with_suffix(".png")) for name in names}
    folders = {str(parent).casefold() for name in names for parent in PurePosixPath(name).parents}
    uses = Counter([*folders, *(stem.casefold() for stem in stems.values())])
    clashes = [name for name, stem in stems.items() if uses[stem.casefold()] > 1]
    if not clashes:
        return stems
    logging.getLogger("horolab").warning(
        f"Without its extension {clashes[0]} would share its name, so every result keeps the extension, "
        f"as in {clashes[0]}.png."
    )
    return {name: f"{name}.png" for name in names}
