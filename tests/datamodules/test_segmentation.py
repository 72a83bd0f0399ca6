import pickle
import shutil

import numpy as np
import pytest
import torch
from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as evaluator
from cityscapesscripts.helpers.labels import labels as official_labels
from PIL import Image

from datamodules.images import class_colours
from datamodules.images.masks import crops
from datamodules.images.masks.cityscapes import TABLE
from datamodules.segmentation import SegmentationData
from heads import IGNORE_INDEX
from heads._support.errors import InputError
from tests import layouts
from tests.layouts import mask_folder, save


def own(root, **options):
    return SegmentationData(
        **{"dataset": "folder", "root": root, "crop_size": (16, 24), "batch_size": 2, **options}
    )


def test_the_label_table_is_cityscapesscripts():
    drawn = [label for label in official_labels if label.id >= 0]
    expected = [IGNORE_INDEX if label.ignoreInEval else label.trainId for label in drawn]
    assert TABLE.targets(np.array([label.id for label in drawn])).tolist() == expected
    trained = sorted((label for label in drawn if not label.ignoreInEval), key=lambda label: label.trainId)
    assert TABLE.classes == [label.name for label in trained]
    assert class_colours(TABLE.classes).tolist() == [list(label.color) for label in trained]


def test_the_official_evaluator_finds_and_scores_our_predictions(tmp_path, monkeypatch):
    data = SegmentationData(root=layouts.cityscapes(tmp_path / "data"))
    confusion, generator = torch.zeros(19 * 19), torch.Generator().manual_seed(0)
    for batch in data.predict_dataloader():
        target = batch["target"][0]
        guess = torch.randint(19, target.shape, generator=generator)
        labels = torch.where((target < 0) | (guess % 3 == 0), guess, target)
        data.write_prediction(batch["index"].item(), labels, tmp_path / "out")
        confusion += (19 * target + labels)[target >= 0].bincount(minlength=19 * 19)
    matrix = confusion.view(19, 19).double()
    ious = matrix.diag() / (matrix.sum(0) + matrix.sum(1) - matrix.diag())

    settings = {"predictionPath": str(tmp_path / "out"), "predictionWalk": None, "quiet": True}
    settings |= {"evalInstLevelScore": False, "JSONOutput": False}
    for option, value in settings.items():
        monkeypatch.setattr(evaluator.args, option, value)
    truths = sorted(map(str, tmp_path.glob("data/gtFine/val/*/*_labelIds.png")))
    found = [evaluator.getPrediction(evaluator.args, truth) for truth in truths]
    scores = evaluator.evaluateImgLists(found, truths, evaluator.args)["classScores"]
    assert [scores[name] for name in data.classes] == pytest.approx(ious.tolist(), abs=1e-9)


def test_cityscapes_test_split_is_unlabelled(tmp_path):
    data = SegmentationData(root=layouts.cityscapes(tmp_path), test_split="test")
    assert next(iter(data.predict_dataloader())).keys() == {"image", "size", "index"}
    data.write_prediction(1, torch.full((48, 96), 13), tmp_path / "out")
    assert (np.asarray(Image.open(tmp_path / "out" / "berlin_000001_000019_pred_labelIds.png")) == 26).all()
    with pytest.raises(ValueError, match=r"expected \[48, 96\]"):
        data.write_prediction(1, torch.full((24, 48), 13), tmp_path / "out")


def test_cityscapes_archives_may_be_unpacked_into_their_own_folders(tmp_path):
    layouts.cityscapes(tmp_path)
    for name in ("leftImg8bit", "gtFine"):
        shutil.move(tmp_path / name, tmp_path / f"{name}_trainvaltest" / name)
    assert SegmentationData(root=tmp_path).tree is not None


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda root, mask: mask.unlink(), "missing.*aachen_000001"),
        (
            lambda root, mask: save(mask, np.full((48, 96), 255, np.uint8)),
            "(?s)aachen_000001.*not training ids",
        ),
        (lambda root, mask: shutil.rmtree(root / "gtFine"), "Unpack gtFine_trainvaltest.zip"),
        (lambda root, mask: shutil.rmtree(root / "leftImg8bit" / "val"), "Found no .*val"),
    ],
)
def test_damaged_cityscapes_stops_the_start(tmp_path, damage, cause):
    damage(
        layouts.cityscapes(tmp_path),
        tmp_path / "gtFine/train/aachen/aachen_000001_000019_gtFine_labelIds.png",
    )
    with pytest.raises(InputError, match=cause):
        SegmentationData(root=tmp_path)


@pytest.mark.parametrize(
    ("dataset", "write", "advice"),
    [
        ("cityscapes", mask_folder, "make segment"),
        ("cityscapes", layouts.cifar10, "make classify DATASET=cifar10"),
        ("folder", layouts.cityscapes, "make cityscapes"),
        ("folder", layouts.class_folders, "make classify"),
    ],
)
def test_another_layout_is_named_with_the_choices(tmp_path, dataset, write, advice):
    with pytest.raises(InputError, match=rf"(?s){advice}.*choices: cityscapes, folder"):
        SegmentationData(dataset, root=write(tmp_path))


def test_batches_and_counts_of_a_folder(tmp_path):
    data = own(mask_folder(tmp_path), max_size=24)
    batch = next(iter(data.train_dataloader()))
    assert batch["image"].shape == (2, 3, 16, 24) and batch["image"].dtype == torch.uint8
    assert batch["target"].shape == (2, 16, 24) and batch["target"].dtype == torch.int64
    batch = next(iter(data.val_dataloader()))
    mask = np.asarray(Image.open(tmp_path / "masks/val/0.png")).astype(int)
    assert batch["image"].shape == (1, 3, 18, 24) and batch["size"].tolist() == [[36, 48]]
    assert np.array_equal(batch["target"][0], np.where(mask == 255, IGNORE_INDEX, mask))
    pixels = np.concatenate([np.ravel(Image.open(path)) for path in tmp_path.glob("masks/train/*")])
    assert data.label_counts().tolist() == np.bincount(pixels)[:3].tolist()
    assert len(pickle.loads(pickle.dumps(data.split("train")))) == 4


def test_keeping_decoded_images_changes_no_sample(tmp_path, monkeypatch):
    def draws():
        torch.manual_seed(0)
        samples = own(tmp_path, max_size=24).split("train")
        return torch.stack([torch.cat([s["image"], s["target"][None]]) for s in (samples[0], samples[0])])

    mask_folder(tmp_path)
    kept = draws()
    monkeypatch.setattr(crops, "KEPT_PIXELS", 0)
    assert torch.equal(kept, draws()) and not torch.equal(*kept)


def test_a_folder_without_splits_is_split_by_the_seed(tmp_path):
    def held(seed):
        data = own(tmp_path, split_seed=seed)
        assert len(data.split("train")) == 16 and len(data.split("val")) == 4
        return [data.sample_name(index) for index in range(4)]

    mask_folder(tmp_path, per_split=20, splits=("",))
    assert held(0) == held(0) != held(1)


def test_splits_may_hold_images_and_masks(tmp_path):
    expected = own(mask_folder(tmp_path)).label_counts()
    for kind in ("images", "masks"):
        for split, spelling in (("train", "Train"), ("val", "valid")):
            shutil.move(tmp_path / kind / split, tmp_path / spelling / kind.title())
        (tmp_path / kind).rmdir()
    save(tmp_path / "test" / "images" / "new.JPG", layouts.picture(0, (9, 7)))
    data = own(tmp_path, test_split="test")
    assert torch.equal(data.label_counts(), expected) and "target" not in data.split("test")[0]


@pytest.mark.parametrize("values", [(0, 255), (7, 300)])
def test_predictions_are_masks_in_the_folders_own_values(tmp_path, values):
    mask = np.array([values] * 2, np.uint16)
    for split in ("train", "val"):
        save(tmp_path / "images" / split / "day.1" / "a.b.jpg", layouts.picture(0, (2, 2)))
        save(tmp_path / "masks" / split / "day.1" / "a.b.png", mask)
    (tmp_path / "classes.txt").write_text(f"{values[0]} background\n{values[1]} crack\n")
    data = own(tmp_path)
    data.write_prediction(0, data.split("val")[0]["target"], tmp_path / "out")
    assert np.array_equal(Image.open(tmp_path / "out" / "day.1" / "a.b.png"), mask)


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda image, mask: mask.rename(mask.with_stem("2_mask")), "(?s)no mask.*match no image: 2_mask"),
        (lambda image, mask: image.write_bytes(image.read_bytes()[:80]), "Cannot read"),
        (lambda image, mask: save(mask, np.zeros((9, 9), np.uint8)), "is 9×9, but its image .* is 48×36"),
        (lambda image, mask: shutil.copy(image, mask), "colour image"),
        (lambda image, mask: save(mask, np.full((36, 48), 3, np.uint8)), "unknown labels: 3"),
        (lambda image, mask: shutil.copy(image, image.with_suffix(".jpg")), "differ only in their extension"),
    ],
)
def test_a_bad_file_is_named_at_the_start_even_after_a_clean_run(tmp_path, split, damage, cause):
    own(mask_folder(tmp_path))
    damage(tmp_path / "images" / split / "2.png", tmp_path / "masks" / split / "2.png")
    with pytest.raises(InputError, match=cause) as error:
        own(tmp_path)
    assert f"{split}/2.png" in str(error.value)


def test_a_changed_class_list_is_checked_against_the_masks(tmp_path, caplog):
    own(mask_folder(tmp_path))
    (tmp_path / "classes.txt").write_text("sky\nroad\n")
    with pytest.raises(InputError, match="unknown labels: 2"):
        own(tmp_path)
    (tmp_path / "classes.txt").write_text("Our street survey\nsky\nroad\ncar\n")
    own(tmp_path)
    assert "If 'Our street survey' in classes.txt is a title" in caplog.text
    (tmp_path / "classes.txt").unlink()
    with pytest.raises(InputError, match=r"no classes\.txt"):
        own(tmp_path)


def test_black_and_white_masks_are_not_taken_for_one_class_and_void(tmp_path):
    mask_folder(tmp_path, classes=("background",))
    (tmp_path / "classes.txt").write_text("background\ncrack\n")
    data = own(tmp_path)
    data.write_prediction(0, data.split("val")[0]["target"], tmp_path / "out")
    assert np.array_equal(Image.open(tmp_path / "out/0.png"), Image.open(tmp_path / "masks/val/0.png"))
    (tmp_path / "classes.txt").write_text("0 background\n1 crack\n")
    with pytest.raises(InputError, match=r"(?s)none has crack.*void: 255"):
        own(tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        {"crop_size": (0, 8)},
        {"scale": (2, 1)},
        {"color_jitter": 2},
        {"max_size": 0},
        {"eval_batch_size": 2},
        {"test_split": "test"},
        {"dataset": "voc"},
    ],
)
def test_a_wrong_option_is_named(tmp_path, options):
    with pytest.raises(InputError, match=f"data.{next(iter(options))}"):
        own(mask_folder(tmp_path), **options)


def test_camvid_has_the_same_labels_in_both_layouts(real_data):
    folder, converted = own(real_data / "camvid"), SegmentationData(root=real_data / "camvid-as-cityscapes")
    assert (len(folder.split("train")), len(folder.split("val"))) == (367, 101)
    assert sorted(folder.label_counts().tolist()) == sorted(converted.label_counts().tolist())[-11:]


@pytest.mark.parametrize("labelled", [True, False])
def test_a_test_folder_among_loose_images_is_not_trained_on(tmp_path, labelled):
    mask_folder(tmp_path, splits=("", "test"))
    if not labelled:
        shutil.rmtree(tmp_path / "masks" / "test")
    data = own(tmp_path, test_split="test")
    trained = [item.file for item in data.listed("train")]
    assert len(trained) == 3 + labelled and not any("test" in file for file in trained)
    assert data.sample_name(0) == "images/test/0.png" and len(data.split("test")) == 4
    assert data.source.prediction_name(data.sample_name(0)) == "0.png"
