"""Large work at its full size and at a tenth of it, beside its target."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

import heads
from datamodules.loaders import usable_cores
from experiments.benchmarks import generated_data
from experiments.benchmarks.lidar_steps import both_passes, scan_batch
from experiments.benchmarks.measure import Step, in_fresh_process, print_table, resident_peak, timed
from experiments.benchmarks.steps import recipe_step
from experiments.main import main
from experiments.runs.training import fit
from lightning_modules.backbones.sparse import MinkUNet
from lightning_modules.probes.knn import knn_predict

Findings = Iterator[tuple[str, float | str, str]]
"""The work at its full size, what was measured at a share of that size, and the target."""
BANK, WIDTH, QUERIES = 1_281_167, 384, 512
"""ImageNet's training images under ViT-S."""
OPENMP_SPINS = "300000"
"""What libgomp takes for GOMP_SPINCOUNT by default."""


def scale(device: torch.device, shares: tuple[float, float] = (0.1, 1.0)) -> None:
    def measured(work: Callable[[torch.device, float, Path], Findings], share: float) -> list:
        with tempfile.TemporaryDirectory() as folder:
            return list(work(device, share, Path(folder)))

    rows = []
    for work in (_large_image, _many_classes, _knn, _nuscenes_tables, _many_scans, _busy_cores):
        for (_, tenth, _), (name, full, target) in zip(*(measured(work, s) for s in shares), strict=True):
            rows.append({"Work": name, "A tenth": tenth, "Full size": full, "Target": target})
    print_table("Scale. Memory is the peak of a whole fresh process, its libraries included", rows)


def _large_image(device: torch.device, share: float, folder: Path) -> Findings:
    options = {
        "run": folder / "run",
        "data": {"root": generated_data.write_masks(folder / "small", 64), "max_size": None, "batch_size": 2},
        "model.pretrained": False,
        "trainer": {"max_steps": 1, "accelerator": device.type, "devices": 1},
        "pictures": False,
    }
    in_fresh_process(partial(fit, "segment/quick", options))
    large = generated_data.write_masks(folder / "large", round((share * 50e6) ** 0.5))
    _, peak = in_fresh_process(
        partial(_horolab, ["validate", f"--ckpt_path={folder}/run", f"--data.root={large}"])
    )
    yield "Validating ResNet-18 on a 50-megapixel image and mask", _gigabytes(peak), "under 2 GB"


def _many_classes(device: torch.device, share: float, folder: Path) -> Findings:
    """A short run of the recipe for users' photos, with a small backbone in place of the pretrained one."""
    generated_data.write_species(folder, tree := generated_data.taxonomy(share))
    train = [
        *("fit", "--config=classify/finetune", f"--run={folder}/run", f"--data.root={folder}/data"),
        *(f"--data.hierarchy={folder}/tree.csv", "--data.image_size=8", "--data.workers=0"),
        *("--model.backbone=resnet8", "--model.pretrained=false", "--model.freeze_backbone=true"),
        *("--trainer.max_steps=10", f"--trainer.accelerator={device.type}"),
    ]
    places = f"--ckpt_path={folder}/run", f"--input={folder}/data/train", f"--output={folder}/out"
    work = partial(_horolab, train, ["predict", *places, "--accuracy=0.9"])
    _, peak = in_fresh_process(work, HOROLAB_CACHE=str(folder))
    yield "A whole run and `predict`, with 10,000 classes and a tree", _gigabytes(peak), "under 2 GB"

    target = torch.randint(len(tree.classes), (64,), device=device)

    def whole(head: str) -> Step:
        batch = {"image": 255 * torch.rand(64, 3, 24, 24, device=device), "target": target}
        return recipe_step("classify/quick", head, batch, classes=tree.classes, hierarchy=tree.to_dict())

    def alone(name: str) -> Step:
        head = heads.create(name, 16, hierarchy=tree).to(device)
        features = torch.randn(64, 16, device=device, requires_grad=True)
        return lambda: head.loss(features, target).backward()

    for what, step in (("`classify/quick`", whole), ("the head alone, dim 16", alone)):
        guided, plain = timed({head: step(head) for head in ("metric_guided", "euclidean")}, device).values()
        yield f"A step of `metric_guided` over `euclidean`: {what}", guided / plain, "at most 3"


def _knn(device: torch.device, share: float, folder: Path) -> Findings:
    (knn, product, extra), _ = in_fresh_process(partial(_search, round(share * BANK), device))
    figure = f"{knn / product:.2f} ({1000 * knn / QUERIES:.1f} ms a query)"
    yield "k-NN against 1.28 million features, over the bare matrix product", figure, "at most 1.5"
    yield "Its memory beyond the libraries and the bank", _gigabytes(extra), "under 0.5 GB"


def _search(size: int, device: torch.device) -> tuple[float, ...]:
    """The seconds of k-NN and of its matrix products alone, and the bytes that they add to the process."""
    bank, queries = (torch.rand(count, WIDTH, device=device).sub_(0.5) for count in (size, QUERIES))
    labels, before = torch.randint(1000, (size,), device=device), resident_peak()
    knn_predict(bank[:QUERIES], labels[:QUERIES], queries)  # A whole warm-up round would take long.
    steps: dict[str, Step] = {
        "knn": lambda: knn_predict(bank, labels, queries),
        "product": lambda: [len(queries @ part.T) for part in bank.split(4096)],
    }
    return *timed(steps, device, repeats=3, warmup=0).values(), resident_peak() - before


def _nuscenes_tables(device: torch.device, share: float, folder: Path) -> Findings:
    generated_data.write_nuscenes_tables(folder, share)
    index = partial(generated_data.index_nuscenes_tables, folder)
    for work, target in (
        ("Indexing nuScenes' tables, 2.6 million rows in 1.3 GB", "under 1 GB"),
        ("The same on each later start", "cached"),
    ):
        seconds, peak = in_fresh_process(index, HOROLAB_CACHE=f"{folder}/cache")
        yield work, f"{_gigabytes(peak)}, {seconds:.1f} s", target


def _many_scans(device: torch.device, share: float, folder: Path) -> Findings:
    work = partial(_times_one_scan, device, max(round(10 * share), 1))
    yield (
        "A LiDAR step on ten scans, over one on one",
        in_fresh_process(work, OMP_NUM_THREADS="1")[0],
        "at most 11",
    )


def _times_one_scan(device: torch.device, scans: int) -> float:
    """Each size has its own rounds, since the large batch changes how the process gets its memory."""
    network, seconds = MinkUNet("minkunet34").to(device), {}
    for count in sorted({1, scans}):
        steps = {count: partial(both_passes, network, *scan_batch(device, count))}
        seconds.update(timed(steps, device, repeats=3 if count == 1 else 1))
    return seconds[scans] / seconds[1]


def _busy_cores(device: torch.device, share: float, folder: Path) -> Findings:
    """On the CPU whatever the ``device``. A process inherits the setting that importing horolab made."""
    work = partial(_alone_and_beside, max(round(64 * share), 2))
    (alone, beside), _ = in_fresh_process(work)
    (usual_alone, usual_beside), _ = in_fresh_process(work, GOMP_SPINCOUNT=OPENMP_SPINS)
    yield "A step beside a busy process, over one alone", beside / alone, "at most 2.5"
    yield "The same with OpenMP's own setting", usual_beside / usual_alone, ""
    yield "A step alone, over one with OpenMP's own setting", alone / usual_alone, "near 1"


def _alone_and_beside(images: int) -> tuple[float, float]:
    """The seconds of a step on every core, alone and while other processes keep half of the cores busy."""
    torch.set_num_threads(usable_cores())
    batch = {"image": 255 * torch.rand(images, 3, 24, 24), "target": torch.randint(10, (images,))}
    step = recipe_step("classify/quick", "horosphere", batch, classes=list("0123456789"))
    step()

    def seconds(busy: int) -> float:
        """A mean, since the median would hide the steps that wait for a core."""
        others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(busy)]
        try:
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < 1:
                step()
                count += 1
            return elapsed / count
        finally:
            for other in others:
                other.kill()
                other.wait()

    alone, beside = zip(*((seconds(0), seconds(max(usable_cores() // 2, 1))) for _ in range(3)), strict=True)
    return statistics.median(alone), statistics.median(beside)


def _horolab(*commands: list[str]) -> None:
    for command in commands:
        if main(command):
            raise RuntimeError(f"horolab {command[0]} failed.")


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:.2f} GB"
