import re
import shlex

import pytest

from tests import layouts
from tests.running import ROOT, horolab, made

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


def test_the_checkpoint_example_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(*blocks("architecture.md", "python"), {})
    assert "ankle_boot" in capsys.readouterr().out


def test_the_readmes_example_runs():
    names = {}
    exec(*blocks("../README.md", "python"), names)
    assert names["loss"].requires_grad


@pytest.mark.slow
def test_from_photos_to_predictions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sketch = (ROOT / "docs" / "own-data.md").read_text().split("```")[1]
    (tmp_path / "groups.csv").write_text("\n".join(line[25:] for line in sketch.splitlines()[2:]))
    layouts.class_folders(
        tmp_path / "photos", re.findall(r"^  (\w+)/", sketch, re.MULTILINE), 3, splits=("",)
    )
    layouts.save(tmp_path / "new_photos" / "unknown.png", layouts.picture(0, (40, 40)))

    _, train, predict = map(shlex.split, blocks("own-data.md", "sh")[0].splitlines())
    assert horolab(*made(*train[1:])) == 0
    assert horolab(*predict[1:]) == 0
    assert "unknown.png" in (tmp_path / "predictions" / "new_photos" / "predictions.csv").read_text()
    capsys.readouterr()
    exec(*blocks("own-data.md", "python"), {})
    assert "probability" in capsys.readouterr().out


def test_the_report_example_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(*blocks("comparing.md", "python"), {})
    assert capsys.readouterr().out.count("on the built-in sample") == 4


def test_the_sweep_example_fills_the_array_that_runs_it(tmp_path, capsys):
    (tmp_path / "grid.yaml").write_text(*blocks("comparing.md", "yaml"))
    assert horolab("sweep", tmp_path / "grid.yaml", "--cells", "true") == 0
    last = capsys.readouterr().out.splitlines()[-1].split()[0]
    assert f"--array 0-{last} " in "".join(blocks("comparing.md", "sh"))
