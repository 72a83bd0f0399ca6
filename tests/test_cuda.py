"""The whole product on CUDA. A test with the fixture ``cuda`` runs on the stand-in and on any real device."""

import json
import math
import signal
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from timm.models import save_for_hf

import heads
from experiments.benchmarks.paper_runs import count
from experiments.predict import Predictor
from experiments.probing import probe
from heads.horosphere import Horosphere
from lightning_modules import Classification
from lightning_modules.answers.decisions import log_prob_chunks
from lightning_modules.metrics import Confusion
from tests import layouts
from tests.running import ROOT, TASKS, assert_identical, checkpoint, fit, horolab, metrics, tiny
from tests.spies import using

ON_GPU = ["--trainer.accelerator", "cuda", "--trainer.devices", "1"]
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def usual_algorithms():
    yield
    torch.use_deterministic_algorithms(False)


def own_data(task, folder):
    """The options for a few files with a tree, and the folder of those that validate."""
    options = ["--data.root", folder, "--trainer.limit_val_batches", 1.0, "--data.eval_batch_size", 12]
    if task == "lidar":
        layouts.semantickitti(folder, per_sequence=3, points=60)
        return [*options, "--data.dataset=semantickitti"], folder / "sequences" / "08" / "velodyne"
    if task == "segment":
        layouts.cityscapes(folder, per_split=4, size=(32, 32))
        return options, folder / "leftImg8bit" / "val"
    layouts.class_folders(folder, per_class=8)
    (tree := folder.parent / "tree.yaml").write_text("vehicle: [car]\nanimal: [cat, dog]")
    return [*options, "--data.hierarchy", tree], folder / "val"


@pytest.mark.parametrize(
    "precision", ["32-true", *(pytest.param(p, marks=slow) for p in ("bf16-mixed", "16-mixed"))]
)
@pytest.mark.parametrize("task", TASKS)
def test_training_agrees_with_the_cpu(task, precision, cuda, tmp_path, capsys):
    def record(run, *options):
        short = ["--trainer.max_steps", 2, "--trainer.limit_val_batches", 1]
        fit(task, run, *using("Record", "NoBatchNoise"), *short, *options)
        return torch.load(run / "fit-0.pt", map_location="cpu")

    cpu, gpu = record(tmp_path / "cpu"), record(tmp_path / "gpu", *ON_GPU, "--trainer.precision", precision)
    line = f"Device: 1 GPU ({torch.cuda.get_device_name()}), at the precision {precision}."
    assert line in capsys.readouterr().out
    tolerance = 0.01 if precision == "32-true" else 0.1
    assert all(map(math.isfinite, gpu["losses"]))
    assert gpu["losses"][0] == pytest.approx(cpu["losses"][0], rel=tolerance, abs=3 * tolerance)
    if precision == "32-true":
        ours, theirs = (torch.cat([g.flatten() for g in seen["gradients"].values()]) for seen in (gpu, cpu))
        assert (ours - theirs).norm() < 0.05 * theirs.norm()


@slow
@pytest.mark.parametrize("task", TASKS)
def test_a_run_resumes_exactly_and_every_command_takes_it(task, cuda, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, inputs = own_data(task, tmp_path / "data")
    options = [*data, *ON_GPU, *using("SendSignal"), "--trainer.deterministic", "true", "--keep_best", "true"]
    run = tmp_path / "run"
    fit(task, tmp_path / "whole", *options)
    with monkeypatch.context() as patch:
        patch.setenv("SIGNAL", json.dumps([signal.SIGTERM, 0, [0]]))
        patch.setattr("os.killpg", lambda _, number: signal.raise_signal(number))
        assert horolab(*tiny(task, run, *options)) == 128 + signal.SIGTERM
    assert fit(task, run, *options) == metrics(tmp_path / "whole")
    assert_identical(checkpoint(run)["state_dict"], checkpoint(tmp_path / "whole")["state_dict"])
    assert checkpoint(run)["state_dict"]["head.prototypes"].is_cuda
    torch.use_deterministic_algorithms(False)

    new_files = ["predict", "--ckpt_path", run, "--input", inputs, "--output"]
    commands = [["predict", "--config", run / "config.yaml"], ["draw", run, "--format", "png", "--dpi", 30]]
    commands += [[*new_files, "arrays", "--arrays", "all"]]
    if task != "pretrain":
        flip = ["--flip", str(task != "classify").lower()]
        commands += [["calibrate", run, *flip], [*new_files, "answers", "--accuracy", 0.7]]
        commands += [[*new_files, "least-cost", "--decision", "tree", "--threshold", 0.5]]
    if task in ("classify", "segment"):
        commands += [["hierarchy", "--discover", run]]
    for command in commands:
        assert horolab(*command) == 0, command

    file = min(path for path in inputs.rglob("*") if path.is_file())
    among = {"among": ["vehicle", "cat"]} if task == "classify" else {}
    gpu, cpu = (Predictor(run, device=device, **among) for device in (None, "cpu"))
    assert gpu.model.device == cuda
    for name, values in gpu.arrays(file).items():
        np.testing.assert_allclose(values, cpu.arrays(file)[name], atol=2e-2, rtol=2e-2, err_msg=name)
    if task != "pretrain":
        np.testing.assert_allclose(gpu(file).probability, cpu(file).probability, atol=2e-2)


@slow
@pytest.mark.parametrize("task", ["pretrain", "classify"])
def test_probes_score_as_on_the_cpu(task, cuda, tmp_path):
    fit(task, tmp_path / "run", *own_data(task, tmp_path / "data")[0], "--trainer.precision", "32-true")
    options = {"protocols": ["knn", "linear", "low_shot", "geometry"], "head": ["euclidean", "horosphere"]}
    options |= {
        "epochs": 2,
        "splits": 2,
        "shots": 2,
        **({"augment": True, "lr": 0.1} if task == "pretrain" else {}),
    }
    on_cpu, on_gpu = (probe(tmp_path / "run", accelerator=device, **options) for device in ("cpu", "auto"))
    assert on_gpu.keys() == on_cpu.keys()
    for name, score in on_cpu.items():
        assert on_gpu[name].get("top1", 0) == pytest.approx(score.get("top1", 0), abs=0.1)


@slow
@pytest.mark.parametrize("frozen", [False, True])
def test_own_photos_are_fine_tuned_unless_cached_features_are_asked_for(frozen, cuda, tmp_path, capsys):
    layouts.class_folders(tmp_path / "photos", per_class=10, splits=("train",))
    model = {"depth": 1, "img_size": 32}
    save_for_hf(timm.create_model("test_vit", **model), str(tmp_path / "vit"), None, model, True)
    options = ["--data.root", tmp_path / "photos", "--data.image_size", 32, "--data.group_by", "similar"]
    options += [
        "--model.backbone",
        f"local-dir:{tmp_path / 'vit'}",
        "--trainer.max_steps",
        2,
        "--pictures",
        "false",
    ]
    options += ["--trainer.devices", 1, *["--model.freeze_backbone", "true"] * frozen]
    assert horolab("fit", "--config", "classify/finetune", "--run", tmp_path / "run", *options) == 0
    output = capsys.readouterr().out
    assert ("frozen, with cached features." if frozen else ", fine-tuned.") in output
    assert "Device: 1 GPU" in output and "-mixed" in output


@pytest.mark.parametrize("minutes", [0, 15])
def test_a_loss_that_is_not_finite_stops_the_run_before_any_save(
    minutes, cuda, tmp_path, monkeypatch, capsys
):
    """The scaler skips the step, so no parameter shows it."""
    monkeypatch.setenv("SPOIL", json.dumps(["features", 4]))
    options = [*using("Spoil"), *ON_GPU, "--trainer.precision", "16-mixed", "--trainer.max_epochs", 2]
    options += ["--checkpoint_minutes", minutes, "--trainer.limit_val_batches", 1]
    assert horolab(*tiny("classify", tmp_path, *options)) == 2
    assert "The loss is nan at step 5" in capsys.readouterr().err
    assert checkpoint(tmp_path)["global_step"] == (3 if minutes else 4)


def test_a_spoilt_run_stops_at_the_next_logged_step(cuda, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SPOIL", json.dumps(["features", 0]))
    options = [*using("Spoil"), *ON_GPU, "--trainer.log_every_n_steps", 3, "--data.epoch_size", 400]
    steps = []
    monkeypatch.setattr(
        Classification, "on_before_backward", lambda task, loss: steps.append(task.global_step)
    )
    assert horolab(*tiny("classify", tmp_path, *options)) == 2
    assert "The loss is nan at step 1" in capsys.readouterr().err
    assert steps == [0, 1, 2]


EXTRAS = {"model.label_smoothing": 0.1, "model.level_weight": 1.0, "data.class_weights": "inverse"}
EXTRAS |= {"model.dropout": 0.1, "model.standardize": True, "trainer.gradient_clip_val": 1.0}
STEPS = [
    *(("classify", {"model.head": name}) for name in heads.names()),
    *(("pretrain", {"model.head": name}) for name in ("cosine", "geodesic", "ideal")),
    ("classify", EXTRAS),
    ("segment", {}),
    ("segment", {**EXTRAS, "model.max_scores": 2**13}),
]


def waits(task, options):
    return count(ROOT / "tests" / "tiny" / f"{task}.yaml", options)[1]


@pytest.mark.parametrize(("task", "options"), STEPS, ids=str)
def test_a_step_that_is_not_logged_never_waits_for_the_gpu(task, options):
    assert not waits(task, options)


def test_evaluation_takes_larger_chunks_than_on_a_cpu(stand_in):
    task = Classification("resnet8", classes=list(map(str, range(2048))), head="euclidean", dim=2)
    assert [
        len(list(log_prob_chunks(task.to(d).head, torch.ones(2048, 2, device=d)))) for d in ("cpu", "cuda")
    ] == [2, 1]


@slow
def test_the_gpu_tests_are_collected_without_the_oracles():
    # transformers cannot be hidden in this way: torchmetrics imports it wherever it is installed.
    absent = "cityscapesscripts cv2 hypll lightly newick nuscenes onnx sklearn"
    code = f"import sys, pytest; sys.modules.update(dict.fromkeys({absent.split()})); sys.exit(pytest.main())"
    done = subprocess.run(
        [sys.executable, "-c", code, "--cuda", "--co", "-q"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0 and "test_training_agrees_with_the_cpu" in done.stdout, done.stdout


def after(method, fault):
    def spoilt(self, first, *rest):
        fault(first["image"] if isinstance(first, dict) else first)
        return method(self, first, *rest)

    return spoilt


@pytest.mark.parametrize(
    ("owner", "method", "fault", "message"),
    [
        (Horosphere, "weighted_loss", lambda v: v * torch.ones(v.shape[-1]), "same device"),
        (Confusion, "update", lambda predicted: predicted.numpy(), "to numpy"),
        (Classification, "features", lambda x: x.float().normal_(generator=torch.Generator()), "generator"),
        (Classification, "embed", lambda x: x.take(x.argmax()).backward(retain_graph=True), "deterministic"),
    ],
)
def test_planted_faults_are_found(owner, method, fault, message, stand_in, tmp_path, monkeypatch):
    monkeypatch.setattr(owner, method, after(getattr(owner, method), fault))
    with pytest.raises((RuntimeError, TypeError), match=message):
        fit("classify", tmp_path, *ON_GPU, "--trainer.deterministic", "true")


def test_a_planted_wait_is_found(monkeypatch):
    monkeypatch.setattr(
        Classification, "embed", after(Classification.embed, lambda x: x.isnan().any().item())
    )
    assert [line.partition(":")[0] for line in waits("classify", {})] == ["tests/test_cuda.py"]
