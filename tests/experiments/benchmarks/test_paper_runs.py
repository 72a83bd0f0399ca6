import pytest

from experiments.benchmarks import paper_runs
from tests.experiments.benchmarks.tables import printed_rows
from tests.running import ROOT

pytestmark = pytest.mark.slow


def test_a_failing_case_is_reported_beside_the_others_figures(cuda, monkeypatch, capsys):
    monkeypatch.setattr(paper_runs, "HEADS", {"classify/paper": ("euclidean", "horosphere")})
    paper_runs.HEADS["classify/quick"] = ("no_such_head", "ideal")
    monkeypatch.setattr(paper_runs, "ON_ONE_GPU", {name: {"data.batch_size": 2} for name in paper_runs.HEADS})
    monkeypatch.setattr(paper_runs, "ROUND_SECONDS", 1e-9)
    paper_runs.recipes(cuda)
    output = capsys.readouterr().out
    rows = printed_rows(output)
    assert [(row["Recipe"], row["Batch"], bool(row["× Euclidean"]), bool(row["Busy"])) for row in rows] == [
        ("classify/paper, euclidean", "2", False, False),
        ("classify/paper, horosphere", "2", True, True),
        ("classify/quick, ideal", "2", False, True),
    ]
    assert output.splitlines()[-1].startswith("- FAILED: classify/quick, no_such_head.")


def test_the_estimate_from_two_small_batches_predicts_a_larger_one():
    config = str(ROOT / "tests" / "tiny" / "classify.yaml")
    low, high, large = (
        paper_runs.peak(config, {"data.batch_size": n, "data.epoch_size": n})[1] for n in (8, 16, 128)
    )
    assert low + 15 * (high - low) == pytest.approx(large, rel=0.1)
    assert large > 4 * low
