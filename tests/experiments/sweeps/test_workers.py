from datamodules.loaders import MOST_WORKERS, spare_cores, usable_cores
from experiments.sweeps.workers import Workers
from tests.running import ROOT


def test_jobs_share_the_cores_among_their_loaders(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    workers = Workers(threads=1)
    assert workers.call(spare_cores, log=None) == 1
    assert workers.call(spare_cores, log=None, alone=True) == min(usable_cores(), MOST_WORKERS)
