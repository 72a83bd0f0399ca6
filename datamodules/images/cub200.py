"""CUB-200-2011, as ``CUB_200_2011.tgz`` unpacks."""

from pathlib import Path

from datamodules.images.official import Official, checked_labels, reading
from datamodules.images.sets import ImageFiles, ImageSource
from datamodules.layouts import register
from heads._support.errors import InputError


@register("cub200")
class Cub200(Official):
    """The official split, with names relative to ``root``."""

    title, command = "CUB-200-2011", "DATASET=cub200"
    marks, unpacked = ("image_class_labels.txt",), "CUB_200_2011"

    def open(self) -> ImageSource:
        root, folder = self.root, self.locate()
        with reading(folder / "classes.txt") as path:
            table = _table(path)
            classes = [table[number] for number in range(1, len(table) + 1)]
        with reading(folder / "images.txt") as path:
            prefix = folder.relative_to(root) / "images"
            files = {image: (prefix / name).as_posix() for image, name in _table(path).items()}
        with reading(folder / "image_class_labels.txt") as path:
            table = _table(path)
            labels = checked_labels([int(table[image]) - 1 for image in files], len(files), len(classes))
        with reading(folder / "train_test_split.txt") as path:
            table = _table(path)
            flags = checked_labels([int(table[image]) for image in files], len(files), 2)
            if flags.min() == flags.max():
                raise ValueError("every image is in the same split")
        for name in files.values():
            if not (root / name).is_file():
                raise InputError(
                    f"{root / name} is listed in images.txt but missing.\nUnpack the dataset again.",
                )

        def split(flag: int) -> ImageFiles:
            names = [name for name, its in zip(files.values(), flags, strict=True) if its == flag]
            return ImageFiles(root, names, labels[flags == flag])

        test = split(0)
        return ImageSource(classes, split(1), test, test, hierarchy="cub200")


def _table(path: Path) -> dict[int, str]:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    rows = (line.strip().split(maxsplit=1) for line in lines if line.strip())
    return {int(number): value for number, value in rows}
