from itertools import product

import pytest

import heads
from experiments.config import recipes
from experiments.config.options import flatten, merge
from experiments.config.recipes import cases
from experiments.config.request import stack_of
from experiments.config.schema import Schema
from experiments.config.shelves import RECIPES
from experiments.runs.planning import Planner
from heads import InputError
from tests.damage import LAUGHS
from tests.running import ROOT, horolab


def resolve(sources, options=None):
    return Planner().config(*sources, options or {})


def write(path, text):
    path.write_text(text)
    return str(path)


@pytest.mark.parametrize("recipe", RECIPES.names())
def test_every_section_of_a_shipped_recipe_sets_only_options_that_exist(recipe):
    """One that its task lacks would be dropped in silence, as it is for a user's own class."""
    schema = Schema.of(resolve([recipe]))
    for _, layer in stack_of([recipe]):
        for case in cases(layer):
            schema.refuse_unknown(case)


@pytest.mark.parametrize("recipe", RECIPES.names())
def test_changing_the_head_alone_leaves_no_foreign_option(recipe):
    stack = [layer for _, layer in stack_of([recipe])]
    for head, dataset in product(heads.names(), ("folder", "cifar10", "cub200", "stl10")):
        chosen = {"model": {"head": head}, "data": {"root": "/data", "dataset": dataset}}
        config = merge(*recipes.resolve([*stack, chosen], lambda layers: merge(*layers)))
        assert set(config["model"].get("head_options", {})) <= set(heads.describe(head).options)


def test_a_blank_dim_is_null(tmp_path):
    assert (
        resolve([write(tmp_path / "mine.yaml", "base: segment/quick\nmodel:\n  dim:")])["model"]["dim"]
        is None
    )


def test_pretraining_with_cosine_is_msn():
    msn, ideal = (resolve(["pretrain/paper"], {"model.head": head})["model"] for head in ("cosine", "ideal"))
    assert (msn["dim"], msn["projector"]) == (256, "euclidean")
    assert (ideal["dim"], ideal["projector"]) == (64, "hyperbolic")


def test_sections_nest_and_a_file_beats_its_base(tmp_path):
    mine = write(tmp_path / "mine.yaml", "base: classify/paper\ndata: {root: /birds, dataset: cub200}\n")
    assert flatten(resolve([mine]))["model.head_options.penalty"] == 0.05
    child = write(tmp_path / "child.yaml", "base: mine.yaml\nmodel:\n  head_options: {clip: 2}\ntrainer:\n")
    config = resolve([child])
    assert config["model"]["head_options"] == {"penalty": 0.05, "clip": 2}
    assert config["trainer"]["max_epochs"] == 2110


def test_the_sample_needs_no_pretrained_weights():
    for recipe in (name for name in RECIPES.names() if name.endswith("/quick")):
        assert not resolve([recipe])["model"].get("pretrained")
    assert resolve(["cityscapes/quick"], {"data.root": "/data"})["model"]["pretrained"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: mine.yaml\n", "its own base"),
        ("base: classify/qick\n", "Did you mean 'classify/quick'"),
        ("model: {dim: 2}\nmodel: {head: cosine}\n", r"'model' is given twice\s+in .mine.yaml., line 2"),
        ("model:\n\tdim: 2\n", "not valid YAML"),
        ("- a list\n", "must hold options"),
        ("per_head: [cosine]\n", "per_head"),
        ("per_head: {horosfere: {model: {dim: 2}}}\n", "Did you mean 'horosphere'"),
        ("per_dataset: {sample: {per_dataset: {cub: {}}}}\n", "Did you mean 'cub200'"),
        pytest.param("a." * 100 + "b: 1", "depth is more than 64", id="dots"),
        ("base: classify/quick\nper_head: {cosine: {model: {dims: 2}}}\n", "Did you mean 'model.dim'"),
        ("model: horosphere\n", "`model` must hold options"),
    ],
)
def test_a_broken_file_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        resolve([write(tmp_path / "mine.yaml", text)])


@pytest.mark.parametrize("value", [LAUGHS, "[" * 5000 + "]" * 5000], ids=["aliases", "nesting"])
@pytest.mark.parametrize(
    "command",
    [
        "fit --config file.yaml",
        "fit --config quoted.yaml",
        "sweep file.yaml",
        "fit --config classify/quick --model.head_options VALUE",
        "compare --model.dim VALUE",
    ],
)
def test_yaml_past_the_limits_is_refused(command, value, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "file.yaml", f"model: {{head_options: {value}}}")
    write(tmp_path / "quoted.yaml", f"base: classify/quick\nmodel: {{head_options: '{value}'}}")
    assert horolab(*(value if word == "VALUE" else word for word in command.split())) == 2
    message = capsys.readouterr().err
    assert "which is the limit" in message and len(message) < 400


@pytest.mark.parametrize("option", ["model.pretrained", "keep_best", "model.optimizer.lr", "data.batch_size"])
def test_a_blank_number_or_switch_is_refused_by_name(option, tmp_path):
    with pytest.raises(InputError, match=f"{option} is blank"):
        Planner().plan(write(tmp_path / "mine.yaml", f"base: classify/quick\n{option}:"), {})


def test_the_backbone_of_another_task_leaves_the_recipes_decoder():
    start = {"model.init_from": ROOT / "tests" / "released" / "0.1.0" / "classify"}
    options = Planner().config("segment/quick", start)["model"]["backbone_options"]
    assert (options["decoder_atrous_rates"], options["decoder_channels"]) == ([2, 4, 6], 128)
