"""An engine: MinkowskiEngine's own coordinate maps and convolutions."""

import warnings
from functools import partial
from itertools import accumulate, pairwise
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from heads._support.errors import InputError
from lightning_modules.backbones.sparse.voxels import Convolutions, Convolve, unpack


def library() -> ModuleType:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The MinkowskiEngine was compiled with CPU_ONLY")
            import MinkowskiEngine
    except ImportError as error:
        raise InputError(
            f"The engine 'minkowski' needs MinkowskiEngine, which did not load ({error}).\n"
            "Build it with `make minkowski` (or `horolab minkowski`), or use the engine 'torch', "
            "which takes the same checkpoints."
        ) from error
    return MinkowskiEngine


def convolutions(keys: Tensor, stem_size: int, depth: int) -> Convolutions:
    """One manager builds and keeps the kernel maps. The finest voxels keep their order."""
    engine = library()
    from MinkowskiEngineBackend._C import ConvolutionMode

    if not (keys.is_cpu or (keys.is_cuda and engine.is_cuda_available())):
        raise InputError(
            f"This MinkowskiEngine was not built for {keys.device.type}.\n"
            "Use the engine 'torch', or --trainer.accelerator cpu."
        )
    kind = engine.CoordinateMapType.CPU if keys.is_cpu else engine.CoordinateMapType.CUDA
    manager = engine.CoordinateManager(D=3, num_threads=torch.get_num_threads(), coordinate_map_type=kind)
    finest, (rows, _) = manager.insert_and_map(unpack(keys))
    if not torch.equal(rows.long(), torch.arange(len(keys), device=rows.device)):
        raise RuntimeError("MinkowskiEngine reordered distinct voxels, which its CPU build never does.")
    grids = list(accumulate([2] * depth, manager.stride, initial=finest))

    def between(
        source: Any, target: Any, size: int, function: Any = engine.MinkowskiConvolutionFunction
    ) -> Convolve:
        stride = 1 if source is target else 2
        shape = engine.KernelGenerator(kernel_size=size, stride=stride, dilation=1, dimension=3)
        return partial(_convolve, function, (shape, ConvolutionMode.DEFAULT, source, target, manager))

    return Convolutions(
        between(finest, finest, stem_size),
        [between(grid, grid, 3) for grid in grids],
        [between(fine, coarse, 2) for fine, coarse in pairwise(grids)],
        [
            between(coarse, fine, 2, engine.MinkowskiConvolutionTransposeFunction)
            for fine, coarse in pairwise(grids)
        ],
    )


def _convolve(function: Any, settings: tuple[Any, ...], features: Tensor, kernel: Tensor) -> Tensor:
    # MinkowskiEngine has no half precision.
    dtype = torch.promote_types(kernel.dtype, torch.float32)
    return function.apply(features.to(dtype), kernel.to(dtype), *settings).to(features.dtype)
