"""Show how a dataset is understood, with a contact sheet, without training."""

import io
import tempfile
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image, ImageOps
from tabulate import tabulate
from torch.utils.data import default_collate

from datamodules import DataModule
from datamodules.feature_archive import is_archive
from datamodules.images import ImageLayout, class_colours
from datamodules.images.masks import MaskLayout
from datamodules.layouts import Layout, recognise
from datamodules.lidar.clouds import is_cloud
from datamodules.lidar.scans import ScanLayout
from datamodules.listing import OUTPUT_MARK
from datamodules.summary import printable
from experiments.runs.planning import Planner
from heads._support.atomic import write, write_picture
from heads._support.errors import InputError
from heads.hierarchy import Hierarchy
from lightning_modules.pictures.canvas import Canvas, Panel, legible, styled
from lightning_modules.pictures.sample import evenly, from_above

TASKS: dict[str, tuple[str, type[Layout]]] = {
    "classify": ("classify", ImageLayout),
    "pretrain": ("pretrain", ImageLayout),
    "segment": ("segment", MaskLayout),
    "lidar": ("nuscenes", ScanLayout),
}
"""Each task's folder of recipes, and the base of its layouts."""
DPI, WIDTH, GAP, LINE = 100, 1280, 8, 22
"""The contact sheet's measures, in pixels."""


def main(
    data: str,
    *,
    task: Literal["classify", "pretrain", "segment", "lidar"] | None = None,
    config: str | None = None,
    output: str | None = None,
    **fit_options: Any,
) -> None:
    """Print the layout, the splits, the tree with each class's counts, and every file that is left out.

        horolab inspect photos --data.hierarchy groups.csv
        horolab inspect grocery --data.dataset nested

    It takes the --data options of `horolab fit`.

    Args:
        data: The dataset's folder. Nothing is written into it.
        task: By default the one that the folder's layout is for.
        config: The recipe or file to read the data with. By default the one that `make` would choose.
        output: The contact sheet's file. By default inspect/NAME.png, after the dataset's folder.
    """
    root = Path(data).expanduser().resolve()
    file = Path(output or f"inspect/{root.name}.png").expanduser()
    if Image.registered_extensions().get(file.suffix.lower()) not in Image.SAVE:
        raise InputError(f"--output {output} does not end as a picture's name does, such as sheet.png.")
    if file.resolve().is_relative_to(root):
        if output:
            raise InputError(f"--output {output} lies in the data folder, and would be read as an image.")
        file = Path(tempfile.mkdtemp(prefix="horolab-"), file.name)
    if config is None:
        task, dataset = _task_and_layout(root, task, fit_options.get("data.dataset"))
        is_own = dataset in ("folder", "nested") or "." in dataset
        config = f"{TASKS[task][0]}/{'finetune' if is_own else 'paper'}"
        fit_options["data.dataset"] = dataset
    planner = Planner()
    module = planner.data(planner.plan(config, fit_options | {"data.root": str(root)}))
    print(*module.summary()[:-1], sep="\n")
    if module.awaits_groups:
        print("Training finds those clusters, so the training samples are shown undivided.")
    if module.classes:
        print(f"\n{_class_table(module)}")
    print("" if module.left_out else "\nNothing is left out.")
    for reason, names in module.left_out.items():
        print(f"{reason} ({len(names):,}):", *map(printable, names), sep="\n  ")
    if is_archive(root):
        return
    with torch.random.fork_rng():
        torch.manual_seed(0)
        sheet = contact_sheet(module)
    if not output and not file.parent.exists():
        write(file.parent / OUTPUT_MARK, "")  # The new folder may lie in another dataset.
    write_picture(file, sheet)
    print(f"\nThe contact sheet, with the settings of {config}, is in {file}")


def _task_and_layout(root: Path, task: Any, dataset: str | None) -> tuple[Any, str]:
    """What was given, with the rest as the folder suggests."""
    tasks = [task] if task else list(TASKS)
    tasks = [name for name in tasks if dataset in TASKS[name][1].names()] or tasks
    found = recognise(root) if root.is_dir() else None
    for name in tasks:
        for layout in TASKS[name][1].names():
            if TASKS[name][1].named(layout) is found:
                return name, dataset or layout
    holds_scans = any(map(is_cloud, islice(root.rglob("*"), 1000)))
    return "lidar" if holds_scans and "lidar" in tasks else tasks[0], dataset or "folder"


def _class_table(data: DataModule) -> str:
    """Each class's labels in each split, indented under its groups."""
    counted = {split: data.class_counts(split) for split in data.split_sizes() if split != "unlabelled"}
    counts = {split: found.tolist() for split, found in counted.items() if found is not None}
    names, depths = data.classes, dict.fromkeys(range(len(data.classes)), 0)
    if data.tree:
        tree = Hierarchy.from_dict(data.tree)
        paths = (tree.path(label)[1:] for label in tree.leaf_order())
        names, depths = tree.names, {node: depth for path in paths for depth, node in enumerate(path)}

    def cell(split: str, node: int) -> str:
        """A group has a count only where it is trained on as a coarse label."""
        is_label = node < len(data.classes) or (split == "train" and node in data.coarse_labels)
        return f"{counts[split][node]:,}" if is_label else ""

    rows = [
        ["| " * d + printable(names[n]), *(cell(split, n) for split in counts)] for n, d in depths.items()
    ]
    return tabulate(rows, ["class", *counts], disable_numparse=True, stralign="right", colalign=["left"])


def contact_sheet(data: DataModule) -> Image.Image:
    """Two rows of each split, as the network gets them. Training samples are augmented."""
    with styled():
        canvas = Canvas(DPI)
        for split in data.split_sizes():
            if split != "unlabelled":
                _draw_split(canvas.panel(split), data, data.split(split))
        return Image.open(io.BytesIO(canvas.save("png"))).convert("RGB")


def _draw_split(panel: Panel, data: DataModule, samples: Any) -> None:
    names = dict(enumerate(data.classes)) | {n: f"{name} (group)" for n, name in data.coarse_labels.items()}
    # The last colour is that of no label. Only a user's colour table can make a class black.
    colours = np.full((data.target_count + 1, 3), 209 if [0, 0, 0] in (data.colours or ()) else 0, np.uint8)
    first, columns = samples[0], 8
    if "coordinates" in first or np.ndim(first.get("target", 0)) > 0:
        colours[list(names)], columns = class_colours(list(names.values()), data.colours or ()), 4
        panel.key = [(name, colours[label] / 255) for label, name in (names | {-1: "(no label)"}).items()]
    step = WIDTH // columns
    tiles = [
        _tile(data, samples[row], names, colours, step - GAP) for row in evenly(len(samples), 2 * columns)
    ]
    drop = max(picture.height for picture, _ in tiles) + LINE
    for number, (picture, caption) in enumerate(tiles):
        axes = panel.axes(*np.array([number % columns * step, number // columns * drop, *picture.size]) / DPI)
        axes.imshow(picture, interpolation="none")
        axes.set_xlabel(legible(caption, 22), size=8.5, labelpad=2)
    panel.title += f": {len(tiles)} of {len(samples):,}"


def _tile(
    data: DataModule, sample: Mapping[str, Any], names: Mapping[int, str], colours: np.ndarray, side: int
) -> tuple[Image.Image, str]:
    """An image with its class, a mask over its image, or a scan from above; and a caption."""
    if "large" in sample:
        sample = {"image": data.on_after_batch_transfer(default_collate([sample]), 0)["large"][0, -1]}
    target = np.asarray(sample.get("target", -1))
    target = np.where((target >= 0) & (target < data.target_count), target, -1)
    if "coordinates" in sample:
        voxels, pixels = np.asarray(sample["coordinates"]), np.full((1, 1, 3), 240, np.uint8)
        if len(voxels):
            top, _ = from_above(voxels - np.median(voxels, 0).astype(int))
            pixels = np.where(top[..., None] < 0, pixels, colours[np.resize(target, len(voxels))[top]])
        return Image.fromarray(pixels).resize(
            (side, side), Image.Resampling.NEAREST
        ), f"{len(voxels):,} points"
    if "image" not in sample:
        raise InputError(f"Only images and scans can be drawn, but the samples have {', '.join(sample)}.")
    image = Image.fromarray(sample["image"].clamp(0, 255).byte().expand(3, -1, -1).permute(1, 2, 0).numpy())
    picture = ImageOps.contain(image, (side, side))
    if not target.ndim:
        return picture, names.get(int(target), "")
    mask = Image.fromarray(colours[target]).resize(picture.size, Image.Resampling.NEAREST)
    return Image.blend(picture, mask, 0.5), f"{image.width}×{image.height} pixels"
