"""Images and masks on disk: reading them, transforming them, and the datasets' layouts."""

# Importing a layout's module registers it, and messages list the layouts in this order.
from datamodules.images import folder, nested, public_datasets  # noqa: F401
from datamodules.images.reading import read_image
from datamodules.images.sets import ImageFiles, ImageSet, ImageSource, LabelledImages
from datamodules.images.sources import ImageLayout, open_images
from datamodules.images.transforms import evaluation_transform
from datamodules.known_classes import class_colours
from datamodules.listing import list_images

__all__ = [
    "ImageFiles",
    "ImageLayout",
    "ImageSet",
    "ImageSource",
    "LabelledImages",
    "class_colours",
    "evaluation_transform",
    "list_images",
    "open_images",
    "read_image",
]
