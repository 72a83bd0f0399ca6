import subprocess
import sys

from datamodules.loaders import JOB_CORES, MOST_WORKERS, spare_cores, usable_cores
from experiments.sweeps.workers import Workers
from tests.running import ROOT


def test_jobs_share_the_cores_among_their_loaders(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    workers = Workers(threads=1)
    assert workers.call(spare_cores, log=None) == 1
    assert workers.call(spare_cores, log=None, alone=True) == min(usable_cores(), MOST_WORKERS)


def test_the_ranks_that_a_job_starts_split_its_share(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    code = "from datamodules import loaders; loaders.usable_cores = lambda: 16; print(loaders.spare_cores(2))"
    rank = [sys.executable, "-c", code]
    assert int(Workers(threads=6).call(subprocess.check_output, rank, log=None)) == 3


def test_a_jobs_share_does_not_lift_slurms_limit(monkeypatch):
    for name, value in {"SLURM_NTASKS": "1", "SLURM_CPUS_PER_TASK": "8", JOB_CORES: "32"}.items():
        monkeypatch.setenv(name, value)
    assert spare_cores() == 8
