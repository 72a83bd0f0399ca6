"""The units of a report's scores, and its keys and paths as a paper would print them."""

import os
import re
from collections import Counter
from pathlib import Path

from heads._support.plugins import class_name

TASKS = {
    "classify": "Classification",
    "pretrain": "Pretraining",
    "segment": "Image segmentation",
    "lidar": "LiDAR segmentation",
}
_WORDS = {"top1": "top-1", "ahc": "AHC", "miou": "mIoU", "ece": "ECE", "knn": "k-NN", "auroc": "AUROC"}
_WORDS |= {"lr": "LR", "dim": "dimension", "init": "initialisation", "mlr": "MLR", "poincare": "Poincaré"}


def unit(score: str) -> int:
    """What a score is multiplied by: fractions are shown in percent."""
    return 1 if score == "ahc" or "specificity" in score or score.startswith("geometry/") else 100


def number_format(score: str) -> str:
    return ".1f" if unit(score) == 100 else ".2f"


def words(key: str) -> str:
    """``knn_top1`` as "k-NN top-1". A probe's settings follow its name, as ``epochs=5``."""
    name, *settings = re.split(r" (?=\w+=)", key)
    plain = " ".join(_WORDS.get(word, word) for word in re.split(r"[_./]", name))
    pairs = (setting.partition("=") for setting in settings)
    return ", ".join([plain, *(f"{words(k)} {without_folders([value])[0]}" for k, _, value in pairs)])


def heading(key: str) -> str:
    text = words(key)
    return text if text.startswith(("k-NN", "mIoU")) else text[:1].upper() + text[1:]


def score_heading(score: str, for_paper: bool = False) -> str:
    name, percent = (heading(score), " (%)") if for_paper else (score, " %")
    return name + percent if unit(score) == 100 else name


def head_names(heads: list[str]) -> list[str]:
    """A user's own head goes by its class's name, unless another has the same."""
    short = {head: class_name(head) for head in heads}
    shared = Counter(short.values())
    return without_folders([short[head] if shared[short[head]] == 1 else head for head in heads])


def without_folders(values: list[str]) -> list[str]:
    """Absolute paths lose the folders that they all share, so they still differ."""
    folders = [Path(value).parent for value in values if Path(value).is_absolute()]
    return [os.path.relpath(v, os.path.commonpath(folders)) if Path(v).is_absolute() else v for v in values]
