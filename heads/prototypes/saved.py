"""Prototypes that a user saved to a file."""

import io
from pathlib import Path

import numpy as np
import torch

from heads._support.documents import read_text, refuse_spreadsheet
from heads._support.errors import InputError
from heads._support.tables import read_rows
from heads.prototypes.uniform import normalize

SUFFIXES = (".npy", ".pt", ".pth", ".csv", ".tsv", ".txt")


def read_prototypes(path: Path, count: int, dim: int) -> np.ndarray:
    """The file's (count, dim) matrix, one row per class in label order, each scaled to length 1."""
    refuse_spreadsheet(path)
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a file of prototypes ends in {', '.join(SUFFIXES)}.")
    expected = (
        f"Expected a {count} × {dim} matrix of numbers and nothing else: one row per class, in label order."
    )
    try:
        matrix = _read_matrix(path)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read prototypes ({str(error).rstrip('.')}). {expected}") from None
    if matrix.shape != (count, dim):
        hint = " Transpose it." if matrix.shape == (dim, count) else ""
        raise InputError(f"{path}: found shape {matrix.shape}. {expected}{hint}")
    largest = np.abs(matrix).max(1, keepdims=True)
    if len(bad := np.flatnonzero(~np.isfinite(largest) | (largest == 0))):
        raise InputError(f"{path}: the row of label {bad[0]} is zero or not finite, so it has no direction.")
    return normalize(matrix / largest)


def _read_matrix(path: Path) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False).astype(np.float64)
    if path.suffix.lower() in (".pt", ".pth"):
        content = io.BytesIO(path.read_bytes())
        try:
            saved = torch.load(content, map_location="cpu", weights_only=True)
        except Exception:  # The unpickler raises whatever a damaged file leads it to.
            raise ValueError("it is not a plain tensor from torch.save") from None
        if not isinstance(saved, torch.Tensor):
            raise ValueError(f"it holds a {type(saved).__name__}, not one tensor")
        return saved.detach().double().numpy()
    # A comma inside a cell is a decimal mark. Spaces inside one part further numbers.
    lines = [" ".join(cells).replace(",", ".") for _, cells in read_rows(read_text(path), path)]
    if not lines:
        raise ValueError("the file is empty")
    return np.loadtxt(lines, ndmin=2)
