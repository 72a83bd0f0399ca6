import doctest
import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests import layouts
from tests.running import ROOT, fit, horolab, made

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in ("horolab", "heads", "datamodules", "lightning_modules", "experiments")
    for file in sorted((ROOT / package).rglob("*.py"))
    if ">>> " in file.read_text()
]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                path
            )


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_docstring_examples(name):
    failed, tried = doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS)
    assert (failed, tried > 0) == (0, True)


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """What the manual's reader has: photos, their tree, and a finished run of each task."""
    folder = tmp_path_factory.mktemp("reader")
    sketch = (ROOT / "docs" / "training.md").read_text().split("```")[1]
    (folder / "groups.csv").write_text("\n".join(line[25:] for line in sketch.splitlines()[2:]))
    classes = re.findall(r"^  (\w+)/", sketch, re.MULTILINE)
    layouts.class_folders(folder / "photos", classes, 20, splits=("",))
    for name in ("new.jpg", "new_photos/unknown.png"):
        layouts.save(folder / name, layouts.picture(0, (40, 40)))
    own = ["--data.root", folder / "photos", "--data.hierarchy", folder / "groups.csv"]
    fit("classify", folder / "runs" / "mine", *own)
    for task, name in {"segment": "streets", "lidar": "scans", "pretrain": "encoder"}.items():
        fit(task, folder / "runs" / name, "--trainer.limit_val_batches", "12")
    assert horolab("export", folder / "runs" / "encoder") == 0
    assert horolab("export", folder / "runs" / "mine", "--format", "onnx") == 0
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_blocks_run(page, readers_folder, monkeypatch):
    """Any exception fails it. A block may use the names of those above it."""
    monkeypatch.chdir(readers_folder)
    names = {}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), names)
    assert len(names) > 1


@pytest.mark.slow
def test_the_commands_for_predicting_run(readers_folder, monkeypatch):
    monkeypatch.chdir(readers_folder)
    commands = re.findall(
        r"^horolab (predict --ckpt_path .*)", "".join(blocks("predicting.md", "sh")), re.MULTILINE
    )
    assert [horolab(*command.split()) for command in commands] == [0] * 4


@pytest.mark.slow
@pytest.mark.parametrize("page", ["training.md", "../README.md"])
def test_from_photos_to_answers(page, readers_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "copy", ignore=lambda *_: ["runs"]))
    [commands] = [block for block in blocks(page, "sh") if block.startswith("make install\n")]
    _, train, predict = (shlex.split(line, comments=True) for line in commands.splitlines())
    assert horolab(*made(*train[1:])) == 0
    assert horolab(*predict[1:]) == 0
    assert "unknown.png" in Path("predictions", "new_photos", "predictions.csv").read_text()


def test_the_sweep_example_fills_the_array_that_runs_it(tmp_path, capsys):
    (tmp_path / "grid.yaml").write_text(*blocks("comparing.md", "yaml"))
    assert horolab("sweep", tmp_path / "grid.yaml", "--cells") == 0
    last = capsys.readouterr().out.splitlines()[-1].split()[0]
    assert f"--array 0-{last} " in "".join(blocks("comparing.md", "sh"))
