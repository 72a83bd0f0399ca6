import os
import sys

import pytest
import torch

from experiments.benchmarks import measure
from experiments.benchmarks.measure import (
    CPU,
    in_fresh_process,
    peak_bytes,
    print_table,
    resident_peak,
    timed,
)
from tests.experiments.benchmarks.tables import printed_rows


def test_steps_take_turns_and_the_warmup_does_not_count(monkeypatch):
    calls, costs = [], iter([100, 100, 1, 10, 3, 30, 50, 20])
    steps = {name: lambda name=name: calls.append((name, next(costs))) for name in "ab"}
    monkeypatch.setattr(measure, "clock", lambda _: sum(cost for _, cost in calls))
    seconds = timed(steps, CPU, repeats=3)
    assert "".join(name for name, _ in calls) == "abababab"
    assert seconds == {"a": 3, "b": 20}


def test_peak_counts_what_is_held_at_once():
    earlier = torch.empty(10**6)

    def step():
        kept = torch.empty(1000)
        for size in (3000, 5000, 2000):
            torch.empty(size)
        return kept, earlier

    assert peak_bytes(step, CPU) == 4 * 6000


def test_peak_sees_the_backward_pass():
    x = torch.zeros(10**5, requires_grad=True)
    assert peak_bytes(lambda: torch.autograd.grad(x[0], x), CPU) >= 4 * 10**5


def test_text_stays_text_and_numbers_keep_four_digits(capsys):
    print_table("Title", [{"name": "[bold]a", "ms": 1.23456}, {"name": "007", "calls": 12345}])
    assert printed_rows(capsys.readouterr().out) == [
        {"name": "[bold]a", "ms": "1.235", "calls": ""},
        {"name": "007", "ms": "", "calls": "12,345"},
    ]


def test_costs_are_given_over_the_first_steps(capsys):
    measure.print_costs("Title", {"a": lambda: torch.ones(2**18), "b": lambda: torch.ones(2**19)}, CPU)
    rows = printed_rows(capsys.readouterr().out)
    assert [(row[""], row["Peak MiB"], row["Peak MiB, × the first"]) for row in rows] == [
        tuple("a11"),
        tuple("b22"),
    ]


def hold_and_free():
    before = resident_peak()
    torch.ones(100_000_000, dtype=torch.uint8)
    return before, os.environ["GIVEN"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_fresh_process_reports_its_own_peak():
    torch.ones(400_000_000, dtype=torch.uint8)
    (before, given), peak = in_fresh_process(hold_and_free, GIVEN="yes")
    assert given == "yes"
    assert 90e6 < peak - before < 120e6
    assert peak < resident_peak()
