"""A folder of images and masks under any of the usual names, with a list of its classes."""

import logging
from collections import Counter
from contextlib import suppress
from pathlib import Path, PurePosixPath

from datamodules.class_lists.class_list import find_class_lists, read_class_list
from datamodules.holdout import divide, find_groups
from datamodules.images.mask_encoding import settle, two_classes
from datamodules.images.mask_pairs import Pair, find_lists, have_same_names, pair, split_by_lists
from datamodules.images.mask_places import JPEG, MASK_SUFFIX, Folders, Place, glance, plain_places
from datamodules.images.masks import FolderOptions, LabelTable, MaskedImages, MaskLayout, MaskSource
from datamodules.images.reading import read_image
from datamodules.images.sets import ImageFiles
from datamodules.layouts import register
from datamodules.listing import child, entries, subfolders
from datamodules.splits import NAME_THEM, split_folders, split_of
from heads._support.errors import InputError, left_out, some

log = logging.getLogger("horolab")


@register("folder")
class MaskFolder(MaskLayout):
    """Pairs of an image and a mask, split as the folders or lists say, or by a seeded draw."""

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
                pairs, spare = pair(place, FolderOptions(), ())
                masks = [found.mask for found in pairs if found.mask]
                # Classes too may be called photo and label, but a mask has few colours.
                if len(masks) > len(spare) and read_image(masks[0]).getcolors(64):
                    return root
        return None

    def open(self) -> MaskSource:
        plain = self._plain_places()
        top, places = (self.root, plain) if plain else self._usual_places()
        places = {split: place for split, place in places.items() if split != "test" or glance(place.images)}
        splits, validation = self._splits(top, places, self._lists(top, places, bool(plain)))
        pairs = [found for split in splits.values() for found in split]
        table, classes = self._table(top, places, [found.mask for found in pairs if found.mask])

        def files(paths: list[Path]) -> ImageFiles:
            return ImageFiles(self.root, [path.relative_to(self.root).as_posix() for path in paths])

        sets = {}
        for split, chosen in splits.items():
            masks = [found.mask for found in chosen if found.mask]
            sets[split] = MaskedImages(
                files([found.image for found in chosen]), files(masks) if masks else None
            )
        predicted = {
            found.image.relative_to(self.root).as_posix(): str(PurePosixPath(found.name).with_suffix(".png"))
            for found in pairs
        }
        images, masks_folder = places.get("train") or places[""]
        beside = "beside them" if masks_folder == images else f"in {self._shown(masks_folder)}"
        read_as = f"images in {self._shown(images)} with masks {beside}, {classes}"
        return MaskSource(table, sets, predicted.__getitem__, read_as=read_as, validation=validation)

    def _plain_places(self) -> dict[str, Place]:
        """Each split's folders, if ``root`` is images/, masks/ and classes.txt and no option names others.

        Version 0.1.0 read this layout and took no other name or list for a split. A run from then must
        find the same split today, or it would be validated on images that it was trained on.
        """
        options, places = self.options, plain_places(self.root)
        main = places.get("train") or places.get("")
        if options.images or options.masks or options.split_names or not child(self.root, "classes.txt"):
            return {}
        if main is None or not have_same_names(main, _test_folders(places)):
            return {}
        with suppress(InputError):
            _note_unused_splits(Folders(self.root, options).places(), places)
        return places

    def _usual_places(self) -> tuple[Path, dict[str, Place]]:
        """The folder that holds the dataset, and each split's folders."""
        top = self.root
        named = [Path(option).parts[:1] for option in (self.options.images, self.options.masks) if option]
        # An archive often unpacks to one folder that holds everything, as VOCdevkit/VOC2012/ does.
        while len(held := subfolders(top)) == 1:
            if (
                held[0].is_symlink()
                or (held[0].name,) in named
                or split_folders(top)
                or glance(top, deep=False)
            ):
                break
            top = held[0]
        places = Folders(top, self.options).places() or {"": Place(top, top)}
        if "train" not in places and "" not in places:
            raise MaskLayout.mismatch(
                self.root, f"{top} has a {some(places)} split but no train/.\n{NAME_THEM}"
            )
        if "train" in places and "" in places:
            raise InputError(
                f"The images could be in {places[''].images} or in {places['train'].images}.\n"
                "Name their folder with --data.images."
            )
        return top, places

    def _lists(self, top: Path, places: dict[str, Place], plain: bool) -> dict[str, Path]:
        """The lists that split the images, unless the folders do."""
        asked = self.options.split_lists
        if asked and "" not in places:
            raise InputError(
                f"data.split_lists is {asked}, but the folders in {top} are splits. Leave it out."
            )
        lists = find_lists(top, self.options) if "" in places else {}
        if lists and plain and not asked:
            log.warning(
                f"{lists['train']} and any lists beside it are not used. To split the images by them, give "
                f"--data.split_lists {lists['train'].parent.relative_to(top).as_posix()}"
            )
            return {}
        return lists

    def _splits(
        self, top: Path, places: dict[str, Place], lists: dict[str, Path]
    ) -> tuple[dict[str, list[Pair]], str | None]:
        """The pairs of each split, and where those of ``val`` come from unless they are drawn."""
        found = {split: pair(place, self.options, _test_folders(places)) for split, place in places.items()}
        splits = {split or "train": pairs for split, (pairs, _) in found.items()}
        spare = _spare_masks(splits, [mask for _, masks in found.values() for mask in masks])
        main = places.get("train") or places[""]
        if main.masks == main.images and not any(each.mask for each in splits["train"]):
            raise self._no_masks(main.images, spare)
        sources = {split: f"the folder {self._shown(place.images)}" for split, place in places.items()}
        if "" not in places:
            _note_others(top, places)
        elif splits["train"] and lists:
            splits |= split_by_lists(splits["train"], lists)
            sources |= {split: f"the list {path.relative_to(self.root)}" for split, path in lists.items()}

        for split in (self.options.split_names or {}).keys() - sources.keys():
            raise InputError(f"data.split_names names a {split} split, but {top} has no such folder or list.")

        unlabelled = {split for split, pairs in splits.items() if not any(each.mask for each in pairs)}
        if unlabelled == {"val", "test"} and not spare:  # A competition keeps the labels of both to itself.
            left_out(
                "The validation images have no masks, and are left out", (p.name for p in splits.pop("val"))
            )
        for split, pairs in splits.items():
            # A test split needs no masks, but those that it has must fit.
            if split != "test" or split not in unlabelled or (spare and "test" in found and found["test"][1]):
                _check_pairs(pairs, spare, places.get(split, main))
        left_out("Masks that match no image are left out", (path.relative_to(top) for path in spare))
        if "val" in splits:
            return splits, sources["val"]
        if "test" in splits and "test" not in unlabelled:
            return splits | {"val": splits["test"]}, sources["test"]
        return splits | self._draw(splits["train"], main.images), None

    def _draw(self, pairs: list[Pair], folder: Path) -> dict[str, list[Pair]]:
        if len(pairs) < 2:
            raise InputError(f"{folder} has one image, which leaves none to validate on. Add more images.")
        names = [found.name for found in pairs]
        rows = divide(
            names, self.val_fraction, groups=find_groups(names, self.group_by), seed=self.split_seed
        )
        return {split: [pairs[row] for row in chosen] for split, chosen in rows.items()}

    def _table(self, top: Path, places: dict[str, Place], masks: list[Path]) -> tuple[LabelTable, str]:
        """The classes, and a phrase on where they come from."""
        options = self.options
        if options.class_list:
            given = Path(options.class_list).expanduser()
            files = [next((path for path in (top / given, self.root / given) if path.exists()), given)]
        else:
            inner = [place.masks for place in places.values() if place.masks]
            files = find_class_lists(top, self.root, *Folders(top, options).splits.values(), *inner)
        if not files:
            if table := two_classes(masks):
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

    def _shown(self, folder: Path | None) -> str:
        return f"{(folder or self.root).relative_to(self.root).as_posix()}/"


def _spare_masks(splits: dict[str, list[Pair]], unpaired: list[Path]) -> list[Path]:
    """The masks that no split uses. Splits may share a folder of masks, but not a mask."""
    uses = Counter(each.mask for pairs in splits.values() for each in pairs if each.mask)
    if shared := [mask for mask, count in uses.items() if count > 1]:
        raise InputError(
            f"Masks fit images in more than one split: {some(shared)}.\n"
            "Sort the masks into one folder per split, as the images are."
        )
    return sorted(set(unpaired) - uses.keys())


def _note_unused_splits(usual: dict[str, Place], plain: dict[str, Place]) -> None:
    """Point to the option that makes splits of folders such as images/train2017/."""
    if usual.keys() - plain.keys() - {"", "train"}:
        folders = {split: place.images.parts[::-1] for split, place in usual.items() if split}
        names = ", ".join(
            f"{split}: {next(filter(split_of, parts), parts[0])}" for split, parts in folders.items()
        )
        log.warning(
            "Beside images/, masks/ and classes.txt, only train/, val/ and test/ are taken for splits. "
            f"To split the images by the folders that you have, give --data.split_names '{{{names}}}'"
        )


def _test_folders(places: dict[str, Place]) -> list[Path]:
    return [folder for folder in places.get("test", ()) if folder]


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


def _note_others(top: Path, places: dict[str, Place]) -> None:
    """Report what lies beside the splits in a folder such as images/."""
    folder, used = places["train"].images.parent, {path for place in places.values() for path in place}
    if folder != top and not split_of(folder.name):
        others = [entry.name for entry in entries(folder) if folder / entry.name not in used]
        left_out(f"{folder} has folders for the splits, so what lies beside them is left out", others)
