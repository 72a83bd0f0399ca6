"""Images with a mask each: their layouts, how masks stand for classes, and the samples made of them."""

from datamodules.images.masks.layout import MaskedImages, MaskLayout, MaskSource
from datamodules.label_table import LabelTable

__all__ = ["LabelTable", "MaskLayout", "MaskSource", "MaskedImages"]
