import subprocess
import sys

import pytest
from PIL import Image

from datamodules.images import open_images
from experiments.commands.hierarchy import main
from heads import Hierarchy
from heads._support.errors import InputError
from lightning_modules import load
from tests.layouts import class_folders, mask_folder
from tests.running import ROOT, fit, horolab


@pytest.fixture
def tree(tmp_path):
    path = tmp_path / "tree.yaml"
    path.write_text("animal:\n  pet: [cat, dog]\n  wolf:\nvehicle: [car]")
    return str(path)


def test_it_prints_each_group_with_its_classes(tree, capsys):
    main(tree)
    assert [line.rstrip() for line in capsys.readouterr().out.splitlines()] == [
        "root",
        "├── animal: wolf",
        "│   └── pet: cat, dog",
        "└── vehicle: car",
        "4 classes at depth 2 to 3; 8 nodes.",
    ]


def test_names_stay_text(tmp_path, capsys):
    path = tmp_path / "tree.json"
    path.write_text(r'{"[/bold]": ["[red]x", ":smile:", "\u001b[2J"]}')
    main(str(path))
    assert r"[/bold]: [red]x, :smile:, '\x1b[2J'" in capsys.readouterr().out


def test_a_deep_tree_is_printed_whole(tmp_path, capsys):
    path = tmp_path / "tree.json"
    path.write_text('{"n": ' * 40 + '["deepest"]' + "}" * 40)
    main(str(path))
    assert "deepest" in capsys.readouterr().out


@pytest.mark.parametrize("where", ["", "classes.txt"])
def test_against_a_class_list(tree, tmp_path, where):
    (tmp_path / "classes.txt").write_text("1 001.Cat\n2 002.Wolff\n")
    with pytest.raises(InputError, match=r"'002.Wolff' \(nearest leaf: 'wolf'\)"):
        main(tree, classes=str(tmp_path / where))


@pytest.mark.parametrize("split", ["", "train"])
def test_against_class_folders(tree, tmp_path, split, capsys, caplog):
    with pytest.raises(InputError, match="neither"):
        main(tree, classes=str(tmp_path))
    for name in ("Car", "Cat"):
        (tmp_path / split / name).mkdir(parents=True)
        Image.new("RGB", (4, 4)).save(tmp_path / split / name / "0.png")
    main(tree, classes=str(tmp_path))
    assert "pet: Cat" in capsys.readouterr().out
    assert "dropped 2 of 4 leaves" in caplog.text


@pytest.mark.parametrize("layout", ["plain", "wrapped", "with a stale list", "masks"])
def test_a_folder_has_the_classes_that_training_finds(tmp_path, layout, capsys):
    classes, data, tree = ["bus", "car", "train"], tmp_path / "data", tmp_path / "tree.yaml"
    tree.write_text("vehicle: [bus, car, train, van]")
    if layout == "masks":
        mask_folder(data, classes)
    else:
        class_folders(data / "photos" if layout == "wrapped" else data, classes, splits=("",))
        if layout == "with a stale list":
            (data / "classes.txt").write_text("bus\nvan\n")
        assert open_images("folder", data).classes == classes
    main(str(tree), classes=str(data))
    assert capsys.readouterr().out.splitlines()[0].strip() == "vehicle: bus, car, train"


def test_nested_folders_and_their_coarse_labels(tmp_path, capsys):
    root = class_folders(tmp_path, ["animal", "animal/cat", "animal/dog", "vehicle/ship"], 1)
    assert horolab("hierarchy", "cifar10", "--classes", root, "--dataset", "nested") == 0
    output = capsys.readouterr().out
    assert "animal: cat, dog" in output and "3 classes" in output and "not classes: 'animal'" in output


def test_columns_are_named_on_the_command_line(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("item,colour,shelf\ncat,red,pet\ndog,tan,pet\ncar,red,road\nbus,tan,road")
    assert horolab("hierarchy", tmp_path / "t.csv") == 2
    assert "1 'item', 2 'colour', 3 'shelf'" in capsys.readouterr().err
    for columns in ("shelf,item", "3,1"):
        assert horolab("hierarchy", tmp_path / "t.csv", "--columns", columns) == 0
        assert "pet: cat, dog" in capsys.readouterr().out


@pytest.mark.parametrize(
    "task", ["classify", *(pytest.param(t, marks=pytest.mark.slow) for t in ("segment", "lidar"))]
)
def test_a_discovered_tree_is_an_ordinary_file_and_is_never_overwritten(task, tmp_path, capsys):
    run, file = tmp_path / "run", tmp_path / "tree.yaml"
    fit(task, run, "--trainer.max_epochs", 1)
    assert horolab("hierarchy", "--discover", run, "--output", file) == 0
    classes = load(run).classes
    tree = Hierarchy.load(file)
    assert sorted(tree.classes) == sorted(classes)
    assert len(tree.names) > len(classes) + 1
    assert file.read_text().startswith("# Model-made")

    file.write_text("my: [edits]")
    assert horolab("hierarchy", "--discover", run, "--output", file) == 2
    assert "exists" in capsys.readouterr().err
    assert file.read_text() == "my: [edits]"


@pytest.mark.slow
def test_printing_a_tree_imports_no_training_library():
    code = (
        "import sys; from experiments.main import main; main(['hierarchy', 'cifar10']); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not {"lightning", "timm", "torchvision", "matplotlib", "ot", "geoopt"} & set(modules)
