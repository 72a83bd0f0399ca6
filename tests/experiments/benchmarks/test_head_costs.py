import re

import pytest
import torch

import heads
from experiments.benchmarks import head_costs
from experiments.benchmarks.measure import CPU, peak_bytes
from tests.experiments.benchmarks.tables import printed_rows


def test_every_head_is_beside_the_linear_layer_and_its_textbook_form(capsys):
    head_costs.losses(CPU, rows=200, dims=(2,))
    linear, *rows = printed_rows(capsys.readouterr().out)
    assert (linear["Head"], linear["× linear"]) == ("nn.Linear", "1")
    assert [row["Head"] for row in rows] == heads.names()
    assert all(all(row.values()) for row in rows)


def test_a_calibration_is_timed_beside_a_softmax(capsys):
    head_costs.calibration(CPU, samples=200, classes=20)
    softmax, *others = printed_rows(capsys.readouterr().out)
    assert softmax["Seconds, × the first"] == "1" and len(others) == 3


def test_placement_reports_correlation_and_angle(capsys):
    head_costs.placement(CPU, trees=["cityscapes"], dims=[2], large=[30], seeds=1)
    row, *generated = printed_rows(capsys.readouterr().out)
    (uniform, _), (radial, angle) = (re.findall(r"-?[\d.]+", row[init])[:2] for init in ("uniform", "radial"))
    assert float(radial) > float(uniform) + 0.3
    assert float(angle) == round(360 / 19, 1)
    assert [row["Classes"] for row in generated] == ["30", "30"]


@pytest.mark.parametrize("dim", [2, 16])
def test_horosphere_needs_less_memory_than_a_linear_layer(dim):
    v, target = torch.randn(262_144, dim, requires_grad=True), torch.randint(19, (262_144,))
    head, linear = heads.create("horosphere", dim, 19), torch.nn.Linear(dim, 19)
    ours = peak_bytes(lambda: torch.autograd.grad(head.loss(v, target), v), CPU)
    flat = peak_bytes(
        lambda: torch.autograd.grad(torch.nn.functional.cross_entropy(linear(v), target), v), CPU
    )
    assert ours < flat
