"""The benchmarks of the package ``heads``: the losses, calibration and the placement of prototypes."""

import math
import time
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import heads
from experiments.benchmarks.generated_data import decimal_tree
from experiments.benchmarks.measure import CPU, MIB, Step, peak_bytes, print_comparison, print_table, timed
from heads import Calibration, Hierarchy, textbook
from heads.prototypes import place
from heads.prototypes.smart import correlation

LINEAR = "nn.Linear"


def losses(device: torch.device, rows: int = 262_144, dims: Sequence[int] = (2, 16)) -> None:
    """Each head beside a linear layer, and beside its textbook form, which takes gigabytes."""
    tree = Hierarchy.load("cityscapes")
    for dim in dims:
        steps = _loss_steps(tree, rows, dim, device)
        seconds = timed(steps, device, repeats=9)
        table = []
        for name in (LINEAR, *heads.names()):
            full, tenth = seconds[name, "all"], seconds[name, "a tenth"]
            row = {"Head": name, "× linear": full / seconds[LINEAR, "all"], "× a tenth": full / tenth}
            for form in (form for head, form in steps if head == name):
                row[f"ms, {form}"] = 1e3 * seconds[name, form]
                row[f"MiB, {form}"] = peak_bytes(steps[name, form], device) / MIB
            table.append(
                row | {"Speed-up": seconds[name, "textbook"] / tenth} if name in textbook.SCORES else row
            )
        title = f"Loss, forward and backward: {rows:,} rows, {len(tree.classes)} classes, dim {dim}"
        print_table(f"{title}. The textbook form takes a tenth of the rows", table)


def _loss_steps(tree: Hierarchy, rows: int, dim: int, device: torch.device) -> dict[tuple[str, str], Step]:
    torch.manual_seed(0)
    linear = nn.Linear(dim, len(tree.classes)).to(device)
    points = torch.randn(rows, dim, device=device) / math.sqrt(dim)
    labels = torch.randint(len(tree.classes), (rows,), device=device)

    def step(loss: Callable[[Tensor, Tensor], Tensor], module: nn.Module, count: int) -> Step:
        v, target = points[:count].detach().requires_grad_(), labels[:count]
        return lambda: torch.autograd.grad(loss(v, target), [v, *module.parameters()])

    sizes = {"all": rows, "a tenth": rows // 10}
    steps = {
        (LINEAR, size): step(lambda v, target: cross_entropy(linear(v), target), linear, count)
        for size, count in sizes.items()
    }
    for name in heads.names():
        head = heads.create(name, dim, hierarchy=tree).to(device)
        steps |= {(name, size): step(head.loss, head, count) for size, count in sizes.items()}
        if name in textbook.SCORES:
            steps[name, "textbook"] = step(partial(textbook.loss, name, head), head, rows // 10)
    return steps


def calibration(device: torch.device, samples: int = 100_000, classes: int = 10_000) -> None:
    """Fitting and answering beside one softmax, on the CPU whatever the ``device``. It needs 8 GB."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(classes, (samples,), generator=generator)
    scores = torch.randn(samples, classes, generator=generator)
    scores[torch.arange(samples), labels] += 4.5
    ordered = decimal_tree(classes)
    parents = [ordered.parents[leaf] for leaf in torch.randperm(classes, generator=generator).tolist()]
    shuffled = Hierarchy(ordered.names, [*parents, *ordered.parents[classes:]])

    def fit_and_answer(tree: Hierarchy) -> None:
        Calibration.fit(scores, labels, tree).answer(scores, accuracy=0.95)

    steps: dict[str, Step] = {
        "softmax": lambda: scores.softmax(1),
        "softmax of 32 rows at a time, keeping none": lambda: [len(x.softmax(1)) for x in scores.split(32)],
        "fit and answer, each group's classes adjacent": partial(fit_and_answer, ordered),
        "fit and answer, classes in random order": partial(fit_and_answer, shuffled),
    }
    title = f"{samples:,} generated samples of {classes:,} classes"
    print_comparison(title, {"Seconds": timed(steps, CPU, repeats=3)})
    tracemalloc.start()  # A calibration allocates through NumPy, which reports to tracemalloc.
    fit_and_answer(shuffled)
    print(f"Fitting and answering held at most {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB more.\n")
    tracemalloc.stop()


def placement(
    device: torch.device,
    trees: Sequence[str] = ("cityscapes", "cifar100", "cub200"),
    dims: Sequence[int] = (2, 3, 4, 16, 50),
    large: Sequence[int] = (1_000, 10_000),
    seeds: int = 3,
) -> None:
    """How long prototypes take to place, on the CPU whatever the ``device``, and how they follow the tree."""
    start = time.perf_counter()
    import ot  # noqa: F401

    print(f"Importing POT, once a process: {time.perf_counter() - start:.1f} s")
    rows = []
    for name, dim in product(trees, dims):
        tree = Hierarchy.load(name)
        cells = {init: _placed(init, tree, dim, seeds) for init in ("uniform", "smart_leaves", "smart_nodes")}
        rows.append(
            {"Tree": name, "dim": dim, **cells, "radial": _placed("smart", tree, dim) if dim == 2 else ""}
        )
    title = f"Correlation of tree and cosine distances (smallest angle, seconds); mean of {seeds} seeds"
    print_table(title, rows)
    print_table(
        "The same for generated trees with ten children a group; one seed",
        (
            {"Classes": n, "dim": d, "smart": _placed("smart", decimal_tree(n), d)}
            for n in large
            for d in (3, 16)
        ),
    )


def _placed(init: str, tree: Hierarchy, dim: int, seeds: int = 1) -> str:
    # A random 2,000 classes stand for a larger tree, whose pairs would take gigabytes.
    sample = np.random.default_rng(0).permutation(len(tree.classes))[:2_000]
    distances, results = tree.distances(sample).numpy(), []
    for seed in range(seeds):
        start = time.perf_counter()
        points = place(init, len(tree.classes), dim, tree, seed)
        seconds = time.perf_counter() - start
        nearest = max(float((rows @ points.T).topk(2).values[:, 1].max()) for rows in points.split(1_000))
        angle = np.degrees(np.arccos(min(nearest, 1.0)))
        results.append((correlation(distances, points.numpy()[sample]), angle, seconds))
    return "{:.2f} ({:.1f}°, {:.2f} s)".format(*np.mean(results, 0))
