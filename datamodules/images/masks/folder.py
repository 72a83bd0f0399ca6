"""A folder of images and masks under any of the usual names, with a list of its classes."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path, PurePosixPath

from datamodules.class_lists.class_list import find_class_lists, read_class_list
from datamodules.images.masks.encoding import settle, two_classes
from datamodules.images.masks.layout import FolderOptions, MaskedImages, MaskLayout, MaskSource
from datamodules.images.masks.pairs import Pair, find_lists, pair, split_by_lists
from datamodules.images.masks.places import JPEG, MASK_SUFFIX, Folders, Place, glance
from datamodules.images.reading import read_image
from datamodules.images.sets import ImageFiles
from datamodules.known_classes import CAMVID
from datamodules.label_table import VOID, LabelTable
from datamodules.layouts import register
from datamodules.left_out import LeftOut
from datamodules.listing import child, entries, subfolders
from datamodules.splits import NAME_THEM, plain_split, split_of
from heads._support.errors import InputError, some

CAMVID_MASK = re.compile(r"annot/(0001TP|0006R0|0016E5|Seq05VD)_f?\d+\.png$")
AS_CAMVID = "as SegNet's CamVid"


@register("folder")
class MaskFolder(MaskLayout):
    """Pairs of an image and a mask, split as the folders or lists say."""

    title, command = "a segmentation folder", "`make segment`"
    marks, unpacked = ("images/", "masks/"), "train"

    @classmethod
    def find(cls, root: Path) -> Path | None:
        """``root`` if it has images/ and masks/, or images that pair with masks under other usual names."""
        if found := super().find(root):
            return found
        with suppress(InputError):
            places = Folders(root, FolderOptions()).places()
            place = places.get("train") or places.get("") or Place(root, root)
            if place.masks == place.images:
                names = glance(place.images, deep=False)
                promising = any(MASK_SUFFIX.search(Path(name).stem) for name in names)
            else:
                names = glance(place.masks) if place.masks else []
                promising = any(not name.lower().endswith(JPEG) for name in names)
            if promising:
                pairs, spare = pair(place, FolderOptions(), LeftOut())
                masks = [found.mask for found in pairs if found.mask]
                # Classes too may be called photo and label, but a mask has few colours.
                if len(masks) > len(spare) and read_image(masks[0]).getcolors(64):
                    return root
        return None

    def open(self) -> MaskSource:
        folders = Folders(self._top(), self.options)
        places = self._places(folders)
        splits, sources = self._splits(folders.root, places)
        if "val" not in splits and any(found.mask for found in splits.get("test", ())):
            splits["val"], sources["val"] = splits["test"], sources["test"]
        pairs = [found for split in splits.values() for found in split]
        table, classes = self._table(folders, places, [found.mask for found in pairs if found.mask])
        sets = {}
        for split, chosen in splits.items():
            images = ImageFiles(self.root, [self._name(found.image) for found in chosen])
            masks = [self._name(found.mask) for found in chosen if found.mask]
            sets[split] = MaskedImages(images, ImageFiles(self.root, masks) if masks else None)
        predicted = {self._name(found.image): f"{found.name.rpartition('.')[0]}.png" for found in pairs}
        own, drawn = (f"{self._name(path or self.root)}/" for path in places.get("train") or places[""])
        read_as = f"images in {own} with masks {'beside them' if drawn == own else f'in {drawn}'}, {classes}"
        tree = "camvid" if classes == AS_CAMVID else None
        return MaskSource(table, sets, predicted.__getitem__, tree, read_as, sources.get("val", ""), own)

    def _top(self) -> Path:
        """The dataset's folder. An archive often unpacks to one that holds everything, such as VOCdevkit/."""
        top = self.root
        named = [Path(option).parts[:1] for option in (self.options.images, self.options.masks) if option]
        while len(held := subfolders(top)) == 1 and not glance(top, deep=False):
            if held[0].is_symlink() or (held[0].name,) in named or plain_split(held[0].name):
                break
            top = held[0]
        return top

    def _places(self, folders: Folders) -> dict[str, Place]:
        top = folders.root
        places = folders.places() or {"": Place(top, top)}
        if "train" not in places and "" not in places:
            raise MaskLayout.mismatch(
                self.root, f"{top} has a {some(places)} split but no train/.\n{NAME_THEM}"
            )
        if "train" in places and "" in places:
            raise InputError(
                f"The images could be in {places[''].images} or in {places['train'].images}.\n"
                "Name their folder with --data.images."
            )
        if self.options.split_lists and "train" in places:
            raise InputError(f"data.split_lists is given, but the folders in {top} are splits. Leave it out.")
        return {split: place for split, place in places.items() if split != "test" or glance(place.images)}

    def _splits(self, top: Path, places: dict[str, Place]) -> tuple[dict[str, list[Pair]], dict[str, str]]:
        """The pairs of each split, and a phrase on where they come from."""
        tested = [folder for folder in places.get("test", ()) if folder]
        found = {split: pair(place, self.options, self.left_out, tested) for split, place in places.items()}
        splits = {split or "train": pairs for split, (pairs, _) in found.items()}
        spare = _spare_masks(splits, [mask for _, masks in found.values() for mask in masks])
        main = places.get("train") or places[""]
        if main.masks == main.images and not any(each.mask for each in splits["train"]):
            raise self._no_masks(main.images, spare)
        sources = {split: f"the folder {self._name(place.images)}/" for split, place in places.items()}
        if "" not in places:
            self._note_others(top, places)
        elif (lists := find_lists(top, self.options)) and splits["train"]:
            splits |= split_by_lists(splits["train"], lists, self.left_out)
            sources |= {split: f"the list {self._name(path)}" for split, path in lists.items()}
        for split, name in (self.options.split_names or {}).items():
            if name is not None and split not in sources:
                raise InputError(f"data.split_names names {name}, but {top} has no such folder or list.")

        unlabelled = {split for split, pairs in splits.items() if not any(each.mask for each in pairs)}
        if unlabelled == {"val", "test"} and not spare:  # A competition keeps the labels of both to itself.
            names = [each.name for each in splits.pop("val")]
            self.left_out.add("The validation images have no masks, and are left out", names)
        for split, pairs in splits.items():
            # A test split needs no masks, but those that it has must fit.
            if split != "test" or split not in unlabelled or (spare and "test" in found and found["test"][1]):
                _check_pairs(pairs, spare, places.get(split, main))
        self.left_out.add("Masks that match no image are left out", (path.relative_to(top) for path in spare))
        return splits, sources

    def _note_others(self, top: Path, places: dict[str, Place]) -> None:
        """Report what lies beside the splits in a folder such as images/."""
        folder, used = places["train"].images.parent, {path for place in places.values() for path in place}
        if folder != top and not split_of(folder.name):
            others = [entry.name for entry in entries(folder) if folder / entry.name not in used]
            self.left_out.add(f"What lies beside the splits' folders in {folder} is left out", others)

    def _table(self, folders: Folders, places: dict[str, Place], masks: list[Path]) -> tuple[LabelTable, str]:
        """The classes, and a phrase on where they come from."""
        top, options = folders.root, self.options
        if options.class_list:
            given = Path(options.class_list).expanduser()
            files = [next((path for path in (top / given, self.root / given) if path.exists()), given)]
        else:
            inner = [place.masks for place in places.values() if place.masks]
            files = find_class_lists(top, self.root, *folders.splits.values(), *inner)
        if not files and masks and all(CAMVID_MASK.search(mask.as_posix()) for mask in masks):
            advice = (
                "SegNet's CamVid has the values 0 to 10, and 11 for void. For others, write a classes.txt."
            )
            return LabelTable(CAMVID, range(len(CAMVID)), [len(CAMVID), VOID], advice), AS_CAMVID
        if not files:
            if table := two_classes(masks, ("background", "foreground")):
                return table, "in black (background) and white (foreground)"
            raise InputError(
                f"{top} has no classes.txt.\nWrite one class name per line, for the values 0, 1, 2 and so "
                "on, or `name,red,green,blue` for colour masks. Or name such a file with --data.class_list."
            )
        table, *others = (read_class_list(path, options.class_columns, options.void or ()) for path in files)
        for path, other in zip(files[1:], others, strict=True):
            if (other.classes, other.values) != (table.classes, table.values) or (
                table.colours and other.colours and table.colours != other.colours
            ):
                raise InputError(
                    f"{files[0]} and {path} list different classes.\nChoose one with --data.class_list."
                )
            table = table if table.colours else other
        table = settle(table, masks, options.mask_encoding)
        if len(table.values) == 2 and not table.colours:
            (first, second), names = table.values, table.classes
            return table, f"where {first} is {names[0]} and {second} is {names[1]}"
        return table, f"by the {table.encoding or 'values'} in {files[0].name}"

    def _no_masks(self, folder: Path, spare: list[Path]) -> InputError:
        outlines = [Path(name).with_suffix(".json").name for name in glance(folder, deep=False)]
        if spare:
            cause = f"No image in {folder} has the name of a mask there, such as {spare[0].name}."
        elif child(folder, "_annotations.coco.json", *outlines):
            cause = f"{folder} has polygons in JSON, which are not read. Export them as PNG masks."
        else:
            cause = f"{self.root} is not a segmentation folder: expected images/, masks/ and classes.txt."
        return MaskLayout.mismatch(
            self.root,
            f"{cause}\nName other folders with --data.images and --data.masks, or the ending of masks that "
            "lie beside their images with --data.mask_suffix.",
            "For folders of images by class, use `make classify`.",
        )

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


def _spare_masks(splits: dict[str, list[Pair]], unpaired: list[Path]) -> list[Path]:
    """The masks that no split uses. Splits may share a folder of masks, but not a mask."""
    uses = Counter(each.mask for pairs in splits.values() for each in pairs if each.mask)
    if shared := [mask for mask, count in uses.items() if count > 1]:
        raise InputError(
            f"Masks fit images in more than one split: {some(shared)}.\n"
            "Sort the masks into one folder per split, as the images are."
        )
    return sorted(set(unpaired) - uses.keys())


def _check_pairs(pairs: list[Pair], spare: list[Path], place: Place) -> None:
    if not pairs:
        raise InputError(f"Found no images in {place.images}. Expected files such as .jpg or .png.")
    if missing := [found for found in pairs if found.mask is None]:
        example = PurePosixPath(missing[0].name).with_suffix(".png")
        raise InputError(
            f"Images have no mask: {some(found.image for found in missing)}.\n"
            f"Expected a mask of the same name, such as {example}, in {place.masks or 'a folder of masks'}."
            + (f"\nMasks that match no image: {some(path.name for path in spare)}." if spare else "")
            + "\nName another folder with --data.masks, or the files' endings with --data.image_suffix and "
            "--data.mask_suffix."
        )
