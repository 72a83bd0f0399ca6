"""Predictions as files: a table of classes, an archive of embeddings, or a folder of many."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from heads._support.atomic import write, writing
from lightning_modules.answers.decisions import Answering, Answers

TABLE, EMBEDDINGS, UNFINISHED = "predictions.csv", "embeddings.npz", "UNFINISHED.txt"


@dataclass(frozen=True)
class Prediction:
    """What a classifier says of one image.

    Attributes:
        name: The class or, under an accuracy or a threshold, perhaps a group above it or "(unsure)".
        probability: That of ``name``.
        ancestors: The groups that hold ``name``, the widest first.
        distance: The embedding's distance from the origin, in the head's geometry.
        best_class: The class that the head decides on, whatever the accuracy or threshold.
        best_probability: That of ``best_class``.
        novelty: From 0 for an image like the most typical of those that calibrated the model, to 1 for one
            that is less like any class than all of them. None without a calibration.
    """

    name: str
    probability: float
    ancestors: list[str]
    distance: float
    best_class: str
    best_probability: float
    novelty: float | None = None


def in_words(features: Tensor, answering: Answering, answers: Answers | None = None) -> list[Prediction]:
    """A batch of images' ``answers``, with names in place of numbers."""
    names = answering.names
    columns = [*(values.tolist() for values in answers or answering(features)), answering.novelty(features)]
    return [
        Prediction(names[node], probability, answering.ancestors(node), distance, names[label], best, novelty)
        for node, probability, label, best, _, distance, novelty in zip(*columns, strict=True)
    ]


def write_predictions(folder: Path, named: Iterable[tuple[str, Prediction]], with_best: bool = False) -> None:
    """The table of (file name, prediction) pairs. ``with_best`` adds each image's class."""

    def row(file: str, p: Prediction) -> list[object]:
        best = [p.best_class, p.best_probability] * with_best
        return [file, p.name, p.probability, " > ".join(p.ancestors), p.distance, *best, p.novelty]

    header = ["file", "class", "probability", "ancestors", "distance_from_origin"]
    header += [*["best_class", "best_probability"] * with_best, "novelty"]
    write_table(folder / TABLE, header, starmap(row, named))


def write_embeddings(folder: Path, names: Sequence[str], embeddings: np.ndarray) -> None:
    write_archive(folder / EMBEDDINGS, files=np.array(names, np.str_), embeddings=embeddings)


def write_archive(path: Path, **arrays: Any) -> None:
    with writing(path) as file:
        np.savez(file, **arrays)


def begin_folder(folder: Path) -> None:
    """Until ``end_folder``, the folder says that it is incomplete, and has no table of its files."""
    write(folder / UNFINISHED, "This prediction is running or was stopped. Files may be missing or older.\n")
    (folder / TABLE).unlink(missing_ok=True)


def end_folder(folder: Path) -> None:
    (folder / UNFINISHED).unlink(missing_ok=True)


@contextmanager
def filling(folder: Path) -> Iterator[None]:
    begin_folder(folder)
    yield
    end_folder(folder)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """A CSV file in which no text is a spreadsheet's formula. It appears once the last row has come."""
    with writing(path) as raw, io.TextIOWrapper(raw, "utf-8", "backslashreplace", newline="") as file:
        table = csv.writer(file)
        table.writerow(header)
        table.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return f"{value:.6g}" if isinstance(value, float) else value
