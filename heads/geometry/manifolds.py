"""Trained points that Riemannian optimisers keep on their manifold.

Only the parameter refers to its manifold. As a submodule, geoopt's ball would add its curvature to
the head's parameters, where nothing gives it a gradient.
"""

import importlib
import math
import warnings
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from heads._support.errors import InputError


@cache
def load_geoopt() -> Any:
    """Imported on first use: it takes about as long as torch, and listing the heads does not need it."""
    with warnings.catch_warnings():
        # geoopt scripts its functions on import, and users can do nothing about the notice.
        warnings.filterwarnings("ignore", message="`torch.jit.script` is deprecated")
        return importlib.import_module("geoopt")


def on_sphere(points: Tensor) -> nn.Parameter:
    if points.shape[-1] < 2:
        raise InputError("dim must be at least 2: on a line, prototypes have no way to turn.")
    return load_geoopt().ManifoldParameter(points, manifold=load_geoopt().Sphere())


def on_ball(points: Tensor, curvature: float) -> nn.Parameter:
    ball = load_geoopt().PoincareBall()
    # The ball stores softplus⁻¹(c), and its own log(exp(c) − 1) fails for very small and large c.
    ball.isp_c.data = torch.tensor(curvature + math.log(-math.expm1(-curvature)))
    return load_geoopt().ManifoldParameter(ball.projx(points), manifold=ball)
