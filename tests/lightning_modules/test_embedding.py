import pytest
import torch
from scipy import stats

from lightning_modules import Classification
from lightning_modules.embedding import MANY_VALUES, dropped


@pytest.mark.parametrize("share", [0.01, 0.2, 0.9])
def test_many_values_are_dropped_as_torch_drops_them(share):
    torch.manual_seed(0)
    ones = torch.ones(MANY_VALUES // 7 + 1, 7)
    kept = dropped(ones, share)
    assert kept.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    is_gone = (kept == 0).flatten()
    pairs = (is_gone[:-1:2] & is_gone[1::2], share**2)  # Neighbours share a draw, but not their fate.
    for events, chance in ((is_gone, share), pairs):
        assert stats.binomtest(int(events.sum()), len(events), chance).pvalue > 1e-3


def test_hidden_layers_take_maps_of_features_as_rows():
    task = Classification(
        "none", classes=["a", "b"], hidden=[4, 3], dim=2, preprocessing={"feature_width": 5}
    )
    maps = torch.randn(2, 3, 4, 5)
    torch.testing.assert_close(task.embed(maps).flatten(0, -2), task.embed(maps.flatten(0, -2)))
