"""Old formats. What a run stored is brought into today's form as it is read, and no other file knows of them.

A change to what is stored, or to a default that stored runs left unsaid, raises ``FORMAT_VERSION`` and adds
a ``Migration``. It lives here, below the runs, because ``load`` opens checkpoints without them.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from heads._support.errors import InputError, unknown
from heads._support.labels import case_twins, meaning

FORMAT_VERSION = 2
Plain = dict[str, Any]
Beside = Callable[..., Any]
"""Gives the contents of another of the run's files by its name (and its type, if no dict), or None."""


def checkpoint(saved: Plain, source: object) -> Plain:
    """Changed in place, since Lightning hands its hooks the very checkpoint that it goes on to read."""
    for migration in _since(saved["horolab"]["format_version"], source):
        migration.checkpoint(saved)
    saved["horolab"]["format_version"] = FORMAT_VERSION
    return saved


def config(options: Plain, source: object, beside: Beside) -> Plain:
    """Any file of options. Only a run writes one with `continues` and no `base`; others stay as they are."""
    is_whole = all(isinstance(options.get(group), dict) for group in ("model", "data"))
    if not (is_whole and "continues" in options and "base" not in options):
        return options
    for migration in _since(options.get("format", 1), source):
        migration.config(options, beside)
    return options | {"format": FORMAT_VERSION}


def samples(lines: list[Any], source: object, beside: Beside) -> list[Any]:
    """The lines of samples.jsonl.gz, which may be none."""
    for migration in _since(lines[0]["format"] if lines and isinstance(lines[0], dict) else 1, source):
        lines = migration.samples(lines, beside)
    return lines


class Migration(NamedTuple):
    """From one format to the next."""

    checkpoint: Callable[[Plain], None]
    config: Callable[[Plain, Beside], None]
    samples: Callable[[list[Any], Beside], list[Any]]


def _since(version: Any, source: object) -> list[Migration]:
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{source} has format {version}; this horolab reads up to {FORMAT_VERSION}. Upgrade horolab."
        )
    return [MIGRATIONS[older] for older in range(version, FORMAT_VERSION)]


# Format 1: horolab 0.1.0 and 0.2.0.

Rows = list[tuple[tuple[str, ...], str]]
"""The folders and the split of each sample that a run listed."""
_SUPERVISED_1 = {"hidden": None, "dropout": 0.0, "level_weight": 0.0, "standardize": False}
_SUPERVISED_1 |= {"label_smoothing": 0.0, "flip": None, "kaiming_init": False}
_DATA_1 = {"holdout": None, "group_by": None, "least_epoch_steps": None}
_LIDAR_1 = {"val_fraction": 0.2, "split_seed": 0, "jitter": 0.0, "swap": 0.0, "paste": False}
"""How 0.1.0 trained, before these were options."""
_SKIPPED_1 = "unmatched .arw .cr2 .cr3 .dcm .dng .exr .heic .heif .hif .jp2 .jxl .nef .orf .pef .raf .rw2"
"""What was left out of a folder of photos without asking."""
_SWITCHES_1 = {
    *(
        "pretrained",
        "freeze_backbone",
        "keep_head",
        "standardize",
        "kaiming_init",
        "compile",
        "keep_features",
    ),
    *("grad_checkpointing", "decay_all", "nesterov", "download", "augment", "paste"),
}
"""A blank one counted as false."""
_PLAIN_1 = {"train": "train|training", "val": "val|valid|validation", "test": "test|testing"}
_FURTHER_1 = {"train": "trn|trainval", "val": "dev|eval|evaluation", "test": "tst"}
"""Only a plain name was always a split. Today train2017/, dev/ and a mask folder's train.txt are too."""


def _pin_1(options: Plain, unsaid: Plain) -> None:
    options |= unsaid | options
    options |= {name: False for name in _SWITCHES_1 & options.keys() if options[name] is None}


def _model_1(model: Plain, task: str) -> None:
    _pin_1(model, {"grad_checkpointing": False} if task == "pretrain" else _SUPERVISED_1)
    _pin_1(model["optimizer"], {"lr_scale": 1.0, "decoder_lr": None, "layer_decay": 1.0})


def _networks_1(model: Plain) -> None:
    """The defaults that only recipes improved on. A user's task is known by its options."""
    if "output_stride" in model:
        decoder = {"decoder_atrous_rates": [12, 24, 36], "decoder_aspp_dropout": 0.5}
        model["backbone_options"] = decoder | (model["backbone_options"] or {})
    if "num_prototypes" in model and model["head"] == "ideal":
        model["head_options"] = {"clip": None} | (model["head_options"] or {})


def _scans_1(preprocessing: Plain, classes: list[str]) -> None:
    """0.1.0 only named the dataset of its scans, and did not say whether they were dim."""
    kitti_ids = (10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81)
    formats = {
        "nuscenes": (range(1, 17), "nuScenes", 5, 255.0, "u1", "_lidarseg.bin"),
        "semantickitti": (kitti_ids, "SemanticKITTI", 4, 1.0, "<u4", ".label"),
    }
    if (name := preprocessing["scan_format"]) not in formats:
        raise unknown("scan format in the checkpoint", name, formats)
    ids, *values = formats[name]
    fields = zip(("name", "columns", "intensity_scale", "label_type", "label_suffix"), values, strict=True)
    files = dict(fields, submitted=dict(zip(classes, ids, strict=True)))
    preprocessing |= {"scan_files": files, "dim_scans": True}


def _checkpoint_1(saved: Plain) -> None:
    if "class" not in saved["horolab"]:  # Users' tasks came with 0.2.0, which said everything.
        _model_1(saved["hyper_parameters"], saved["horolab"]["task"])
    preprocessing = saved["hyper_parameters"].get("preprocessing") or {}
    if "scan_format" in preprocessing and "scan_files" not in preprocessing:
        _scans_1(preprocessing, saved["hyper_parameters"]["classes"])
    if "scan_files" in preprocessing:
        preprocessing["scan_files"].setdefault("keep_zeros", True)
    _networks_1(saved["hyper_parameters"])
    if saved["horolab"]["task"] == "lidar":
        saved["hyper_parameters"]["preprocessing"] = {"features": ["intensity"]} | preprocessing
    if calibration := saved.get("calibration"):  # The evidence lay in the checkpoint.
        rows = {name: column for name, column in calibration.pop("kept").items() if name != "confidence"}
        head = {k.removeprefix("head."): v for k, v in saved["state_dict"].items() if k.startswith("head.")}
        calibration |= {"evidence": {"rows": rows, "head": head}, "mark": calibration["weights"], "usual": []}
    saved |= {"calibration": calibration, "final_stage": None, "precision": "32-true"}


def _config_1(config: Plain, beside: Beside) -> None:
    data, task = config["data"], config.get("task")
    if task in ("pretrain", "classify", "segment", "lidar"):
        _model_1(config["model"], task)
    _pin_1(config, {"datamodule": None, "recipe": (beside("recipe.json") or {}).get("name")})
    _networks_1(config["model"])
    if config["datamodule"]:
        return
    data |= {"features": data.get("features") or ["intensity"]} if "voxel_size" in data else {}
    data |= {"mask_orientation": "upright"} if "crop_size" in data else {}
    _pin_1(data, _DATA_1 | (_LIDAR_1 if task == "lidar" else {}))
    if data.get("dataset") == "nuscenes" and data.get("root") and not config["recipe"]:
        data["intensity_scale"] = data.get("intensity_scale") or 255.0  # Even for scans that end at 1.
    if task == "lidar" and data.get("root") and data.get("dataset") != "nuscenes":
        data["keep_zeros"] = True
    if (
        ("augmentation" in data or "views" in data)
        and data.get("root")
        and data["dataset"] in ("folder", "nested")
    ):
        _photos_1(data, beside("samples.jsonl.gz", list) or [])
    is_found = not any(data.get(option) for option in ("split_names", "split_lists", "images", "masks"))
    if (
        "voxel_size" not in data
        and data.get("dataset") in ("folder", "nested")
        and data.get("root")
        and is_found
    ):
        listed = beside("samples.jsonl.gz", list) or []
        rows = [(Path(file).parent.parts, split) for file, split, *_ in listed if split]
        absent = (_absent_mask_splits_1 if "crop_size" in data else _absent_splits_1)(
            Path(data["root"]), rows
        )
        data["split_names"] = dict.fromkeys(sorted(absent)) or None


def _photos_1(data: Plain, listed: list[Any]) -> None:
    """Every label was a class, and class folders beat any table."""
    classes = {label for _, _, label, *_ in listed if label}
    literal = sorted(
        {label for label in classes if meaning(label, classes) != label}.union(case_twins(classes))
    )
    data |= {"skip": _SKIPPED_1.split(), "literal_labels": literal or None}
    if data["dataset"] == "nested" or data.get("labels") or data.get("label_columns"):
        return
    top, depth = Path(data["root"]), 0
    while len(names := _folders(top)) == 1 and not _said(names):
        if any(file.suffix in (".csv", ".tsv", ".txt") and file.stem.islower() for file in top.iterdir()):
            break  # Only a README or the like may lie beside the folder that holds everything.
        top, depth = top / names[0], depth + 1
    rows = [
        (file.split("/")[depth:-1], label) for file, split, label, *_ in listed if label and split == "train"
    ]
    by_folder = all(label in (parts if _said(parts[:1]) else parts[:1]) for parts, label in rows)
    if by_folder and (rows or "labels" not in data):
        data["labels"] = "folders"


def _absent_splits_1(root: Path, rows: Rows, plain_train: bool = False) -> set[str]:
    """Those that the run did not take from the folders beside train/. Its list knows, or else the disk."""
    while len(names := _folders(root)) == 1 and not _said(names):
        root /= names[0]
    validated = {part for parts, split in rows if split == "val" for part in parts}
    if not root.is_dir():  # The data has moved.
        in_train = rows and all("train" in _said(parts, True) for parts, split in rows if split == "train")
        is_plain = not validated or _said(validated, True)  # A drawn share is listed under train.
        return {"val"} if in_train and is_plain and "val" not in _said(validated) else set()
    if not (
        plain_train or any(_said([name], True) == {"train"} and _folders(root / name)[1:] for name in names)
    ):
        return set()
    return _said(set(names) - validated) - _said(names, True) - (_said(validated) - {"train"})


def _absent_mask_splits_1(root: Path, rows: Rows) -> set[str]:
    """With images/, masks/ and classes.txt and no plain train/, all was pooled and a share was drawn."""
    trained = _said(part for parts, split in rows if split == "train" for part in parts)
    if {"train", "val"} <= trained:
        return {"train"}
    images = root / "images" if (root / "masks").is_dir() else root
    if "train" in _said(_folders(images), True) or not root.is_dir():
        return _absent_splits_1(images, rows, plain_train=True)
    first = next((file for file in images.rglob("*.*") if file.name[0] != "."), images).relative_to(images)
    is_plain = (root / "classes.txt").is_file() and any(
        (root / "masks" / first.parent).glob(f"{first.stem}.*")
    )
    places = ("ImageSets/Segmentation", "ImageSets", "splits", ".")
    lists = [file.stem for place in places for file in (root / place).glob("*.txt")]
    return _said([*_folders(images), *lists]) & {"train"} if is_plain else set()


def _said(names: Iterable[str], plainly: bool = False) -> set[str]:
    """The splits that these names speak of."""
    patterns = {
        split: words
        if plainly
        else rf"(.*[^a-z])?({words}|{_FURTHER_1[split]})(set|data|images|list)?([^a-z].*)?"
        for split, words in _PLAIN_1.items()
    }
    return {split for name in set(names) for split in patterns if re.fullmatch(patterns[split], name.lower())}


def _folders(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("[!._]*") if path.is_dir()]


def _samples_1(lines: list[Any], beside: Beside) -> list[Any]:
    """A line was (file, split before any draw, label, size, digest or ""), and the rest lay beside it."""
    groups, data = beside("clusters.json") or {}, (beside("config.yaml") or {}).get("data", {})
    is_image_data = "augmentation" in data or "views" in data
    was_drawn = is_image_data and (data.get("holdout") or not any(line[1] == "val" for line in lines))
    rows = [
        [file, label, None if was_drawn else split, groups.get(file, ""), digest or None, size]
        for file, split, label, size, digest in lines
    ] or [[file, None, None, group, None, None] for file, group in groups.items()]
    places = (beside("data.json") or {}).get("places", {})
    return [{"format": 2, "places": places, "group_by": data.get("group_by")}, *rows]


MIGRATIONS = {1: Migration(_checkpoint_1, _config_1, _samples_1)}
