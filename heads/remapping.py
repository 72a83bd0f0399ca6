"""A trained head's rows, carried over to a head for other classes."""

from collections import Counter
from collections.abc import Hashable

import torch
from torch import Tensor

from heads._support.errors import InputError
from heads.base import Head
from heads.geometry.tangent import norm, unit

CANDIDATES = 32
"""Places tried for a new row. It takes the one that is farthest from every other row."""
OFFSET = 0.4
"""A new row's distance from its siblings' mean, over their distance from their nearest neighbours."""


@torch.no_grad()
def take_rows(head: Head, classes: list[str], old: Head, old_classes: list[str]) -> None:
    """Give ``head`` what ``old``, a head of the same kind, learned about the classes that they share.

    A tensor with one row per class (or per entry of the head's ``nodes``) is matched by name, and any other
    is copied whole. A new row starts near its closest kept relatives in the tree or, without any, clear of
    the other rows.
    """
    ours, theirs = head.state_dict(), old.state_dict()
    if head.curvature != old.curvature:
        raise InputError(
            f"The head cannot be kept: it was trained at curvature {old.curvature:g}, and now has "
            f"{head.curvature:g}.\nUse the earlier run's model.head_options."
        )
    owners, old_owners = _owners(head, classes), _owners(old, old_classes)
    old_row = {owner: row for row, owner in enumerate(old_owners)}
    kept = {row: old_row[owner] for row, owner in enumerate(owners) if owner in old_row}
    relatives = _relatives(head, set(kept))
    generator = torch.Generator().manual_seed(torch.initial_seed())
    for name in (name for name in ours if name in theirs):
        tensor, saved = ours[name], theirs[name]
        if (tensor.shape, saved.shape) == (
            (len(owners), *saved.shape[1:]),
            (len(old_owners), *saved.shape[1:]),
        ):
            fresh = tensor.clone()
            tensor[list(kept)] = saved[list(kept.values())]
            if kept and tensor.is_floating_point():
                _start_rows(tensor, fresh, list(kept), relatives, generator)
        elif tensor.shape == saved.shape:
            tensor.copy_(saved)
        else:
            raise InputError(
                f"The head cannot be kept: its {name} had shape {tuple(saved.shape)} and now has "
                f"{tuple(tensor.shape)}.\nOnly tensors with one row per class may change size."
            )


def _nodes(head: Head) -> list[int]:
    return list(getattr(head, "nodes", range(head.num_classes)))


def _owners(head: Head, classes: list[str]) -> list[Hashable]:
    """Whose each row is: a class by its name, and a group by its name or, if that is ambiguous, its path."""
    owners: list[Hashable] = list(classes)
    if (tree := head.hierarchy) is not None:
        uses = Counter(tree.names[len(classes) :])
        for node in range(len(classes), len(tree.names)):
            path = tree.path(node) if uses[tree.names[node]] > 1 else [node]
            owners.append(tuple(tree.names[step] for step in path))
    return [owners[node] for node in _nodes(head)]


def _relatives(head: Head, kept: set[int]) -> dict[int, list[int]]:
    """For each new row, the kept rows under its lowest ancestor that has any. The root does not count."""
    tree, nodes = head.hierarchy, _nodes(head)
    ancestors = [[] if tree is None else tree.path(node)[1:-1] for node in nodes]
    if hasattr(head, "nodes"):  # Such rows compete with their siblings only.
        ancestors = [path[-1:] for path in ancestors]
    under: dict[int, list[int]] = {}
    for row in sorted(kept):
        for ancestor in ancestors[row]:
            under.setdefault(ancestor, []).append(row)
    return {
        row: next((under[ancestor] for ancestor in reversed(path) if ancestor in under), [])
        for row, path in enumerate(ancestors)
        if row not in kept
    }


def _start_rows(
    tensor: Tensor,
    fresh: Tensor,
    kept: list[int],
    relatives: dict[int, list[int]],
    generator: torch.Generator,
) -> None:
    taken = list(kept)
    for row, near in relatives.items():
        if tensor.ndim != 2:
            tensor[row] = tensor[near or kept].mean(0)
            continue
        if near and len(kept) > 1:
            # A step aside, since a frozen prototype could never leave an only sibling's place.
            spacing = torch.cdist(tensor[near], tensor[kept]).topk(2, largest=False).values[:, 1].median()
            steps = unit(torch.randn(CANDIDATES, tensor.shape[1], generator=generator))
            places = tensor[near].mean(0) + OFFSET * spacing * steps
            # At their length the row is on the sphere, or in the ball, if theirs are.
            places = unit(places) * norm(tensor[near]).mean()
        else:
            places = fresh[[row, *torch.randperm(len(fresh), generator=generator)[:CANDIDATES].tolist()]]
        tensor[row] = places[torch.cdist(places, tensor[taken]).amin(1).argmax()]
        taken.append(row)
