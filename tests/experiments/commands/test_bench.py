from functools import partial

import pytest

from experiments.commands import bench
from experiments.commands.bench import main
from heads import InputError


@pytest.fixture
def two_benchmarks(monkeypatch):
    toys = {name: partial(print, name, "on") for name in ("first_toy", "second_toy")}
    monkeypatch.setattr(bench, "BENCHMARKS", toys)


@pytest.mark.parametrize(
    ("names", "expected"),
    [(None, ["first_toy on cpu", "second_toy on cpu"]), ("second_toy", ["second_toy on cpu"])],
)
def test_runs_all_benchmarks_or_the_named_one(two_benchmarks, capsys, names, expected):
    main(only=names, device="cpu")
    hardware, _, *lines = capsys.readouterr().out.splitlines()
    assert "thread(s)" in hardware
    assert lines == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"only": ["first_toy", "third"]}, "Choices: first_toy, second_toy"),
        ({"device": "tpu"}, "Unknown device"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_mistakes_stop_it_before_anything_runs(two_benchmarks, capsys, arguments, message):
    with pytest.raises(InputError, match=message):
        main(**arguments)
    assert capsys.readouterr().out == ""
