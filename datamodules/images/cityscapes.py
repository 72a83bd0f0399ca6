"""Cityscapes, as ``leftImg8bit_trainvaltest.zip`` and ``gtFine_trainvaltest.zip`` unpack."""

from pathlib import Path, PurePosixPath

from datamodules.images.masks import LabelTable, MaskedImages, MaskLayout, MaskSource
from datamodules.images.sets import ImageFiles
from datamodules.layouts import register
from datamodules.listing import child, image_names
from heads._support.errors import InputError, some

CLASSES = {
    "road": (7, (128, 64, 128)),
    "sidewalk": (8, (244, 35, 232)),
    "building": (11, (70, 70, 70)),
    "wall": (12, (102, 102, 156)),
    "fence": (13, (190, 153, 153)),
    "pole": (17, (153, 153, 153)),
    "traffic light": (19, (250, 170, 30)),
    "traffic sign": (20, (220, 220, 0)),
    "vegetation": (21, (107, 142, 35)),
    "terrain": (22, (152, 251, 152)),
    "sky": (23, (70, 130, 180)),
    "person": (24, (220, 20, 60)),
    "rider": (25, (255, 0, 0)),
    "car": (26, (0, 0, 142)),
    "truck": (27, (0, 0, 70)),
    "bus": (28, (0, 60, 100)),
    "train": (31, (0, 80, 100)),
    "motorcycle": (32, (0, 0, 230)),
    "bicycle": (33, (119, 11, 32)),
}
"""The label id and the colour of each training class, in the order of the training ids."""
LABEL_IDS = {name: label_id for name, (label_id, _) in CLASSES.items()}
TABLE = LabelTable(
    list(LABEL_IDS),
    list(LABEL_IDS.values()),
    void=[label_id for label_id in range(34) if label_id not in LABEL_IDS.values()],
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
            found = image_names(root / images / split) if (root / images / split).is_dir() else []
            frames = [f"{split}/{name.removesuffix(IMAGE)}" for name in found if name.endswith(IMAGE)]
            photos = ImageFiles(root, [f"{images}/{frame}{IMAGE}" for frame in frames])
            if split == "test":
                if frames:
                    splits[split] = MaskedImages(photos, None)
                continue
            if not frames:
                raise MaskLayout.mismatch(root, f"Found no CITY/*{IMAGE} in {root / images / split}.")
            names = [f"{masks}/{frame}{MASK}" for frame in frames]
            if missing := [root / name for name in names if not (root / name).is_file()]:
                raise InputError(
                    f"Masks are missing: {some(missing)}.\nUnpack gtFine_trainvaltest.zip again.",
                )
            splits[split] = MaskedImages(photos, ImageFiles(root, names))
        return MaskSource(
            TABLE, splits, prediction_name, "cityscapes", self.title, "the official validation split"
        )


def prediction_name(image: str) -> str:
    """The official evaluator looks for one file that matches ``CITY_SEQUENCE_FRAME*.png``."""
    return PurePosixPath(image).name.removesuffix(IMAGE) + "_pred_labelIds.png"


def _package(root: Path, name: str) -> str:
    # A file manager unpacks each archive into a folder of the archive's name.
    folder = child(root, name) or child(root / f"{name}_trainvaltest", name)
    if folder is None:
        cause = (
            f"{root} has no {name}/. Cityscapes needs leftImg8bit/ and gtFine/, each with train/ and val/."
        )
        if name == "gtFine":
            raise InputError(f"{cause}\nUnpack gtFine_trainvaltest.zip there.")
        raise MaskLayout.mismatch(root, cause, "For folders of images by class, use `make classify`.")
    return folder.relative_to(root).as_posix()
