import inspect
import json
import math
import shutil

import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import heads
import lightning_modules
from experiments.runs.folder import Run
from tests import layouts
from tests.running import ROOT, TASKS, assert_identical, checkpoint, fit, horolab, metrics, tiny

HEADLINE = {"pretrain": "knn_top1", "classify": "top1", "segment": "miou", "lidar": "miou"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    runs = {task: tmp_path_factory.mktemp(task) for task in ("pretrain", "classify")}
    for task, run in runs.items():
        fit(task, run)
    return runs


@pytest.mark.parametrize("head", heads.names())
@pytest.mark.parametrize("task", TASKS)
def test_every_head_trains_in_every_task(task, head, tmp_path, capsys):
    status = horolab(*tiny(task, tmp_path, "--model.head", head, "--trainer.callbacks+=tests.spies.Record"))
    if task == "pretrain" and heads.describe(head).needs_hierarchy:
        assert status == 2
        assert f"{head!r} needs a label tree" in capsys.readouterr().err
        return
    assert status == 0
    assert HEADLINE[task] in metrics(tmp_path)
    seen = torch.load(tmp_path / "fit-0.pt")
    trained = {name for name, p in lightning_modules.load(tmp_path).named_parameters() if p.requires_grad}
    assert seen["gradients"].keys() == trained  # DDP refuses a parameter without a gradient.
    assert any(gradient.any() for name, gradient in seen["gradients"].items() if name.startswith("backbone."))
    assert all(map(math.isfinite, seen["losses"]))


def test_no_task_names_a_head():
    """Beyond its default."""
    tasks = {base for task in lightning_modules.TASKS.values() for base in task.__mro__}
    for task in (task for task in tasks if issubclass(task, lightning_modules.Task)):
        lines = inspect.getsource(task).splitlines()
        code = [line for line in lines if "head: str =" not in line and "projector" not in line]
        assert not [line for line in code for head in heads.names() if f'"{head}"' in line], task


def test_a_run_folder_is_complete(finished):
    run = finished["classify"]
    assert {"top1", "ahc", "ece"} <= metrics(run).keys()
    events = EventAccumulator(str(run)).Reload()
    assert events.Scalars("val/top1")[-1].value == pytest.approx(metrics(run)["top1"])
    (start,) = json.loads((run / "environment.json").read_text())
    assert (start["seed"], start["versions"]["torch"].split("+")[0]) == (0, torch.__version__.split("+")[0])
    saved = checkpoint(run)
    assert saved["horolab"] == {"format_version": 2, "task": "classify"}
    assert saved["hyper_parameters"]["preprocessing"]["image_size"] == 12
    model = lightning_modules.load(run)
    assert model.classes[1] == "trouser"
    assert model.tree == heads.Hierarchy.load("fashion_mnist", model.classes)


def test_the_sample_is_announced_first_and_last(tmp_path, capsys):
    fit("classify", tmp_path)
    lines = capsys.readouterr().out.splitlines()
    assert all("Built-in sample" in line and "DATA=" in line for line in (lines[0], lines[-1]))
    assert str(tmp_path) in lines[-2]


@pytest.mark.parametrize("task", ["pretrain", "classify"])
def test_a_runs_config_repeats_it(finished, task, tmp_path):
    run = shutil.copytree(finished[task], tmp_path / "run")
    assert horolab("fit", "--config", run / "config.yaml") == 0
    assert_identical(checkpoint(tmp_path / "run-repeat")["state_dict"], checkpoint(run)["state_dict"])
    assert metrics(tmp_path / "run-repeat") == metrics(run)


def test_a_finished_run_is_reported_and_another_config_is_refused(finished, capsys):
    run = finished["classify"]
    before = {file: file.stat().st_mtime_ns for file in run.rglob("*")}
    assert horolab(*tiny("classify", run, "--data.workers", "1")) == 0
    assert "already finished" in capsys.readouterr().out
    assert horolab(*tiny("classify", run, "--model.dim", "5")) == 2
    assert "model.dim: 3 there, 5 here" in capsys.readouterr().err
    assert before == {file: file.stat().st_mtime_ns for file in run.rglob("*")}


def test_a_run_is_named_after_its_config_and_its_tree_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layouts.class_folders(tmp_path / "my photos")
    command = [*tiny("classify", "")[:3], "--data.root", "my photos", "--data.hierarchy", "tree.yaml"]
    for tree in ("pet: [cat, dog]\nthing: [car]", "pet: [cat, dog]\nthing: [car]", "a: [cat, car]\nb: [dog]"):
        (tmp_path / "tree.yaml").write_text(tree)
        assert horolab(*command) == 0
    runs = sorted((tmp_path / "runs").iterdir())
    assert [run.name[:-8] for run in runs] == ["classify-my_photos-horosphere-dim3-seed0-"] * 2
    assert yaml.safe_load((runs[0] / "config.yaml").read_text())["data"]["root"] == str(
        tmp_path / "my photos"
    )


def test_a_run_folder_has_one_writer(tmp_path, capsys):
    with Run(tmp_path).lock():
        assert horolab(*tiny("classify", tmp_path)) == 2
    assert "Another process is training" in capsys.readouterr().err


def test_the_last_weights_are_scored_when_no_epoch_ends_on_a_validation(tmp_path, capsys):
    scores = fit("classify", tmp_path, "--trainer.max_epochs", "3", "--trainer.check_val_every_n_epoch", "2")
    capsys.readouterr()
    assert horolab("validate", "--ckpt_path", tmp_path) == 0
    assert f"ece          {scores['ece']:.4f}" in capsys.readouterr().out


@pytest.mark.parametrize("frozen", [True, False])
def test_a_pretrained_encoder_starts_classification(finished, frozen, tmp_path):
    source = shutil.copytree(finished["pretrain"], tmp_path / "source")
    layouts.class_folders(tmp_path / "photos")
    options = [
        "--model.init_from",
        source,
        "--model.freeze_backbone",
        frozen,
        "--data.root",
        tmp_path / "photos",
    ]
    assert horolab("fit", "--config", "classify/finetune", "--run", tmp_path / "run", *options) == 0
    encoder = lightning_modules.load(source).target_backbone.state_dict()
    shutil.rmtree(source)
    trained = lightning_modules.load(tmp_path / "run").backbone.state_dict()
    assert all(torch.equal(trained[name], encoder[name]) for name in encoder) == frozen
    torch.testing.assert_close(trained, encoder, atol=0.02, rtol=0)
    assert horolab("validate", "--config", tmp_path / "run" / "config.yaml") == 0


def test_a_mapping_on_the_command_line_keeps_the_recipes_other_keys(tmp_path):
    fit("pretrain", tmp_path, "--model.head_options", "{curvature: 0.5}")
    head = lightning_modules.load(tmp_path).head
    assert (head.curvature, head.clip) == (0.5, 2.3)


def test_a_users_file_beats_the_starting_checkpoint_whose_contents_name_the_run(
    finished, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    layouts.class_folders(tmp_path / "photos")
    options = {"base": "classify/quick", "model": {"init_from": "start.ckpt"}, "trainer": {"max_steps": 1}}
    (tmp_path / "mine.yaml").write_text(
        yaml.safe_dump(options | {"data": {"root": "photos", "image_size": 14}})
    )
    start = checkpoint(finished["pretrain"])
    for _ in range(2):
        start["state_dict"]["target_backbone.network.cls_token"] += 1
        torch.save(start, tmp_path / "start.ckpt")
        assert horolab("fit", "--config", "mine.yaml") == 0
    models = [lightning_modules.load(run) for run in (tmp_path / "runs").iterdir()]
    assert [(model.hparams["backbone"], model.preprocessing["image_size"]) for model in models] == [
        ("vit_mini", 14)
    ] * 2


def test_a_run_from_a_cluster_is_scored_on_this_machine(finished, tmp_path):
    run = shutil.copytree(finished["classify"], tmp_path / "run")
    config = yaml.safe_load((run / "config.yaml").read_text())
    config["trainer"] |= {"accelerator": "tpu", "devices": 4}
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    assert horolab("validate", "--ckpt_path", run) == 0


def test_pretraining_without_labels_leaves_out_only_the_knn(tmp_path):
    for number in range(5):
        layouts.save(tmp_path / "photos" / f"{number}.png", layouts.picture(number, (30, 30)))
    scores = fit("pretrain", tmp_path / "run", "--data.root", tmp_path / "photos")
    assert list(scores) == ["prototypes_in_use"]


def test_a_head_from_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_head.py").write_text(
        "import heads\n\nclass First(heads.Head):\n"
        "    def scores(self, v):\n        return v[:, : self.num_classes]\n"
    )
    assert "top1" in fit("classify", tmp_path / "run", "--model.head", "own_head.First", "--model.dim", "10")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--model.head", "horosfere"], ["Unknown head 'horosfere'", "euclidean"]),
        (["--model.head_options.curvatur", "2"], ["Did you mean 'curvature'"]),
        (["--model.hed", "cosine"], ["Did you mean 'model.head'", "model.dim"]),
        (["--model.optimizer.rate", "1"], ["model.optimizer.rate", "model.optimizer.lr"]),
        (["--epochs", "1"], ["Unknown option 'epochs'", "trainer"]),
        (["--model.dim", "two"], ["model.dim", "two"]),
        (["--model.optimizer.lr", "-1"], ["model.optimizer.lr"]),
        (["--config", "classify/fast"], ["Unknown recipe", "pretrain/quick"]),
        (["--config", "mine.yaml"], ["mine.yaml does not exist"]),
        (["--data.root", "nowhere"], ["nowhere does not exist"]),
        (["--data.root", ""], ["data.root is empty"]),
        (["--data.root", ROOT / "docs", "--data.dataset", "cifar100"], ["cifar", "folder"]),
        (["--data.hierarchy", "cityscapes"], ["t-shirt"]),
        (["--data.batch_size", "1"], ["at least 2"]),
        (["--trainer.precision", "8"], ["trainer.precision"]),
        (["--trainer.max_epochs", "null"], ["no length"]),
        (["--trainer.precision", "bf16-true"], ["bf16-mixed"]),
        (["--trainer.max_time", "soon"], ["DD:HH:MM:SS"]),
        (["--seed_everything", "-1"], ["seed -1"]),
        (["--model.head_options", "clip"], ["model.head_options cannot be 'clip'"]),
        (
            ["--model.backbone", "swin_tiny_patch4_window7_224", "--model.backbone_options", "null"],
            ["size 224"],
        ),
        (["--trainer.devices", "0"], ["devices"]),
        (["--ckpt_path", "gone.ckpt"], ["no checkpoint at gone.ckpt"]),
    ],
)
def test_a_mistake_gets_a_few_lines_and_no_run(options, words, tmp_path, capsys):
    assert horolab(*tiny("classify", tmp_path / "run", *options)) == 2
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
    assert len(message.splitlines()) <= 12
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("text", ["modle: {dim: 2}", "model: {dims: 2}", "model: {optimizer: {rate: 2}}"])
def test_an_unknown_key_in_a_file_gets_the_choices(text, tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text(f"base: classify/quick\n{text}")
    assert horolab("fit", "--config", tmp_path / "mine.yaml") == 2
    assert "Choices: " in capsys.readouterr().err


def test_a_corrupt_image_in_a_worker_is_named_without_a_traceback(tmp_path, capsys):
    layouts.class_folders(tmp_path / "photos")
    victim = next((tmp_path / "photos" / "train" / "cat").iterdir())
    victim.write_bytes(victim.read_bytes()[:-300])
    options = ["--data.root", tmp_path / "photos", "--data.workers", "1", "--trainer.max_epochs", "2"]
    assert horolab(*tiny("classify", tmp_path / "run", *options)) == 2
    message = capsys.readouterr().err
    assert victim.name in message
    assert "Traceback" not in message
