"""One optimiser object and one schedule for ordinary weights and points on manifolds alike."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

import torch
from torch import nn
from torch.optim import Optimizer

from heads._support.errors import InputError
from heads.geometry.manifolds import load_geoopt

NEGLIGIBLE, FLUSH_STEPS = 1e-24, 100
"""A moment above this size takes more than these steps to decay into float32's subnormal numbers."""


@dataclass(frozen=True)
class Optimization:
    """The optimiser and its schedule. Points on a manifold always take Riemannian Adam, without decay.

    Args:
        name: The optimiser of ordinary weights.
        lr: The peak learning rate.
        backbone_lr: The backbone's peak rate, if not `lr`.
        head_lr: The head's peak rate, if not `lr`.
        manifold_lr: The peak rate of points on a manifold, if not that of the head.
        lr_scale: A factor on all these rates, so that one number tunes them.
        weight_decay: Weight decay at the first step.
        final_weight_decay: Weight decay at the schedule's end, reached along a cosine, if it changes.
        decay_all: Decay biases, norms and embeddings too.
        momentum: SGD's momentum.
        nesterov: Nesterov's form of that momentum.
        schedule: How the rates fall after the warm-up; `poly` has the power 0.9.
        warmup: The share of the run over which the rates rise linearly.
        start_factor: The first rate over the peak.
        final_factor: The rate at the schedule's end over the peak.
        decoder_lr: The peak rate of a segmentation backbone's decoder, if not that of the backbone.
        layer_decay: The rate of each block of a ViT over that of the next.
        stretch: The length of every schedule over the length of the run.
        fused: Use PyTorch's fused Adam, which shortens a small model's step.
    """

    name: Literal["adam", "adamw", "sgd"] = "adamw"
    lr: float = 1e-3
    backbone_lr: float | None = None
    head_lr: float | None = None
    manifold_lr: float | None = None
    weight_decay: float = 0.0
    final_weight_decay: float | None = None
    decay_all: bool = False
    momentum: float = 0.9
    nesterov: bool = False
    schedule: Literal["constant", "cosine", "poly"] = "cosine"
    warmup: float = 0.0
    start_factor: float = 0.01
    final_factor: float = 0.0
    stretch: float = 1.0
    lr_scale: float = 1.0
    decoder_lr: float | None = None
    layer_decay: float = 1.0
    fused: bool = False

    def __post_init__(self) -> None:
        for option, value in vars(self).items():
            if isinstance(value, int | float) and not 0 <= value < math.inf:
                raise InputError(f"model.optimizer.{option} is {value}; it must be zero or more.")
        if self.warmup >= 1:
            raise InputError(f"model.optimizer.warmup is {self.warmup}; it is a share of the run, below 1.")
        if self.nesterov and not self.momentum:
            raise InputError("model.optimizer.nesterov needs a momentum above zero.")
        if self.stretch < 1:
            raise InputError(f"model.optimizer.stretch is {self.stretch}; it must be at least 1.")

    def build(self, model: nn.Module, undecayed: tuple[str, ...] = ()) -> "MixedOptimizer":
        """The optimiser of ``model``, whose parts named ``backbone`` and ``head`` have their own rates.

        Args:
            undecayed: Prefixes of the names of further parameters that do not decay.
        """
        ordinary: dict[tuple[str, bool, int], list[nn.Parameter]] = {}
        points, depths = [], _depths(model) if self.layer_decay != 1 else {}
        for name, parameter in model.named_parameters():
            if not parameter.requires_grad:
                continue
            if isinstance(parameter, load_geoopt().ManifoldParameter):
                points.append(parameter)
            else:
                decays = self.decay_all or (parameter.ndim > 1 and not name.startswith(undecayed))
                part = top if (top := name.partition(".")[0]) in ("backbone", "head") else "other"
                if self.decoder_lr is not None and name.startswith("backbone.decoder."):
                    part = "decoder"
                ordinary.setdefault((part, decays, depths.get(name, 0)), []).append(parameter)

        parts: list[Optimizer] = []
        groups = [
            {"params": parameters, "part": part, "decays": decays, "depth": depth}
            for (part, decays, depth), parameters in ordinary.items()
        ]
        if groups and self.name == "sgd":
            parts.append(torch.optim.SGD(groups, momentum=self.momentum, nesterov=self.nesterov))
        elif groups:
            adam = torch.optim.AdamW if self.name == "adamw" else torch.optim.Adam
            parts.append(adam(groups, fused=self.fused or None))
        if points:
            group = {"params": points, "part": "manifold", "decays": False}
            parts.append(load_geoopt().optim.RiemannianAdam([group], stabilize=10))
        if not parts:
            raise InputError(
                "Nothing is left to train: the backbone and the head are frozen, and dim is null."
            )
        optimizer = MixedOptimizer(parts)
        self.set_progress(optimizer, 0.0)
        return optimizer

    def lr_factor(self, progress: float) -> float:
        """What multiplies each peak rate, once the share ``progress`` of the run is done."""
        return self.lr_scale * self._schedule(progress)

    def _schedule(self, progress: float) -> float:
        if progress < self.warmup:
            return self.start_factor + (1 - self.start_factor) * progress / self.warmup
        spent = min((progress - self.warmup) / (self.stretch - self.warmup), 1.0)
        left = {"constant": 1.0, "cosine": _cosine(spent), "poly": (1 - spent) ** 0.9}[self.schedule]
        return self.final_factor + (1 - self.final_factor) * left

    def decay(self, progress: float) -> float:
        """The weight decay, once the share ``progress`` of the run is done."""
        final = self.weight_decay if self.final_weight_decay is None else self.final_weight_decay
        return final + (self.weight_decay - final) * _cosine(progress / self.stretch)

    def set_progress(self, optimizer: Optimizer, progress: float, rates: bool = True) -> None:
        """Give each group its decay and rate. The schedule has no state that a resumed run could lose.

        The rate of a group that a callback added is that callback's to set.
        """
        head = self.lr if self.head_lr is None else self.head_lr
        usual = {"backbone": self.lr, "head": head, "manifold": head, "other": self.lr}
        for group in optimizer.param_groups:
            group["weight_decay"] = self.decay(progress) if group["decays"] else 0.0
            if rates and "part" in group:
                own = getattr(self, f"{group['part']}_lr", None)
                peak = (usual[group["part"]] if own is None else own) * self.layer_decay ** group.get(
                    "depth", 0
                )
                group["lr"] = peak * self.lr_factor(progress)


def _depths(model: nn.Module) -> dict[str, int]:
    """For the backbone's numbered blocks and all that comes before them: how many blocks follow."""
    names = [name for name, _ in model.named_parameters() if name.startswith("backbone.")]
    blocks = {name: found[0] for name in names if (found := re.match(r".*\.blocks\.\d+\.", name))}
    order = list(dict.fromkeys(blocks.values()))[::-1]  # Each stage may count its own from 0.
    stem = takewhile(lambda name: name not in blocks, names) if blocks else ()
    return dict.fromkeys(stem, len(order)) | {name: order.index(block) for name, block in blocks.items()}


def _cosine(spent: float) -> float:
    return (1 + math.cos(math.pi * spent)) / 2


class MixedOptimizer(Optimizer):
    """Several optimisers as the single one that Lightning's automatic optimisation accepts.

    They share this object's groups and state, so clipping, the gradient scaler and checkpoints see
    every parameter.
    """

    def __init__(self, parts: list[Optimizer]) -> None:
        super().__init__([group for part in parts for group in part.param_groups], {})
        self.parts = parts
        self.defaults = {**parts[0].defaults, "decays": True}  # For groups that are added later.

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        # Callbacks add groups, and loading replaces the state, so both are shared afresh at each step.
        for part in self.parts:
            part.param_groups, part.state = [], self.state
        for group in self.param_groups:
            self.parts[-1 if group.get("part") == "manifold" else 0].param_groups.append(group)
        for part in self.parts:
            part.step()
        return loss

    @torch.no_grad()
    def flush(self) -> None:
        """Zero what has all but decayed, as for a silent unit. A CPU is slow on subnormal numbers."""
        for parameter, state in self.state.items():
            for values in (parameter, *state.values()):
                if isinstance(values, torch.Tensor) and values.is_cpu and values.is_floating_point():
                    values.masked_fill_(values.abs() < NEGLIGIBLE, 0)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes the moments, and the current rates for any scheduler. Its other settings stay its own."""
        settings = self.param_groups
        super().load_state_dict(state_dict)
        for own, saved in zip(settings, self.param_groups, strict=True):
            own["lr"] = saved["lr"]
        self.param_groups = settings
