import pytest

import heads
from experiments.config.options import flatten
from experiments.config.recipes import recipe_names, resolve
from experiments.runs.planning import Planner
from heads import InputError
from tests.damage import LAUGHS
from tests.running import ROOT, horolab


def write(path, text):
    path.write_text(text)
    return str(path)


@pytest.mark.parametrize("recipe", recipe_names())
def test_changing_the_head_alone_leaves_no_foreign_option(recipe):
    for head in heads.names():
        for dataset in ("folder", "cifar10", "cub200", "stl10"):
            chosen = {"model.head": head, "data.root": "/data", "data.dataset": dataset}
            options = resolve([recipe], chosen)["model"].get("head_options", {})
            assert set(options) <= set(heads.describe(head).options)


def test_pretraining_with_cosine_is_msn():
    msn, ideal = (resolve(["pretrain/paper"], {"model.head": head})["model"] for head in ("cosine", "ideal"))
    assert (msn["dim"], msn["projector"], msn.get("objective")) == (256, "euclidean", None)
    assert (ideal["dim"], ideal["projector"]) == (64, "hyperbolic")


def test_sections_nest_and_a_file_beats_its_base(tmp_path):
    mine = write(tmp_path / "mine.yaml", "base: classify/paper\ndata: {root: /birds, dataset: cub200}\n")
    assert flatten(resolve([mine]))["model.head_options.penalty"] == 0.05
    child = write(tmp_path / "child.yaml", "base: mine.yaml\nmodel:\n  head_options: {clip: 2}\ntrainer:\n")
    config = resolve([child])
    assert config["model"]["head_options"] == {"penalty": 0.05, "clip": 2}
    assert config["trainer"]["max_epochs"] == 2110


def test_the_sample_needs_no_pretrained_weights():
    for recipe in (name for name in recipe_names() if name.endswith("/quick")):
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
        ("model: horosphere\n", "`model` must hold options"),
    ],
)
def test_a_broken_file_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        resolve([write(tmp_path / "mine.yaml", text)], layouts=["cub200"])


@pytest.mark.parametrize("value", [LAUGHS, "[" * 5000 + "]" * 5000], ids=["aliases", "nesting"])
@pytest.mark.parametrize(
    "command",
    [
        "fit --config file.yaml",
        "fit --config quoted.yaml",
        "sweep file.yaml",
        "probe run --config file.yaml",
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


def test_a_blank_switch_keeps_what_its_base_keeps(tmp_path):
    write(tmp_path / "base.yaml", "keep_best: true\ncheckpoint_minutes: 5")
    config = resolve(
        [write(tmp_path / "mine.yaml", "base: base.yaml\nkeep_best:\ncheckpoint_minutes:\npictures:")]
    )
    assert config == {"keep_best": True, "checkpoint_minutes": 5}


@pytest.mark.parametrize("option", ["model.label_smoothing", "model.optimizer.lr", "data.batch_size"])
def test_a_blank_number_is_refused_by_name(option, tmp_path):
    with pytest.raises(InputError, match=f"{option} is blank"):
        Planner().plan(write(tmp_path / "mine.yaml", f"base: classify/quick\n{option}:"), {})


def test_a_blank_switch_is_pointed_out_and_a_null_dim_is_not(tmp_path, caplog):
    Planner().plan(write(tmp_path / "mine.yaml", "base: segment/quick\nmodel:\n  pretrained:\n  dim:"), {})
    assert set(caplog.messages) == {"model.pretrained is blank, which counts as false."}


def test_the_backbone_of_another_task_leaves_the_recipes_decoder():
    start = {"model.init_from": ROOT / "tests" / "released" / "0.1.0" / "classify"}
    options = Planner().config("segment/finetune", start)["model"]["backbone_options"]
    assert (options["decoder_atrous_rates"], options["decoder_aspp_dropout"]) == ([6, 12, 18], 0.1)
