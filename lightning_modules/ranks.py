"""Collectives that carry no gradient, and that are the identity in a single process."""

from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def stack(tensor: Tensor) -> Tensor:
    """Every rank's ``tensor``, all of one shape, along a new first dimension."""
    tensor = tensor.detach()
    if world_size() == 1:
        return tensor[None]
    copies = [torch.empty_like(tensor) for _ in range(world_size())]
    dist.all_gather(copies, tensor.contiguous())
    return torch.stack(copies)


def concatenate(items: list[T]) -> list[T]:
    """Every rank's list, of any length, in the order of the ranks."""
    if world_size() == 1:
        return items
    lists: list[list[T]] = [[] for _ in range(world_size())]
    dist.all_gather_object(lists, items)
    return [item for part in lists for item in part]
