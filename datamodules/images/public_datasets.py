"""CIFAR, STL-10, CUB and ImageNet, as their archives unpack."""

import logging
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from filelock import FileLock
from numpy.typing import ArrayLike
from PIL import Image
from torchvision import datasets

from datamodules.images.class_folders import ClassFolders
from datamodules.images.sets import ImageArray, ImageFiles, ImageSet, ImageSource
from datamodules.images.sources import ImageLayout
from datamodules.layouts import register
from datamodules.listing import entries, image_names, subfolders
from datamodules.splits import match_splits
from heads._support.errors import InputError


class Archived(ImageLayout):
    """A dataset that is known by its ``marks``. ``torchvision`` names the class that can download it."""

    torchvision: ClassVar[str] = ""

    def locate(self) -> Path:
        """The unpacked folder: ``root`` or its child, fetched first if ``download`` asks."""
        if self.download and self.torchvision:
            self._fetch()
        if folder := self.find(self.root):
            return folder
        how = "--data.download true fetches it" if self.torchvision else "docs/data.md says where to get it"
        cause = (
            f"{self.root} is not {self.title}: expected {self.unpacked}/ with {self.marks[0]} in it; {how}."
        )
        raise ImageLayout.mismatch(self.root, cause, "For folders of images by class, use DATASET=folder.")

    def _fetch(self) -> None:
        root, lock = self.root, self.root / ".download.lock"
        if root.is_dir() and self.find(root) and not (lock.exists() and os.access(root, os.W_OK)):
            return
        try:
            root.mkdir(parents=True, exist_ok=True)
            # Of several ranks, one downloads and the others wait until it has unpacked everything.
            with FileLock(lock):
                if not self.find(root):
                    getattr(datasets, self.torchvision)(str(root), download=True)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"Could not download {self.title} into {root}: {error}\ndocs/data.md has its address."
            ) from error


@register("cifar10")
class Cifar10(Archived):
    """The "python version". ``files`` are those of each split, and ``key`` names the labels in them."""

    title, command, torchvision = "CIFAR-10", "DATASET=cifar10", "CIFAR10"
    marks: ClassVar[tuple[str, ...]] = ("batches.meta",)
    unpacked, key = "cifar-10-batches-py", "label"
    files: ClassVar = {"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]}

    def open(self) -> ImageSource:
        folder = self.locate()
        with _reading(folder / self.marks[0]) as path:
            classes = list(_unpickle(path)[f"{self.key}_names"])

        def read(split: str) -> ImageArray:
            pixels, labels = [], []
            for name in self.files[split]:
                with _reading(folder / name) as path:
                    batch = _unpickle(path)
                    pixels.append(batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
                    labels.append(_checked(batch[f"{self.key}s"], len(pixels[-1]), len(classes)))
            return ImageArray(split, np.ascontiguousarray(np.concatenate(pixels)), np.concatenate(labels))

        test = read("test")
        return ImageSource(classes, read("train"), test, test, hierarchy=self.torchvision.lower())


@register("cifar100")
class Cifar100(Cifar10):
    title, command, torchvision = "CIFAR-100", "DATASET=cifar100", "CIFAR100"
    marks, unpacked, key = ("meta", "train", "test"), "cifar-100-python", "fine_label"
    files: ClassVar = {"train": ["train"], "test": ["test"]}


@register("stl10")
class Stl10(Archived):
    """The binary version. Its unlabelled split may have been deleted where labels are needed."""

    title, command, torchvision = "STL-10", "DATASET=stl10", "STL10"
    marks, unpacked = ("train_X.bin",), "stl10_binary"

    def open(self) -> ImageSource:
        folder = self.locate()
        with _reading(folder / "class_names.txt") as path:
            classes = path.read_text(encoding="utf-8-sig").split()
        train, test = StlImages(folder, "train"), StlImages(folder, "test")
        for images in (train, test):
            with _reading(folder / f"{images.split}_y.bin") as path:
                images.labels = _checked(
                    np.fromfile(path, np.uint8).astype(int) - 1, len(images), len(classes)
                )
        dispensable = self.need_labels and not (folder / "unlabeled_X.bin").exists()
        return ImageSource(
            classes, train, test, test, None if dispensable else StlImages(folder, "unlabeled")
        )


class StlImages(ImageSet):
    """One ``*_X.bin`` file, read image by image: the unlabelled split has 2.8 GB."""

    BYTES = 3 * 96 * 96

    def __init__(self, folder: Path, split: str) -> None:
        super().__init__(None)
        self.split, self.path = split, folder / f"{split}_X.bin"
        with _reading(self.path):
            self.count, rest = divmod(self.path.stat().st_size, self.BYTES)
            if rest or not self.count:
                raise ValueError("the file is cut short")

    def __len__(self) -> int:
        return self.count

    def image(self, index: int) -> Image.Image:
        # The file keeps each channel column by column.
        stored = np.fromfile(self.path, np.uint8, self.BYTES, offset=range(self.count)[index] * self.BYTES)
        return Image.fromarray(np.ascontiguousarray(stored.reshape(3, 96, 96).T))

    def name(self, index: int) -> str:
        return f"{self.split}/{index:05d}"


@register("cub200")
class Cub200(Archived):
    title, command = "CUB-200-2011", "DATASET=cub200"
    marks, unpacked = ("image_class_labels.txt",), "CUB_200_2011"

    def open(self) -> ImageSource:
        root, folder = self.root, self.locate()
        with _reading(folder / "classes.txt") as path:
            table = _numbered(path)
            classes = [table[number] for number in range(1, len(table) + 1)]
        with _reading(folder / "images.txt") as path:
            prefix = folder.relative_to(root) / "images"
            files = {image: (prefix / name).as_posix() for image, name in _numbered(path).items()}
        with _reading(folder / "image_class_labels.txt") as path:
            table = _numbered(path)
            labels = _checked([int(table[image]) - 1 for image in files], len(files), len(classes))
        with _reading(folder / "train_test_split.txt") as path:
            table = _numbered(path)
            is_training = _checked([int(table[image]) for image in files], len(files), 2)
            if is_training.min() == is_training.max():
                raise ValueError("every image is in the same split")
        if missing := next((root / name for name in files.values() if not (root / name).is_file()), None):
            raise InputError(f"{missing} is listed in images.txt but missing.\nUnpack the dataset again.")
        images = ImageFiles(root, list(files.values()), labels)
        test, train = (images.select(np.flatnonzero(is_training == flag).tolist()) for flag in (0, 1))
        return ImageSource(classes, train, test, test, hierarchy="cub200")


@register("imagenet")
class ImageNet(ImageLayout):
    """One folder per WordNet id in each split. The 1.3 million files are listed, but not read."""

    def open(self) -> ImageSource:
        root, kaggle = self.root, self.root / "ILSVRC/Data/CLS-LOC"
        top = kaggle if kaggle.is_dir() else root
        found = match_splits(top, {folder.name: () for folder in subfolders(top)}, {})
        folders = {split: top / name for split, name in found.items()}
        if not {"train", "val"} <= folders.keys():
            cause = f"{root} is not ImageNet: expected train/ and val/, each with folders such as n01440764/."
            raise ImageLayout.mismatch(root, cause, "For your own images, use DATASET=folder.")
        val = self._classes_in(folders["val"])
        if val.loose and not val.by_class:
            raise InputError(
                f"The images in {val.folder} are not sorted into class folders, so they have no labels.\n"
                "Move val/ away and run this beside ILSVRC2012_img_val.tar and "
                "ILSVRC2012_devkit_t12.tar.gz:\n"
                "  python -c \"import torchvision; torchvision.datasets.ImageNet('.', split='val')\"\n"
                "Or, with Kaggle's LOC_val_solution.csv, run this inside val/:\n"
                "  tail -n +2 /path/to/LOC_val_solution.csv | while IFS=', ' read -r image class _; do "
                'mkdir -p "$class" && mv "$image.JPEG" "$class"; done'
            )
        if any(entry.name.endswith(".tar") for entry in entries(folders["train"])):
            logging.getLogger("horolab").warning(f"{folders['train']} holds .tar files, which are not read.")
        train = self._classes_in(folders["train"])
        for split in (train, val):
            if not split.by_class:
                cause = f"{split.folder} has no class folders. Unpack each into its own, such as n01440764/."
                raise ImageLayout.mismatch(root, cause)
        classes = sorted(train.by_class)
        labelled = [split.labelled(classes, self.left_out) for split in (train, val)]
        return ImageSource(classes, labelled[0], labelled[1], read_as="ImageNet")

    def _classes_in(self, folder: Path) -> ClassFolders:
        prefix = folder.relative_to(self.root).as_posix()
        return ClassFolders(
            self.root, folder, (f"{prefix}/{name}" for name in image_names(folder, self.left_out))
        )


class ArrayUnpickler(pickle.Unpickler):
    """Builds plain values and arrays only, since an arbitrary pickle can run any code."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("numpy.core.numeric", "_frombuffer"): np.empty(1).__reduce_ex__(5)[0],
            ("_codecs", "encode"): str.encode,
        }
        key = (module.replace("numpy._core", "numpy.core"), name)
        if key not in allowed:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which no CIFAR file does")
        return allowed[key]


def _unpickle(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return ArrayUnpickler(file, encoding="latin1").load()  # Python 2 wrote these files.


def _numbered(path: Path) -> dict[int, str]:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    rows = (line.strip().split(maxsplit=1) for line in lines if line.strip())
    return {int(number): value for number, value in rows}


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    """Turn any failure to make sense of a dataset's file into an error that names it."""
    try:
        yield path
    except Exception as error:
        reason = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise InputError(f"Cannot read {path} ({reason}).\nUnpack or download the dataset again.") from error


def _checked(labels: ArrayLike, images: int, classes: int) -> np.ndarray:
    """``labels`` as an array, provided that each image has one and each is a class."""
    array = np.asarray(labels, np.int64)
    if array.shape != (images,) or not images:
        raise ValueError(f"{array.size} labels for {images} images")
    if array.min() < 0 or array.max() >= classes:
        raise ValueError(f"a label is outside the {classes} classes")
    return array
