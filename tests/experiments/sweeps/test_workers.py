import subprocess
import sys

from datamodules.loaders import MOST_WORKERS, spare_cores, usable_cores
from experiments.sweeps.workers import Workers
from tests.running import ROOT


def test_jobs_share_the_cores_among_their_loaders(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    workers = Workers(threads=1)
    assert workers.call(spare_cores, log=None) == 1
    assert workers.call(spare_cores, log=None, alone=True) == min(usable_cores(), MOST_WORKERS)


def test_the_ranks_that_a_job_starts_split_its_share(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    rank = [sys.executable, "-c", "from datamodules.loaders import spare_cores; print(spare_cores(2))"]
    assert int(Workers(threads=6).call(subprocess.check_output, rank, log=None)) == 3
