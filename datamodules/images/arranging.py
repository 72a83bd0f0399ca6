"""From a user's images by split and class to what is trained, validated and tested on."""

import logging
from dataclasses import replace
from pathlib import Path

from datamodules.images.class_folders import ClassFolders, Splits
from datamodules.images.sets import ImageFiles, ImageLayout, ImageSource
from datamodules.splits import NAME_THEM
from heads._support.errors import left_out, some

EXPECTED = (
    "Expected one folder of images for each class, such as cat/ and dog/, or train/cat/ and val/cat/; "
    "or a table of files and labels (--data.labels)."
)
log = logging.getLogger("horolab")


def settled(root: Path, top: Path, splits: Splits, need_labels: bool) -> Splits:
    """The splits once it is decided whether the images in none of them are trained on."""
    rest = splits.pop("rest")
    if need_labels and "unlabelled" in splits:
        folder = splits["unlabelled"].folder
        left_out(f"{folder} is not a class; only pretraining uses its images", splits["unlabelled"].names())
    if "train" in splits:
        left_out(f"Images in {top} that are in no split, or in no table, are left out", rest.names())
        classes = splits["train"].by_class.keys()
        alike = [name for name in rest.by_class if classes & rest.subfolders(name)]
        if alike and "val" not in splits:
            log.warning(f"To validate on {alike[0]}/, add --data.split_names '{{val: {alike[0]}}}'.")
        return splits
    if others := [splits.pop(split) for split in ("val", "test") if split in splits]:
        if need_labels or not (rest.names() or splits):
            found = some(f"{other.folder.name}/" for other in others)
            raise ImageLayout.mismatch(
                root, f"{top} has {found} but no train/ with images. {EXPECTED} {NAME_THEM}"
            )
        left_out("Validation and test images are not trained on", [n for o in others for n in o.names()])
        rest.forget_classes()
    return splits | {"train": rest}


def arrange(root: Path, splits: Splits, need_labels: bool) -> ImageSource:
    """The splits as sets of images. Where none can validate, the source has no ``val``."""
    train, last = splits["train"], splits.get("test")
    classes, extra = sorted(train.by_class), splits["unlabelled"].names() if "unlabelled" in splits else []
    if not (classes or train.loose or extra):
        raise ImageLayout.mismatch(root, f"Found no images in {train.folder}. {EXPECTED}")
    if last and classes and last.by_class and last.by_class.keys().isdisjoint(classes):
        log.warning(f"{last.folder} is read as unlabelled: no training class is among {some(last.by_class)}.")
        last.forget_classes()
    given = next((splits[name] for name in ("val", "test") if name in splits and splits[name].by_class), None)
    if problem := _why_unlabelled(splits, given):
        if need_labels:
            raise ImageLayout.mismatch(root, f"{problem} {EXPECTED}")
        if classes:
            log.warning(f"{problem} The folders' names are not used as labels.")
        return ImageSource([], ImageFiles(root, train.names() + extra), read_as="images without labels")

    val = given.labelled(classes) if given else None
    test = None
    if last and last is given:
        test = val
    elif last:
        test = last.labelled(classes) if last.by_class else ImageFiles(root, last.loose)
    loose = None if need_labels else ImageFiles(root, train.loose + extra)
    source = ImageSource(classes, train.labelled(classes), val, test, loose or None)
    if given and given.folder != train.folder and val and val.name(0).startswith(given.prefix):
        return replace(source, validation_source=f"the folder {given.prefix}")
    return source


def _why_unlabelled(splits: Splits, given: ClassFolders | None) -> str | None:
    train, val = splits["train"], splits.get("val")
    if not train.by_class:
        return f"The images in {train.folder} are in no class folders."
    if len(train.by_class) == 1:
        (only,) = train.by_class
        inner = (train.folder / only).is_dir() and len(train.subfolders(only)) > 1
        advice = f" If the classes are inside it, give {train.folder / only} as DATA." if inner else ""
        return f"{train.folder} has only one class, {only}.{advice}"
    if val and val.loose and not val.by_class:
        return f"The images in {val.folder} are in no class folders."
    if not given and all(len(names) == 1 for names in train.by_class.values()):
        return f"Each class in {train.folder} has one image, which leaves none to validate on."
    return None
