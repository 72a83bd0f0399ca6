"""What a run does on machines other than this one."""

from copy import copy

import numpy as np
import pytest
import torch
from lightning import Callback

from datamodules.loaders import spare_cores
from experiments.benchmarks.stand_in import stand_in_cuda
from experiments.runs.devices import choose_device
from experiments.runs.training import build
from heads import InputError
from tests import layouts
from tests.running import checkpoint, finish, fit, horolab, plan, start, tiny

AUTO = ["--trainer.accelerator", "auto"]
ONE_SLURM_TASK = {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "job", "SLURM_CPUS_PER_TASK": "8"}
ONE_SLURM_TASK |= dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"), "0")
FAILURES = {
    "gpu": torch.OutOfMemoryError(
        "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity"
    ),
    "other": RuntimeError("CUDA error: an illegal memory access was encountered"),
}


class Exhaust(Callback):
    def __init__(self, how: str):
        self.how = how

    def on_train_batch_start(self, trainer, task, batch, index):
        if self.how in FAILURES:
            raise copy(FAILURES[self.how])  # A run adds its advice to the error.
        {"torch": torch, "numpy": np}[self.how].empty(2**55)


def trainer_of(folder, *options):
    return build(plan("fit", list(map(str, tiny("classify", folder, *AUTO, *options)[1:]))))[2]


@pytest.mark.parametrize(
    ("present", "options", "used", "said"),
    [
        (4, "--data.batch_size 8", 4, ""),
        (
            6,
            "--data.batch_size 8",
            4,
            "Using 4 of the 6 GPUs, because data.batch_size 8 does not divide among more; 12",
        ),
        (8, "--data.batch_size 2", 1, "; 16 would suit them all"),
        (8, "--data.batch_size 24 --trainer.accumulate_grad_batches 2", 6, "; 32 would"),
        (6, "--data.batch_size 8 --trainer.devices 3", 3, ""),
    ],
)
def test_by_default_a_run_takes_the_gpus_that_its_batch_suits(present, options, used, said, tmp_path, capsys):
    with stand_in_cuda(present):
        assert trainer_of(tmp_path, *options.split()).num_devices == used
    output = capsys.readouterr().out
    assert said in output and bool(output) == bool(said)


def test_no_gpu_is_left_without_a_sample_to_evaluate(tmp_path, capsys):
    layouts.class_folders(tmp_path / "data", per_class=5)
    with stand_in_cuda(64):
        count = trainer_of(
            tmp_path / "run", "--data.root", tmp_path / "data", "--data.batch_size", 720720
        ).num_devices
    assert f"Using {count} of the 64 GPUs, because there are only {count} samples" in capsys.readouterr().out


def test_without_nccl_as_on_windows_one_gpu_is_used(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.distributed.is_nccl_available", lambda: False)
    with stand_in_cuda(2):
        assert trainer_of(tmp_path).num_devices == 1


def test_a_mac_uses_its_cpu_and_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("lightning.fabric.accelerators.MPSAccelerator.is_available", lambda: True)
    fit("classify", tmp_path, *AUTO)
    output = capsys.readouterr().out
    assert "(MPS)" in output and "Device: the CPU, at the precision 32-true." in output


def test_prediction_on_a_macs_gpu_uses_the_cpu_too(caplog):
    assert choose_device("mps") == torch.device("cpu") and "(MPS)" in caplog.text


def test_one_slurm_task_starts_a_rank_for_each_gpu_and_they_share_its_cores(tmp_path, monkeypatch):
    for name, value in ONE_SLURM_TASK.items():
        monkeypatch.setenv(name, value)
    with stand_in_cuda(2):
        cluster = trainer_of(tmp_path, "--trainer.devices", 2).strategy.cluster_environment
    assert not cluster.creates_processes_externally
    assert spare_cores(2) == 4


def test_slurm_tasks_that_each_see_one_device_do_not_share_a_folder(tmp_path, monkeypatch, capsys):
    third_of_four = {"SLURM_NTASKS": "4", "SLURM_NTASKS_PER_NODE": "4", "SLURM_PROCID": "2"}
    for name, value in (ONE_SLURM_TASK | third_of_four).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("experiments.runs.terminal.rank_zero_only.rank", 2)  # Lightning read it on import.
    with pytest.raises(InputError, match="--gpus-per-node"):
        trainer_of(tmp_path)


@pytest.mark.slow
def test_one_slurm_task_trains_on_two_devices(tmp_path):
    output = finish(start(*tiny("classify", tmp_path, "--trainer.devices", 2), **ONE_SLURM_TASK))
    assert output.count("Finished.") == 1
    assert '"ranks": 2' in (tmp_path / "environment.json").read_text()
    assert checkpoint(tmp_path)["global_step"] == 3


@pytest.mark.parametrize(("how", "found"), [("gpu", "GPU"), ("torch", "machine"), ("numpy", "machine")])
def test_running_out_of_memory_names_the_settings_that_help(how, found, tmp_path, capsys):
    options = [f"--trainer.callbacks+={__name__}.Exhaust", "--trainer.callbacks.how", how]
    options += ["--data.batch_size", 12, "--trainer.accumulate_grad_batches", 2]
    assert horolab(*tiny("classify", tmp_path, *options)) == 1
    message = capsys.readouterr().err
    assert message.startswith(f"error: The {found} ran out of memory")
    for words in ("batch_size 12", "accumulate_grad_batches 2", "6 samples", "32-true", "_batches 4 keeps"):
        assert words in message


def test_pretraining_is_first_told_of_the_remedy_that_keeps_its_objective(tmp_path, capsys):
    options = [f"--trainer.callbacks+={__name__}.Exhaust", "--trainer.callbacks.how", "gpu"]
    assert horolab(*tiny("pretrain", tmp_path, *options, "--trainer.num_sanity_val_steps", 0)) == 1
    assert capsys.readouterr().err.splitlines()[2].startswith("--model.grad_checkpointing true")


def test_another_error_of_cudas_is_not_taken_for_lack_of_memory(tmp_path):
    with pytest.raises(RuntimeError, match="illegal"):
        fit(
            "classify",
            tmp_path,
            f"--trainer.callbacks+={__name__}.Exhaust",
            "--trainer.callbacks.how",
            "other",
        )
