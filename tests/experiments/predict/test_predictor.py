import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from experiments.main import main
from experiments.predict import Predictor
from experiments.predict.segmenter import mask_values, picture_names
from heads import InputError
from tests import layouts

CLASSES = ("=bus()", "$big$ truck", "猫")
VALUES = (1, 7, 26)
TINY = {
    "classify": "--data.image_size 16 --data.crop_fraction 0.8 --trainer.max_steps 12",
    "segment": "--model.backbone test_resnet --model.pretrained false --data.crop_size [32,32] "
    "--model.backbone_options.decoder_channels 16 --data.max_size 40 --trainer.max_steps 2",
    "pretrain": "--trainer.max_steps 2",
}


def horolab(*words):
    return main(list(map(str, words)))


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def trained(task, tmp_path_factory):
    """A folder of `run` with its split's predictions, and `photos`, that split. Data and tree are gone."""
    folder = tmp_path_factory.mktemp(task)
    data = (layouts.mask_folder if task == "segment" else layouts.class_folders)(folder / "data", CLASSES)
    if task == "segment":
        for mask in data.glob("masks/*/*.png"):
            layouts.save(mask, np.array([*VALUES, *[255] * 253], np.uint8)[pixels(mask)])
        lines = [f"{value}: {name}" for value, name in zip(VALUES, CLASSES, strict=True)]
        (data / "classes.txt").write_text("\n".join([*lines, "27 ignore"]), encoding="utf-8")
    tree, run = data / "tree.json", folder / "run"
    tree.write_text(json.dumps({"vehicle": CLASSES[:2], "animal": CLASSES[2:]}))
    options = [*TINY[task].split(), "--data.batch_size", 4, "--data.root", data, "--data.hierarchy", tree]
    assert horolab("fit", "--config", f"{task}/quick", "--run", run, *options) == 0
    assert horolab("predict", "--config", run / "config.yaml", "--trainer.precision", "32-true") == 0
    shutil.move(data / ("images/val" if task == "segment" else "val"), folder / "photos")
    shutil.rmtree(data)
    return folder


@pytest.fixture(scope="module")
def classify(tmp_path_factory):
    return trained("classify", tmp_path_factory)


@pytest.fixture(scope="module")
def segment(tmp_path_factory):
    return trained("segment", tmp_path_factory)


@pytest.fixture(scope="module")
def pretrain(tmp_path_factory):
    return trained("pretrain", tmp_path_factory)


def predict(folder, output, *options, source=None):
    source = source or folder / "photos"
    return horolab("predict", "--ckpt_path", folder / "run", "--input", source, "--output", output, *options)


def test_a_folders_table_is_the_splits_and_gives_the_runs_accuracy(classify, tmp_path):
    assert predict(classify, tmp_path) == 0
    ours, splits = table(tmp_path / "predictions.csv"), table(classify / "run/predictions/predictions.csv")
    assert list(ours[0]) == ["file", "class", "probability", "ancestors", "distance_from_origin", "novelty"]
    for row, other in zip(ours, splits, strict=True):
        assert (f"val/{row['file'].lstrip(chr(39))}", row["class"]) == (other["file"], other["class"])
        assert row["ancestors"] == ("animal" if row["class"] == "猫" else "vehicle")
        for number in ("probability", "distance_from_origin"):
            assert float(row[number]) == pytest.approx(float(other[number]), rel=1e-2)
    assert len({row["class"] for row in ours}) > 1
    right = [row["file"].startswith(row["class"]) for row in ours]
    assert np.mean(right) == pytest.approx(json.loads((classify / "run/metrics.json").read_text())["top1"])


def test_names_stay_text_in_a_spreadsheet(classify, tmp_path):
    assert predict(classify, tmp_path) == 0
    rows = table(tmp_path / "predictions.csv")
    assert "'=bus()/0.png" in [row["file"] for row in rows]
    assert not any(cell.startswith("=") for row in rows for cell in row.values())


def test_a_threshold_backs_off_and_keeps_the_best_class(classify, tmp_path):
    plain = Predictor(classify / "run")(sorted(classify.glob("photos/*/*")))
    threshold = float(np.mean([result.probability for result in plain]))
    assert predict(classify, tmp_path, "--threshold", threshold) == 0
    for row, result in zip(table(tmp_path / "predictions.csv"), plain, strict=True):
        assert row["best_class"].lstrip("'") == result.name
        assert float(row["probability"]) >= threshold
        assert (row["class"] in ("vehicle", "(unsure)")) == (result.probability < threshold)


def test_the_decision_changes_and_the_weights_stay(classify):
    plain, changed = (Predictor(classify / "run", decision=name).model.head for name in (None, "tree"))
    features = torch.randn(5000, plain.dim, generator=torch.Generator().manual_seed(0)) / 10
    features = features.to(next(plain.parameters()).device)
    probs = plain.log_probs(features).exp()
    cheapest = (probs @ probs.new_tensor([[0, 2, 4], [2, 0, 4], [4, 4, 0]])).argmin(1)
    assert torch.equal(changed.predict(features), cheapest)
    assert not torch.equal(plain.predict(features), cheapest)


@pytest.mark.parametrize("kind", ["RGB", "L", "P", "RGBA", "CMYK", "I;16", "turned"])
def test_a_pil_image_gives_what_its_file_gives(pretrain, tmp_path, kind):
    image, options = Image.fromarray(layouts.segmented(range(9), (30, 40))[0]), {}
    if kind == "turned":
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = 6
    elif kind == "I;16":
        image = Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) * 257)
    else:
        image = image.convert(kind)
    if kind == "RGBA":
        image.putalpha(100)
    file = layouts.save(tmp_path / ("a.jpg" if kind == "CMYK" else "a.png"), image, **options)
    with Image.open(file) as opened:
        of_file, of_image = Predictor(pretrain / "run")([file, opened])
        assert opened.size == (40, 30)
    np.testing.assert_allclose(of_image, of_file, atol=1e-5)


def test_a_folders_embeddings_are_the_splits(pretrain, tmp_path):
    assert predict(pretrain, tmp_path) == 0
    ours, splits = (np.load(folder / "embeddings.npz") for folder in (tmp_path, pretrain / "run/predictions"))
    assert [f"val/{name}" for name in ours["files"]] == splits["files"].tolist()
    assert ours["embeddings"].shape == (15, 64)
    np.testing.assert_allclose(ours["embeddings"], splits["embeddings"], atol=1e-3)


def test_a_folders_masks_are_the_splits(segment, tmp_path):
    assert predict(segment, tmp_path, "--radius") == 0
    legend, rows = table(tmp_path / "legend.csv"), table(tmp_path / "predictions.csv")
    assert [row["class"].lstrip("'") for row in legend] == list(CLASSES)
    colours = np.array([list(bytes.fromhex(row["colour"][1:])) for row in legend])
    assert set(map(tuple, colours)) <= set(
        map(tuple, pixels(tmp_path / "legend.png")[..., :3].reshape(-1, 3))
    )
    assert len(rows) == 4 and [int(row["value"]) for row in legend] == list(VALUES)
    for row in rows:
        name, mask = row["file"], pixels(tmp_path / row["mask"])
        assert (mask == pixels(segment / "run/predictions" / name)).mean() > 0.995
        shown = colours[np.searchsorted(VALUES, mask)]
        with Image.open(tmp_path / row["mask"]) as picture:
            assert np.array_equal(picture.convert("RGB"), shown)
        blend = 0.45 * pixels(segment / "photos" / name) + 0.55 * shown
        np.testing.assert_allclose(pixels(tmp_path / "overlays" / name), blend, atol=1.01)
        uncertainty = pixels(tmp_path / "uncertainty" / name).mean() / 255
        assert uncertainty == pytest.approx(float(row["mean_uncertainty"]), abs=1 / 255)
    radius = pixels((tmp_path / "radius" / name).with_suffix(".tif"))
    assert np.array_equal(radius, Predictor(segment / "run")(segment / "photos" / name).distance)


@pytest.mark.parametrize("size", [(1, 1), (37, 21), (300, 2)])
def test_pixels_have_the_models_probabilities_at_any_size(segment, size):
    image = layouts.picture(0, size)
    predictor = Predictor(segment / "run", max_size=1000, device="cpu")
    result = predictor(Image.fromarray(image))
    with torch.no_grad():
        features = predictor.model.features({"image": torch.from_numpy(image).movedim(-1, 0)[None]})[0]
        logits = predictor.model.head(features) / predictor.model.calibration().temperature
    best = logits.softmax(-1).amax(-1)
    np.testing.assert_allclose(result.probability, best, atol=1e-5)
    np.testing.assert_allclose(result.distance, 2 * features.norm(dim=-1), rtol=1e-4)


def test_a_threshold_gives_pixels_groups_that_the_legend_lists(segment, tmp_path):
    # The model is no better than chance, so its calibrated probabilities are all alike.
    file, saved = segment / "photos/0.png", torch.load(segment / "run/checkpoints/last.ckpt")
    (tmp_path / "run/checkpoints").mkdir(parents=True)
    torch.save(saved | {"calibration": None}, tmp_path / "run/checkpoints/last.ckpt")
    plain = Predictor(tmp_path / "run")(file)
    threshold = float(plain.probability.mean())
    assert predict(tmp_path, tmp_path, "--threshold", threshold, source=file) == 0
    legend = {int(row["value"]): row["class"] for row in table(tmp_path / "legend.csv")}
    assert list(legend.items())[3:] == [(28, "(unsure)"), (29, "vehicle")]
    mask, sure = pixels(tmp_path / "masks/0.png"), plain.probability >= threshold
    assert 0 < sure.mean() < 1
    assert (mask[sure] == np.take(VALUES, plain.mask[sure])).all()
    assert set(mask[plain.probability < threshold - 1e-5].tolist()) in ({28}, {29}, {28, 29})


@pytest.mark.parametrize(("values", "groups"), [([0, 1, 255], [2, 3]), ([7, 254, 300], [256, 257])])
def test_groups_take_values_that_no_class_or_void_has(segment, values, groups):
    model = Predictor(segment / "run").model
    saved = {"mask_values": values, "void_values": sorted({255} - set(values))}
    answering = model.answering(threshold=0.9)
    assert mask_values(answering, saved)[answering.possible].tolist() == values + groups


@pytest.mark.parametrize("task", ["classify", "segment", "pretrain"])
def test_a_corrupt_image_is_named_and_the_others_are_written(task, request, tmp_path, capsys):
    for name in ("a.jpg", "b.jpg", "deep/a.JPG"):
        layouts.save(tmp_path / "in" / name, layouts.picture(0, (30, 30)))
    (tmp_path / "in/b.jpg").write_bytes((tmp_path / "in/a.jpg").read_bytes()[:700])
    (tmp_path / "in/._a.jpg").write_bytes(b"\0\5")
    assert predict(request.getfixturevalue(task), tmp_path / "out", source=tmp_path / "in") == 2
    assert "1 of 3 images could not be read: b.jpg" in capsys.readouterr().err
    if task == "pretrain":
        names = np.load(tmp_path / "out/embeddings.npz")["files"].tolist()
    else:
        names = [row["file"] for row in table(tmp_path / "out/predictions.csv")]
    assert names == ["a.jpg", "deep/a.JPG"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["a.jpg", "b/a.jpg", "c.d.PNG"], ["a.png", "b/a.png", "c.d.png"]),
        (["a.jpg", "a.jpg.png", "a.png"], ["a.jpg.png", "a.jpg.png.png", "a.png.png"]),
        (["A.jpg", "a.bmp"], ["A.jpg.png", "a.bmp.png"]),
        (["a.jpg", "a.png/b.jpg"], ["a.jpg.png", "a.png/b.jpg.png"]),
    ],
)
def test_pictures_never_share_a_name(names, expected):
    assert picture_names(names) == dict(zip(names, expected, strict=True))


def test_results_among_the_inputs_replace_none_and_are_not_read_back(segment, tmp_path):
    original = layouts.save(tmp_path / "a.png", layouts.picture(0, (20, 20))).read_bytes()
    predictor = Predictor(segment / "run")
    assert [predictor.write(tmp_path, tmp_path) for _ in range(2)] == [1, 1]
    assert (tmp_path / "a.png").read_bytes() == original
    with pytest.raises(InputError, match="would replace"):
        predictor.write(tmp_path / "overlays", tmp_path)


def test_a_datasets_own_masks_are_not_replaced(segment, tmp_path):
    data = layouts.mask_folder(tmp_path, splits=("",))
    original = (data / "masks/0.png").read_bytes()
    with pytest.raises(InputError, match="masks is not from an earlier prediction"):
        Predictor(segment / "run").write(data / "images", data)
    assert (data / "masks/0.png").read_bytes() == original


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("classify", "--input nowhere", "nowhere does not exist"),
        ("classify", "--input .", "Found no images"),
        ("classify", "--output file", "Cannot write file"),
        ("classify", "--threshold 90", "from 0 to 1"),
        ("classify", "--treshold 0.9", "Did you mean 'threshold'"),
        ("classify", "--device gpu", "such as cpu, cuda"),
        ("classify", "--max_size 100", "takes no max_size"),
        ("segment", "--max_size 0", "at least 1"),
        ("pretrain", "--threshold 0.5", "takes no threshold"),
    ],
)
def test_mistakes_get_a_message_and_no_output(task, options, message, request, tmp_path, monkeypatch, capsys):
    folder = request.getfixturevalue(task)
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    assert predict(folder, "out", *options.split()) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()
