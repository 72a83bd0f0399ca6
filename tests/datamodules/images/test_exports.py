"""What labelling tools and cameras export is read rightly, or refused with an option that works as typed."""

import json
import re
import shlex
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from datamodules import ClassificationData
from datamodules.images import read_image
from datamodules.listing import image_names
from experiments.config.options import from_words
from experiments.runs.planning import Planner
from heads import InputError
from lightning_modules import migrate
from tests.layouts import photos, picture, reading, save

KINDS = ("owl", "red fox")
LABELS = {f"site{n // 4}/p{n:02}.jpg": KINDS[n % 2] for n in range(12)}
BY_FOLDER = {file: file.partition("/")[0] for file in LABELS}
PETS = {f"{pet}/{pet}{n}.jpg": pet for pet in ("cat", "dog") for n in range(3)}


def opened(root, *words):
    """The data as the command line opens it."""
    planner = Planner()
    _, options = from_words(["--data.root", str(root), "--data.group_by", "null", *words])
    return planner.data(planner.plan("classify/quick", options, root.parent / "runs"))


def labels(root, *words):
    return {
        file: label for part in reading(opened(root, *words).found).values() for file, label in part.items()
    }


def advice(root, option, cause="", *words):
    """The words that the refusal suggests for ``option``."""
    with pytest.raises(InputError, match=f"(?s){cause}") as error:
        opened(root, *words)
    return shlex.split(re.search(rf"--data\.{option} ('[^']*'|\S+(?=\.(\n|$)))", str(error.value))[0])


def table(path, header, rows):
    path.write_text("\n".join([header, *rows]) + "\n", "utf-8")


def coco(labelled):
    images = [{"id": n, "file_name": file, "location": file.split("/")[0]} for n, file in enumerate(labelled)]
    notes = [{"id": n, "image_id": n, "category_id": KINDS.index(k)} for n, k in enumerate(labelled.values())]
    categories = [{"id": n, "name": name} for n, name in enumerate(KINDS)]
    return {"annotations": notes[::-1], "categories": categories, "images": images}


@pytest.fixture
def sites(tmp_path):
    return photos(tmp_path / "data", *LABELS)


@pytest.fixture
def pets(tmp_path):
    return photos(tmp_path / "data", *PETS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("survey.json", json.dumps(coco(LABELS), indent=1)),
        ("map.json", json.dumps(LABELS)),
        (
            "list.json",
            json.dumps({"rows": [{"data": {"image": f}, "label": [k]} for f, k in LABELS.items()]}),
        ),
        ("metadata.jsonl", "\n\n".join(json.dumps({"file_name": f, "label": k}) for f, k in LABELS.items())),
        ("t.csv", "file,label\n" + "\n".join(map(",".join, LABELS.items()))),
    ],
)
def test_labels_beside_folders_are_read(sites, name, text):
    (sites / name).write_text(text)
    assert labels(sites) == LABELS


def test_coco_may_box_an_animal_twice_or_not_at_all_but_not_two_kinds(sites):
    content = coco(LABELS)
    content["annotations"][0] = content["annotations"][1]
    (sites / "a.json").write_text(json.dumps(content))
    assert labels(sites) == dict(list(LABELS.items())[:-1])
    content["annotations"].append({"image_id": 0, "category_id": 1})
    (sites / "a.json").write_text(json.dumps(content))
    assert labels(sites, *advice(sites, "skip", "p00.jpg is in two classes")) == dict(
        list(LABELS.items())[1:-1]
    )


@pytest.mark.parametrize(("count", "unit"), [(3, "images"), (100, "groups")])
def test_sites_are_held_out_whole_and_count_as_one_if_they_are_enough(tmp_path, count, unit):
    labelled = {f"s{site}/{site}_{n}.png": KINDS[n] for site in range(count) for n in range(2)}
    for seed, file in enumerate(labelled):
        save(tmp_path / file, picture(0, (8, 8), seed))
    (tmp_path / "a.json").write_text(json.dumps(coco(labelled)))
    data = ClassificationData(root=tmp_path, group_by="similar")
    train, val = ({name.split("/")[0] for name in data.images(split).names()} for split in ("train", "val"))
    assert val and train.isdisjoint(val) and "'location'" in data.validation_source
    assert data.counted(["val"])[0].unit == unit


def test_a_site_for_each_class_leaves_the_look_alikes(sites):
    (sites / "a.json").write_text(
        json.dumps(coco({file: KINDS["site0" in file] for file in list(LABELS)[:8]}))
    )
    assert ClassificationData(root=sites, group_by="similar", labels="a.json").awaits_groups


@pytest.mark.parametrize(("header", "count"), [("file,subject", 12), ("file,label", 6)])
def test_a_doubtful_or_partial_table_is_asked_about(sites, header, count):
    table(sites / "my table.csv", header, list(map(",".join, LABELS.items()))[:count])
    words = advice(sites, "labels", "'owl', 'red fox'.*--data.labels folders")
    assert labels(sites, *words) == dict(list(LABELS.items())[:count])
    assert labels(sites, "--data.labels", "folders") == BY_FOLDER


def test_a_table_in_each_folder_with_a_row_of_types(sites):
    for site in set(BY_FOLDER.values()):
        rows = [f"{file[6:]}\t{site}\t{kind}\t1.{file[7:9]}" for file, kind in LABELS.items() if site in file]
        table(sites / site / "t.tsv", "img\thaul\tobject_category\tarea\n[t]\t[t]\t[t]\t[f]", rows)
    words = advice(sites, "label_columns", "'owl'")
    assert labels(sites, *words) == LABELS and not opened(sites, *words).left_out


def test_tables_that_are_linked_by_an_id(sites):
    table(sites / "media.csv", "mediaID,camera,path", (f"m{f[7:9]},{f[:5]},{f}" for f in LABELS))
    table(sites / "seen.csv", "by,mediaID,scientificName", (f"ann,m{f[7:9]},{k}" for f, k in LABELS.items()))
    assert labels(sites, *advice(sites, "label_columns", "media.csv with seen.csv")) == LABELS


@pytest.mark.parametrize("name", ["a.xml", "a.xlsx", "a.json", "a.csv"])
def test_folders_are_no_classes_beside_what_names_images_and_cannot_be_read(sites, name):
    text = "file,label\nx_1.jpg,owl\nx_2.jpg,owl\n"
    (sites / name).write_text(text)
    if name.endswith("xlsx"):
        with zipfile.ZipFile(sites / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/sharedStrings.xml", text)
    assert labels(sites, *advice(sites, "labels", name)) == BY_FOLDER


@pytest.mark.parametrize("text", ["", "file,label\n", "file,label\np00.jpg,\np01.jpg,"])
def test_folders_are_no_classes_beside_an_export_that_failed(sites, text):
    (sites / "t.csv").write_text(text)
    assert labels(sites, *advice(sites, "labels", "t.csv")[:1], "folders") == BY_FOLDER


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "file,kind\n" + "\n".join(map(",".join, PETS.items()))),
        ("t.txt", "\n".join(f"{file} {int(pet == 'dog')}" for file, pet in PETS.items())),
        ("best.txt", "cat0.jpg\ndog1.jpg"),
        ("cat/cat0.json", '[{"image": "cat0.jpg"}, {"image": "cat1.jpg"}]'),
        ("cat/Thumbs.db", "cat0.jpg cat1.jpg"),
        ("info.json", '{"name": "pets"}'),
    ],
)
def test_folders_stay_the_classes_beside_what_agrees_or_has_no_labels(pets, name, text):
    (pets / name).write_text(text)
    assert labels(pets) == PETS


def test_a_list_of_validation_images_beside_class_folders_is_the_split(pets):
    (pets / "val.txt").write_text("cat0.jpg\ndog1.jpg")
    assert opened(pets).found.val.names() == ["cat/cat0.jpg", "dog/dog1.jpg"] and labels(pets) == PETS


@pytest.mark.parametrize(
    "cell",
    [
        "/data/local-files/?d=my%20set/{}",
        "https://a.example/my%20set/{}?sig=a/b.c",
        "/data/upload/3/0badf00d-{}",
    ],
)
def test_addresses_and_uploads_find_their_files(tmp_path, cell):
    root = photos(tmp_path / "data", *(expected := {f"my set/é {n}.jpg": KINDS[n % 2] for n in range(4)}))
    table(
        root / "t.csv",
        "image,choice",
        (f"{cell.format(f'%C3%A9%20{n}.jpg')},{KINDS[n % 2]}" for n in range(4)),
    )
    assert labels(root) == expected


def with_last(root, cell):
    rows = [f'{file},"{kind}"' for file, kind in LABELS.items()]
    table(
        root / "t.csv",
        "file,label",
        [*rows[:-1], '{},"{}"'.format(list(LABELS)[-1], cell.replace('"', '""'))],
    )
    return dict(list(LABELS.items())[:-1])


@pytest.mark.parametrize("cell", ["NA", "#N/A", "nan", "[]", "Unlabeled", "no_label"])
def test_a_missing_label_is_no_class_unless_the_user_says_so(sites, cell):
    expected = with_last(sites, cell)
    assert labels(sites) == expected
    assert cell in opened(sites, "--data.literal_labels", json.dumps([cell])).classes


@pytest.mark.parametrize(
    "cell",
    [
        "['red fox']",
        '[{"id": 1, "result": [{"to": "a", "value": {"choices": ["red fox"]}}]}]',
        '[{"taxonomy": [["dogs", "red fox"]]}]',
        '{"choices": ["red fox"]}',
    ],
)
def test_a_wrapped_label_is_its_name(sites, cell):
    with_last(sites, cell)
    assert labels(sites) == LABELS


@pytest.mark.parametrize(
    "cell", ["owl|elk", "owl, red fox", "owl;elk", '["owl", "elk"]', '{"a": 1, "b": 2}', "None"]
)
def test_a_label_that_is_not_one_class_stops_the_run(sites, cell):
    expected = with_last(sites, cell)
    assert labels(sites, *advice(sites, "skip", "several classes")) == expected
    if cell[0] not in "[{":
        assert cell in opened(sites, *advice(sites, "literal_labels")).classes


@pytest.mark.parametrize("dataset", ["folder", "nested"])
def test_folders_of_images_with_no_label_are_no_classes(pets, dataset):
    photos(pets, "_unlabeled/a.jpg", "no_label/b.jpg", "NA/c.jpg")
    assert labels(pets, "--data.dataset", dataset) == PETS


def test_rows_and_images_that_miss_each_other_stop_the_run(sites):
    table(sites / "t.csv", "file,label", (f"{f.replace('p1', 'q1')},{k}" for f, k in LABELS.items()))
    named = "--data.labels", "t.csv"
    words = advice(sites, "skip", "q10.*p10", *named)
    assert labels(sites, *named, *words) == dict(list(LABELS.items())[:-2])


def test_damaged_and_unreadable_photos_are_listed_and_can_be_skipped(pets):
    (pets / "cat/RAW").mkdir()
    whole = (pets / "cat/cat0.jpg").read_bytes()
    for name in [f"dog/cut{n}.jpg" for n in range(9)] + ["cat/cat1.CR2", "cat/RAW/cat2.nef", "cat/alone.dng"]:
        (pets / name).write_bytes(whole[:-9])
    assert "cat/alone.dng" in image_names(pets)  # So that predicting fails on it too.
    words = advice(pets, "skip", r"format of cat/alone\.dng in")
    assert labels(pets, *advice(pets, "skip", ".*".join(f"cut{n}" for n in range(9)), *words)) == PETS
    with pytest.raises(InputError, match="Did you mean 'damaged'"):
        opened(pets, "--data.skip", "damage")


def test_skipping_damage_does_not_skip_what_an_option_would_read(pets):
    save(pets / "cat/float.tif", np.full((8, 8), 300, np.float32))
    with pytest.raises(InputError, match="white_level"):
        opened(pets, "--data.skip", "damaged")


def test_heic_is_read_upright_and_once(pets, monkeypatch):
    heif = pytest.importorskip("pillow_heif")
    stored, exif = np.zeros((64, 128, 3), np.uint8), Image.Exif()
    stored[:, :64], exif[274] = (200, 40, 40), 6
    for name in ("cat/new.HEIC", "cat/cat0.heic"):
        heif.from_bytes("RGB", (128, 64), stored.tobytes()).save(pets / name, quality=95, exif=exif.tobytes())
    assert labels(pets) == PETS | {"cat/new.HEIC": "cat"}
    assert np.abs(np.asarray(read_image(pets / "cat/new.HEIC"), int) - np.rot90(stored, -1)).mean() < 3
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match=r"horolab\[heic\]"):
        read_image(pets / "cat/new.HEIC")


@pytest.mark.parametrize("inside", ["", "unpacked/", "train/"])
def test_a_stored_run_keeps_its_folders_and_its_odd_classes(tmp_path, inside):
    was = {f"{inside}{name}/{name}{n}.jpg": name for name in ("NA", "a", "b", "a+b") for n in range(2)}
    root = photos(tmp_path / "data", *was)
    table(root / inside / "t.csv", "file,label", (f"{file},{KINDS[n % 2]}" for n, file in enumerate(was)))
    (root / inside / "a/phone.heic").touch()
    listed = [[file, "train", label, 0, ""] for file, label in was.items()]
    data = {"dataset": "folder", "root": str(root), "augmentation": "flip", "labels": None}
    config = {"task": "classify", "continues": None, "model": {"optimizer": {}}, "data": data}
    config = migrate.config(config, "run", lambda name, *_: listed if "samples" in name else None)
    assert reading(ClassificationData(**config["data"]).found) == {"train": was}


def test_labels_that_differ_only_in_letter_case_are_asked_about(tmp_path):
    files = [f"images/{number}.png" for number in range(6)]
    photos(tmp_path, *files)
    rows = "".join(f"{file},{label}\n" for file, label in zip(files, ["owl", "Owl", "fox"] * 2, strict=True))
    (tmp_path / "labels.csv").write_text(f"file,label\n{rows}")
    with pytest.raises(InputError, match=r"(?s)letter case: Owl, owl.*literal_labels"):
        ClassificationData(root=tmp_path)
    assert ClassificationData(root=tmp_path, literal_labels=["Owl", "owl"]).classes == ["Owl", "fox", "owl"]
