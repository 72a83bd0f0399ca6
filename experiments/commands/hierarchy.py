"""Check a label tree and print it, or discover one from a run.

Whatever brings in Lightning is imported where it is needed: it takes seconds that printing a tree should not.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import torch
from rich.console import Console
from rich.text import Text
from rich.tree import Tree
from torch import Tensor
from torch.nn.functional import interpolate, normalize
from torch.utils.data import DataLoader

from heads._support.atomic import write
from heads._support.errors import InputError, some
from heads.hierarchy import Hierarchy, discovery

MOST_PER_CLASS = MOST_SCENES = 200
COMMENT = """\
Model-made: `horolab hierarchy --discover` clustered these classes by their features in the run {run}.
The groups say which classes look alike to that model. Rename, move or remove them as you see fit."""


def main(
    file: str = "",
    *,
    classes: str | None = None,
    columns: str | None = None,
    discover: str | None = None,
    output: str = "discovered.yaml",
    data: str | None = None,
    device: str | None = None,
    trust_code: bool = False,
    dataset: Literal["folder", "nested"] = "folder",
) -> None:
    """Check a label tree and print it as training would use it, or discover a tree from a run.

        horolab hierarchy groups.csv --classes photos
        horolab hierarchy cityscapes
        horolab hierarchy --discover runs/mine --output tree.yaml

    Args:
        file: A tree file, or the name of a built-in tree. Leave it out with --discover.
        classes: The classes to match it against: a text file with one per line, or a dataset folder that
            holds classes.txt or one folder of images for each class.
        columns: The columns of a table that hold the tree, widest group first, such as order,family,species.
        discover: A run whose classes to cluster by the features of their training samples.
        output: The new file for the discovered tree.
        data: The run's dataset folder, if it has moved.
        device: For --discover. By default a CUDA device if there is one, else the CPU.
        trust_code: Import any code that the run names, also from its own folder.
        dataset: With nested, the classes of --classes are its deepest folders, as in training.
    """
    if not (file or discover):
        raise InputError("Give a tree file or the name of a built-in tree, or --discover RUN.")
    if discover is None and classes is None:
        _show(Hierarchy.load(file, columns=columns))
    elif discover is None:
        names = _class_names(Path(str(classes)).expanduser(), dataset)
        tree, nodes = Hierarchy.load_labels(file, names, columns)
        _show(tree)
        if groups := [name for name, node in zip(names, nodes, strict=True) if node >= len(tree.classes)]:
            print(f"These labels name groups, so they are not classes: {some(map(repr, groups), 8)}.")
    elif file or classes or columns:
        raise InputError("--discover makes a new tree, so it takes no tree file, --classes or --columns.")
    else:
        _show(_discover(discover, Path(output).expanduser(), data, device, trust_code))
        print(f"Wrote this model-made tree to {output}. To use it, train again with HIERARCHY={output}")


def _show(tree: Hierarchy) -> None:
    console = Console()
    count = len(tree.classes)
    branches: dict[int, Tree] = {}
    labels: dict[int, Text] = {}
    listed, depths = set(), set()
    for leaf in tree.leaf_order():
        *groups, _ = tree.path(leaf)
        depths.add(len(groups))
        for group in groups:
            if group not in branches:
                labels[group] = Text.assemble((_printable(tree.names[group], console), "bold"))
                above = branches.get(tree.parents[group])
                branches[group] = Tree(labels[group]) if above is None else above.add(labels[group])
        parent = groups[-1]
        labels[parent].append((", " if parent in listed else ": ") + _printable(tree.names[leaf], console))
        listed.add(parent)
    # Each level takes four columns, and rich leaves out what has no room.
    console.width = max(console.width, 4 * max(depths) + 40)
    console.print(branches[tree.parents.index(-1)])
    depth = f"{min(depths)} to {max(depths)}" if len(depths) > 1 else str(*depths)
    console.print(Text(f"{count:,} classes at depth {depth}; {len(tree.names):,} nodes."))


def _class_names(path: Path, dataset: str) -> list[str]:
    from datamodules.class_lists.class_list import read_class_list
    from datamodules.images.folder import folder_classes
    from datamodules.images.masks.folder import MaskFolder
    from datamodules.images.nested import NestedFolders
    from datamodules.layouts import recognise
    from datamodules.listing import child

    if not path.is_dir():
        return list(read_class_list(path).classes)
    if dataset == "nested":
        return sorted(NestedFolders(path).sort()[0]["train"].by_class)
    if recognise(path) is MaskFolder:
        with suppress(InputError):  # A folder that has no images yet may still have its list of classes.
            return list(MaskFolder(path).open().table.classes)
    class_list = child(path, "classes.txt")
    names = [] if class_list and recognise(path) else folder_classes(path)
    # Classification goes by the folders, whatever list lies beside them.
    if class_list and {name.lower() for name in names} <= {"images", "masks"}:
        return list(read_class_list(class_list).classes)
    if not names:
        raise InputError(f"{path} holds neither classes.txt nor a folder of images for each class.")
    return names


def _printable(name: str, console: Console) -> str:
    """Control characters, and any that the terminal's encoding lacks, as escapes."""
    shown = name if name.isprintable() else repr(name)
    return shown.encode(console.encoding, "backslashreplace").decode(console.encoding)


def _discover(source: str, output: Path, root: str | None, device: str | None, trust_code: bool) -> Hierarchy:
    """Write the tree of the run or checkpoint ``source`` to ``output``, which must be a new file."""
    from datamodules import ClassificationData
    from experiments.runs.datasets import open_data_of
    from experiments.runs.devices import best_precision, choose_device
    from experiments.runs.features import FrozenEncoder
    from experiments.runs.folder import Run
    from lightning_modules import Classification, ImageSegmentation, PointSegmentation, load
    from lightning_modules.checkpoints import locate
    from lightning_modules.pictures.sample import evenly

    if output.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"The discovered tree is YAML, so --output must end in .yaml; found {output}.")
    if output.exists():
        raise InputError(f"{output} exists, and may hold your edits. Remove it, or choose another --output.")
    if (run := Run.holding(locate(source))) is None:
        raise InputError(f"{source} lies in no run folder, whose config.yaml would say how to read the data.")
    task = load(source, trust_code=trust_code).to(choose_device(device))
    if not isinstance(task, Classification | ImageSegmentation | PointSegmentation):
        raise InputError(
            f"{source} is a {task.name!r} run, with no classes. Train a classifier from it first."
        )
    data = open_data_of(run, {"workers": None} | ({"root": root} if root else {}), trust_code)
    if isinstance(data, ClassificationData):
        precision = run.config().get("trainer", {}).get("precision") or best_precision(task.device.type)
        labels = torch.as_tensor(data.source.train.labels)
        by_class = labels.argsort(stable=True).split(labels.unique(return_counts=True)[1].tolist())
        rows = torch.cat([rows[evenly(len(rows), MOST_PER_CLASS)] for rows in by_class]).sort().values
        features = FrozenEncoder(task, data, str(precision)).features(data.source.train, rows.tolist())
        labels = labels[rows]
    else:
        scenes: Any = data.unaugmented("train")
        collate = data.evaluation_loader(scenes).collate_fn
        loader = DataLoader(scenes, sampler=evenly(len(scenes), MOST_SCENES), collate_fn=collate)
        features, labels = map(torch.cat, zip(*_class_directions(task, loader), strict=True))
    tree = discovery.discover(features, labels, data.classes)
    write(output, discovery.to_yaml(tree, COMMENT.format(run=run.folder.resolve().name)))
    return tree


@torch.no_grad()
def _class_directions(task: Any, loader: DataLoader) -> Iterator[tuple[Tensor, Tensor]]:
    """For each image or scan, the sum of the backbone's unit features over each class, and those classes."""
    from lightning.pytorch.utilities import move_data_to_device

    from experiments.runs.terminal import with_progress
    from lightning_modules import ImageSegmentation, PointSegmentation
    from lightning_modules.backbones.deeplab import DeepLab

    for loaded in with_progress(loader, len(loader), "Computing the classes' features"):
        batch = move_data_to_device(loaded, task.device)
        if isinstance(task, PointSegmentation):
            voxels, place = task.backbone(batch["features"], batch["coordinates"])
            features, target = voxels[place], batch["target"]
        elif isinstance(task, ImageSegmentation):
            # The labels are shrunk to the features, which at the image's size would take gigabytes.
            height, width = (-(-side // DeepLab.stride) for side in batch["image"].shape[-2:])
            features = task.backbone(batch["image"])[..., :height, :width].movedim(1, -1).flatten(0, -2)
            target = interpolate(batch["target"][:, None].float(), (height, width), mode="nearest-exact")
        else:
            features, target = task.backbone(batch["image"]), batch["target"]
        labels, places = target.flatten().long().unique(return_inverse=True)
        sums = features.new_zeros(len(labels), features.shape[1]).index_add_(0, places, normalize(features))
        yield sums.cpu(), labels.cpu()
