"""The built-in heads as their papers write them: geoopt's ``expmap0``, then ball coordinates.

These are slow, build N×K×dim tensors and fail near the rim. Nothing trains with them. They are what
the tests hold the heads to in float64, and what the benchmark times them against.
"""

import math
from collections.abc import Callable
from typing import Any

import geoopt
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, cross_entropy, normalize


def scores(name: str, head: Any, v: Tensor) -> Tensor:
    """What ``head(v)`` should be for the built-in head ``name``, with ``v`` of shape (N, dim)."""
    return SCORES[name](head, v)


def loss(name: str, head: Any, v: Tensor, target: Tensor) -> Tensor:
    """What ``head.loss(v, target)`` should be."""
    if name == "busemann":
        _, x = _lift(head, v)
        to_target = _busemann(head, x, head.prototypes[target])
        return (to_target / head.scale - head.penalty * head.dim * _margin(head, x).log()).mean()
    value = cross_entropy(scores(name, head, v) / head.temperature, target)
    if name == "metric_guided":
        i, j = torch.triu_indices(head.num_classes, head.num_classes, offset=1)
        ratio = (head.prototypes[i] - head.prototypes[j]).norm(dim=-1) / head.hierarchy.distances()[i, j].to(
            v
        )
        value = value + head.penalty * (ratio.sum() / ratio.square().sum() * ratio - 1).square().mean()
    return value


def _lift(head: Any, v: Tensor) -> tuple[geoopt.Stereographic, Tensor]:
    if head.clip is not None:
        v = v * (head.clip / v.norm(dim=-1, keepdim=True)).clamp_max(1)
    ball = geoopt.Stereographic(v.new_tensor(-head.curvature))
    return ball, ball.expmap0(v)


def _margin(head: Any, x: Tensor) -> Tensor:
    return 1 - head.curvature * x.square().sum(-1)


def _busemann(head: Any, x: Tensor, p: Tensor) -> Tensor:
    root = math.sqrt(head.curvature)
    return ((normalize(p, dim=-1) - root * x).square().sum(-1) / _margin(head, x)).log() / root


def _ideal(head: Any, v: Tensor) -> Tensor:
    return -_busemann(head, _lift(head, v)[1][:, None], head.prototypes)


def _horosphere(head: Any, v: Tensor) -> Tensor:
    x = _lift(head, v)[1][:, None]
    value = -_busemann(head, x, head.prototypes)
    if head.log_scale is not None:
        value = value * head.log_scale.exp()
    if head.penalty:
        value = value + head.penalty * head.dim * _margin(head, x).log()
    return value if head.bias is None else value + head.bias


def _horosphere_mixture(head: Any, v: Tensor) -> Tensor:
    x = _lift(head, v)[1][:, None]
    pairs = zip(head.points, head.biases, strict=True)
    odds = torch.stack([((a - _busemann(head, x, p)) / head.temperature).exp() for p, a in pairs])
    return head.temperature * odds.sum(0).log()


def _geodesic(head: Any, v: Tensor) -> Tensor:
    ball, x = _lift(head, v)
    return -ball.dist(x[:, None], head.prototypes)


def _gyroplane(head: Any, v: Tensor) -> Tensor:
    ball, x = _lift(head, v)
    return 2 * head.normals.norm(dim=-1) * ball.dist2plane(x[:, None], head.points, head.normals, signed=True)


def _poincare_mlr(head: Any, v: Tensor) -> Tensor:
    ball, x = _lift(head, v)
    root, length = math.sqrt(head.curvature), head.weight.norm(dim=-1)
    angle = 2 * root * (torch.zeros_like(length) if head.bias is None else head.bias)
    factor = ball.lambda_x(x, keepdim=True)
    side = root * factor * (x @ head.weight.T) / length * angle.cosh() - (factor - 1) * angle.sinh()
    return 2 * length / root * side.asinh()


def _his(head: Any, v: Tensor) -> Tensor:
    tree, logits = head.hierarchy, _gyroplane(head, v)
    siblings = [[tree.parents[a] == tree.parents[b] for a in head.nodes] for b in head.nodes]
    ancestors = [[node in tree.path(leaf) for leaf in range(head.num_classes)] for node in head.nodes]
    return (logits - (logits.exp() @ v.new_tensor(siblings)).log()) @ v.new_tensor(ancestors)


SCORES: dict[str, Callable[[Any, Tensor], Tensor]] = {
    "busemann": _ideal,
    "cosine": lambda head, v: cosine_similarity(v[:, None], head.prototypes, dim=-1),
    "euclidean": lambda head, v: torch.nn.functional.linear(v, head.weight, head.bias),
    "geodesic": _geodesic,
    "gyroplane": _gyroplane,
    "his": _his,
    "horosphere": _horosphere,
    "horosphere_mixture": _horosphere_mixture,
    "horosphere_scaled": _horosphere,
    "ideal": _horosphere,
    "metric_guided": lambda head, v: -(v[:, None] - head.prototypes).norm(dim=-1),
    "poincare_mlr": _poincare_mlr,
}
