"""Finding images and folders among whatever else operating systems and editors leave about."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from datamodules.left_out import LeftOut
from heads._support.errors import InputError

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
UNREADABLE_SUFFIXES = (
    ".arw", ".cr2", ".cr3", ".dcm", ".dng", ".exr", ".jp2", ".jxl", ".nef", ".orf", ".pef", ".raf", ".rw2",
)  # fmt: skip
"""These are listed like any image, so that whatever needs one says that it cannot be read."""
IMAGE_SUFFIXES = (
    ".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
    *HEIC_SUFFIXES, *UNREADABLE_SUFFIXES,
)  # fmt: skip
OUTPUT_MARK = ".horolab-output"
"""An empty file in a folder of horolab's pictures, which has nothing else to be known by."""
OWN_OUTPUT = (
    (OUTPUT_MARK,),
    ("config.yaml", "checkpoints"),
    ("config.yaml", "environment.json"),
    ("config.yaml", "metrics.json"),
    ("legend.csv", "legend.png"),
    ("report.md", "report.tex"),
)
"""The names that together mark a folder as a run, predictions or a report, whatever it is called."""
_FORMAT = re.compile(r"(?<![^/])(?:raw|jpe?g)/|\.\w+$")
_FIGURE = re.compile(
    r".*/(?:disk|regions|distances|confusion|predictions|views|nearest|history|norms|tree)"
    r"\.(?:png|pdf|svg)"
)


def list_images(folder: str | Path) -> list[Path]:
    """The image files in and below ``folder``, sorted, without hidden files and folders."""
    return [Path(folder, name) for name in image_names(Path(folder))]


def image_names(folder: Path, left_out: LeftOut | None = None) -> list[str]:
    """``list_images`` as relative POSIX paths, which cost far less than a million ``Path`` objects."""
    left_out = LeftOut() if left_out is None else left_out
    return only_images(file_names(folder, left_out))


def file_names(folder: Path, left_out: LeftOut) -> list[str]:
    """Every file in and below ``folder``, as sorted relative POSIX paths, without horolab's own output."""
    output: list[str] = []
    names = sorted(_walk(folder, "", frozenset(), output))
    left_out.add("horolab's own output is not data", sorted(output))
    # Copied in this order, a million names lie side by side in memory, and each later pass is twice as fast.
    return "\0".join(names).split("\0") if names else []


def only_images(names: list[str]) -> list[str]:
    """Those of a folder's files that are images. A raw or HEIC file beside its JPEG is the same photo."""
    images = [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]
    for suffixes in (UNREADABLE_SUFFIXES, HEIC_SUFFIXES):
        if originals := {name for name in images if name.lower().endswith(suffixes)}:
            copied = {_FORMAT.sub("", name.lower()) for name in images if name not in originals}
            images = [n for n in images if n not in originals or _FORMAT.sub("", n.lower()) not in copied]
    return images


def entries(folder: Path) -> list[os.DirEntry]:
    """What ``folder`` holds, by name, without what is hidden."""
    return sorted(_visible(folder), key=lambda entry: entry.name)


def subfolders(folder: Path) -> list[Path]:
    """The folders among ``entries``, which is much quicker beside a million files."""
    return sorted(folder / entry.name for entry in _visible(folder) if is_folder(entry))


def is_folder(entry: os.DirEntry) -> bool:
    """``entry.is_dir()`` raises an error for a link that leads back to itself."""
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def child(folder: Path, *names: str) -> Path | None:
    """The entry of ``folder`` with the first of ``names`` that exists, in any letter case."""
    present = {entry.name.lower(): entry.name for entry in entries(folder)} if folder.is_dir() else {}
    return next((folder / present[name.lower()] for name in names if name.lower() in present), None)


def _visible(folder: Path) -> Iterator[os.DirEntry]:
    try:
        with os.scandir(folder) as found:
            yield from (e for e in found if e.name[0] != "." and e.name not in ("__MACOSX", "@eaDir"))
    except OSError as error:
        raise InputError(f"Cannot list the folder {folder}: {error.strerror}.") from error


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path], output: list[str]) -> list[str]:
    real = folder.resolve()
    if real in ancestors:  # A link back up the tree.
        return []
    if prefix and any(all(os.path.lexists(f"{folder}/{name}") for name in marks) for marks in OWN_OUTPUT):
        output.append(prefix)
        return []
    names = []
    for entry in _visible(folder):
        if is_folder(entry):
            names += _walk(folder / entry.name, f"{prefix}{entry.name}/", ancestors | {real}, output)
        else:
            names.append(prefix + entry.name)
    if (
        prefix.endswith("figures/") and names and all(map(_FIGURE.fullmatch, names))
    ):  # What `horolab draw` writes by default.
        output.append(prefix)
        return []
    return names
