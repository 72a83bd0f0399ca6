"""A stand-in for a CUDA device: it computes on the CPU, refuses what CUDA refuses, and counts the work.

A tensor is "on the GPU" when its storage carries a mark. One mode answers Python's questions about devices
and moves tensors. The other sees every operator, also those of the backward pass, and passes the mark on.

It says nothing about speed or about CUDA's kernels. Autocast follows the CPU's lists of operators.
"""

import traceback
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal
from unittest.mock import patch

import torch
from torch import Tag, Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)
Place = Literal["cpu", "cuda", "either"]
"""What C++ creates by itself, as for a gradient, may be meant for either side."""

NOT_DETERMINISTIC = {
    *("_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward", "adaptive_max_pool2d_backward"),
    *("avg_pool3d_backward", "fractional_max_pool2d_backward", "max_unpool2d", "nll_loss2d_forward"),
    *("grid_sampler_2d_backward", "grid_sampler_3d_backward", "_ctc_loss_backward", "histc", "put"),
    *("reflection_pad1d_backward", "reflection_pad2d_backward", "reflection_pad3d_backward"),
    *("upsample_linear1d_backward", "upsample_bicubic2d_backward"),
    *("_upsample_bicubic2d_aa_backward", "_upsample_bilinear2d_aa_backward"),
}
"""After the documentation of ``torch.use_deterministic_algorithms``. Plain bilinear has a substitute."""
INDEXING = {"index", "index_put", "_index_put_impl"}
TAKE_HOST_SCALARS = {*INDEXING, "masked_fill", "index_fill", "fill", "where", "floor_divide", "rsub"}
PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot"}
HALVES = (torch.float16, torch.bfloat16)


class StandIn:
    """What the device has been asked to do. Clear the counters to start anew.

    Attributes:
        calls: The operators that ran on it, by name, without views.
        waits: The host's synchronisations with it, by the line of Python that caused each.
        held: The bytes of its tensors.
        peak: The most that ``held`` has been.
    """

    def __init__(self) -> None:
        self.calls: Counter[str] = Counter()
        self.waits: Counter[str] = Counter()
        self.held = self.peak = 0
        self._storages: weakref.WeakSet[Any] = weakref.WeakSet()
        self._random = torch.Generator()
        self._near: Place = "either"  # Where the running call of Python's creates tensors from nothing.
        self._asked: Place | None = None  # Its `device` argument.

    def _wait(self) -> None:
        ours = (str(Path(torch.__file__).parent), __file__)
        frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
        file, line = next((file, line) for file, line in frames if not file.startswith(ours))
        self.waits[f"{Path(file).parent.name}/{Path(file).name}:{line}"] += 1

    def _hold(self, x: Tensor) -> Tensor:
        if (
            _place(x) == "cuda"
            and x.layout == torch.strided
            and (storage := _holder(x)) not in self._storages
        ):
            self._storages.add(storage)
            self._grow(storage.nbytes())
            weakref.finalize(storage, self._grow, -storage.nbytes())
        return x

    def _grow(self, size: int) -> None:
        self.held += size
        self.peak = max(self.peak, self.held)

    @contextmanager
    def _creating(self, near: Place, asked: Place | None = None) -> Iterator[None]:
        before, (self._near, self._asked) = (self._near, self._asked), (near, asked)
        try:
            yield
        finally:
            self._near, self._asked = before

    @contextmanager
    def _drawing(self) -> Iterator[None]:
        """The device has a random generator of its own."""
        host = torch.get_rng_state()
        torch.set_rng_state(self._random.get_state())
        try:
            yield
        finally:
            self._random.set_state(torch.get_rng_state())
            torch.set_rng_state(host)


@contextmanager
def stand_in_cuda(devices: int = 1, capability: tuple[int, int] = (8, 0)) -> Iterator[StandIn]:
    """Make ``cuda`` available in this thread. Of several ``devices``, all are counted but one computes."""
    gpu = StandIn()
    functions = _Functions(gpu)
    run_backward = torch.autograd._engine_run_backward
    group = torch._C._group_tensors_by_device_and_dtype

    def backward(*args: Any, **kwargs: Any) -> Any:
        with functions, gpu._creating("either"):  # The mode is off during the call that it handles.
            return run_backward(*args, **kwargs)

    def grouped(lists: Any, with_indices: bool = False) -> dict[Any, Any]:
        groups: Any = group(lists, with_indices).items()
        return {(found[0][0][0].device, dtype): found for (_, dtype), found in groups}

    def as_cpu(name: str) -> Callable[..., Any]:
        function = getattr(torch, name)
        return lambda *args: function(*("cpu" if arg == "cuda" else arg for arg in args))

    autocast = ("is_autocast_enabled", "set_autocast_enabled", "get_autocast_dtype", "set_autocast_dtype")
    idle = ("set_device", "synchronize", "empty_cache")
    replaced = {
        **{f"torch.{name}": as_cpu(name) for name in autocast},
        **{f"torch.cuda.{name}": lambda *_: None for name in idle},
        "torch.cuda.is_available": lambda: True,
        "torch.cuda.is_bf16_supported": lambda *_, **__: True,
        "torch.cuda.is_current_stream_capturing": lambda: False,
        "torch.cuda.device_count": lambda: devices,
        "torch.cuda.current_device": lambda: 0,
        "torch.cuda.get_device_name": lambda *_: "a stand-in",
        "torch.cuda.get_device_capability": lambda *_: capability,
        "torch.cuda.memory_allocated": lambda *_: gpu.held,
        "torch.cuda.max_memory_allocated": lambda *_: gpu.peak,
        "torch.cuda.reset_peak_memory_stats": lambda *_: setattr(gpu, "peak", gpu.held),
        "torch.cuda.manual_seed_all": gpu._random.manual_seed,
        "torch.cuda.get_rng_state": lambda *_: gpu._random.get_state(),
        "torch.cuda.set_rng_state": lambda state, *_: gpu._random.set_state(state),
        "torch.accelerator.current_accelerator": lambda *_, **__: None,  # So no loader pins memory.
        "torch.autograd._engine_run_backward": backward,
        "torch._C._group_tensors_by_device_and_dtype": grouped,
        # Its hooks ask for a tensor's device now with the mode on, and now with it off.
        "torch.utils.checkpoint._allowed_determinism_checks_to_fns": {
            "default": lambda x: {"shape": x.shape}
        },
        "torch.Generator": _Generator,
        "torch.serialization._package_registry": [
            (0, partial(_tag, []), _restore),
            *torch.serialization._package_registry,
        ],
    }
    with ExitStack() as stack:
        for name, replacement in replaced.items():
            stack.enter_context(patch(name, replacement))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "'pin_memory' argument is set")
        with functions, _Operators(gpu):
            yield gpu


class _Functions(TorchFunctionMode):
    def __init__(self, gpu: StandIn) -> None:
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        gpu, kwargs = self.gpu, dict(kwargs or {})
        if func in _ANSWERS and _place(args[0]) == "cuda":
            return _ANSWERS[func]
        name, asked = func.__name__, _named(kwargs.get("device"))
        if name in ("__get__", "__set__"):
            return func(*args)
        if name in ("to", "cuda", "cpu", "type_as") and not args[0].is_meta:
            return self._to(name, *args, **kwargs)
        if asked:
            kwargs["device"] = CPU
        near: Place = "cuda" if any(_place(x) == "cuda" for x in _tensors(*args, *kwargs.values())) else "cpu"
        if near == "cuda" and name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if near == "cuda" and name in ("numpy", "tolist"):
            gpu._wait()
        if name in ("tensor", "as_tensor", "asarray"):
            with gpu._creating("cpu"):
                made = func(*args, **kwargs)
            if near == "cuda" and not isinstance(args[0], Tensor):
                gpu._wait()
            return self._to("to", made, asked) if asked else made
        if (generator := kwargs.get("generator")) and generator.device.type != (asked or near):
            raise RuntimeError(f"Expected a '{asked or near}' device type for generator")
        with gpu._creating(near, asked):
            return func(*args, **kwargs)

    def _to(self, method: str, x: Tensor, /, *args: Any, copy: bool = False, **kwargs: Any) -> Tensor:
        if method in ("cpu", "cuda"):
            args, kwargs = (method,), {name: value for name, value in kwargs.items() if name != "device"}
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        target = _place(args[0]) if args and isinstance(args[0], Tensor) else _named(device)
        moves = target not in (None, "either", _place(x))
        with self.gpu._creating("cpu"):
            x = x.to(
                CPU if target else device, dtype, copy=copy, memory_format=layout or torch.preserve_format
            )
            if moves and not non_blocking:
                self.gpu._wait()
            return self.gpu._hold(_Move.apply(x, target)) if moves else x


class _Operators(TorchDispatchMode):
    def __init__(self, gpu: StandIn) -> None:
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        gpu, kwargs = self.gpu, kwargs or {}
        with torch._C.DisableTorchFunction():
            if _is_composite(func):  # In inference mode these arrive whole.
                with self:
                    return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
            name = func.overloadpacket.__name__.rstrip("_")
            inputs = _tensors(*args, *kwargs.values())
            places = set(map(_place, inputs))
            place: Place = "cuda" if "cuda" in places else "cpu" if "cpu" in places else "either"
            if name == "lift_fresh":  # Python's numbers or an array become a tensor.
                place = gpu._asked or ("cuda" if gpu._near == "cuda" else "cpu")
            elif name == "set":
                place = "cuda" if place == "cuda" else getattr(args[1], "place", "cpu")
            elif name == "copy":
                place = place if _place(args[0]) == "either" else _place(args[0])
            elif not inputs or (gpu._asked and name.startswith("new_")) or name.endswith("_like"):
                place = gpu._asked or (place if inputs else gpu._near)
            elif place == "cuda":
                _check(func, name, args, inputs)
            if "cuda" in (place, *places) and _synchronises(func, name, args, kwargs):
                gpu._wait()
            if place == "cuda" and not func.is_view:
                gpu.calls[func.overloadpacket.__name__] += 1
            with (
                gpu._drawing()
                if place == "cuda" and Tag.nondeterministic_seeded in func.tags
                else nullcontext()
            ):
                result = _compute(func, name, args, kwargs)
            for output in _tensors(result) if place != "cpu" else ():
                gpu._hold(_mark(output, place))
            return result


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, target: Place) -> Tensor:
        ctx.source = _place(x)
        with _disable_current_modes():
            return _mark(x.clone(), target)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _Move.apply(grad, ctx.source), None


class _Generator(torch.Generator):
    def __new__(cls, device: Any = "cpu") -> Any:
        return super().__new__(cls) if _named(device) == "cuda" else torch._C.Generator(device)

    device = CUDA


_ANSWERS = {
    Tensor.device.__get__: CUDA,
    Tensor.is_cuda.__get__: True,  # type: ignore[attr-defined]
    Tensor.is_cpu.__get__: False,  # type: ignore[attr-defined]
    Tensor.get_device: 0,
}


def _compute(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    """Products in half precision are summed in float32, as on a GPU. On most CPUs that is also far faster."""
    is_product = (name in PRODUCTS or name.startswith("convolution")) and not func._schema.is_mutable
    if (
        not is_product
        or (dtype := args[0].dtype) not in HALVES
        or any(x.dtype != dtype for x in _tensors(*args))
    ):
        return func(*args, **kwargs)
    result = func(*tree_map_only(Tensor, Tensor.float, args), **kwargs)
    return tree_map_only(Tensor, lambda x: x.to(dtype), result)


def _check(func: Any, name: str, args: Any, inputs: list[Tensor]) -> None:
    """Raise what CUDA would for an operator with an input on the GPU."""
    takes_scalars = Tag.pointwise in func.tags or name in TAKE_HOST_SCALARS or name.startswith("_foreach")
    for x in inputs:
        is_index = name in INDEXING and any(x is index for index in args[1])
        is_written = x is args[0] and (func._schema.is_mutable or name in INDEXING)
        if _place(x) == "cpu" and not is_index and (x.ndim or is_written or not takes_scalars):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {func} got cuda:0 and cpu"
            )
    if name in PRODUCTS and not inputs[0].is_floating_point():
        raise NotImplementedError(f"\"{name}_cuda\" not implemented for '{inputs[0].dtype}'")
    is_refused = (
        name in NOT_DETERMINISTIC
        or (name == "bincount" and len(inputs) == 2)
        or (name in ("median", "nanmedian") and len(args) > 1)
    )
    if is_refused and torch.get_deterministic_debug_mode() == 2:
        raise RuntimeError(f"{func} does not have a deterministic implementation on CUDA")


def _synchronises(func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether the host needs a value or a shape from the device, or copies to or from it and waits."""
    if name == "copy":
        return {_place(args[0]), _place(args[1])} == {"cpu", "cuda"} and not any(args[2:])
    if name == "lift_fresh":
        return args[0].ndim > 0
    if name in INDEXING:
        indices = _tensors(args[1])
        if name != "index" and len(indices) == 1 and indices[0].dtype == torch.bool and not args[2].ndim:
            return False  # It becomes masked_fill.
        return any(index.dtype == torch.bool or _place(index) == "cpu" for index in indices)
    needs_values = Tag.dynamic_output_shape in func.tags or Tag.data_dependent_output in func.tags
    return (needs_values and kwargs.get("output_size") is None) or name == "_linalg_check_errors"


@cache
def _is_composite(func: Any) -> bool:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    return func.namespace == "aten" and has_kernel(func.name(), "CompositeImplicitAutograd")


def _tensors(*values: Any) -> list[Tensor]:
    lists = (value if isinstance(value, list | tuple) else (value,) for value in values)
    return [x for listed in lists for x in listed if isinstance(x, Tensor)]


def _named(device: Any) -> Place | None:
    kind = "cuda" if isinstance(device, int) else str(device).partition(":")[0]
    return "cuda" if kind == "cuda" else "cpu" if kind == "cpu" else None


def _holder(x: Tensor) -> Any:
    with torch._C.DisableTorchFunction():
        return x.untyped_storage() if x.layout == torch.strided else x


def _place(x: Tensor) -> Place:
    return getattr(_holder(x), "place", "cpu")


def _mark(x: Tensor, place: Place) -> Tensor:
    with torch._C.DisableTorchFunction():
        if not x.is_meta:
            _holder(x).place = place
    return x


def _tag(kept: list[Any], storage: Any) -> str | None:
    """A file written from the stand-in names the device, as one from a real GPU does."""
    kept.append(storage)  # In torch 2.7, collecting the pickler's cycle would wipe a storage's attributes.
    return str(CUDA) if getattr(storage, "place", None) == "cuda" else None


def _restore(storage: Any, location: str) -> Any:
    if _named(location) != "cuda":
        return None
    storage.place = "cuda"
    return storage
