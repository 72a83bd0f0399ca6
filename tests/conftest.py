import math
import os
import re
import time
from pathlib import Path

import pytest
import torch
from PIL import Image

from experiments.benchmarks.stand_in import stand_in_cuda

# Deterministic algorithms need it, and older releases of PyTorch read it only at the first product.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
PIXEL_LIMIT = Image.MAX_IMAGE_PIXELS


@pytest.fixture(autouse=True)
def pillows_own_limit():
    """Importing nuScenes' devkit raises it for the whole process."""
    Image.MAX_IMAGE_PIXELS = PIXEL_LIMIT


@pytest.fixture(autouse=True)
def plain_cpu(monkeypatch):
    """The tolerances are float32's, whatever this CPU can do."""
    for question in ("_is_avx512_bf16_supported", "_is_amx_tile_supported"):
        monkeypatch.setattr(torch.cpu, question, lambda: False)


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """Keeps the tests out of the user's cache. Parallel workers share it, so samples are generated once."""
    folder = tmp_path_factory.getbasetemp()
    os.environ["HOROLAB_CACHE"] = str(
        (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "cache"
    )


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets that HOROLAB_TEST_DATA names."""
    folder = os.environ.get("HOROLAB_TEST_DATA")
    if not folder:
        pytest.skip("set HOROLAB_TEST_DATA to a folder of real datasets (see docs/architecture.md)")
    return Path(folder)


@pytest.fixture
def one_thread():
    """Sums in the order that the tests' subprocesses use."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def stand_in(monkeypatch):
    """A CUDA device that computes on the CPU, and counts its ``calls`` and ``waits``."""
    monkeypatch.setattr("datamodules.loaders.MOST_WORKERS", 0)
    with stand_in_cuda() as gpu:
        yield gpu


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def cuda(request, monkeypatch):
    """Runs a test on the stand-in, and again on a real CUDA device."""
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    else:
        monkeypatch.setattr("datamodules.loaders.MOST_WORKERS", 2)
    return torch.device("cuda", 0)


def pytest_runtest_setup(item):
    if time.time() > item.config.getoption("--stop-at"):
        pytest.exit("The time is up, and the remaining tests have not run.")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


def pytest_addoption(parser):
    parser.addoption(
        "--cuda", action="store_true", help="Only the GPU tests, or the quick ones on the stand-in."
    )
    parser.addoption("--stop-at", type=float, default=math.inf, help="Start no test after this Unix time.")


def pytest_ignore_collect(collection_path, config):
    """Other files import oracles that a machine with a GPU may lack."""
    if config.getoption("--cuda") and collection_path.match("test_*.py"):
        return (
            not re.search(r"mark\.gpu|def test_\w+\([^)]*\bcuda\b", collection_path.read_text("utf-8"))
            or None
        )
    return None


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if torch.cuda.is_available():
            return item.get_closest_marker("gpu")
        return "cuda" in item.fixturenames and not any(map(item.get_closest_marker, ("gpu", "slow")))

    if config.getoption("--cuda"):
        items[:] = filter(is_wanted, items)
