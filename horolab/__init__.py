"""Hyperbolic deep learning on PyTorch Lightning, with answers along a label tree.

Each name is imported when it is first used. docs/api.md lists all that is public.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from horolab._packages import refuse_hidden

if TYPE_CHECKING:
    from experiments.predict import Predictor
    from experiments.runs.training import fit
    from heads import Calibration, Hierarchy, InputError
    from lightning_modules import load

__version__ = "0.3.0"
__all__ = ["Calibration", "Hierarchy", "InputError", "Predictor", "__version__", "fit", "load"]

# By default an OpenMP thread spins for milliseconds as it waits, on a core that the thread it waits for may
# need. libgomp reads the variable once, when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")

_HOMES = {
    **dict.fromkeys(("Calibration", "Hierarchy", "InputError"), "heads"),
    "Predictor": "experiments.predict",
    "fit": "experiments.runs.training",
    "load": "lightning_modules",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'horolab' has no attribute {name!r}")
    refuse_hidden(_HOMES[name])
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
