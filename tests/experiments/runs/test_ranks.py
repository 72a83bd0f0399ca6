"""Two processes on the CPU, through gloo."""

import json
import signal
import socket

import pytest
import torch

from tests import layouts
from tests.running import TASKS, assert_identical, checkpoint, finish, fit, horolab, start, tiny
from tests.spies import using

pytestmark = pytest.mark.slow
CPU = ["--trainer.accelerator", "cpu"]
TWO = ["--trainer.devices", "2"]


def odd_data(task, folder):
    """Options for a dataset whose validation split does not divide between two ranks."""
    if task == "lidar":
        layouts.semantickitti(folder, per_sequence=3)
        return ["--data.root", folder, "--data.dataset", "semantickitti"]
    if task == "segment":
        layouts.cityscapes(folder, per_split=3)
    else:
        layouts.class_folders(folder, per_class=5)
    return ["--data.root", folder]


def records(run, stage):
    return [torch.load(run / f"{stage}-{rank}.pt") for rank in (0, 1)]


def assert_ranks_agree(run):
    first, second = records(run, "fit")
    assert first["losses"] != second["losses"]
    assert_identical(first["weights"], second["weights"])
    prototypes = checkpoint(run)["state_dict"]["head.prototypes"]
    if checkpoint(run)["hyper_parameters"]["head"] == "geodesic":
        assert prototypes.norm(dim=1).max() < 1
    else:
        torch.testing.assert_close(prototypes.norm(dim=1), torch.ones(len(prototypes)))


def files(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("task", TASKS)
def test_two_ranks_train_score_and_predict_as_one_does(task, tmp_path, one_thread):
    run, config = tmp_path / "run", ["--config", tmp_path / "run" / "config.yaml"]
    options = [
        *odd_data(task, tmp_path / "data"),
        "--data.eval_batch_size",
        "1",
        "--trainer.limit_val_batches",
        "1.0",
    ]
    options += [*using("Record"), *(["--model.head", "geodesic"] if task == "pretrain" else [])]
    output = finish(start(*tiny(task, run, *options, *TWO)))
    assert output.count("Finished.") == 1 and "Grad strides" not in output
    assert len(list(run.glob("events.*"))) == 1
    assert_ranks_agree(run)

    assert horolab("validate", *config, *CPU) == 0
    assert [seen["scores"] for seen in records(run, "fit")] == [
        torch.load(run / "validate-0.pt")["scores"]
    ] * 2

    assert horolab("predict", *config, *CPU) == 0
    alone = (run / "predictions").rename(run / "alone")
    finish(start("predict", *config, *TWO, *CPU))
    assert files(run / "predictions") == files(alone) != {}


@pytest.mark.parametrize("task", ["pretrain", "segment"])
def test_the_loss_and_gradient_of_two_ranks_are_those_of_the_joined_batch(task, tmp_path):
    options = [*using("Record", "NoBatchNoise"), "--data.batch_size", "8"]
    finish(start(*tiny(task, tmp_path / "two", *options, *TWO)))
    fit(task, tmp_path / "one", *options)
    one, two = torch.load(tmp_path / "one" / "fit-0.pt"), records(tmp_path / "two", "fit")
    assert (two[0]["losses"][0] + two[1]["losses"][0]) / 2 == pytest.approx(one["losses"][0], abs=1e-5)
    torch.testing.assert_close(two[0]["gradients"], one["gradients"], atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("task", TASKS)
def test_two_torchrun_nodes_on_loopback(task, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    command = tiny(task, tmp_path, *using("Record"), "--trainer.num_nodes", "2", "--trainer.devices", "1")
    nodes = [start(*command, launcher=[*torchrun, f"--node-rank={rank}", "-m", "--"]) for rank in (0, 1)]
    assert ["Finished." in finish(node) for node in nodes] == [True, False]
    assert_ranks_agree(tmp_path)


@pytest.mark.parametrize(("task", "ranks"), [*((task, [0, 1]) for task in TASKS), ("classify", [1])])
def test_sigterm_saves_and_ends_both_ranks(task, ranks, tmp_path):
    options = [*using("SendSignal"), "--trainer.max_epochs", "2"]
    stopped = start(*tiny(task, tmp_path, *options, *TWO), SIGNAL=json.dumps([signal.SIGTERM, 3, ranks]))
    assert "Stopped by SIGTERM" in finish(stopped, 128 + signal.SIGTERM)
    assert checkpoint(tmp_path)["global_step"] == 4
    fit(task, tmp_path, *options)  # On one device: their number is no part of the experiment.
    assert checkpoint(tmp_path)["global_step"] == 6
