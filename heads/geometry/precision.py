"""Which floating-point type each step runs in."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def no_autocast(x: Tensor) -> AbstractContextManager[object]:
    """A context in which operations on the device of ``x`` keep the type of their inputs."""
    return nullcontext() if x.is_meta else torch.autocast(x.device.type, enabled=False)


def at_least_float32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def widest(x: Tensor) -> Tensor:
    """``x`` in float64, for a difference that cancels. Apple's GPUs and ONNX exports stop at float32."""
    return x.to(torch.float32 if x.device.type == "mps" or exporting_onnx() else torch.float64)


def exporting_onnx() -> bool:
    # The first test spares everyone else the import of torch.onnx.
    return torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()


def narrow_gap(gap: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring a freshly computed, non-negative difference back to ``dtype``, fit for a log or a root.

    Values lost in rounding are raised to the rounding error. Autograd does not see that floor,
    which spares it a mask and a copy of the whole matrix.
    """
    floor = torch.finfo(gap.dtype).eps
    gap = gap.to(dtype)
    gap.detach().clamp_(min=floor)
    return gap


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """What Lightning enters for a ``precision`` such as "bf16-mixed", for work outside a Trainer."""
    half = {"bf16": torch.bfloat16, "16": torch.half}.get(precision.removesuffix("-mixed"))
    return torch.autocast(device.type, half, enabled=half is not None)
