import random

import pytest

from datamodules.images.sources import find_images
from heads import InputError
from tests.layouts import photos, reading

LABELS = {"1": "red fox", "2": "owl", "3": "red fox", "4": "owl", "5": "owl", "6": "red fox"}
FLAT = {f"images/{key}.jpg": label for key, label in LABELS.items()}


def write(root, name, row, header=None, keys=LABELS):
    """A table with a line for each key, from a template."""
    fields = [
        {"id": key, "label": LABELS[key], "fox": int("fox" in LABELS[key]), "owl": int(LABELS[key] == "owl")}
        | {"row": int(key) - 1, "late": int(key) > 4, "part": "valid" if int(key) > 4 else "TRAIN"}
        for key in keys
    ]
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text("\n".join([*filter(None, [header]), *(row.format(**f) for f in fields)]) + "\n")
    return root


def read(root, **options):
    return reading(find_images("folder", root, **options))


@pytest.fixture
def flat(tmp_path):
    return photos(tmp_path, *FLAT)


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("labels.csv", "filename,label", "{id}.jpg,{label}"),
        ("labels.csv", "Survey of 2024\n\nAnimal;Photo;", "{label} ; {id}.JPG;"),
        ("data.tsv", None, "images/{id}.jpg\t{label}"),
        ("list.txt", None, "./images/{id}.jpg {label}"),
        ("meta/list.txt", "file kind", "../images/{id}.jpg {label}"),
        ("images/metadata.csv", "id,breed", "{id},{label}"),
        ("table.csv", "Unnamed: 0,file,kind", "{id},{id},{label}"),
        ("table.csv", ",id,kind", "{row},{id},{label}"),
        ("table.csv", "path,class_id,class_name,late", "C:\\Users\\me\\{id}.png,{fox},{label},{late}"),
        ("export.csv", "annotator,choice,id,image", "1,{label},{id},/data/upload/{id}.jpg"),
        ("truth.csv", "image,owl,red fox", "{id},{owl}.0,{fox}.0"),
    ],
)
def test_a_table_is_found_and_read(flat, name, header, row):
    (flat / "classes.txt").write_text("1 owl\n2 fox\n")
    write(flat, "sample_submission.csv", "{id},owl", "id,label")
    assert read(write(flat, name, row, header)) == {"train": FLAT}


def test_the_order_of_rows_and_columns_changes_nothing(flat):
    generator = random.Random(0)
    columns = [("file", "{id}.jpg"), ("label", "{label}"), ("set", "{part}"), ("row", "{row}")]
    for _ in range(20):
        delimiter, (titles, cells) = (
            generator.choice(",;\t|"),
            zip(*generator.sample(columns, 4), strict=True),
        )
        write(flat, "t.csv", delimiter.join(cells), delimiter.join(titles), generator.sample(list(LABELS), 6))
        source = find_images("folder", flat)
        assert source.val.names() == ["images/5.jpg", "images/6.jpg"]
        assert reading(source)["train"] == {name: FLAT[name] for name in sorted(FLAT)[:4]}


@pytest.mark.parametrize(
    ("title", "cell", "options"),
    [
        ("is_valid", "{late}", {}),
        ("fold", "{late}", {"label_columns": {"split": "fold"}, "split_names": {"val": "True"}}),
    ],
)
def test_other_split_columns(flat, title, cell, options):
    write(flat, "t.csv", "{id},{label}," + cell, f"id,label,{title}")
    assert read(flat, **options)["val"] == {"images/5.jpg": "owl", "images/6.jpg": "red fox"}


def test_one_list_for_each_split_may_leave_the_labels_to_the_folders(tmp_path):
    photos(tmp_path, *(f"images/{label}/{key}.jpg" for key, label in LABELS.items()))
    write(tmp_path, "meta/TrainImages.txt", "{label}/{id}", keys="1234")
    write(tmp_path, "meta/TestImages.txt", "{label}/{id}", keys="56")
    write(tmp_path, "meta/trainval.txt", "{label}/{id}")
    found = read(tmp_path)
    assert len(found["train"]) == 4
    assert found["val"] == {"images/owl/5.jpg": "owl", "images/red fox/6.jpg": "red fox"}


def test_a_competition_s_test_images_have_no_labels_and_may_share_names(tmp_path):
    photos(tmp_path, *(f"{split}_images/{key}.png" for split in ("train", "test") for key in LABELS))
    write(tmp_path, "train.csv", "{id},{owl},{fox}", "id,indoors,target")
    write(tmp_path, "test.csv", "{id},{owl}", "id,indoors")
    assert read(tmp_path) == {
        "train": {f"train_images/{key}.png": str(int("fox" in label)) for key, label in LABELS.items()},
        "test": {f"test_images/{key}.png": None for key in LABELS},
    }


@pytest.mark.parametrize("need_labels", [True, False])
def test_class_folders_to_train_on_and_a_table_to_validate(tmp_path, need_labels):
    photos(
        tmp_path, "train/owl/images/a.jpg", "train/red fox/images/b.jpg", *(f"val/{name}" for name in FLAT)
    )
    write(tmp_path, "val/boxes.txt", "{id}.jpg\t{row}\t{label}\t0\t{late}")
    found = read(tmp_path, need_labels=need_labels)
    assert len(found["train"]) == 2 and found["val"] == {f"val/{name}": FLAT[name] for name in FLAT}


def test_an_unclear_table_of_test_images_does_not_stop_class_folders(tmp_path, caplog):
    photos(
        tmp_path, *(f"train/{label}/{key}.jpg" for key, label in LABELS.items()), "test/1.jpg", "test/2.jpg"
    )
    for name in ("test.csv", "test_notes.csv"):
        write(tmp_path, name, "{id}.jpg,{label}", keys="12")
    assert read(tmp_path)["test"] == {"test/1.jpg": None, "test/2.jpg": None} and "Several" in caplog.text


def test_a_table_may_lie_outside_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, "mine.csv", "{id},{label}"))
    assert read(photos(tmp_path / "data", *FLAT), labels="mine.csv") == {"train": FLAT}


def test_any_space_in_a_label_is_one_space(flat):
    (flat / "t.csv").write_text("1.jpg,red\N{NO-BREAK SPACE}fox\n2.jpg,owl\n3.jpg,red  fox\n", "utf-8")
    assert find_images("folder", flat).classes == ["owl", "red fox"]


def test_missing_files_and_unlisted_images_are_reported(flat, caplog):
    (flat / "images/1.jpg").rename(flat / "images/new.jpg")
    write(flat, "t.csv", "{id}.jpg,{label}", "file,label")
    assert read(flat) == {"train": {name: FLAT[name] for name in sorted(FLAT)[1:]}}
    assert [message.rpartition(": ")[2] for message in caplog.messages] == ["1.jpg.", "images/new.jpg."]


def test_a_total_is_no_missing_image(flat, caplog):
    write(flat, "t.csv", "{id}.jpg,{label},1", "file,label,count")
    (flat / "t.csv").write_text((flat / "t.csv").read_text() + "Total,,6\n")
    assert read(flat) == {"train": FLAT} and not caplog.text


def test_what_is_ambiguous_is_asked_and_the_answer_works(flat):
    write(flat, "a.csv", "{id},{late},{label}", "id,class,species")
    write(flat, "b.csv", "{id}.jpg,{late}")
    with pytest.raises(InputError, match=r"(?s)a\.csv, b\.csv.*--data\.labels a\.csv"):
        read(flat)
    with pytest.raises(InputError, match=r"(?s)2 'class', 3 'species'.*label_columns"):
        read(flat, labels="a.csv")
    for column in ("Species", 3):
        assert read(flat, labels=str(flat / "a.csv"), label_columns={"label": column}) == {"train": FLAT}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,label\n1.jpg,owl\n1.jpg,fox", r"line 3: images/1\.jpg is in two classes"),
        ("file,label,split\n1.jpg,owl,train\n1.jpg,owl,val", r"line 3: images/1\.jpg is in two splits"),
        ("file,label,split\n1.jpg,owl,A\n2.jpg,fox,B", r"(?s)line 2: the split is 'A'.*split_names"),
        ("file,label,site\n1.jpg,,a\n2.jpg,,a\n3.jpg,,b", "no class"),
        ("file,label\nx.jpg,owl", "names none of the images"),
        ("file,label\ntest/1.jpg,owl", "names none of the images"),
        ("file,label\n1.jpg,owl\n2.jpg,fox\n7.jpg,owl", r"line 4: '7\.jpg' could be any of"),
    ],
)
def test_a_wrong_table_is_refused(flat, text, cause):
    photos(flat, "images/a/7.jpg", "images/b/7.jpg")
    (flat / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(flat)


def test_pretraining_reads_only_a_named_table(flat):
    write(flat, "t.csv", "{id},{label},{part}", "id,label,split")
    assert read(flat, need_labels=False) == {"train": dict.fromkeys(FLAT)}
    source = find_images("folder", flat, need_labels=False, labels="t.csv")
    assert sorted(source.pretrain.names()) == sorted(FLAT)[:4]
