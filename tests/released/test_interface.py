"""What the manual of the last release shows keeps working, or has its line in the changelog."""

import importlib
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import heads
import horolab
from datamodules import ClassificationData
from tests import running
from tests.released import folders, interface
from tests.released.stored import HERE, printed, results

RECORD = yaml.safe_load((HERE / "interface-0.2.0.yaml").read_bytes())
BREAKS = {"--recipe_of", "recipe.json", "data.json", "clusters.json", "experiments.studies"}
BREAKS |= {"classify/finetune", *(name for name in RECORD["recipes"] if not name.startswith("classify/"))}
BREAKS |= {"classify/frozen", "results/cifar100", "results/cifar100-search", "results/table-1-tuned"}
BREAKS |= {"radius/"}
"""What is gone on purpose. A recipe that has changed belongs here too, since its runs get other names."""
QUICK_OUTPUTS = ("fit", "predict classes", "predict pixels", "predict points", "predict embeddings")


def each(part):
    return pytest.mark.parametrize("name", RECORD[part])


def lacking(recorded, present):
    return set(recorded) - set(present) - BREAKS


def not_offered(owner, entries):
    return lacking(entries, [entry for entry in entries if interface.offers(owner, entry)])


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders.write_all(tmp_path)
    for name in results("0.2.0")["runs"]:
        shutil.copytree(HERE / "0.2.0" / name, Path("runs", name))
    for name, contents in RECORD["inputs"].items():
        Path(name).write_text(yaml.safe_dump(contents))


@pytest.mark.parametrize("name", sorted(BREAKS))
def test_a_break_is_in_the_changelog(name):
    assert name in (running.ROOT / "CHANGELOG.md").read_text("utf-8")


@pytest.mark.parametrize("name", [name for name in RECORD["modules"] if not name.startswith(tuple(BREAKS))])
def test_a_module_has_its_names_and_takes_the_same_calls(name):
    assert not not_offered(importlib.import_module(name), RECORD["modules"][name])


def test_objects_have_their_attributes(readers_folder):
    tree, predictor = heads.Hierarchy.load("groups.csv"), horolab.Predictor("runs/similar")
    calibration = horolab.Calibration.load(HERE / "0.2.0" / "calibration.json")
    objects = {
        "run": horolab.fit("runs/table/config.yaml", {"run": "runs/table", "data.root": "listed"}),
        "predictor": predictor,
        "prediction": predictor("new/cat/00.png"),
        "segmentation": horolab.Predictor("runs/segment")("new/cat/00.png"),
        "point labels": horolab.Predictor("runs/lidar")("new.bin"),
        "calibration": calibration,
        "answers": calibration.answer([[4, 0, 0, 0]], accuracy=0.9),
        "tree": tree,
        "head": heads.create("horosphere", dim=2, hierarchy=tree),
        "task": horolab.load("runs/similar"),
        "data": ClassificationData(root="photos", hierarchy="groups.csv"),
    }
    lost = {name: not_offered(objects[name], entries) for name, entries in RECORD["objects"].items()}
    assert not any(lost.values()), lost


@pytest.mark.parametrize(
    ("now", "passes"),
    [
        (lambda a, b=1, *, c=2: None, True),
        (lambda renamed, b=0, d=3, c=4: None, True),
        (lambda a, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, b=1, *, renamed=2: None, False),
        (lambda a, b=1, *, c=2, d: None, False),
        (None, False),
    ],
)
def test_a_call_that_no_longer_binds_is_noticed(now, passes):
    assert interface.offers(SimpleNamespace(f=now), "f(a, b, c=)") == passes
    assert not interface.offers(SimpleNamespace(g=now), "f")


@each("commands")
def test_a_command_has_its_options(name):
    assert not lacking(RECORD["commands"][name], interface.options_in_help(name))


@each("options")
def test_a_task_has_its_options(name):
    keys = [f"{group}.{key}".lstrip(".") for group, keys in RECORD["options"][name].items() for key in keys]
    config = interface.config_of(name)
    assert not lacking(keys, config)
    assert RECORD["defaults"]["options"].items() <= config.items()


@each("heads")
def test_a_head_has_its_options(name):
    options = heads.describe(name).options
    assert not lacking(RECORD["heads"][name], options)
    assert RECORD["defaults"]["heads"].get(name, {}).items() <= options.items()


@each("trees")
def test_a_tree_is_built_in(name):
    assert heads.Hierarchy.load(name).classes


def test_the_recipes_and_sweeps_are_shipped():
    assert not lacking(RECORD["recipes"], printed("recipes").split())
    assert not lacking(RECORD["sweeps"], printed("recipes", "--sweeps", "true").split())


@pytest.mark.parametrize("recipe", sorted(RECORD["recipes"].keys() - BREAKS))
def test_a_command_looks_for_its_run_under_the_same_name(recipe, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert (
        running.horolab("validate", "--config", recipe, "--data.root=/photos", "--trainer.accelerator=cpu")
        == 2
    )
    assert f"runs/{RECORD['recipes'][recipe]}" in capsys.readouterr().err


def test_make_has_its_targets():
    assert not lacking(RECORD["targets"], re.findall(r"make (\S+)", interface.make("help")))


@each("make")
def test_make_turns_its_variables_into_the_same_options(name):
    command = interface.make("--dry-run", *name.split()).splitlines()[-1]
    assert not lacking(RECORD["make"][name], re.split(r" +(?=--)", command.strip()))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK_OUTPUTS else pytest.mark.slow)
        for name in RECORD["outputs"]
    ],
)
def test_a_command_writes_its_files_and_columns(name, readers_folder):
    files = dict(RECORD["outputs"][name])
    printed(*files.pop("command").split())
    for pattern, keys in files.items():
        if not BREAKS & {Path(pattern).name, f"{Path(pattern).parent.name}/"}:
            assert (file := next(Path().glob(pattern), None)), pattern
            assert not (keys and lacking(keys, interface.keys_in(file))), pattern
