import random

import pytest
import torch

from heads._support.errors import InputError
from heads._support.names import stem
from heads.hierarchy import Hierarchy
from heads.hierarchy.discovery import MAX_LEVELS, discover, to_yaml

ODD_NAMES = [
    *(
        "null",
        "~",
        "no",
        "007",
        "1.10",
        "name",
        "children",
        "root",
        "categories",
        "a: b",
        "- x",
        "# y",
        "[z]",
    ),
    *("*w", "it's", '"q"', "é 猫", "a\x85b", "a\nb", "a > b", "A", "a", "A + a", "a + A", " pad ", "x" * 300),
]


def test_planted_groups_are_found_at_each_level():
    torch.manual_seed(0)
    path = torch.randperm(27)
    centres = 4 * torch.randn(3, 64)[path // 9] + 2 * torch.randn(9, 64)[path // 3] + torch.randn(27, 64)
    labels = torch.arange(27).repeat(5)
    features = (centres[labels] + torch.randn(135, 64)) * torch.rand(135, 1).add(0.1)
    tree = discover(features, labels, [f"c{n}" for n in range(27)])
    apart = sum((path // size)[:, None] != path // size for size in (1, 3, 9))
    assert torch.equal(tree.distances(), 2.0 * apart)


@pytest.mark.parametrize("seed", range(30))
def test_the_file_reads_back_whatever_the_names(seed, load):
    rng = random.Random(seed)
    classes = rng.sample(ODD_NAMES, rng.randint(3, len(ODD_NAMES)))
    features = torch.randn(len(classes), 4, generator=torch.Generator().manual_seed(seed))
    tree = discover(features, torch.arange(len(classes)), classes)
    assert load(to_yaml(tree, "made\nby a\x00 model"), ".yaml", classes) == tree
    groups = [stem(name) for name in tree.names[len(classes) + 1 :]]
    assert len(set(groups) - set(map(stem, classes))) == len(groups) > 0


def test_many_classes_get_few_levels():
    features = torch.randn(1500, 8, generator=torch.Generator().manual_seed(0))
    assert len(discover(features, torch.arange(1500), [f"c{n}" for n in range(1500)]).levels()) == MAX_LEVELS


def test_void_samples_are_left_out_and_a_class_without_samples_stands_alone():
    features = torch.tensor([[1, 0], [1, 0.1], [0, 1], [torch.nan, 0]])
    tree = discover(features, torch.tensor([0, 1, 3, 255]), ["a", "b", "unseen", "c"])
    assert tree == Hierarchy.from_nested([{"a + b": ["a", "b"]}, "unseen", "c"])


def test_what_cannot_be_clustered_is_refused():
    with pytest.raises(InputError, match="3 to"):
        discover(torch.eye(2), torch.arange(2), ["a", "b"])
    with pytest.raises(InputError, match="of b are not finite"):
        discover(torch.tensor([[1.0], [torch.inf], [2]]), torch.arange(3), ["a", "b", "c"])
