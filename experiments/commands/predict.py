"""Predict for any folder, from a checkpoint alone."""

import json
from pathlib import Path
from typing import Literal

import yaml

from experiments.predict import Predictor
from heads._support.errors import InputError


def _gathering_lists(arguments: list[str]) -> list[str]:
    """The arguments with every ``--among``, or ``--arrays``, in one list, in which 007 stays text."""
    lists: dict[str, list[str]] = {}
    rest, words = [], iter(arguments)
    for word in words:
        option, given, text = word.partition("=")
        if option not in ("--among", "--arrays"):
            rest.append(word)
            continue
        text = text if given else next(words, "")
        try:
            names = yaml.load(text, yaml.BaseLoader) if text[:1] + text[-1:] == "[]" else [text]
        except yaml.YAMLError:
            raise InputError(f"{option} {text} is not a list. Give {option} once for each name.") from None
        # An empty list is refused by name later, where no names would mean all.
        lists.setdefault(option, []).extend(names or [""])
    return [*rest, *(f"{option}={json.dumps(names, ensure_ascii=False)}" for option, names in lists.items())]


PREPARE = _gathering_lists


def main(
    ckpt_path: str,
    input: str,
    output: str | None = None,
    threshold: float | None = None,
    decision: Literal["argmax", "tree"] | None = None,
    max_size: int | None = None,
    device: str | None = None,
    accuracy: float | None = None,
    among: list[str] | None = None,
    trust_code: bool = False,
    columns: int | None = None,
    intensity_scale: float | None = None,
    arrays: list[str] | str | None = None,
    flip: bool | None = None,
) -> None:
    """Write classes, masks, point labels or embeddings for new files, as the checkpoint's task has it.

    Args:
        ckpt_path: A checkpoint, or the folder of a run.
        input: A file, or a folder, which is searched with the folders below it.
        output: The folder for the results. By default predictions/ and then the input's name.
        threshold: Answer with the deepest node of the tree that is at least this probable, such as 0.9.
        decision: The most probable class, or the one with the least expected tree distance.
            By default as in training.
        max_size: For segmentation, shrink images to this longer side for the network. Masks keep the
            files' size. By default as in training.
        device: Such as cpu or cuda:1. By default a CUDA device if there is one.
        accuracy: Answer as specifically as is possible with this share of the answers right, such as 0.95.
        among: A class or group that can occur, if only some can. Repeat it, or give a list: [Fruit,Milk].
        trust_code: Import any code that the checkpoint names.
        columns: For scans, the float32 values of a point in .bin files. By default as in training, in KITTI
            or in nuScenes, whichever fits.
        intensity_scale: For scans, the sensor's largest intensity. By default as in training.
        arrays: Write these instead of the answers: any of probabilities,features,points, or all.
        flip: For pixels and points, also look at the mirror image. By default as the model was calibrated.
    """
    predictor = Predictor(
        ckpt_path,
        threshold=threshold,
        decision=decision,
        max_size=max_size,
        device=device,
        accuracy=accuracy,
        among=among,
        trust_code=trust_code,
        columns=columns,
        intensity_scale=intensity_scale,
        flip=flip,
    )
    folder = output or Path("predictions", Path(input).expanduser().resolve().name)
    count = predictor.write(input, folder, arrays)
    print(f"The predictions for {count:,} file{'s' * (count != 1)} are in {folder}")
