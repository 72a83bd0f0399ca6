"""A model's numbers in place of its answers: probabilities, the backbone's features and the head's points."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from experiments.predict.base import TaskPredictor
from heads._support.errors import unknown
from heads.geometry import clip_norm
from lightning_modules.prediction_files import filling, write_archive

Arrays = dict[str, Any]
KINDS = ("probabilities", "features", "points")


def checked_kinds(predictor: TaskPredictor, kinds: str | Sequence[str]) -> list[str]:
    """The kinds of array that ``all``, a name, names with commas or a list of names stand for."""
    available = KINDS if predictor.answering else KINDS[1:]
    asked = [kind.strip() for kind in (kinds if isinstance(kinds, str) else ",".join(kinds)).split(",")]
    for kind in asked:
        if kind not in (*available, "all"):
            raise unknown(f"array of the task {predictor.task.name!r}:", kind, [*available, "all"])
    return [kind for kind in available if kind in asked or "all" in asked]


@torch.no_grad()
def arrays_of(predictor: TaskPredictor, kinds: Sequence[str], samples: list) -> list[Arrays]:
    results = []
    for points, features in predictor.encode(samples, "features" in kinds):
        arrays = {"features": features}
        if "points" in kinds:
            arrays["points"] = clip_norm(points, predictor.task.head.clip)
        if "probabilities" in kinds:
            arrays["probabilities"] = predictor.answering.probabilities(points)
        results.append({kind: array.cpu().numpy() for kind in kinds if (array := arrays[kind]) is not None})
    return results


def write_arrays(predictor: TaskPredictor, folder: Path, results: Iterable[tuple[str, Arrays]]) -> None:
    """One archive with a row per image or, for pixels and points, one archive per file."""
    about: Arrays = {"classes": np.array(predictor.answering.tree.classes)} if predictor.answering else {}
    if getattr(predictor.task, "dense", False):
        for name, arrays in filling(folder / "arrays", results):
            write_archive(folder / "arrays" / f"{name}.npz", **about | arrays)
    elif rows := dict(results):
        about |= {kind: np.stack([row[kind] for row in rows.values()]) for kind in next(iter(rows.values()))}
        write_archive(folder / "arrays.npz", files=np.array(list(rows)), **about)
