"""Nearest-neighbour classification."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from heads.geometry.precision import no_autocast

TEMPERATURE = 0.07
_SIMILARITIES = 2**25
"""Similarities held at a time."""


def knn_predict(bank: Tensor, labels: Tensor, queries: Tensor, neighbours: int = 20) -> Tensor:
    """Each query's class by a vote of its nearest ``bank`` rows, weighted by exp(cosine / 0.07)."""
    num_classes = int(labels.max()) + 1
    predictions = []
    with no_autocast(bank):
        bank, queries = normalize(bank.float(), dim=1), normalize(queries.float(), dim=1)
        for chunk in queries.split(max(_SIMILARITIES // len(bank), 1)):
            similarity, nearest = (chunk @ bank.T).topk(min(neighbours, len(bank)))
            votes = chunk.new_zeros(len(chunk), num_classes)
            predictions.append(
                votes.scatter_add_(1, labels[nearest], (similarity / TEMPERATURE).exp()).argmax(1)
            )
    return torch.cat(predictions)
