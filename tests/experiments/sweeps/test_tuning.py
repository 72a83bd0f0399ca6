import math

import pytest

from experiments.sweeps.tuning import Tuning
from heads import InputError

VALUES = Tuning().values


@pytest.mark.parametrize("peak", VALUES)
def test_the_climb_finds_the_peak_and_tries_each_value_once(peak):
    tried = []

    def merit(value):
        tried.append(value)
        return -abs(math.log(value / peak))

    assert Tuning().choose(merit) == peak
    assert len(set(tried)) == len(tried) <= abs(math.log2(peak)) + 3


@pytest.mark.parametrize("highest_stable", VALUES)
def test_it_descends_from_rates_that_diverge(highest_stable):
    assert Tuning().choose(lambda value: value if value <= highest_stable else -math.inf) == highest_stable


def test_it_descends_from_rates_that_all_score_at_chance():
    assert Tuning().choose(lambda value: 0.01 if value > 1 / 8 else value) == 1 / 8


def test_a_tie_keeps_the_recipes_own_rate():
    assert Tuning().choose(lambda value: 1.0) == 1


def test_nothing_is_chosen_when_everything_diverges():
    with pytest.raises(InputError, match="diverged with every"):
        Tuning().choose(lambda value: -math.inf)


def test_only_short_tries_stop_at_the_highest_value():
    assert Tuning(steps=5, highest=2).choose(lambda value: value) == 2
    assert Tuning(highest=2).choose(lambda value: value) == VALUES[-1]
    with pytest.raises(InputError, match="at least the middle"):
        Tuning(steps=5, highest=0.5)
