import inspect
import platform
import subprocess
import sys

import pytest
import torch

from lightning_modules.backbones.sparse import MinkUNet, unet

FAULTS = """
import ctypes, platform, resource
from functools import cache

{}

def faults():
    bytearray(2**26)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bytearray(2**26)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(faults())
keep_freed_memory()
print(faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_large_block_is_reused_without_page_faults():
    script = FAULTS.format(inspect.getsource(unet.keep_freed_memory))  # Importing it would load torch.
    before, after = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert after < 32 <= before


@pytest.mark.parametrize(
    ("training", "voxels", "kept"), [(True, 11, True), (True, 10, False), (False, 11, False)]
)
def test_only_training_on_a_large_batch_changes_the_process(training, voxels, kept, monkeypatch):
    network, calls = MinkUNet("minkunet_small").train(training), []
    monkeypatch.setattr(unet, "LARGEST_REUSED", 10 * network.width * 4)
    monkeypatch.setattr(unet, "keep_freed_memory", lambda: calls.append(True))
    network(torch.ones(voxels, 1), torch.arange(voxels)[:, None].expand(-1, 4))
    assert bool(calls) == kept
