"""ImageNet (ILSVRC 2012): ``train/`` and ``val/``, each with one folder per WordNet id."""

import logging

from datamodules.images.class_folders import ClassFolders
from datamodules.images.sets import ImageLayout, ImageSource
from datamodules.layouts import register
from datamodules.listing import entries
from datamodules.splits import split_folders
from heads._support.errors import InputError

KAGGLE = "ILSVRC/Data/CLS-LOC"


@register("imagenet")
class ImageNet(ImageLayout):
    """The two splits. Its 1.3 million files are listed, but not read, before training."""

    def open(self) -> ImageSource:
        root = self.root
        folders = split_folders(root / KAGGLE if (root / KAGGLE).is_dir() else root)
        if not {"train", "val"} <= folders.keys():
            raise ImageLayout.mismatch(
                root,
                f"{root} is not ImageNet: expected train/ and val/, each with folders such as n01440764/.",
                instead="For your own images, use DATASET=folder.",
            )
        val = ClassFolders(root, folders["val"])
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
        train = ClassFolders(root, folders["train"])
        for split in (train, val):
            if not split.by_class:
                raise ImageLayout.mismatch(
                    root,
                    f"{split.folder} has no class folders. "
                    "Unpack each class into its own, such as n01440764/.",
                )
        classes = sorted(train.by_class)
        return ImageSource(classes, train.labelled(classes), val.labelled(classes), read_as="ImageNet")
