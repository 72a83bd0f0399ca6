"""The choice among the ways to place prototypes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from heads._support.errors import InputError, unknown
from heads.hierarchy import Hierarchy
from heads.prototypes.saved import read_prototypes
from heads.prototypes.smart import radial, smart
from heads.prototypes.uniform import uniform

INITS = ("uniform", "smart", "smart_leaves", "smart_nodes")

_deferred = ContextVar("deferred", default=False)


@contextmanager
def deferred() -> Iterator[None]:
    """Make ``place`` return placeholders at no cost, for a model whose saved weights are about to load."""
    token = _deferred.set(True)
    try:
        yield
    finally:
        _deferred.reset(token)


def place(
    init: str | os.PathLike[str] | None,
    num_classes: int,
    dim: int,
    hierarchy: Hierarchy | None = None,
    seed: int | None = None,
) -> torch.Tensor:
    """Starting prototypes, (num_classes, dim) unit vectors in float32.

    Args:
        init: ``"uniform"``; ``"smart_leaves"`` or ``"smart_nodes"``, Gromov-Wasserstein over the classes or
            over all nodes; ``"smart"``, which is ``"smart_nodes"``, or the radial layout at dim 2; or the
            path of a file. None is ``"smart"`` with a hierarchy and ``"uniform"`` without.
        num_classes: The number of prototypes.
        dim: The size of each.
        hierarchy: The label tree, which the smart placements need.
        seed: ``torch.initial_seed()`` by default. No global random state is read or advanced otherwise.
    """
    if num_classes < 1 or dim < 1:
        raise InputError(f"Prototypes need num_classes and dim of 1 or more; found {num_classes} and {dim}.")
    if hierarchy is not None and len(hierarchy.classes) != num_classes:
        raise InputError(f"The hierarchy has {len(hierarchy.classes)} classes, not {num_classes}.")
    if init is None:
        init = "uniform" if hierarchy is None else "smart"
    if init not in INITS and not Path(init).suffix:
        raise InputError(f"{unknown('init', str(init), INITS)} It may also be a file of prototypes.")
    rng = np.random.default_rng((torch.initial_seed() if seed is None else seed) % 2**64)

    if _deferred.get():
        return torch.full((num_classes, dim), dim**-0.5, dtype=torch.float32)
    # BLAS rounds differently on more threads, and the search turns a last bit into another layout.
    with threadpool_limits(1, user_api="blas"):
        return torch.tensor(_points(str(init), num_classes, dim, hierarchy, rng), dtype=torch.float32)


def _points(init: str, count: int, dim: int, tree: Hierarchy | None, rng: np.random.Generator) -> np.ndarray:
    if init == "uniform":
        return uniform(count, dim, rng)
    if init not in INITS:
        return read_prototypes(Path(init).expanduser(), count, dim)
    if tree is None:
        raise InputError(f"init {init!r} needs a hierarchy. Give one, or use init 'uniform'.")
    if init == "smart" and dim == 2:
        return radial(tree)
    return smart(tree, dim, rng, groups=init != "smart_leaves")
