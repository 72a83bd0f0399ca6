import shutil
from xml.etree import ElementTree

import pytest
from PIL import Image

from tests import layouts
from tests.running import ROOT, fit, horolab, metrics

RELEASED = ROOT / "tests" / "released" / "0.1.0"
CLASSIFIER = RELEASED / "classify"


def words(file):
    return [element.text for element in ElementTree.parse(file).iter("{http://www.w3.org/2000/svg}text")]


def stamps(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


@pytest.mark.parametrize(
    ("task", "names"),
    [
        ("classify", {"confusion", "tree", "thumbnails"}),
        ("pretrain", {"views", "nearest", "thumbnails"}),
        pytest.param("segment", {"confusion", "tree", "predictions"}, marks=pytest.mark.slow),
        pytest.param("lidar", {"confusion", "tree", "predictions"}, marks=pytest.mark.slow),
    ],
)
def test_a_released_run_is_drawn_and_stays_as_it_is(task, names, tmp_path, caplog):
    before = stamps(RELEASED)
    assert horolab("draw", RELEASED / task, "--output", tmp_path) == 0
    assert {file.name for file in tmp_path.iterdir()} == {f"{n}.pdf" for n in {"disk", "distances", *names}}
    assert all(
        b"/FontFile2" in f.read_bytes() and b"/Type3" not in f.read_bytes() for f in tmp_path.iterdir()
    )
    assert "no history of its prototypes" in caplog.text
    assert stamps(RELEASED) == before


def test_heads_side_by_side_with_their_histories_and_moved_data(tmp_path, caplog):
    layouts.class_folders(tmp_path / "data")
    runs = [tmp_path / head for head in ("euclidean", "geodesic")]
    for run in runs:
        fit("classify", run, "--model.head", run.name, "--model.dim", "2", "--data.root", tmp_path / "data")
    moved = shutil.move(tmp_path / "data", tmp_path / "moved")
    out = ["--format", "svg", "--output", tmp_path / "out"]

    assert horolab("draw", *runs, *out, "--data", moved) == 0
    for name in ("disk", "regions", "distances", "confusion", "history", "norms"):
        assert {"euclidean, dim 2", "geodesic, dim 2"} <= set(words(tmp_path / "out" / f"{name}.svg")), name
    assert "Prototypes at the start" in words(tmp_path / "out" / "distances.svg")
    assert f"{metrics(runs[0])['top1']:.1%} are right" in " ".join(words(tmp_path / "out" / "confusion.svg"))
    assert not caplog.text

    assert horolab("draw", *runs, *out, "--only", "disk", "--titles", "[$flat, _ball]") == 0
    assert {"$flat", "_ball", "cat"} <= set(words(tmp_path / "out" / "disk.svg"))
    assert "drawn without its data" in caplog.text


def test_a_checkpoint_on_its_own_shows_its_prototypes(tmp_path, caplog):
    file = shutil.copy(CLASSIFIER / "checkpoints" / "last.ckpt", tmp_path)
    assert horolab("draw", file, "--output", tmp_path, "--format", "svg", "--only", "[disk,tree]") == 0
    assert "sneaker" in words(tmp_path / "disk.svg")
    assert "lies in no run folder" in caplog.text


def test_trees_by_name_and_by_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cityscapes").mkdir()
    (tmp_path / "mine.yaml").write_text("pets: [cat, dog]\nwild: {big: [wolf], small: [fox, vole]}")
    assert horolab("draw", "cityscapes", "mine.yaml", "--format", "svg") == 0
    assert {"mine", "vole", "small", "cityscapes", "rider"} <= set(words(tmp_path / "figures" / "tree.svg"))
    widths = []
    for dpi in (50, 100):
        assert horolab("draw", "mine.yaml", "--format", "png", "--dpi", dpi) == 0
        widths.append(Image.open(tmp_path / "figures" / "tree.png").width)
    assert widths[1] == pytest.approx(2 * widths[0], rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([CLASSIFIER, "--only", "history"], "no history of its prototypes"),
        ([CLASSIFIER, "--only", "regions"], "its dim is not 2"),
        ([CLASSIFIER, "--only", "disc"], "Did you mean 'disk'"),
        ([CLASSIFIER, "--titles", "[a, b]"], "2 titles for 1"),
        ([CLASSIFIER, "--data", "nowhere"], "nowhere does not exist"),
        ([CLASSIFIER, "--dpi", "5000"], "30 to 600"),
        ([CLASSIFIER] * 25, "1 to 24"),
        (["cub200", "--only", "disk"], "A tree has no picture 'disk'"),
        (["cifar10", "--output", ROOT / "README.md"], "Cannot write"),
        (["cub"], "cub200"),
        ([ROOT / "docs"], "no checkpoint"),
    ],
)
def test_mistakes(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert horolab("draw", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
