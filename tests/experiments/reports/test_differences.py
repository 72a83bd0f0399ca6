import numpy as np
import pytest
from scipy import stats

from experiments.reports.differences import margin


@pytest.mark.parametrize("seed", range(10))
def test_two_samples_give_welchs_interval(seed):
    rng = np.random.default_rng(seed)
    first, second = (rng.normal(0, rng.uniform(0.1, 3), rng.integers(2, 8)) for _ in range(2))
    low, high = stats.ttest_ind(first, second, equal_var=False).confidence_interval(0.95)
    assert margin([first, second]) == pytest.approx((high - low) / 2)


@pytest.mark.parametrize("images", [30, 1000])
def test_equal_heads_are_seldom_called_different(images):
    """Each head has images of its own that it tends to miss, so seeds agree more than datasets do."""
    rng, alarms = np.random.default_rng(0), {"seeds": 0, "both": 0}
    for _ in range(400):
        a, b = (rng.random((3, images)) < rng.beta(0.2, 0.1, images) for _ in range(2))
        scores, gap = [a.mean(1), b.mean(1)], abs(a.mean() - b.mean())
        alarms["seeds"] += gap > margin(scores)
        alarms["both"] += gap > margin([*scores, a.mean(0) - b.mean(0)])
    assert alarms["both"] <= 0.06 * 400 < 0.25 * 400 < alarms["seeds"]
