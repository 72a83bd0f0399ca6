from types import SimpleNamespace

import pytest

import heads
from experiments.config.shelves import SWEEPS
from experiments.runs.planning import Planner
from experiments.sweeps.grid import Sweep
from heads import InputError
from tests.running import horolab


def sweep(tmp_path, text, name="sweep.yaml"):
    (tmp_path / name).write_text(text)
    return Sweep.read(str(tmp_path / name))


def test_cells_follow_the_file_with_the_seed_fastest(tmp_path):
    text = "recipe: classify/quick\nseeds: [3, 4]\ngrid: {head: [a, b], dim: [2, 5]}"
    found = [(*cell.varied.values(), *cell.seeds) for cell in sweep(tmp_path, text).cells()]
    assert found == [(head, dim, seed) for head in "ab" for dim in (2, 5) for seed in (3, 4)]


def test_a_tuned_cell_holds_all_its_seeds(tmp_path):
    cells = sweep(tmp_path, "base: compare\ngrid: {dim: [2, 5]}").cells()
    assert [(cell.varied, cell.seeds) for cell in cells] == [({"model.dim": d}, (0, 1, 2)) for d in (2, 5)]


def test_several_grids_are_joined_without_repeats(tmp_path):
    text = "recipe: r\ngrid: [{head: [a, b]}, {head: [b, c]}, {head: a, model: {head_options: {clip: [1]}}}]"
    assert list(map(str, sweep(tmp_path, text).cells())) == ["head=a", "head=b", "head=c", "head=a clip=1"]


def test_options_are_literal_and_the_command_line_beats_them_and_the_axes(tmp_path):
    text = "recipe: r\noptions: {data: {crop_size: [8, 8], batch_size: 2}}\ngrid: {head: all, dim: [2, 3]}"
    cells = sweep(tmp_path, text).cells({"data.batch_size": "4", "model.dim": [7]})
    assert [cell.options for cell in cells] == [
        {"data.crop_size": [8, 8], "data.batch_size": "4", "model.dim": 7, "model.head": head}
        for head in heads.names()
    ]


def test_the_tree_control_follows_the_other_cells_for_the_baseline_alone():
    cells = Sweep.read("compare").cells({"model.head": ["euclidean", "his"], "model.dim": [3]})
    assert list(map(str, cells)) == [
        "head=euclidean dim=3",
        "head=his dim=3",
        "head=euclidean dim=3 init=smart",
    ]
    assert [cell.optional for cell in cells] == [False, False, True]


@pytest.mark.parametrize("baseline", ["null", "gyroplane"])
def test_another_baseline_gets_no_tree_control(baseline, tmp_path):
    cells = sweep(tmp_path, f"base: compare\nbaseline: {baseline}").cells()
    assert cells and not any(cell.options.get("model.head_options.init") for cell in cells)


def test_a_base_and_a_recipe_are_found_beside_the_file(tmp_path):
    (tmp_path / "mine.yaml").write_text("base: classify/quick")
    sweep(tmp_path, "recipe: mine.yaml\noptions: {a.b: 1, a.c: 2}\nseeds: [1]", "first.yaml")
    second = sweep(tmp_path, "base: first.yaml\noptions: {a: {c: 3}}")
    assert second.recipe == str(tmp_path / "mine.yaml")
    assert [(cell.options, cell.seeds) for cell in second.cells()] == [({"a.b": 1, "a.c": 3}, (1,))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid: {head: [a]}", "recipe"),
        ("recipe: r\ngrids: {}", "Did you mean 'grid'"),
        ("recipe: r\ngrid: {heads: [a]}", "Did you mean 'head'"),
        ("recipe: r\ngrid: {seed: [1, 2]}", "seeds: "),
        ("recipe: r\ngrid: {dim: []}", "no values"),
        ("recipe: r\ngrid:\n  dim: 2, 3", r"brackets: \[2, 3\]"),
        ("recipe: r\ngrid: [a, b]", "grid"),
        ("recipe: r\nseeds: []", "empty"),
        ("recipe: r\nseeds: [a]", "seeds"),
        ("recipe: r\ntune: {values: [3, 1]}", "rising"),
        ("recipe: r\ntune: {valeus: [1, 3]}", "valeus"),
        ("base: compare\ngrid: {model.optimizer.lr_scale: [1, 2]}", "is tuned"),
        ("recipe: r\ngrid: {" + ", ".join(f"a.{n}: [1, 2]" for n in range(60)) + "}", "limit is 10,000"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        sweep(tmp_path, text).cells()


def test_cells_are_listed_with_their_indices(capsys):
    assert horolab("sweep", "horospherical/bias", "--cells", "true", "--model.dim", "[2]") == 0
    assert capsys.readouterr().out.splitlines()[2:4] == [
        "2\thead=horosphere dim=2 seed=2",
        "3\thead=horosphere dim=2 bias=False seed=0",
    ]


@pytest.mark.parametrize("name", SWEEPS.names())
def test_each_cell_of_a_shipped_sweep_is_a_config_of_its_own_with_a_sound_head(name):
    shipped, planner, tree = Sweep.read(name), Planner(), heads.Hierarchy.load("cifar10")
    shipped.probe_settings()
    cells = [cell for cell in shipped.cells({"data.root": "/data"}) if cell.seeds[0] == 0]
    plans = [planner.plan(shipped.recipe, cell.options) for cell in cells]
    assert len({plan.run for plan in plans}) == len(cells) > 1
    for cell, plan in zip(cells, plans, strict=True):
        model = plan.config["model"]
        with heads.prototypes.deferred():
            heads.create(model["head"], model["dim"] or 2, hierarchy=tree, **model["head_options"] or {})
        assert model["head"] == cell.options.get("model.head", model["head"])
        idle = plan.idle_options(SimpleNamespace(tree=tree.to_dict(), validation_is_drawn=False))
        assert not idle or (name, model["head"]) == ("horospherical/penalty", "horosphere")  # Its point.


def test_a_grids_head_option_joins_those_of_the_recipe():
    options = {"data.root": "/data", "data.dataset": "cub200", "model.head_options.init": "uniform"}
    assert Planner().config("classify/paper", options)["model"]["head_options"] == {
        "clip": 3.106,
        "penalty": 0.05,
        "init": "uniform",
    }


def test_a_null_head_option_is_another_experiment_than_the_heads_default():
    planner, geodesic = Planner(), {"model.head": "geodesic"}
    unclipped = planner.plan("classify/quick", geodesic | {"model.head_options.clip": None})
    assert unclipped.config["model"]["head_options"] == {"clip": None}
    assert unclipped.run != planner.plan("classify/quick", geodesic).run


def test_table_1_from_scratch_has_the_same_cells_and_tunes_on_whole_runs():
    frozen, scratch = (
        Sweep.read("results/table-1"),
        Sweep.read("results/table-1").with_recipe("classify/paper"),
    )
    assert (frozen.tune.steps, scratch.tune.steps, scratch.recipe) == (2000, None, "classify/paper")
    papers = {str(cell) for cell in Sweep.read("horospherical/classification").cells()}
    assert {str(cell) for cell in scratch.cells()} == papers and len(papers) == 32
