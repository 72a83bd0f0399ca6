import pytest
import torch

from experiments.benchmarks import lidar_steps
from tests.experiments.benchmarks.tables import printed_rows


@pytest.mark.slow
def test_every_figure_is_reported_and_a_generated_scan_is_announced(monkeypatch, capsys):
    monkeypatch.delenv("HOROLAB_TEST_DATA", raising=False)
    lidar_steps.sparse(torch.device("cpu"), "minkunet_small", repeats=1)
    output = capsys.readouterr().out
    figures = {row[""]: float(row["torch"].replace(",", "")) for row in printed_rows(output)}
    assert "a generated scan" in output
    assert min(figures.values()) > 0
    for wanted in ("1 thread", "2 threads", "Latency", "Matrix products", "Peak memory", "calls", "Waits"):
        assert any(wanted in name for name in figures)
