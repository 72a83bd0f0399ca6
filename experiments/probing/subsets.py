"""The training images whose labels a low-shot probe may use."""

import logging
import unicodedata
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from datamodules.images import ImageSet, ImageSource
from datamodules.listing import IMAGE_SUFFIXES
from experiments.config.options import listed
from experiments.probing.settings import Settings
from heads._support.documents import read_text
from heads._support.errors import InputError, some
from lightning_modules.probes.linear import draw

log = logging.getLogger("horolab")


def low_shot_splits(source: ImageSource, settings: Settings) -> dict[str, list[np.ndarray]]:
    """The name of each low-shot setting, with the rows of the training images in each of its splits."""
    labels, fraction = np.asarray(source.train.labels), settings.fraction
    seeds = [(settings.seed, 1 + split) for split in range(settings.splits)]

    def with_fewer(least: int, labels: np.ndarray) -> str:
        counts = np.bincount(labels, minlength=len(source.classes))
        return some(name for name, count in zip(source.classes, counts, strict=True) if count < least)

    splits = {}
    for shots in listed(settings.shots) or ([] if fraction or settings.subsets else [1, 5]):
        if small := with_fewer(shots, labels):
            log.warning(f"Classes with fewer than {shots} training images give all that they have: {small}.")
        splits[f"{shots}-shot"] = [draw(labels, partial(min, shots), *seed) for seed in seeds]
    if fraction:
        splits[f"{100 * fraction:g}%"] = [
            draw(labels, lambda size: max(round(fraction * size), 1), *seed) for seed in seeds
        ]
    for file in listed(settings.subsets):
        rows = read_subset(Path(file).expanduser(), source.train)
        if absent := with_fewer(1, labels[rows]):
            log.warning(f"{file} lists no image of {absent}. Their validation images still count.")
        splits.setdefault("subsets", []).append(rows)
    return splits


def read_subset(file: Path, images: ImageSet) -> np.ndarray:
    """The sorted rows of the images that ``file`` lists, each by its name or with folders before it."""
    lines = enumerate(read_text(file).split("\n"), 1)
    names = {number: line.strip().strip(" \t,;\"'") for number, line in lines}
    wanted = {number: _parts(name) for number, name in names.items() if name and name[0] != "#"}
    if not wanted:
        raise InputError(f"The subset file {file} lists no images.")

    namesakes = defaultdict(list)
    stems = {parts[0] for parts in wanted.values()}
    for row in range(len(images)):
        if (parts := _parts(images.name(row)))[0] in stems:
            namesakes[parts[0]].append((row, parts))

    rows = set()
    for number, parts in wanted.items():
        found = [row for row, known in namesakes[parts[0]] if known[: len(parts)] == parts[: len(known)]]
        if len(found) > 1:  # Letter case or the extension may tell them apart.
            found = [row for row in found if f"/{images.name(row)}".endswith(f"/{names[number]}")] or found
        if len(found) != 1:
            problem = f"could be {some(map(images.name, found))}" if found else "is not a training image"
            raise InputError(
                f"{file}, line {number}: {names[number]!r:.120} {problem}.\n"
                f"Expected one image per line and nothing else, such as {images.name(0)}, "
                "or its file name alone where that is unique."
            )
        rows.add(found[0])
    return np.array(sorted(rows))


def _parts(name: str) -> list[str]:
    """The file's stem and then its folders, from the inside out, without regard to letter case."""
    name = unicodedata.normalize("NFC", name).casefold().replace("\\", "/")
    stem = name.rpartition(".")[0] if name.endswith(IMAGE_SUFFIXES) else name
    return stem.removeprefix("./").split("/")[::-1]
