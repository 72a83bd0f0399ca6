import copy
import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from datamodules import ClassificationData
from datamodules.samples import fashion_mnist
from experiments.main import main
from experiments.probing import ProbeData, probe, protocols
from experiments.probing.records import has_probed
from experiments.probing.settings import Settings
from experiments.runs.datasets import follow_groups
from experiments.runs.features import FrozenEncoder
from experiments.runs.folder import Run
from lightning_modules import Pretraining, load
from lightning_modules.probes.linear import Training
from tests.running import ROOT, fit

QUICK = {"epochs": 2, "splits": 2}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOROLAB_CACHE", str(folder / "cache"))
        yield folder


@pytest.fixture(scope="module")
def photos(home):
    """Class folders with no validation split, so the probe has to repeat the run's draw."""
    for index, (pixels, label) in enumerate(zip(*fashion_mnist.load("t10k"), strict=True)):
        if index < 400:
            folder = home / "photos" / fashion_mnist.CLASSES[label]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{index}.png")
    return home / "photos"


@pytest.fixture(scope="module")
def run(home, photos):
    options = {
        "run": home / "run",
        "seed_everything": 3,
        "data.root": photos,
        "data.knn_bank": 100,
        "data.split_seed": 5,
        "data.val_fraction": 0.5,
        "data.batch_size": 16,
        "data.epoch_size": 64,
        "model.backbone_options": '{"depth": 1, "patch_size": 14}',
        "model.momentum": "[0.5, 0.5]",
        "trainer.max_epochs": 1,
        "trainer.accelerator": "cpu",
    }
    assert (
        main(["fit", "--config=pretrain/quick", *(f"--{key}={value}" for key, value in options.items())]) == 0
    )
    return home / "run"


@pytest.fixture
def encoded(monkeypatch):
    """The batches of images that reach the encoder."""
    batches, call = [], FrozenEncoder.__call__
    monkeypatch.setattr(FrozenEncoder, "__call__", lambda self, x: (batches.append(x), call(self, x))[1])
    return batches


def test_knn_equals_the_runs_own_before_and_after_training(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["knn_top1"] != metrics["knn_top1_untrained"]
    for untrained, key in ((False, "knn_top1"), (True, "knn_top1_untrained")):
        scores = probe(run, protocols="knn", untrained=untrained, accelerator="cpu")
        assert scores["knn/run_bank"] == {"top1": pytest.approx(metrics[key], abs=1e-6), "labels": 100}
        assert scores["knn"]["labels"] > 190


def test_the_defaults_repeat_exactly_and_encode_nothing_the_second_time(run, encoded):
    scores = probe(run, **QUICK)
    assert list(scores)[2:] == [
        "linear/euclidean",
        "linear/poincare_mlr",
        "1-shot/logistic",
        "5-shot/logistic",
    ]
    five = scores["5-shot/logistic"]
    each = [split["top1"] for split in five["splits"]]
    assert (five["top1"], five["top1_std"]) == pytest.approx((np.mean(each), np.std(each, ddof=1)))
    assert five["labels"] == 50
    assert five["top1"] > 0.25
    encoded.clear()
    assert probe(run, **QUICK) == scores
    assert not encoded
    assert probe(run, protocols="low_shot", seed=1, **QUICK)["5-shot/logistic"] != five


def test_low_shot_alone_encodes_only_its_images_and_scores_the_same(run, encoded, tmp_path, monkeypatch):
    whole = probe(run, protocols=["knn", "low_shot"], shots=2, splits=1)
    encoded.clear()
    monkeypatch.setenv("HOROLAB_CACHE", str(tmp_path))
    alone = probe(run, protocols="low_shot", shots=2, splits=1)
    assert sum(map(len, encoded)) == 20 + 201  # The shots, and the validation split.
    assert alone == {"2-shot/logistic": whole["2-shot/logistic"]}


def test_the_augmented_protocol_shows_all_heads_new_crops_in_each_epoch(run, encoded):
    count = probe(run, protocols="knn")["knn"]["labels"]
    encoded.clear()
    scores = probe(run, protocols="linear", augment=True, epochs=2, lr=0.1, batch_size=count)
    images = torch.cat(encoded)
    assert len(images) == 2 * count
    assert len(images.unique(dim=0)) > 1.9 * count
    assert [score["lr"] for score in scores.values()] == [0.1, 0.1]


def test_the_command_keeps_each_result_and_the_runs_metrics(run, photos, tmp_path, capsys):
    metrics = (run / "metrics.json").read_bytes()
    data = ["--data.root", str(photos), "--data.dataset", "folder", "--data.hierarchy", "fashion_mnist"]
    for seed in "010":
        options = ["--head", "his", "--seed", seed, "--epochs=2", "--fraction=0.1", "--splits=1"]
        assert main(["probe", str(run), *data, *options]) == 0
    records = [json.loads(file.read_text()) for file in (run / "probes").iterdir()]
    by_seed = {record["settings"]["seed"]: record["scores"] for record in records}
    assert (len(records), sorted(by_seed)) == (2, [0, 1])
    assert list(by_seed[0])[2:] == ["linear/his", "10%/logistic", "10%/his"]
    printed = capsys.readouterr().out
    score = by_seed[0]["linear/his"]
    assert {f"{100 * score['top1']:.2f}", f"{score['ahc']:.2f}"} <= set(
        printed.split("linear/his")[-1].split()
    )
    assert "sample" not in printed
    assert (run / "metrics.json").read_bytes() == metrics


def test_a_stored_result_that_names_only_some_settings_is_found(run, photos, tmp_path):
    (tmp_path / "run" / "probes").mkdir(parents=True)
    shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("probes"), dirs_exist_ok=True)
    stored = {"protocols": "knn", "data": {"root": str(photos), "dataset": "folder", "hierarchy": None}}
    (tmp_path / "run" / "probes" / "photos.json").write_text(json.dumps({"settings": stored, "scores": {}}))
    assert has_probed(Run(tmp_path / "run"), Settings(protocols="knn", data=ProbeData(workers=1)))
    assert not has_probed(Run(tmp_path / "run"), Settings(protocols="knn", untrained=True))
    assert not has_probed(Run(tmp_path / "run"), Settings(protocols="knn", data=ProbeData(test_split="test")))


@pytest.mark.parametrize("projector", ["euclidean", "hyperbolic"])
def test_hyperbolic_heads_see_standardised_and_clipped_features_under_either_projector(
    run, projector, monkeypatch
):
    options = {"projector": projector, "projector_clip": 1.5, "head_options": {"curvature": 0.5}}
    task = Pretraining(**load(run).hparams | options | {"head": "geodesic"}).eval()
    monkeypatch.setattr("lightning_modules.load", lambda *_, **__: task)
    norm = next(layer for layer in task.target_projector.modules() if isinstance(layer, torch.nn.BatchNorm1d))
    norm.running_mean.fill_(2)
    norm.running_var.fill_(9)
    probe = protocols.Probing(run, Settings(accelerator="cpu")).probes["poincare_mlr"]
    direction = torch.nn.functional.normalize(torch.randn(1, norm.num_features))
    prepared = probe.prepare(2 + 3 * norm.num_features**0.5 * direction * torch.tensor([[0.5], [10.0]]))
    torch.testing.assert_close(prepared, direction * torch.tensor([[0.5], [1.5]]))
    assert probe.head.curvature == 0.5


def test_a_lone_checkpoint_is_probed_on_the_sample_and_says_so(run, tmp_path, capsys):
    checkpoint = shutil.copy(run / "checkpoints" / "last.ckpt", tmp_path)
    for split in (0, 1):
        (tmp_path / f"{split}.txt").write_text("\n".join(f"train/{row:05d}" for row in range(split, 60, 2)))
    subsets = f"--subsets=[{tmp_path / '0.txt'},{tmp_path / '1.txt'}]"
    assert main(["probe", checkpoint, "--protocols=low_shot", subsets]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == lines[-1] == fashion_mnist.NOTICE
    (file,) = (tmp_path / "probes").glob("sample-*.json")
    splits = json.loads(file.read_text())["scores"]["subsets/logistic"]["splits"]
    assert [split["labels"] for split in splits] == [30, 30]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--head poincare", "Did you mean 'poincare_mlr'"),
        ("--head his", "needs a hierarchy"),
        ("--protocols lineal", "Did you mean 'linear'"),
        ("--shots [1,0]", "--shots is 0"),
        ("--fraction 10", "1% is 0.01"),
        ("--subsets missing.txt", "missing.txt: cannot be read"),
        ("--data.root missing", "does not exist"),
        ("--epoch_size 3", "Unknown option"),
    ],
)
def test_mistakes_are_refused_before_any_image_is_encoded(run, options, message, capsys, encoded):
    assert main(["probe", str(run), "--data.eval_batch_size=7", *options.split()]) == 2
    assert message in capsys.readouterr().err
    assert not encoded


@pytest.mark.parametrize(
    ("options", "idle"),
    [
        (
            {"protocols": "knn", "epochs": 5, "batch_size": 8, "splits": 2, "seed": 1},
            "epochs batch_size splits seed",
        ),
        ({"protocols": "low_shot", "lr": 0.1, "head_options": {"clip": 1}, "splits": 2}, "head_options lr"),
        ({"protocols": "low_shot", "head": "cosine", "epochs": 5, "subsets": "a.txt", "splits": 2}, "splits"),
        ({"protocols": "knn", "augment": True, "head": "cosine", "shots": 2}, "augment head shots"),
        ({"protocols": "geometry", "seed": 1}, ""),
        ({"epochs": 5, "lr": 0.1, "splits": 2, "seed": 1}, ""),
    ],
)
def test_an_option_without_effect_gets_a_warning(options, idle, caplog):
    Settings(**options)
    assert [message.split()[0] for message in caplog.messages] == [f"--{option}" for option in idle.split()]


@pytest.mark.parametrize(("augment", "damaged"), [(True, False), (False, False), (False, True)])
def test_an_interrupted_linear_probe_goes_on_to_the_same_weights(run, home, augment, damaged, monkeypatch):
    options = {"protocols": "linear", "head": ["euclidean", "horosphere"], "epochs": 3, "batch_size": 99}
    options |= {"augment": augment, "lr": 0.1, "accelerator": "cpu"}
    learn, steps, stop = Training.learn, [], None

    def watched(training, batch):
        if training.done == stop:
            raise KeyboardInterrupt
        learn(training, batch)
        steps.append(copy.deepcopy(training.state_dict()))

    monkeypatch.setattr(Training, "learn", watched)
    monkeypatch.setattr(protocols, "SAVE_SECONDS", 0)
    whole, epoch, last = probe(run, **options), len(steps) // 3, steps[-1]
    stop = 2 * epoch + 1
    with pytest.raises(KeyboardInterrupt):
        probe(run, **options)
    (file,) = (home / "cache" / "probes").glob("*.pt")
    if damaged:
        file.write_bytes(file.read_bytes()[:-100])
    steps, stop = [], None
    assert probe(run, **options) == whole
    assert len(steps) == (3 if damaged else 1) * epoch and not file.exists()
    for (weights, _), (expected, _) in zip(steps[-1]["states"], last["states"], strict=True):
        torch.testing.assert_close(weights, expected, atol=0, rtol=0)


@pytest.fixture(scope="module")
def classifier(home, photos):
    options = ["--data.root", photos, "--data.hierarchy", "fashion_mnist", "--data.group_by", "similar"]
    fit(
        "classify",
        home / "classifier",
        *options,
        "--data.batch_size",
        "32",
        "--trainer.limit_val_batches",
        "1.0",
    )
    return home / "classifier"


def test_a_classifiers_geometry_is_that_of_its_own_head_and_split(classifier, photos, capsys):
    scores = probe(classifier, protocols=["linear", "geometry"], epochs=1, lr=0.1, accelerator="cpu")
    task = load(classifier)
    data = ClassificationData(root=photos, group_by="similar", **task.preprocessing)
    follow_groups(data, Run(classifier))
    batch = torch.utils.data.default_collate(list(data.split("val")))
    with torch.no_grad():
        points = task.features(batch)
        probability, predicted = task.head.log_probs(points).max(1)
    is_right, row = predicted == batch["target"], scores["geometry/head"]
    assert (row["metric"], row["mistakes_of"]) == ("geodesic", "head")
    assert row["radius_auroc"] == pytest.approx(roc_auc_score(is_right, points.norm(dim=1)), abs=0.005)
    assert row["probability_auroc"] == pytest.approx(roc_auc_score(is_right, probability), abs=0.005)
    assert scores["linear/poincare_mlr"]["labels"] == len(data.source.train)

    assert main(["probe", str(classifier), "--protocols=geometry"]) == main(["report", str(classifier)]) == 0
    table, report = capsys.readouterr().out.split("The scores are in")
    assert f"{row['delta']:.3f}" in table and f"{row['tree_correlation']:.2f}" in report


def test_transfer_to_another_datasets_test_split_is_scikit_learns_knn(classifier, tmp_path):
    for index, (pixels, label) in enumerate(
        zip(*(a[400:520] for a in fashion_mnist.load("t10k")), strict=True)
    ):
        folder = tmp_path / ("train", "train", "val", "test")[index % 4] / f"kind{label % 3}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    other = ProbeData(root=str(tmp_path), test_split="test")
    scores, task = (
        probe(classifier, protocols=["knn", "geometry"], data=other, accelerator="cpu"),
        load(classifier),
    )
    data = ClassificationData(root=tmp_path, **task.preprocessing)
    train, test = (torch.utils.data.default_collate(list(data.unaugmented(s))) for s in ("train", "test"))
    knn = KNeighborsClassifier(20, weights=lambda d: np.exp(-d / 0.07), metric="cosine")
    with torch.no_grad():
        knn.fit(task.backbone(train["image"]), train["target"])
        assert scores["knn"]["top1"] == pytest.approx(knn.score(task.backbone(test["image"]), test["target"]))
    assert (scores["geometry/head"]["mistakes_of"], scores["geometry/head"]["tree_correlation"]) == (
        "knn",
        None,
    )


def test_pretraining_holds_out_similar_images_and_is_measured_on_them(photos, tmp_path):
    options = ["--data.root", photos, "--data.group_by", "similar", "--data.knn_bank", "400"]
    own = fit("pretrain", tmp_path, *options, "--data.eval_batch_size", "400", "--model.head", "cosine")
    scores = probe(tmp_path, protocols=["knn", "geometry"], accelerator="cpu")
    assert scores["knn"]["top1"] == pytest.approx(own["knn_top1"], abs=1e-6)
    assert [scores[f"geometry/{space}"]["metric"] for space in ("backbone", "head")] == ["Euclidean", "angle"]


def test_a_segmentation_is_refused(capsys):
    assert main(["probe", str(ROOT / "tests" / "released" / "0.1.0" / "segment")]) == 2
    assert "pretraining or classification run" in capsys.readouterr().err


def test_a_diverged_probe_gives_no_score(run, capsys):
    assert main(["probe", str(run), "--protocols=linear", "--epochs=4", "--lr=1e30"]) == 2
    assert "diverged" in capsys.readouterr().err


def test_a_layout_in_the_runs_own_folder_is_not_imported_unless_trusted(run, tmp_path, capsys):
    sent, mark = shutil.copytree(run, tmp_path / "sent"), tmp_path / "imported"
    (sent / "theirs.py").write_text(f"open({str(mark)!r}, 'w').close()\n")
    config = (sent / "config.yaml").read_text()
    (sent / "config.yaml").write_text(config.replace("dataset: folder", f"dataset: {sent}/theirs.py:Layout"))
    assert main(["probe", str(sent)]) == 2
    assert "--trust_code" in capsys.readouterr().err and not mark.exists()
    assert main(["probe", str(sent), "--trust_code"]) == 2  # The file defines no layout.
    assert mark.exists()
