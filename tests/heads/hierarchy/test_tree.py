import copy
import io
import json

import numpy as np
import pytest
import torch
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import shortest_path

from heads._support.errors import InputError
from heads.hierarchy import Hierarchy
from heads.hierarchy.metric import TreeMetric

UNEVEN = {"animal": {"pet": ["cat", "dog"], "wolf": None}, "rock": None, "sky": ["sky"]}
quick = settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@st.composite
def parent_lists(draw):
    """The parents of nodes 1, 2 and so on; the root, node 0, has two children or more."""
    return [0, 0] + [draw(st.integers(0, node - 1)) for node in range(3, draw(st.integers(3, 25)))]


def nest(parents, node=0):
    return {f"n{child}": nest(parents, child) for child, up in enumerate(parents, 1) if up == node}


@quick
@given(parent_lists())
def test_distances_are_shortest_paths(parents):
    size = len(parents) + 1
    graph = coo_matrix((np.ones(size - 1), (parents, range(1, size))), shape=(size, size))
    tree = Hierarchy.from_nested({"n0": nest(parents)})
    nodes = [int(name[1:]) for name in tree.names]
    expected = shortest_path(graph.tocsr(), directed=False)[np.ix_(nodes, nodes)]
    count = len(tree.classes)
    assert np.array_equal(tree.distances(range(size)), expected)
    assert np.array_equal(tree.distances(), expected[:count, :count])
    assert tree.distances().dtype == torch.float32
    metric, pairs = TreeMetric(tree), torch.cartesian_prod(torch.arange(count), torch.arange(count))
    assert np.array_equal(metric.between(*pairs.T).view(count, count), expected[:count, :count])
    probs = np.random.default_rng(0).dirichlet(np.ones(count), (2, 3))
    assert np.allclose(metric.expected(torch.from_numpy(probs)), probs @ expected[:count, :count])


@quick
@given(parent_lists(), st.randoms(use_true_random=False), st.booleans(), st.booleans())
def test_every_format_gives_the_same_tree(load, parents, random, upwards, with_header):
    nested = {"n0": nest(parents)}
    classes = Hierarchy.from_nested(nested).classes
    random.shuffle(classes)
    tree = Hierarchy.from_nested(nested, classes)
    paths = [[tree.names[node] for node in tree.path(leaf)] for leaf in range(len(classes))]
    width = max(map(len, paths))

    def table(header, rows):
        random.shuffle(rows)
        return "\n".join(",".join(row[::-1] if upwards else row) for row in [header] * with_header + rows)

    edges = table(["parent", "child"], [[f"n{up}", f"n{child}"] for child, up in enumerate(parents, 1)])
    levels = table([f"level{i}" for i in range(width)], [p + [""] * (width - len(p)) for p in paths])
    for text, suffix in [
        (json.dumps(nested), ".json"),
        (yaml.dump(nested), ".yml"),
        (edges, ".csv"),
        (levels, ".csv"),
    ]:
        assert load(text, suffix, classes) == tree
        assert sorted(load(text, suffix).classes) == sorted(classes)


def test_leaves_come_first_in_label_order():
    tree = Hierarchy.from_nested(UNEVEN, ["sky", "dog", "rock", "wolf", "cat"])
    assert tree.names[:5] == tree.classes == ["sky", "dog", "rock", "wolf", "cat"]
    assert [tree.names[node] for node in tree.path(1)] == ["root", "animal", "pet", "dog"]
    assert tree.parents[tree.path(1)[0]] == -1
    assert tree.distances()[1].tolist() == [5, 0, 4, 3, 2]


def test_levels_stop_at_a_shallow_leaf():
    tree = Hierarchy.from_nested(UNEVEN)
    levels = tree.levels()
    assert [[tree.names[node] for node in row] for row in levels] == [
        ["animal", "animal", "animal", "rock", "sky"],
        ["pet", "pet", "wolf", "rock", "sky"],
    ]
    assert levels[:, 4].tolist() == [tree.parents[4], 4]
    assert levels.dtype == torch.long


@pytest.mark.parametrize("classes", [["a"], ["a", "b"]])
def test_a_flat_tree_has_a_root_and_no_levels(classes):
    tree = Hierarchy.from_nested(classes)
    assert tree.names == [*classes, "root"]
    assert tree.levels().shape == (0, len(classes))


def test_a_single_top_group_is_the_root():
    assert Hierarchy.from_nested({"life": ["a", "b"]}).names == ["a", "b", "life"]


def test_leaf_order_keeps_groups_together():
    tree = Hierarchy.from_nested(UNEVEN, ["cat", "sky", "wolf", "rock", "dog"])
    assert [tree.classes[k] for k in tree.leaf_order()] == ["rock", "wolf", "cat", "dog", "sky"]


def test_a_checkpoint_holds_it_under_weights_only(load):
    tree = load("a: [x, y]\nb: [z]", ".yaml", np.array(["z", "x", "y"]))
    buffer = io.BytesIO()
    torch.save(tree.to_dict(), buffer)
    buffer.seek(0)
    restored = Hierarchy.from_dict(torch.load(buffer, weights_only=True))
    assert restored == tree == copy.deepcopy(tree)
    assert hash(restored) == hash(tree)
    assert restored != load("a: [x]\nb: [y, z]", ".yaml", tree.classes)


@pytest.mark.parametrize("parents", [[2, 2, 2], [-1, -1, 1], [2, 1, -1], [-1, 0, 0], [2, 7, -1], [2, -1]])
def test_a_damaged_saved_tree_is_refused(parents):
    with pytest.raises(InputError):
        Hierarchy.from_dict({"names": ["a", "b", "c"], "parents": parents})


def test_ten_thousand_classes(load):
    rows = [f"k{i // 1000},f{i // 50},g{i // 2},s{i}" for i in range(10_000)]
    tree = load("kingdom,family,genus,species\n" + "\n".join(rows), classes=[f"S{i}" for i in range(10_000)])
    assert tree.distances([0, 1, 2, 50, 9_999])[0].tolist() == [0, 2, 4, 6, 8]
    assert tree.levels().shape == (3, 10_000)
