import pytest
import torch

import heads
from heads import Hierarchy
from heads.remapping import take_rows

GROUPS = {"a": ["a1", "a2", "a3"], "b": ["b1"], "c": ["c1", "c2"]}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dim", [2, 16])
@pytest.mark.parametrize("name", ["ideal", "horosphere", "geodesic"])
def test_new_prototypes_start_beside_their_siblings_and_on_their_manifold(name, dim, seed):
    torch.manual_seed(seed)
    before = Hierarchy.from_nested(GROUPS)
    after = Hierarchy.from_nested({**GROUPS, "b": ["b2", "b1", "b3"], "c": ["c3", "c1", "c2"], "d": ["d1"]})
    old, new = (heads.create(name, dim, hierarchy=tree) for tree in (before, after))
    angles = torch.tensor([0, 0.3, 0.6, 2, 4, 4.5])
    length = 0.99 if name == "geodesic" else 1.0
    old.prototypes.data.zero_()[:, :2] = length * torch.stack([angles.cos(), angles.sin()], 1)

    take_rows(new, after.classes, old, before.classes)
    rows = dict(zip(after.classes, new.prototypes.data, strict=True))
    for added in ("b2", "b3", "c3"):
        nearest = (old.prototypes.data - rows[added]).norm(dim=1).argmin()
        assert before.classes[nearest][0] == added[0]
        assert rows[added].norm() == pytest.approx(length, abs=1e-5)
    assert torch.pdist(new.prototypes.data).min() > 0.1


def test_planes_follow_their_nodes_when_groups_share_a_name():
    nested = {"x": {"other": ["a", "b"], "y": ["c"]}, "z": {"other": ["d", "e"], "w": ["f"]}}
    before, after = (Hierarchy.from_nested(nested, list(order)) for order in ("abcdef", "fedcba"))
    old, new = (heads.create("his", 3, hierarchy=tree) for tree in (before, after))
    take_rows(new, after.classes, old, before.classes)
    features = torch.randn(4, 3)
    torch.testing.assert_close(new(features).flip(1), old(features))
