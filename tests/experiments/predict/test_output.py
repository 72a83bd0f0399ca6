"""A prediction loses no earlier result that it should not, and leaves none that is stale."""

import shutil
from pathlib import Path

import pytest

from tests import layouts
from tests.running import ROOT, horolab

RELEASED = ROOT / "tests/released/0.2.0"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layouts.photos(Path("monday/photos"), "a.png", "b.png")
    layouts.photos(Path("tuesday/photos"), "c.png")


def predict(source, *options, task="classify"):
    return horolab("predict", "--ckpt_path", RELEASED / task, "--input", source, *options)


def test_inputs_of_one_name_get_a_folder_each():
    for day in ("monday", "tuesday", "monday", "tuesday"):
        assert predict(f"{day}/photos") == 0
    tables = {table.parent.name: table.read_text() for table in Path("predictions").glob("*/*.csv")}
    assert tables.keys() == {"photos", "tuesday-photos"} and "a.png" in tables["photos"]
    assert all(str(Path.cwd()) not in file.read_text() for file in Path("predictions").glob("*/*.*"))


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_table_that_is_not_ours_stays(is_edited, capsys):
    Path("out").mkdir()
    assert not is_edited or predict("monday/photos", "--output", "out") == 0
    with Path("out/predictions.csv").open("a") as table:
        table.write("checked by hand\n")
    assert predict("monday/photos", "--output", "out") == 2 and "so it stays" in capsys.readouterr().err
    assert "checked by hand" in Path("out/predictions.csv").read_text()


@pytest.mark.parametrize("task", ["classify", "segment"])
def test_results_stay_when_no_input_can_be_read(task):
    assert predict("tuesday/photos", "--output", "out", task=task) == 0
    before = {file: file.read_bytes() for file in Path("out").rglob("*.*")}
    Path("tuesday/photos/c.png").write_text("damaged")
    assert predict("tuesday/photos", "--output", "out", task=task) == 2
    assert {file: file.read_bytes() for file in Path("out").rglob("*.*")} == before


def test_earlier_masks_go_and_the_users_own_files_stay():
    assert predict("monday/photos", "--output", "out", task="segment") == 0
    shutil.copy("out/masks/a.png", "out/masks/mine.png")
    assert predict("monday/photos", "--output", "out", "--arrays", "points", task="segment") == 0
    for _ in range(2):
        assert predict("tuesday/photos", "--output", "out", task="segment") == 0
    assert {file.stem for file in Path("out").glob("[mou]*/*")} == {"c", "mine"}
    assert len(list(Path("out/review_files").glob("*.jpg"))) == 1
    assert len(list(Path("out/arrays").iterdir())) == 2


def test_a_link_to_itself_is_named_and_the_rest_is_answered(capsys):
    Path("monday/photos/loop.png").symlink_to("loop.png")
    assert predict("monday/photos") == 2 and "loop.png" in capsys.readouterr().err
    assert "b.png" in Path("predictions/photos/predictions.csv").read_text()
    assert predict("monday/photos/loop.png") == 2
