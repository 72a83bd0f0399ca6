"""A user's own scans: PCD or PLY files with a label field, and ``classes.txt``."""

import os
from collections import Counter
from itertools import takewhile
from pathlib import Path

from datamodules.layouts import register
from datamodules.left_out import LeftOut
from datamodules.lidar import clouds
from datamodules.lidar.labels import label_files
from datamodules.lidar.scans import Scan, ScanLayout
from datamodules.listing import file_names
from datamodules.splits import NAME_THEM, SPELLINGS, match_splits
from heads._support.errors import InputError, left_out

OTHER_SUFFIXES = (".bin", ".e57", ".las", ".laz", ".npy", ".pcap", ".pts", ".ptx", ".xyz")


@register("folder")
class ScanFolder(ScanLayout):
    """The scans in and below ``train/``, ``val/`` and ``test/``, or in and below the folder itself."""

    title, command = "a folder of scans", "`make nuscenes DATASET=folder`"

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        names = scan_names(root, clouds.SUFFIXES)
        # An archive often unpacks to one folder that holds everything.
        shared = Path(os.path.commonpath([Path(name).parent for name in names] or [Path()])).parts
        above = takewhile(lambda part: not any(part.lower() in words for words in SPELLINGS.values()), shared)
        top = "".join(f"{part}/" for part in above)
        self._top = root / top
        held = {name[len(top) :].partition("/")[0] for name in names if "/" in name[len(top) :]}
        try:
            found = match_splits(self._top, dict.fromkeys(sorted(held), ()), {})
        except InputError as error:
            raise InputError(str(error).replace(NAME_THEM, "Put the scans in train/ and val/.")) from None
        folders = {split: f"{top}{name}/" for split, name in found.items()}
        self._files = {
            split: [name for name in names if name.startswith(folder)] for split, folder in folders.items()
        }
        others = [name for name in names if not name.startswith(tuple(folders.values()))]
        if "train" in folders:
            left_out(f"Scans in {root} outside the splits' folders are left out", others)
        else:
            self._files["train"] = others
        if not self._files["train"]:
            raise ScanLayout.mismatch(root, f"Found no .pcd or .ply scans to train on in {root}.")
        self._folders = folders
        self.validation_source = f"the folder {folders.get('val')}"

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
        labelled = split != "test" or any(self._has_labels(path) for path in paths[:1])
        return [Scan(name, path, path if labelled else None) for name, path in zip(names, paths, strict=True)]

    def _has_labels(self, path: Path) -> bool:
        return clouds.Cloud.read(path).has("label", self.format.label_field)


def scan_names(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """The scans in and below ``folder``, as sorted relative paths. Those in other formats are reported."""
    names = file_names(folder, LeftOut())
    others = (name for name in names if name.lower().endswith(tuple(set(OTHER_SUFFIXES) - set(suffixes))))
    left_out(
        f"Files in {folder} that are not in one of the formats {', '.join(suffixes)} are left out", others
    )
    return [name for name in names if name.lower().endswith(suffixes)]
