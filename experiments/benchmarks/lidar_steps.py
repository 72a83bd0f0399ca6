"""Steps on LiDAR scans: the plain-PyTorch sparse engine beside MinkowskiEngine, and the cost of PolarMix."""

import importlib.util
import os
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from datamodules import LidarData
from datamodules.lidar.batches import collate, rotate_flip_scale
from datamodules.samples.scans import generate
from experiments.benchmarks import measure
from experiments.benchmarks.generated_data import AZIMUTHS
from experiments.benchmarks.measure import CPU, MIB, Step, timed
from experiments.benchmarks.stand_in import stand_in_cuda
from experiments.benchmarks.steps import training_step
from experiments.runs.planning import Planner
from lightning_modules import PointSegmentation
from lightning_modules.backbones.sparse import MinkUNet

VOXEL_SIZE = 0.1
Figures = dict[str, dict[str, float]]
"""By row, then by engine."""


def sparse(device: torch.device, network: str = "minkunet34", repeats: int = 5) -> None:
    """The time and memory of a training step, kernel maps included, and of labelling one scan."""
    engines = ["torch"]
    if device.type == "cpu" and importlib.util.find_spec("MinkowskiEngine"):
        engines.append("minkowski")
    elif device.type == "cpu":
        print("MinkowskiEngine is absent, so there is no comparison. `make minkowski` builds it.")
    figures: Figures = {}
    for threads in (1, 2) if device.type == "cpu" else (1,):
        figures |= _on_threads(threads, partial(_times, network, engines, device, repeats))
    for engine in engines:
        # Only a process's memory shows the engine's C++ maps. Under this threshold, what is freed leaves it.
        memory = _on_threads(1, partial(_memory, network, engine, device), MALLOC_MMAP_THRESHOLD_="65536")
        figures |= {row: figures.get(row, {}) | values for row, values in memory.items()}
    figures |= _counts(network)
    for values in figures.values():
        if "minkowski" in values:
            values["torch / minkowski"] = values["torch"] / values["minkowski"]
    points, origin = _scan()
    title = f"{network} in float32 on {origin} of {len(points):,} points, with {VOXEL_SIZE * 100:g} cm voxels"
    measure.print_table(title, ({"": row, **values} for row, values in figures.items()))


def mixing(device: torch.device, scans: int = 64, network: str = "minkunet_small") -> None:
    """Loading a scan and a step on it. Beside the cheapest network, the loading weighs most."""
    real = Path(os.environ.get("HOROLAB_TEST_DATA", ""), "kitti-as-nuscenes")
    root, origin = (str(real), "the SemanticKITTI sample") if real.is_dir() else (None, "generated scans")
    options = Planner().config("nuscenes/paper", {})["data"]
    options |= {"root": root, "batch_size": 1, "epoch_size": scans + 1}

    def step(data: LidarData) -> Step:
        task = PointSegmentation(network, classes=data.classes, preprocessing=data.preprocessing).to(device)
        return training_step(task, (move_data_to_device(batch, device) for batch in data.train_dataloader()))

    changes = {"Unmixed": {"swap": 0, "paste": False}, "Mixed": {}}
    steps = {name: step(LidarData(**options | changed)) for name, changed in changes.items()}
    # Not the median, because the few scans that are full of objects count too.
    seconds = timed(steps, device, repeats=scans, average=statistics.fmean)
    title = f"Loading one scan and a step of {network} on it: the mean of {scans}, from {origin}"
    measure.print_comparison(title, {"Seconds": seconds})


def scan_batch(device: torch.device, scans: int = 1) -> tuple[Tensor, Tensor]:
    """The features and the coordinates of a scan, and after it of turned copies."""
    torch.manual_seed(0)
    points = _scan()[0]
    places = [points[:, :3], *(rotate_flip_scale(points[:, :3], 0) for _ in range(scans - 1))]
    voxels = [(place / VOXEL_SIZE).floor().int() for place in places]
    batch = collate([{"features": points[:, 3:4] / 255, "coordinates": v, "index": 0} for v in voxels])
    return batch["features"].to(device), batch["coordinates"].to(device)


def both_passes(network: MinkUNet, features: Tensor, coordinates: Tensor) -> None:
    network.train()(features, coordinates)[0].mean().backward()
    network.zero_grad()


@torch.no_grad()
def _label(network: MinkUNet, features: Tensor, coordinates: Tensor) -> None:
    network.eval()(features, coordinates)


def _scan() -> tuple[Tensor, str]:
    folder = os.environ.get("HOROLAB_TEST_DATA")
    real = next(Path(folder, "nuscenes-scan").glob("*.pcd.bin"), None) if folder else None
    if real is None:
        return torch.from_numpy(generate(0, azimuths=AZIMUTHS)[0]), "a generated scan (not a real one)"
    return torch.from_numpy(np.fromfile(real, "<f4").reshape(-1, 5)), "a real nuScenes scan"


def _on_threads(threads: int, work: Callable[[], Figures], **environment: str) -> Figures:
    """In a process of its own, since MinkowskiEngine's OpenBLAS fixes its threads when it loads."""
    environment |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    return measure.in_fresh_process(work, **environment)[0]


def _times(name: str, engines: list[str], device: torch.device, repeats: int) -> Figures:
    networks = {engine: MinkUNet(name, engine=engine).to(device) for engine in engines}
    inputs, threads, figures = scan_batch(device), torch.get_num_threads(), {}
    where = f", {threads} thread{'s' * (threads > 1)}" if device.type == "cpu" else ""
    for what, work in (("Forward and backward", both_passes), ("Latency of one scan", _label)):
        steps = {engine: partial(work, network, *inputs) for engine, network in networks.items()}
        figures[f"{what}{where} (s)"] = timed(steps, device, repeats)
    if threads == 1:
        with measure.profiler(use_device="cuda" if device.type == "cuda" else None) as profile:
            both_passes(networks["torch"], *inputs)
        spent = {
            event.key: event.self_cpu_time_total if device.type == "cpu" else event.self_device_time_total
            for event in profile.key_averages()
            if event.device_type == torch.autograd.DeviceType.CPU
        }
        products = sum(spent.get(f"aten::{product}", 0) for product in ("mm", "addmm_", "bmm"))
        figures["Matrix products' share of that step (%)"] = {"torch": 100 * products / sum(spent.values())}
    return figures


def _memory(name: str, engine: str, device: torch.device) -> Figures:
    network, inputs, peaks = MinkUNet(name, engine=engine).to(device), scan_batch(device), {}
    both_passes(network, *(part[:500] for part in inputs))  # Loads whatever the libraries load on first use.
    if device.type == "cpu" and sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = measure.resident_peak()
        both_passes(network, *inputs)
        peaks["whole process"] = measure.resident_peak() - before
    peaks["in tensors"] = measure.peak_bytes(partial(both_passes, network, *inputs), device)
    return {f"Peak memory of a step, {where} (MiB)": {engine: size / MIB} for where, size in peaks.items()}


def _counts(name: str) -> Figures:
    """They do not depend on the number of points until a kernel map is split, so a few points serve."""
    figures: Figures = {}
    few = [part[:100] for part in scan_batch(CPU)]
    with stand_in_cuda() as gpu:
        network, inputs = MinkUNet(name).cuda(), [part.cuda() for part in few]
        for precision, mixed in (("float32", False), ("mixed precision", True)):
            gpu.calls.clear()
            gpu.waits.clear()
            with torch.autocast("cuda", torch.bfloat16, enabled=mixed):
                both_passes(network, *inputs)
            figures[f"Operator calls on a stand-in GPU, {precision}"] = {"torch": gpu.calls.total()}
    return figures | {"Waits for the stand-in GPU": {"torch": gpu.waits.total()}}
