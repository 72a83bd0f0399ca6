"""A user's own scans: PCD, PLY or LAS files with a label field, and ``classes.txt``."""

import os
from collections import Counter
from itertools import takewhile
from pathlib import Path

from datamodules.layouts import register
from datamodules.left_out import LeftOut
from datamodules.lidar import clouds
from datamodules.lidar.labels import label_files
from datamodules.lidar.scans import Scan, ScanLayout, ScanOptions
from datamodules.listing import file_names
from datamodules.splits import is_denied, match_splits, plain_split
from heads._support.errors import InputError

OTHER_SUFFIXES = (".bin", ".e57", ".npy", ".pcap", ".pts", ".ptx", ".xyz")


@register("folder")
class ScanFolder(ScanLayout):
    """The scans in and below ``train/``, ``val/`` and ``test/``, or in and below the folder itself."""

    title, command = "a folder of scans", "`make nuscenes DATASET=folder`"

    def prepare(self, options: ScanOptions, left_out: LeftOut) -> None:
        names, own = scan_names(self.root, clouds.SUFFIXES, left_out), options.split_names or {}
        # An archive often unpacks to one folder that holds everything.
        shared = Path(os.path.commonpath([Path(name).parent for name in names] or [Path()])).parts
        top = "".join(f"{part}/" for part in takewhile(lambda part: not plain_split(part), shared))
        self._top = self.root / top
        held = sorted({name[len(top) :].partition("/")[0] for name in names if "/" in name[len(top) :]})
        found = match_splits(self._top, dict.fromkeys(held, ()), own)
        self._folders = {split: f"{top}{name}/" for split, name in found.items()}
        self._files = {split: [n for n in names if n.startswith(at)] for split, at in self._folders.items()}
        taken = (*self._folders.values(), *(f"{top}{name}/" for name in held if is_denied(name, own)))
        if not self._files.setdefault("train", [name for name in names if not name.startswith(taken)]):
            raise ScanLayout.mismatch(
                self.root, f"Found no .pcd, .ply or .las scans to train on in {self.root}."
            )
        others = sorted(set(names).difference(*self._files.values()))
        left_out.add(f"Scans in {self.root} outside the splits' folders are left out", others)
        self.validation_source = f"the folder {self._folders.get('val')}"
        super().prepare(options, left_out)

    def class_files(self) -> list[Path]:
        return super().class_files() or label_files(self._top)

    def scans(self, split: str) -> list[Scan]:
        files = self._files.get(split, [])
        names = [file.removeprefix(self._folders.get(split, "")).rpartition(".")[0] for file in files]
        if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
            raise InputError(
                f"{self.root / files[names.index(repeated[0])]} has a namesake with another extension.\n"
                "Keep one of the two, so that no scan counts twice."
            )
        paths = [self.root / file for file in files]
        firsts = map(clouds.Cloud.read, paths[:1])
        labelled = split != "test" or any(first.has("label", self.format.label_field) for first in firsts)
        return [Scan(name, path, path if labelled else None) for name, path in zip(names, paths, strict=True)]


def scan_names(folder: Path, suffixes: tuple[str, ...], left_out: LeftOut | None = None) -> list[str]:
    """The scans in and below ``folder``, as sorted relative paths. Those in other formats are reported."""
    left_out = LeftOut() if left_out is None else left_out
    names, unread = file_names(folder, left_out), tuple(set(OTHER_SUFFIXES) - set(suffixes))
    reason = f"Files in {folder} that are not in one of the formats {', '.join(suffixes)} are left out"
    left_out.add(reason, (name for name in names if name.lower().endswith(unread)))
    scans = [name for name in names if name.lower().endswith(suffixes)]
    # A LAS file beside its conversion is the same scan.
    converted = {name[:-4] for name in scans if not name.lower().endswith(clouds.LAS_SUFFIXES)}
    return [n for n in scans if not (n.lower().endswith(clouds.LAS_SUFFIXES) and n[:-4] in converted)]
