import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

from datamodules.holdout import hold_out
from datamodules.images.masks.folder import MaskFolder
from datamodules.layouts import recognise
from datamodules.segmentation import SegmentationData
from heads import IGNORE_INDEX
from heads._support.errors import InputError
from tests.layouts import class_folders, picture, save

NAMES = ["sky", "road", "car"]
PAINT = np.array([(70, 130, 180), (0, 0, 0), (255, 255, 255)], np.uint8)
SPLITS = ["train"] * 4 + ["val"] * 2
LABELS = np.random.default_rng(0).integers(0, 3, (6, 4, 6), np.uint8)


def write(
    root, image="images/{s}/{n}.png", mask="masks/{s}/{n}.png", store=save, classes="sky\nroad\ncar", **more
):
    """Image n is grey 20 n. ``train`` and ``val`` rename the splits, and ``labels`` replaces the masks."""
    for n, split in enumerate(SPLITS):
        fields = {"s": more.get(split, split), "n": f"n{n}"}
        save(root / image.format(**fields), np.full((4, 6, 3), 20 * n, np.uint8))
        (root / mask.format(**fields)).parent.mkdir(parents=True, exist_ok=True)
        store(root / mask.format(**fields), more.get("labels", LABELS)[n])
    if classes:
        (root / more.get("listed", "classes.txt")).write_text(classes)
    return root


def lists(folder, form="n{}", val="val.txt"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "train.txt").write_text("\n".join(form.format(n, n) for n in range(4)))
    (folder / val).write_text("\r\n".join(form.format(n, n) for n in (4, 5)))


def load(root, **options):
    return SegmentationData("folder", (4, 6), (1, 1), 0, root=root, **options)


def reading(data):
    """Each image's number, with its split and its labels."""
    samples = [(split, sample) for split in ("train", "val") for sample in data.unaugmented(split)]
    return {
        round(s["image"].float().mean().item() / 20): (split, s["target"].tolist()) for split, s in samples
    }


def expected(labels=LABELS):
    return dict(enumerate(zip(SPLITS, labels.tolist(), strict=True)))


def painted(path, labels):
    save(path, PAINT[labels])


def indexed(path, labels, palette=PAINT):
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette(palette.tobytes())
    save(path, image)


def reordered(path, labels, palette=PAINT):
    order = np.roll(np.arange(len(palette)), int(path.stem[1]))
    indexed(path, order.argsort()[labels], palette[order])


@pytest.mark.parametrize(
    ("image", "mask", "more"),
    [
        ("img_dir/{s}/{n}.jpg", "ann_dir/{s}/{n}.png", {}),
        ("images/{s}/{n}.jpg", "annotations/{s}/{n}.png", {"train": "training", "val": "validation"}),
        ("images/{s}2017/{n}.jpg", "annotations/{s}2017/{n}.png", {}),
        ("images/{s}17/{n}.png", "masks/{s}17/{n}.png", {}),
        ("images/{s}/{n}.png", "masks/{s}/{n}.png", {"val": "dev"}),
        ("{s}_data/imgs/{n}.jpg", "{s}_data/labels/{n}.png", {}),
        ("seg_{s}/rgb/{n}.jpg", "seg_{s}/SegmentationMasks/{n}.png", {}),
        ("{s}/{s}-org-img/{n}.jpg", "{s}/{s}-label-img/{n}_lab.png", {}),
        ("{s}/{n}.png", "{s}annot/{n}.png", {}),
        ("{s}/{n}.png", "{s}_labels/{n}_L.png", {}),
        ("{s}/{s}/{n}_01.jpg", "{s}_masks/{s}_masks/{n}_01_mask.tif", {}),
        ("{s}/{n}.jpg", "{s}/{n}_mask.png", {"val": "valid"}),
        ("{s}/{n}_sat.jpg", "{s}/{n}_mask.png", {}),
        ("{s}/Img/a/{n}.jpg", "{s}/GT/a/{n}-gt.bmp", {}),
        ("images/{s}/frame_{n}.png", "labels/{s}/label_{n}.png", {}),
        (
            "X18_Task1-2_{s}_Input/{n}.jpg",
            "X18_Task1_{s}_GroundTruth/{n}_segmentation.png",
            {"train": "Training"},
        ),
    ],
)
def test_usual_layouts_are_recognised_and_read_with_no_option(tmp_path, image, mask, more):
    data = load(write(tmp_path, image, mask, **more))
    assert reading(data) == expected() and data.classes == NAMES
    assert recognise(tmp_path) is MaskFolder and not data.validation_is_random


@pytest.mark.parametrize("form", ["n{}", "n{}.jpg", "/data/JPEGImages/n{}.jpg /data/x/n{}.png", "n{},7"])
def test_pascal_voc_is_split_by_its_lists(tmp_path, form):
    top = write(tmp_path / "VOCdevkit/VOC2012", "JPEGImages/{n}.jpg", "SegmentationClass/{n}.png")
    shutil.copytree(top / "SegmentationClass", top / "SegmentationObject")
    (top / "Annotations").mkdir()
    save(top / "JPEGImages/boxes only.jpg", PAINT[LABELS[0]])
    lists(top / "ImageSets/Segmentation", form)
    data = load(tmp_path)
    assert reading(data) == expected() and recognise(top) is MaskFolder
    assert "val.txt" in data.validation_source and "boxes only.jpg" in data.summary()[-1]


@pytest.mark.parametrize(("val", "cause"), [("n3\nn4", "both name n3"), ("n4\nn9", "not there: n9")])
def test_a_wrong_list_is_refused(tmp_path, val, cause):
    lists(write(tmp_path, "images/{n}.png", "masks/{n}.png"))
    (tmp_path / "val.txt").write_text(val)
    with pytest.raises(InputError, match=cause):
        load(tmp_path, split_lists=".")


def test_lists_may_end_in_list_and_cannot_split_what_folders_have_split(tmp_path):
    lists(write(tmp_path / "a", "img/{n}.jpg", "gt/{n}.png"), "img/n{}.jpg gt/n{}.png", "val_list.txt")
    assert reading(load(tmp_path / "a")) == expected()
    with pytest.raises(InputError, match=r"data\.split_lists.*are splits"):
        load(write(tmp_path / "b"), split_lists=".")


@pytest.mark.parametrize("val", ["val.txt", "dev.txt", "Validation_list.txt"])
def test_lists_split_the_plain_layout_too(tmp_path, val):
    lists(write(tmp_path, "images/{n}.png", "masks/{n}.png"), val=val)
    assert reading(load(tmp_path)) == expected()


def test_lists_that_are_asked_for_go_before_longer_names_of_folders(tmp_path):
    lists(write(tmp_path, "images/{s}17/{n}.png", "masks/{s}17/{n}.png") / "fold")
    (tmp_path / "fold/train.txt").write_text("train17/n0\nval17/n4")
    (tmp_path / "fold/val.txt").write_text("train17/n1")
    assert load(tmp_path, split_lists="fold").split_sizes() == {"train": 2, "val": 1}


@pytest.mark.parametrize(
    ("below", "drawn_from", "denied"), [("", "", "train"), ("{s}17/", "", "train"), ("{s}/", "train/", "val")]
)
def test_null_says_that_no_folder_or_list_is_that_split(tmp_path, below, drawn_from, denied):
    lists(write(tmp_path, f"images/{below}{{n}}.png", f"masks/{below}{{n}}.png", val="dev"))
    pool = tmp_path / "images" / drawn_from
    drawn = hold_out([path.relative_to(pool).as_posix() for path in pool.rglob("*.png")], 0.2, 0)
    data = load(tmp_path, split_names={denied: None})
    held = {item.file for item in data.inventory() if item.split == "val"}
    assert held == {f"images/{drawn_from}{name}" for name in drawn}
    assert list(data.left_out.values()) == [["dev"]] * (denied == "val")


def test_other_pictures_and_a_subfolder_called_train_lose_no_image(tmp_path):
    save(tmp_path / "a/images/logo.png", picture(0, (8, 8)))
    write(tmp_path / "a", "{s}/images/{n}.png", "{s}/masks/{n}.png")
    assert reading(load(tmp_path / "a")) == expected()
    root = write(tmp_path / "b")
    for role in ("images", "masks"):
        (root / role / "train/train").mkdir()
        shutil.move(root / role / "train/n0.png", root / role / "train/train")
    assert reading(load(root)) == expected()


def test_a_dataset_may_come_in_parts_that_repeat_the_files_names(tmp_path):
    assert reading(load(write(tmp_path, "{s}/{n}/images_png/1.jpg", "{s}/{n}/masks_png/1.png"))) == expected()


def test_a_field_of_view_is_not_taken_for_the_labels_beside_it(tmp_path):
    write(tmp_path, "{s}/images/{n}.png", "{s}/mask/{n}_mask.png", labels=LABELS % 2)
    write(tmp_path, "{s}/images/{n}.png", "{s}/1st_manual/{n}_manual1.png")
    with pytest.raises(InputError, match=r"data\.masks"):
        load(tmp_path)
    assert reading(load(tmp_path, masks="1st_manual")) == expected()


@pytest.mark.parametrize(
    ("image", "mask", "options"),
    [
        ("aerial/{s}/{n}.png", "truth/fine/{s}/{n}.png", {"images": "aerial", "masks": "truth/fine"}),
        ("{s}/left/{n}.png", "{s}/drawn/{n}.png", {"images": "left", "masks": "drawn"}),
        ("{s}_left/{n}.png", "{s}_drawn/{n}.png", {"images": "*_left", "masks": "*_drawn"}),
        ("{s}/{n}_a.png", "{s}/{n}_b.png", {"mask_suffix": "_b"}),
        ("{s}/{n}.tif", "{s}/{n}.png", {"mask_suffix": ".png"}),
    ],
)
def test_other_names_are_refused_with_the_option_that_reads_them(tmp_path, image, mask, options):
    with pytest.raises(InputError, match=f"data.{list(options)[-1]}"):
        load(write(tmp_path, image, mask))
    assert reading(load(tmp_path, **options)) == expected()


@pytest.mark.parametrize("ending", ["", ".drawn", "_L", "_1stHO", "-class map"])
def test_any_ending_that_pairs_off_all_files_marks_the_masks(tmp_path, ending):
    assert reading(load(write(tmp_path, "{s}/{n}.jpg", "{s}/{n}" + ending + ".png"))) == expected()


def test_one_folder_of_masks_serves_all_splits_but_no_mask_serves_two(tmp_path):
    assert reading(load(write(tmp_path, mask="masks/{n}.png"))) == expected()
    shutil.copy(tmp_path / "images/train/n0.png", tmp_path / "images/val")
    with pytest.raises(InputError, match=r"more than one split.*n0\.png"):
        load(tmp_path)


def test_polygons_are_refused_as_that(tmp_path):
    write(tmp_path, "{n}.jpg", "{n}.json", store=lambda path, _: path.write_text("{}"))
    with pytest.raises(InputError, match="polygons in JSON"):
        load(tmp_path)


def test_splits_may_have_other_names(tmp_path):
    names = {"train": "town", "val": "village"}
    assert reading(load(write(tmp_path, **names), split_names=names)) == expected()
    with pytest.raises(InputError, match=r"data\.split_names"):
        load(tmp_path, split_names={"train": "town", "val": "city"})


def test_two_kinds_of_mask_need_a_choice(tmp_path):
    write(tmp_path / "a", mask="labels/{s}/{n}.png")
    with pytest.raises(InputError, match=r"(?s)gt/train/, labels/train/.*data\.masks"):
        load(write(tmp_path / "a", mask="gt/{s}/{n}.png"))
    write(tmp_path / "b", mask="masks/{s}/{n}_ids.png")
    with pytest.raises(InputError, match=r"data\.mask_suffix"):
        load(write(tmp_path / "b", mask="masks/{s}/{n}_colour.png", store=painted))
    assert reading(load(tmp_path / "b", mask_suffix="_ids")) == expected()


def test_class_folders_are_not_taken_for_images_and_masks(tmp_path):
    for name in ("photo", "label"):
        save(tmp_path / "a" / name / "1.png", picture(0, (16, 16)))
    for name in ("mask", "no_mask"):
        save(tmp_path / "b/train" / name / "1.png", PAINT[LABELS[0]])
    assert not any(map(recognise, (tmp_path / "a", tmp_path / "b", class_folders(tmp_path / "c"))))


def test_each_split_may_bring_the_same_class_list(tmp_path):
    write(tmp_path, "{s}/{n}.jpg", "{s}/{n}_mask.png", classes=None)
    for split in ("train", "val"):
        (tmp_path / split / "_classes.csv").write_text("Pixel Value, Class\n0, sky\n1, road\n2, car")
    assert load(tmp_path).classes == NAMES
    (tmp_path / "val/_classes.csv").write_text("Pixel Value, Class\n0, sky\n2, road\n1, car")
    with pytest.raises(InputError, match=r"(?s)different classes.*data\.class_list"):
        load(tmp_path)
    assert load(tmp_path, class_list="val/_classes.csv").classes == ["sky", "car", "road"]


def test_a_competitions_unlabelled_splits_leave_a_draw_which_may_be_by_group(tmp_path):
    write(tmp_path, "train/{s}x/{n}_sat.jpg", "train/{s}x/{n}_mask.png")
    for split in ("valid", "test"):
        save(tmp_path / split / "9_sat.jpg", PAINT[LABELS[0]])
    data = load(tmp_path)
    assert data.validation_is_random and data.split_sizes() == {"train": 5, "val": 1, "test": 1}
    for options in ({"val_fraction": 0.3}, {"val_fraction": 0.3, "split_seed": 1}):
        data = load(tmp_path, group_by="folder", **options)
        assert reading(data) == expected() and not data.validation_is_random
    _, *items = data.inventory()
    assert [(item.split, item.group) for item in items] == [(split, f"{split}x") for split in SPLITS]
    assert len({item.digest for item in items}) == len({item.label for item in items}) == 6


TABLE = "name,r,g,b\ncar,255,255,255\nsky,70,130,180\nroad,0,0,0"


@pytest.mark.parametrize("store", [painted, indexed, reordered])
def test_colours_are_read_by_their_table_and_predicted_in_kind(tmp_path, store):
    data = load(write(tmp_path, store=store, classes=TABLE, listed="class_dict.csv"))
    assert data.classes == ["car", "sky", "road"] and reading(data) == expected((LABELS + 1) % 3)
    crop = data.split("train")[0]["target"].numpy()
    assert any(np.array_equal(crop, (labels + 1) % 3) for labels in (LABELS[0], LABELS[0, :, ::-1]))
    data.write_prediction(0, data.split("val")[0]["target"], tmp_path / "out")
    with Image.open(tmp_path / "out/n4.png") as mask:
        assert mask.mode == ("RGB" if store is painted else "P")
        assert np.array_equal(mask.convert("RGB"), PAINT[LABELS[4]])
    assert data.preprocessing["mask_colours"] == PAINT[[2, 0, 1]].tolist()


def test_a_changed_colour_table_is_checked_afresh(tmp_path):
    counts = load(write(tmp_path, store=painted, classes=TABLE)).label_counts()
    (tmp_path / "classes.txt").write_text("car,0,0,0\nsky,70,130,180\nroad,255,255,255")
    assert load(tmp_path).label_counts().tolist() == counts.tolist()[::-1] != counts.tolist()
    (tmp_path / "classes.txt").write_text(TABLE.replace("180", "181"))
    with pytest.raises(InputError, match=r"no class has: \(70, 130, 180\)"):
        load(tmp_path)


def test_grey_masks_go_by_values_though_the_classes_have_colours(tmp_path):
    assert reading(load(write(tmp_path, classes=TABLE))) == expected()


def test_stated_values_are_the_indices_if_classes_share_a_colour(tmp_path):
    listed = "0,sky,#4682b4\n1,road,#000000\n2,car,#000000"
    write(tmp_path, store=lambda path, labels: indexed(path, labels, PAINT[[0, 1, 1]]), classes=listed)
    assert reading(load(tmp_path)) == expected()


def test_palettes_that_differ_need_a_choice(tmp_path):
    write(tmp_path, store=reordered)
    with pytest.raises(InputError, match=r"(?s)palettes.*differ.*data\.mask_encoding"):
        load(tmp_path)
    shifted = np.array([(labels + n) % 3 for n, labels in enumerate(LABELS)])
    assert reading(load(tmp_path, mask_encoding="values")) == expected(shifted)
    greys = np.arange(3, dtype=np.uint8).repeat(3).reshape(3, 3)
    write(tmp_path, store=lambda path, labels: reordered(path, labels, greys))
    assert reading(load(tmp_path, mask_encoding="colours")) == expected()


@pytest.mark.parametrize("classes", [None, "background\nforeground", "0 background\n255 foreground"])
@pytest.mark.parametrize(
    "store",
    [
        lambda path, labels: save(path, labels * 255),
        lambda path, labels: save(path, labels > 0),
        lambda path, labels: save(path, PAINT[1:][labels]),
        lambda path, labels: indexed(path.with_suffix(".gif"), labels, PAINT[1:]),
        lambda path, labels: indexed(path, labels * 255, np.arange(256, dtype=np.uint8)[::-1].repeat(3)),
    ],
)
def test_black_and_white_masks_are_two_classes(tmp_path, classes, store):
    data = load(write(tmp_path, store=store, classes=classes, labels=LABELS % 2))
    assert data.classes == ["background", "foreground"] and reading(data) == expected(LABELS % 2)


def test_white_may_have_16_bits(tmp_path):
    data = load(write(tmp_path, classes="background\ncrack", labels=LABELS % 2 * np.uint16(65535)))
    assert reading(data) == expected(LABELS % 2) and "65535 is crack" in data.read_as


def test_one_pixel_of_the_second_class_keeps_255_void(tmp_path, monkeypatch):
    monkeypatch.setattr("datamodules.images.masks.encoding.SAMPLE", 1)
    labels = LABELS % 2 * 255
    labels[3, 0, 0] = 1
    data = load(write(tmp_path, classes="background\ncrack", labels=labels))
    assert reading(data) == expected(np.where(labels == 255, IGNORE_INDEX, labels.astype(int)))


def test_void_takes_values_and_names(tmp_path):
    write(tmp_path, classes="1 road\n2 car\n3 unknown", labels=LABELS + (LABELS > 0) * (LABELS[::-1] > 1))
    with pytest.raises(InputError, match="unknown labels: 0"):
        load(tmp_path)
    assert load(tmp_path, void=[0, "unknown"]).source.table.void == [0, 3, 255]


def test_bands_and_white_level_apply_to_every_split_and_are_saved(tmp_path):
    write(tmp_path, "images/{s}/{n}.tif")
    for path in tmp_path.glob("images/*/*"):
        values = np.full((4, 6, 5), 999, np.uint16)
        values[..., 4] = 80 * int(path.stem[1])
        tifffile.imwrite(path, values, photometric="minisblack", planarconfig="contig")
    data = load(tmp_path, bands=[5], white_level=1020)
    assert reading(data) == expected() and data.split("train")[3]["image"].unique().tolist() == [60]
    assert data.preprocessing.items() >= {"white_level": 1020}.items() and data.preprocessing["bands"] == [5]
    assert reading(load(tmp_path, bands=[5], white_level=1020, holdout=0.5)).keys() == {0, 1, 2, 3}


def test_a_users_own_layout_needs_to_know_no_option(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from datamodules.images import ImageFiles\n"
        "from datamodules.images.masks import *\n"
        "class Mine(MaskLayout):\n"
        "    def __init__(self, root, *draw): self.root = root\n"
        "    def open(self):\n"
        "        def split(rows): return MaskedImages(*(ImageFiles(self.root, [f'n{n}{end}' for n in rows])\n"
        "                                              for end in ('.png', '.bmp')))\n"
        "        table = LabelTable('abc', range(3), [], '')\n"
        "        return MaskSource(table, {'train': split(range(4)), 'val': split([4, 5])}, str)\n"
    )
    data = SegmentationData(f"{tmp_path}/mine.py:Mine", root=write(tmp_path, "{n}.png", "{n}.bmp"))
    assert reading(data) == expected()
    (tmp_path / "drawn.py").write_text((tmp_path / "mine.py").read_text().replace("'val'", "'test'"))
    data = SegmentationData(f"{tmp_path}/drawn.py:Mine", root=tmp_path)
    assert data.validation_is_random and data.split_sizes() == {"train": 3, "val": 1, "test": 2}
