import torch

from experiments.benchmarks import low_dim
from tests.experiments.benchmarks.tables import printed_rows


def test_the_run_and_the_bare_loop_are_both_timed(capsys):
    low_dim.overhead(torch.device("cpu"), steps=low_dim.TURN, rows=400)
    rows = printed_rows(capsys.readouterr().out)
    assert [row["Head"] for row in rows] == ["euclidean", "horosphere"]
    assert all(float(row[key]) > 0 for row in rows for key in ("ms, bare loop", "ms, horolab"))
