"""A PyTorch module as an ONNX graph that onnxruntime has been seen to agree with."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from heads._support.errors import InputError

try:
    import onnxruntime
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    from onnxscript import opset18
except ImportError as missing:
    raise InputError(
        f"Exporting to ONNX needs the package {missing.name}.\nInstall the extra: pip install 'horolab[onnx]'"
    ) from missing

op: Any = opset18  # Its annotations leave out the Python numbers that it takes.
OPSET = 18
TOLERANCE = 1e-3
"""The largest difference from PyTorch's probabilities that an export may show."""
LARGEST_FILE = 2**31
"""Protocol Buffers' limit, in bytes."""


def convert(model: nn.Module, example: Tensor, open_axes: dict[int, str], outputs: Sequence[str]) -> bytes:
    """The contents of an ONNX file, whose input ``images`` is like ``example`` but for the named axes."""
    if (size := sum(tensor.nbytes for tensor in model.state_dict().values())) >= LARGEST_FILE:
        raise InputError(f"The weights take {size / 2**30:.1f} GiB, and one ONNX file holds less than 2 GiB.")
    try:
        with _quiet():
            program = torch.onnx.export(
                model,
                (example,),
                input_names=["images"],
                output_names=outputs,
                opset_version=OPSET,
                dynamo=True,
                dynamic_shapes=(open_axes,),
                custom_translation_table=_TRANSLATIONS,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(
            f"PyTorch cannot convert this model to ONNX: {reason:.300}\n"
            "The cause is usually a backbone or head whose code branches on its input's values or size."
        ) from error
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # Its stack traces name this machine's files.
    return program.model_proto.SerializeToString()


@torch.no_grad()
def check(graph: bytes, model: nn.Module, batches: Sequence[Tensor]) -> float:
    """The largest difference of the first output from ``model``'s, which must be within the tolerance."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    differences = []
    for batch in batches:
        expected = model(batch)[0].numpy()
        try:
            session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
            differences.append(np.abs(session.run(None, {"images": batch.numpy()})[0] - expected).max())
        except Exception as error:  # onnxruntime's errors have no closer base in common.
            raise InputError(
                f"onnxruntime cannot run the exported model on input of shape {tuple(batch.shape)}, so "
                f"nothing was written: {error!s:.300}\nThe backbone or head does not export; try another."
            ) from error
    if not (difference := float(np.max(differences))) <= TOLERANCE:
        raise InputError(
            f"onnxruntime's probabilities differ from PyTorch's by {difference:.1e}, and the limit is "
            f"{TOLERANCE:g}, so nothing was written.\nThe backbone or head does not export; try another."
        )
    return difference


def _signbit(x: Any) -> Any:
    return op.Less(x, op.CastLike(0.0, x))


def _logaddexp(x: Any, y: Any) -> Any:
    return op.Add(op.Max(x, y), op.Softplus(op.Neg(op.Abs(op.Sub(x, y)))))


def _index_add(x: Any, dim: int, index: Any, source: Any, alpha: float = 1.0) -> Any:
    rank = len(x.shape)
    places = op.Reshape(index, [-1 if axis == dim % rank else 1 for axis in range(rank)])
    terms = op.Mul(source, op.CastLike(float(alpha), source))
    return op.ScatterElements(x, op.Expand(places, op.Shape(source)), terms, axis=dim, reduction="add")


_TRANSLATIONS: dict[Any, Any] = {
    torch.ops.prims.signbit.default: _signbit,  # The exporter has none.
    torch.ops.aten.logaddexp.default: _logaddexp,  # The exporter's overflows for far points.
    # The exporter's is a ScatterND, in which onnxruntime's threads lose terms that share an index.
    torch.ops.aten.index_add.default: _index_add,
}


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's notices concern its own internals, and ``check`` judges the result."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
