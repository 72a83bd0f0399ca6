"""Show how a dataset is understood, with a contact sheet, without training."""

import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import torch
from tabulate import tabulate

from datamodules import DataModule
from datamodules.images import ImageLayout
from datamodules.images.masks import MaskLayout
from datamodules.layouts import Layout, recognise
from datamodules.lidar.scans import ScanLayout
from datamodules.listing import OUTPUT_MARK
from datamodules.summary import printable
from experiments.contact_sheet import contact_sheet
from experiments.runs.planning import Planner
from heads._support.atomic import write, write_picture
from heads._support.errors import InputError
from heads.hierarchy import Hierarchy

TASKS: dict[str, tuple[str, type[Layout]]] = {
    "classify": ("classify", ImageLayout),
    "pretrain": ("pretrain", ImageLayout),
    "segment": ("segment", MaskLayout),
    "lidar": ("nuscenes", ScanLayout),
}
"""Each task's folder of recipes, and the base of its layouts."""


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
    root, options = Path(data).expanduser().resolve(), dict(fit_options or {})
    file = _sheet_file(root, output)
    if config is None:
        task, dataset = _task_and_layout(root, task, options.get("data.dataset"))
        is_own = dataset in ("folder", "nested") or "." in dataset
        config = f"{TASKS[task][0]}/{'finetune' if is_own else 'paper'}"
        options["data.dataset"] = dataset
    planner = Planner()
    module = planner.data(planner.plan(config, options | {"data.root": str(root)}))
    print(*module.summary()[:-1], sep="\n")
    if module.awaits_groups:
        print("Training finds those clusters, so the training images are shown undivided.")
    if module.classes:
        print(f"\n{_class_table(module)}")
    print("", *_left_out(module), "", sep="\n")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        sheet = contact_sheet(module)
    if not output and not file.parent.exists():
        write(file.parent / OUTPUT_MARK, "")  # The new folder may lie in another dataset.
    try:
        write_picture(file, sheet)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"Cannot write {file}: {error}.\nGive --output a file such as sheet.png.") from None
    print(f"The contact sheet, with the settings of {config}, is in {file}")


def _sheet_file(root: Path, output: str | None) -> Path:
    file = Path(output or f"inspect/{root.name}.png").expanduser()
    if not file.resolve().is_relative_to(root):
        return file
    if output:
        raise InputError(f"--output {output} lies in the data folder, where it would be read as an image.")
    return Path(tempfile.mkdtemp(prefix="horolab-"), file.name)


def _task_and_layout(root: Path, task: Any, dataset: str | None) -> tuple[Any, str]:
    """What was given, with the rest as the folder suggests."""
    tasks = [task] if task else list(TASKS)
    tasks = [name for name in tasks if dataset in TASKS[name][1].names()] or tasks
    found = recognise(root) if root.is_dir() else None
    for name in tasks:
        base = TASKS[name][1]
        for layout in base.names():
            if base.named(layout) is found:
                return name, dataset or layout
    holds_scans = any(path.suffix.lower() in (".pcd", ".ply") for path in islice(root.rglob("*"), 1000))
    return "lidar" if holds_scans and "lidar" in tasks else tasks[0], dataset or "folder"


def _class_table(data: DataModule) -> str:
    """Each class's labels in each split, indented under its groups."""
    counted = {split: data.class_counts(split) for split in data.split_sizes() if split != "unlabelled"}
    counts = {split: found.tolist() for split, found in counted.items() if found is not None}
    tree = Hierarchy.from_dict(data.tree) if data.tree else None

    def row(depth: int, name: str, node: int) -> list[str]:
        """A group has a count only where it is trained on as a coarse label."""
        is_class = node < len(data.classes)
        cells = (
            f"{column[node]:,}" if is_class or (split == "train" and node in data.coarse_labels) else ""
            for split, column in counts.items()
        )
        return ["| " * depth + printable(name), *cells]

    rows, shown = [], set()
    for label in tree.leaf_order() if tree else range(len(data.classes)):
        groups = tree.path(label)[1:-1] if tree else []
        for depth, group in enumerate(groups):
            if tree and group not in shown:
                rows.append(row(depth, tree.names[group], group))
        shown.update(groups)
        rows.append(row(len(groups), data.classes[label], label))
    alignment = ["left", *["right"] * len(counts)]
    return tabulate(rows, ["class", *counts], disable_numparse=True, colalign=alignment)


def _left_out(data: DataModule) -> Iterator[str]:
    if not data.left_out:
        yield "Nothing is left out."
    for reason, names in data.left_out.items():
        yield f"{reason} ({len(names):,}):"
        yield from (f"  {printable(name)}" for name in names)
