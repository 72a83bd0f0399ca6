"""An engine: spconv's layers, called with the network's own weights."""

from contextlib import nullcontext
from functools import cache, partial
from types import ModuleType

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from heads._support.errors import InputError
from lightning_modules.backbones.sparse.voxels import Convolutions, unpack

_INSTEAD = "or use the engine 'torch', which takes the same checkpoints."


def library() -> ModuleType:
    try:
        import spconv.pytorch
    except ImportError as error:
        raise InputError(
            f"The engine 'spconv' needs spconv, which did not load ({error}).\n"
            f"Install it with `pip install 'horolab[spconv]'`, {_INSTEAD}"
        ) from error
    return spconv.pytorch


def convolutions(keys: Tensor, stem_size: int, depth: int) -> Convolutions:
    """spconv builds each kernel map when it is first used, so call these in the order of a U-Net."""
    convolve = _Batch(keys, 2**depth).convolve
    return Convolutions(
        partial(convolve, "SubMConv3d", stem_size, 0),
        [partial(convolve, "SubMConv3d", 3, level) for level in range(depth + 1)],
        [partial(convolve, "SparseConv3d", 2, level) for level in range(depth)],
        [partial(convolve, "SparseInverseConv3d", 2, level) for level in range(depth)],
    )


class _Batch:
    """spconv's tensor on its way through the network, which carries the voxels and the kernel maps."""

    def __init__(self, keys: Tensor, coarsest: int) -> None:
        spconv = library()
        if not keys.is_cpu and (spconv.ops.CPU_ONLY_BUILD or not keys.is_cuda):
            raise InputError(
                f"This spconv was not built for {keys.device.type}.\n"
                "For CUDA, run `pip uninstall spconv cumm spconv-cu126 cumm-cu126` and "
                f"`pip install 'horolab[spconv]'`, {_INSTEAD}"
            )
        # spconv takes no negative coordinate, and a stride drops the last layer of an odd extent. Moving
        # and padding by whole coarsest voxels keeps each voxel's parents.
        scan, position = unpack(keys).split([1, 3], dim=1)
        position = position.flip(1) - position.amin(0).flip(0) // coarsest * coarsest
        indices = torch.cat([scan, position], dim=1)
        last_scan, *corner = indices.amax(0).tolist()
        shape = [(last // coarsest + 1) * coarsest for last in corner]
        cells = (last_scan + 1) * shape[0] * shape[1] * shape[2]
        if keys.is_cpu and cells >= 2**31:
            raise InputError(
                f"The batch spans {cells:,} voxels, empty ones included, but on the CPU spconv tells only "
                f"{2**31 - 1:,} apart.\nUse a GPU, {_INSTEAD}"
            )
        self.tensor = spconv.SparseConvTensor(keys.new_empty(len(keys), 0), indices, shape, last_scan + 1)

    def convolve(self, kind: str, size: int, level: int, features: Tensor, kernel: Tensor) -> Tensor:
        _refuse_training_on_cpu(features, kernel)
        # spconv has no bfloat16. Under autocast it would take float16, whose gradients need a scaled loss.
        device, dtype = features.device.type, torch.promote_types(kernel.dtype, torch.float32)
        if torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.float16:
            dtype = torch.float16
        weight = kernel.to(dtype).unflatten(0, (size,) * 3).permute(4, 0, 1, 2, 3).contiguous()
        layer = _layer(kind, size, level, *kernel.shape[1:])
        # Its CPU threads overwrite each other's sums.
        threads = threadpool_limits(1, "openmp") if features.is_cpu else nullcontext()
        with threads, torch.autocast(device, enabled=False):
            given = self.tensor.replace_feature(features.to(dtype))
            self.tensor = torch.func.functional_call(layer, {"weight": weight}, given)
        return self.tensor.features.to(dtype if dtype == torch.float16 else features.dtype)


def _refuse_training_on_cpu(features: Tensor, kernel: Tensor) -> None:
    """spconv's backward pass asks for a CUDA stream wherever it runs."""
    if features.is_cpu and torch.is_grad_enabled() and (features.requires_grad or kernel.requires_grad):
        raise InputError(f"spconv cannot train on the CPU.\nUse a GPU, {_INSTEAD}")


@cache
def _layer(kind: str, size: int, level: int, inputs: int, outputs: int) -> nn.Module:
    """A layer without weights. Those of one size and level share their kernel map."""
    stride = {"stride": 2} if kind == "SparseConv3d" else {}
    with torch.device("meta"):
        return getattr(library(), kind)(
            inputs, outputs, size, bias=False, indice_key=f"{size} {level}", **stride
        )
