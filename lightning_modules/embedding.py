"""What lies between a backbone and its head: standardising, dropout, hidden layers and the linear map."""

import torch
from torch import Tensor, nn

from lightning_modules import ranks

MANY_VALUES = 2**17


def widths(hidden: int | list[int]) -> list[int]:
    return [hidden] if isinstance(hidden, int) else hidden


def embedding(width: int, hidden: int | list[int] | None, dim: int) -> nn.Module:
    """Batch norm keeps a layer alive. Its bias can silence single units, but a low dim needs it."""
    layers: list[nn.Module] = []
    for wide in widths(hidden or []):
        norm = [nn.BatchNorm1d(wide)] if isinstance(hidden, list) else []
        layers += [nn.Linear(width, wide, bias=not norm), *norm, nn.ReLU()]
        width = wide
    return nn.Sequential(*layers, nn.Linear(width, dim)) if layers else nn.Linear(width, dim)


def dropped(features: Tensor, share: float) -> Tensor:
    """Dropout. A CPU would take longer to draw many numbers than for a layer, so one serves four values."""
    if (count := features.numel()) <= MANY_VALUES or not features.is_cpu:
        return nn.functional.dropout(features, share)
    draws = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    is_kept = draws[:count].view(features.shape) >= int(2**16 * share) - 2**15
    return features * is_kept.to(features.dtype).div_(1 - share)


class Standardize(nn.Module):
    """Centres features, and divides them all by one deviation. The first training batch sets both.

    A deviation for each channel, as in batch norm, would raise the noise of rarely active channels.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.zeros(()))
        self._is_set = False  # Spares a GPU the wait for a look at `deviation` in every step.

    def forward(self, features: Tensor) -> Tensor:
        if self.training and not self._is_set:
            if not self.deviation:
                rows = features.detach().flatten(0, -2)
                self.mean.copy_(ranks.stack(rows.mean(0)).mean(0))
                self.deviation.copy_(ranks.stack((rows - self.mean).square().mean()).mean().sqrt())
            self._is_set = True
        return (features - self.mean) / self.deviation.where(self.deviation > 0, 1)
