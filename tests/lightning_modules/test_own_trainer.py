"""Our tasks and DataModules under a plain Lightning Trainer."""

import itertools
import json
import os
import subprocess
import sys

import pytest
import torch
import yaml
from lightning import Callback, Trainer, seed_everything
from lightning.pytorch import callbacks
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from torch.utils.data import DataLoader, TensorDataset

import lightning_modules
from experiments.predict import Predictor
from heads import Hierarchy, InputError
from lightning_modules import Optimization
from tests import layouts
from tests.own_trainer import small_data, small_task
from tests.running import ROOT, assert_identical, checkpoint, fit

pytestmark = pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")
CLASSES = ["car", "cat", "dog"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """12 images to train on, and 15 to score."""
    root = layouts.class_folders(tmp_path_factory.mktemp("photos"))
    for file in [*root.glob("train/dog/[012].png")]:
        file.unlink()
    (root / "tree.yaml").write_text("animal: [cat, dog]\nthing: [car]\n")
    return root


class Steps(Callback):
    """Each step's rates, and the weights at the start of each epoch."""

    def __init__(self):
        self.rates, self.weights = [], []

    def on_before_optimizer_step(self, trainer, task, optimizer):
        self.rates.append([group["lr"] for group in optimizer.param_groups])

    def on_train_epoch_start(self, trainer, task):
        self.weights.append({name: weight.detach().clone() for name, weight in task.named_parameters()})


def plain(folder, epochs, *extras, **options):
    off = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    return Trainer(
        accelerator="cpu", max_epochs=epochs, default_root_dir=folder, callbacks=list(extras), **off | options
    )


def test_the_checkpoint_is_that_of_horolab_fit(photos, tmp_path):
    options = {"hierarchy": str(photos / "tree.yaml"), "class_weights": "inverse", "epoch_size": 12}
    flags = [f"--data.{key}={value}" for key, value in options.items()]
    fit("classify", tmp_path / "run", "--data.root", photos, "--data.augmentation=resized_crop", *flags)
    theirs = checkpoint(tmp_path / "run")

    seed_everything(0)
    data = small_data(photos, **options)
    task = small_task(data.classes, hierarchy=data.tree, optimizer=theirs["hyper_parameters"]["optimizer"])
    trainer = plain(tmp_path, 1)
    trainer.fit(task, data)
    trainer.save_checkpoint(tmp_path / "own.ckpt")

    assert task.head_loss.class_weights.tolist() == pytest.approx([0.8, 0.8, 2])
    assert_identical(task.state_dict(), theirs["state_dict"])
    assert lightning_modules.load(tmp_path / "own.ckpt").hparams == theirs["hyper_parameters"]
    image = photos / "val" / "cat" / "0.png"
    assert Predictor(tmp_path / "own.ckpt")(image) == Predictor(tmp_path / "run")(image)


@pytest.mark.filterwarnings("error:You have overridden")
def test_the_tasks_own_class_weights_stay(photos, tmp_path):
    task = small_task(CLASSES, class_weights=[1.0, 2.0, 3.0])
    plain(tmp_path, 1).fit(task, small_data(photos, class_weights="inverse"))
    assert task.head_loss.class_weights.tolist() == [1, 2, 3]


def test_other_classes_or_another_tree_are_refused(photos, tmp_path, caplog):
    data = small_data(photos, hierarchy=str(photos / "tree.yaml"))
    with pytest.raises(InputError, match=r"classes=data\.classes"):
        plain(tmp_path, 1).fit(small_task(CLASSES[::-1]), data)
    other = Hierarchy.from_nested({"c": ["car", "cat"], "d": ["dog"]}, CLASSES).to_dict()
    with pytest.raises(InputError, match="different label trees"):
        plain(tmp_path, 1).fit(small_task(CLASSES, hierarchy=other), data)
    plain(tmp_path, 1).fit(small_task(CLASSES), data)
    assert "built without hierarchy=data.tree" in caplog.text


def test_overfit_batches_is_refused(photos, tmp_path):
    with pytest.raises(InputError, match="overfit_batches"):
        plain(tmp_path, 1, overfit_batches=2).fit(small_task(CLASSES), small_data(photos))


def test_plain_loaders_of_pairs(tmp_path):
    seed_everything(0)
    labels = torch.arange(24) % 3
    images = 200 * torch.eye(3)[labels, :, None, None] + 55 * torch.rand(24, 3, 8, 8)
    loader, task = DataLoader(TensorDataset(images, labels), 6), small_task(CLASSES, optimizer={"lr": 0.03})
    trainer = plain(tmp_path, 8, check_val_every_n_epoch=8)
    trainer.fit(task, loader, loader)
    assert task.scores["top1"] == 1
    with pytest.warns(UserWarning, match="how images are prepared"):
        trainer.save_checkpoint(tmp_path / "own.ckpt")


def test_weight_averaging_sets_the_rate_and_leaves_prototypes_on_the_sphere(photos, tmp_path):
    task, steps = small_task(CLASSES, optimizer=Optimization(lr=0.1)), Steps()
    averaging = callbacks.StochasticWeightAveraging(0.07, swa_epoch_start=2, annealing_epochs=1)
    plain(tmp_path, 4, steps, averaging).fit(task, small_data(photos))
    assert torch.tensor(steps.rates[6:12]).unique().tolist() == pytest.approx([0.07])
    mean = {name: torch.stack([w[name] for w in steps.weights[1:4]]).mean(0) for name in steps.weights[0]}
    assert mean["head.prototypes"].norm(dim=1).min() < 0.999
    mean["head.prototypes"] /= mean["head.prototypes"].norm(dim=1, keepdim=True)
    torch.testing.assert_close(dict(task.named_parameters()), mean)


def test_a_backbone_thaws_at_its_own_rate_also_after_resuming(photos, tmp_path):
    def train(epochs, **arguments):
        task, steps = small_task(CLASSES, optimizer=Optimization(schedule="constant")), Steps()
        trainer = plain(tmp_path, epochs, steps, callbacks.BackboneFinetuning(1, backbone_initial_lr=1e-4))
        trainer.fit(task, small_data(photos), **arguments)
        trainer.save_checkpoint(tmp_path / "own.ckpt")
        name, last = next(task.backbone.named_parameters(prefix="backbone"))
        weights = [*(w[name] for w in steps.weights), last]
        return steps.rates, [not torch.equal(*pair) for pair in itertools.pairwise(weights)]

    rates, moved = train(2)
    assert moved == [False, True] and rates[-1][-1] == 1e-4 and rates[-1][0] == 1e-3
    rates, moved = train(3, ckpt_path=tmp_path / "own.ckpt")
    assert moved == [True] and rates[-1][-1] == 2e-4


@pytest.mark.parametrize(
    ("ranks", "frozen", "message"), [(2, False, "one device"), (1, True, "freeze_backbone")]
)
def test_finetuning_is_refused_where_it_cannot_work(ranks, frozen, message, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "world_size", ranks)
    task = small_task(CLASSES, freeze_backbone=frozen)
    task.trainer = plain(tmp_path, 1, callbacks.BackboneFinetuning())
    with pytest.raises(InputError, match=f"BackboneFinetuning.*{message}"):
        task.setup("fit")


def test_the_monitor_and_the_logger_get_what_the_run_uses(photos, tmp_path):
    steps, monitor = Steps(), callbacks.LearningRateMonitor("step", log_momentum=True)
    logger = CSVLogger(tmp_path)
    plain(tmp_path, 2, steps, monitor, logger=logger, log_every_n_steps=1).fit(
        small_task(CLASSES), small_data(photos)
    )
    assert list(map(list, zip(*monitor.lrs.values(), strict=True))) == steps.rates
    assert set(monitor.last_momentum_values.values()) == {0.9}
    logged = yaml.safe_load((tmp_path / logger.log_dir / "hparams.yaml").read_text())
    assert logged["head"] == "horosphere" and logged["preprocessing"]["image_size"] == 12


def test_early_stopping(photos, tmp_path):
    trainer = plain(tmp_path, 9, callbacks.EarlyStopping("val/top1", min_delta=2, patience=1, mode="max"))
    trainer.fit(small_task(CLASSES), small_data(photos))
    assert trainer.current_epoch == 2


@pytest.mark.parametrize("as_callback", [False, True])
def test_the_rate_finder_tries_its_own_rates_and_training_uses_the_result(as_callback, photos, tmp_path):
    task, data = (
        small_task(CLASSES, optimizer=Optimization(schedule="constant")),
        small_data(photos, epoch_size=56),
    )
    used, search = [], {"min_lr": 1e-5, "max_lr": 0.1, "early_stop_threshold": None}
    task.on_before_optimizer_step = lambda optimizer: used.append(optimizer.param_groups[0]["lr"])
    finder = callbacks.LearningRateFinder(num_training_steps=14, **search)
    trainer = plain(tmp_path, 1, *[finder] * as_callback, limit_val_batches=0)
    if as_callback:
        trainer.fit(task, data)
        found = finder.optimal_lr
    else:
        found = Tuner(trainer).lr_find(task, datamodule=data, num_training=14, **search)
        trainer.fit(task, data)
    assert used == pytest.approx([*found.results["lr"], *[found.suggestion()] * 14])
    assert task.hparams["optimizer"]["lr"] == found.suggestion()


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_two_unseeded_ranks_see_each_sample_once_per_epoch(strategy, photos, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PL_")}
    command = [sys.executable, "-m", "tests.own_trainer", photos, tmp_path, strategy]
    subprocess.run(command, cwd=ROOT, env=environment | {"OMP_NUM_THREADS": "1"}, check=True, timeout=600)
    first, second = (json.loads((tmp_path / f"seen-{rank}.json").read_text()) for rank in (0, 1))
    for key, size in {"train 0": 12, "train 1": 12, "validate 0": 15, "validate 1": 15}.items():
        assert sorted(first[key] + second[key]) == list(range(size))
    saved = lightning_modules.load(next(tmp_path.rglob("*.ckpt")))
    assert saved.preprocessing == small_data(photos).preprocessing
