"""Anyone's features in a NumPy archive, served as images that need no backbone."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from datamodules.images import ImageSet, ImageSource
from datamodules.rows import as_keys
from datamodules.splits import NAME_THEM, SplitNames, is_denied, split_of
from heads._support.errors import InputError, some
from heads._support.labels import is_missing

MOST_BYTES = 2**32
"""Of an archive's arrays, which are held in memory."""


def is_archive(root: object) -> bool:
    return str(root).lower().endswith(".npz")


class FeatureRows(ImageSet):
    """These ``rows`` of an archive's ``features``, each named by its number from 0."""

    def __init__(self, features: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> None:
        super().__init__(labels[rows])
        self.features, self.rows = features, rows

    def __len__(self) -> int:
        return len(self.rows)

    def image(self, index: int) -> Any:
        return self.features[self.rows[index]]

    def name(self, index: int) -> str:
        return str(self.rows[index])

    def digests(self, rows: Sequence[int]) -> np.ndarray:
        return as_keys(self.image(row).tobytes() for row in rows)


def open_archive(path: Path, split_names: SplitNames | None) -> ImageSource:
    """The splits of an archive of ``features`` and ``labels``, and perhaps ``split`` and ``group``."""
    arrays = read_arrays(path, "features", "labels")
    features = checked_features(arrays["features"], path)
    columns = {
        k: _column(arrays[k], k, len(features), path) for k in ("labels", "split", "group") if k in arrays
    }
    # Numbers are sorted as numbers, and then named.
    classes, labels = np.unique(columns["labels"], return_inverse=True)
    said, own = columns.get("split", np.full(len(labels), "train")).astype(str), split_names or {}
    # As in a table, naming one fold leaves the others to train on.
    rest = "train" if own and "train" not in own else None
    splits = {
        word: "" if is_denied(word, own) else split_of(word, own) or rest for word in np.unique(said).tolist()
    }
    if None in splits.values() or "train" not in splits.values():
        raise InputError(
            f"`split` in {path} holds {some(splits)}; expected train, val and test.\n{NAME_THEM}"
        )
    train, val, test = (
        FeatureRows(features, rows, labels) if len(rows) else None
        for split in ("train", "val", "test")
        for rows in [np.flatnonzero(np.isin(said, [word for word in splits if splits[word] == split]))]
    )
    assert train and train.labels is not None
    if lacking := np.delete(classes, train.labels).tolist():
        raise InputError(
            f"In {path}, no training row has the label {some(lacking)}. Add some, or remove those rows."
        )
    if len(classes) < 2:
        raise InputError(f"Every row of {path} has the label {classes[0]}; expected two classes or more.")
    groups = {str(row): str(group) for row, group in enumerate(columns.get("group", ()))}
    read_as = f"features of width {features.shape[1]:,}"
    return ImageSource(
        classes.astype(str).tolist(), train, val or test, test, read_as=read_as, groups=groups or None
    )


def read_arrays(path: Path, *needed: str) -> dict[str, np.ndarray]:
    """An archive's arrays, by their names in lower case."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise InputError(
                    f"The arrays in {path} take more than {MOST_BYTES >> 30} GiB, which is the limit."
                )
        with np.load(path) as stored:
            known = ("features", "labels", "split", "group") if "labels" in needed else needed
            names, arrays = stored.files, {k.lower(): stored[k] for k in stored.files if k.lower() in known}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {error}\nExpected what numpy.savez writes. Save names as "
            "np.array(names, str), since Python objects are not read."
        ) from None
    if missing := [name for name in needed if name not in arrays]:
        raise InputError(
            f"{path} has no `{missing[0]}`, but {some(names, 6) or 'nothing'}.\n"
            "Save it as np.savez(file, features=X, labels=y)."
        )
    if alike := [name for name in names if name.lower() in ("splits", "groups") and "labels" in needed]:
        raise InputError(
            f"{path} has `{alike[0]}`, which would go unused. Call it `{alike[0][:-1].lower()}`."
        )
    return arrays


def checked_features(array: np.ndarray, source: object, width: int | None = None) -> np.ndarray:
    """(N, width) finite numbers, in float32."""
    if (
        array.ndim != 2
        or not array.size
        or array.dtype.kind not in "fiub"
        or width not in (None, array.shape[1])
    ):
        raise InputError(
            f"The features in {source} are {array.dtype} of shape {array.shape}; "
            f"expected numbers of shape (N, {width or 'width'})."
        )
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(array, np.float32)
    if len(bad := np.flatnonzero(~np.isfinite(array).all(1))):
        raise InputError(f"The features in {source} are not finite in the rows {some(bad.tolist())}.")
    return array


def _column(values: np.ndarray, name: str, count: int, path: Path) -> np.ndarray:
    """As whole numbers or as text."""
    if values.shape not in ((count,), (count, 1)):
        raise InputError(
            f"`{name}` in {path} has shape {values.shape}; expected ({count},), one for each row."
        )
    values = (
        np.char.decode(values, "utf-8", "replace").ravel() if values.dtype.kind == "S" else values.ravel()
    )
    if values.dtype.kind == "f":
        is_bad = ~np.isfinite(values) | (values != values.round())
    else:
        values = np.char.strip(values) if values.dtype.kind == "U" else values
        texts = values.astype(str)
        is_bad = np.isin(texts, ["", "None", *filter(is_missing, np.unique(texts).tolist())])
    if len(bad := np.flatnonzero(is_bad)):
        raise InputError(
            f"`{name}` in {path} is {values[bad[0]].item()!r} in the rows {some(bad.tolist())}; "
            "expected a name or a whole number in each."
        )
    return values.astype(np.int64) if values.dtype.kind == "f" else values
