"""Last layers in Euclidean and hyperbolic geometry, interchangeable by name.

>>> import torch, heads
>>> head = heads.create("horosphere", dim=4, num_classes=19)
>>> head(torch.randn(8, 4)).shape
torch.Size([8, 19])
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from heads import geometry, prototypes
    from heads._support.errors import InputError
    from heads.base import IGNORE_INDEX, Head, HyperbolicHead, Sketch
    from heads.calibration import Calibration
    from heads.hierarchy import Hierarchy
    from heads.registry import HeadInfo, create, describe, names, register

__all__ = [
    "IGNORE_INDEX",
    "Calibration",
    "Head",
    "HeadInfo",
    "Hierarchy",
    "HyperbolicHead",
    "InputError",
    "Sketch",
    "create",
    "describe",
    "geometry",
    "names",
    "prototypes",
    "register",
]

_HOMES = {
    **dict.fromkeys(("IGNORE_INDEX", "Head", "HyperbolicHead", "Sketch"), "base"),
    **dict.fromkeys(("HeadInfo", "create", "describe", "names", "register"), "registry"),
    **{"Calibration": "calibration", "Hierarchy": "hierarchy", "InputError": "_support.errors"},
}


def __getattr__(name: str) -> Any:
    """Each name is imported on first use, so that a command which only lists recipes needs no torch."""
    if name in _HOMES:
        return globals().setdefault(name, getattr(import_module(f"heads.{_HOMES[name]}"), name))
    if name.isidentifier() and find_spec(f"heads.{name}"):
        return import_module(f"heads.{name}")
    raise AttributeError(f"module 'heads' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
