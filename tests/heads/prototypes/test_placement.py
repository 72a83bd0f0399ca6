import json
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_limits

from heads._support.errors import InputError
from heads.hierarchy import Hierarchy
from heads.prototypes import deferred, place

INITS = ["uniform", "smart", "smart_leaves", "smart_nodes"]


def random_states():
    return torch.get_rng_state().tolist(), pickle.dumps(np.random.get_state()), random.getstate()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("nested", [["a"], ["a", "b"], list("abcdefg"), {"x": ["a", "b"], "y": {"z": ["c"]}}])
def test_distinct_unit_vectors_at_any_size(init, nested):
    tree = Hierarchy.from_nested(nested)
    count = len(tree.classes)
    for dim in (1, 2, 3, 4, 64):
        points = place(init, count, dim, tree)
        assert points.shape == (count, dim)
        assert torch.allclose(points.norm(dim=1), torch.ones(count))
        assert len(points.unique(dim=0)) == (count if dim > 1 else min(count, 2))


def test_the_default_is_smart_with_a_tree(uneven_tree):
    assert torch.equal(place(None, 6, 3, uneven_tree), place("smart", 6, 3, uneven_tree))
    assert torch.equal(place(None, 6, 3), place("uniform", 6, 3, uneven_tree))


@pytest.mark.parametrize("init", ["uniform", "smart"])
def test_only_the_seed_matters(init, uneven_tree):
    torch.manual_seed(7)
    torch.rand(3)
    before = random_states()
    points = place(init, 6, 3, uneven_tree)
    assert random_states() == before
    for mode in (torch.no_grad(), torch.inference_mode(), torch.autocast("cpu", torch.bfloat16)):
        with mode:
            assert torch.equal(place(init, 6, 3, uneven_tree, seed=7), points)
    assert not torch.allclose(place(init, 6, 3, uneven_tree, seed=-8), points)


def test_ranks_with_other_thread_counts_get_the_same_points():
    results = []
    for threads in (1, 2):
        with threadpool_limits(threads, user_api="blas"):
            results.append(place("uniform", 1_000, 16, seed=0))
    assert torch.equal(*results)


@pytest.mark.slow
def test_another_process_gets_the_same_points_and_imports_pot_only_then():
    script = (
        "import sys; from heads import Hierarchy; from heads.prototypes import place;"
        "assert 'ot' not in sys.modules;"
        "print(place('smart', 19, 3, Hierarchy.load('cityscapes'), 0).tolist())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[3], text=True)
    assert json.loads(output) == place("smart", 19, 3, Hierarchy.load("cityscapes"), 0).tolist()


def test_deferred_reads_no_file_and_ends_with_its_block():
    with deferred():
        assert torch.allclose(place("absent.npy", 5, 3).norm(dim=1), torch.ones(5))
    with pytest.raises(InputError, match=r"absent\.npy"):
        place("absent.npy", 5, 3)


def test_mistakes(uneven_tree):
    with pytest.raises(InputError, match="Did you mean 'smart'"):
        place("smrt", 6, 3, uneven_tree)
    with deferred(), pytest.raises(InputError, match="Did you mean 'smart'"):
        place("smrt", 6, 3, uneven_tree)
    with pytest.raises(InputError, match="needs a hierarchy"):
        place("smart", 6, 3)
    with pytest.raises(InputError, match="6 classes, not 5"):
        place("smart", 5, 3, uneven_tree)
    with pytest.raises(InputError, match="1 or more"):
        place("uniform", 5, 0)
