"""Cityscapes, as ``leftImg8bit_trainvaltest.zip`` and ``gtFine_trainvaltest.zip`` unpack."""

from pathlib import Path, PurePosixPath

from datamodules.images.masks.layout import MaskedImages, MaskLayout, MaskSource
from datamodules.images.sets import ImageFiles
from datamodules.known_classes import CITYSCAPES_IDS
from datamodules.label_table import LabelTable
from datamodules.layouts import register
from datamodules.listing import child, image_names
from heads._support.errors import InputError, some

TABLE = LabelTable(
    CITYSCAPES_IDS,
    CITYSCAPES_IDS.values(),
    void=[label_id for label_id in range(34) if label_id not in CITYSCAPES_IDS.values()],
    advice="Expected Cityscapes' label ids, 0 to 33, as in the official download; not training ids.",
)
IMAGE, MASK = "_leftImg8bit.png", "_gtFine_labelIds.png"


@register("cityscapes")
class Cityscapes(MaskLayout):
    """The three splits. The test split is unlabelled: the masks that come with it are placeholders."""

    title, command = "Cityscapes", "`make cityscapes`"
    marks, unpacked = ("leftImg8bit/",), "leftImg8bit_trainvaltest"

    def open(self) -> MaskSource:
        root = self.root
        if given := [name for name, value in vars(self.options).items() if value is not None]:
            raise InputError(f"data.{given[0]} is for DATASET=folder; Cityscapes' files have fixed names.")
        images, masks = _package(root, "leftImg8bit"), _package(root, "gtFine")
        splits: dict[str, MaskedImages] = {}
        for split in ("train", "val", "test"):
            folder = root / images / split
            found = image_names(folder, self.left_out) if folder.is_dir() else []
            frames = [f"{split}/{name.removesuffix(IMAGE)}" for name in found if name.endswith(IMAGE)]
            names = [f"{masks}/{frame}{MASK}" for frame in frames if split != "test"]
            if missing := [root / name for name in names if not (root / name).is_file()]:
                raise InputError(f"Masks are missing: {some(missing)}.\nUnpack gtFine_trainvaltest.zip.")
            if frames:
                photos = ImageFiles(root, [f"{images}/{frame}{IMAGE}" for frame in frames])
                splits[split] = MaskedImages(photos, ImageFiles(root, names) if names else None)
            elif split != "test":
                raise MaskLayout.mismatch(root, f"Found no CITY/*{IMAGE} in {folder}.")
        return MaskSource(
            TABLE, splits, prediction_name, "cityscapes", self.title, "the official validation split"
        )


def prediction_name(image: str) -> str:
    """The official evaluator looks for one file that matches ``CITY_SEQUENCE_FRAME*.png``."""
    return PurePosixPath(image).name.removesuffix(IMAGE) + "_pred_labelIds.png"


def _package(root: Path, name: str) -> str:
    # A file manager unpacks each archive into a folder of the archive's name.
    folder = child(root, name) or child(root / f"{name}_trainvaltest", name)
    if folder:
        return folder.relative_to(root).as_posix()
    cause = f"{root} has no {name}/. Cityscapes needs leftImg8bit/ and gtFine/, each with train/ and val/."
    if name == "gtFine":
        raise InputError(f"{cause}\nUnpack gtFine_trainvaltest.zip there.")
    raise MaskLayout.mismatch(root, cause, "For folders of images by class, use `make classify`.")
