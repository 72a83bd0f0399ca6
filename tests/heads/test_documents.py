import json
import random

import pytest
import yaml

from heads import Calibration, Hierarchy, InputError
from heads._support.documents import MAX_DEPTH, YamlLimits, parse_json, parse_yaml, read_text


def random_value(rng, made, depth):
    """Lists and dicts that share parts, which PyYAML writes as aliases."""
    if made and rng.random() < 0.3:
        return rng.choice(made)
    if depth == 0 or rng.random() < 0.2:
        return rng.randrange(9)
    items = [random_value(rng, made, depth - 1) for _ in range(rng.randrange(4))]
    made.append(items if rng.random() < 0.5 else dict(zip("abc", items, strict=False)))
    return made[-1]


def size_and_depth(value):
    if not isinstance(value, list | dict):
        return 1, 0
    parts = list(map(size_and_depth, [*value, *value.values()] if isinstance(value, dict) else value))
    return 1 + sum(size for size, _ in parts), 1 + max((depth for _, depth in parts), default=0)


def follow(text, values, depth):
    limits = YamlLimits("it", values, depth)
    for event in yaml.parse(text):
        limits.note(event)


def test_the_limits_are_those_of_the_document_written_out(tmp_path):
    rng = random.Random(0)
    for _ in range(40):
        value = [random_value(rng, [], 4)]
        text, (size, depth) = yaml.safe_dump(value), size_and_depth(value)
        assert parse_yaml(text, tmp_path) == parse_json(json.dumps(value), "it", depth=depth) == value
        follow(text, size, depth)
        for limits, message in (((size - 1, depth), "values"), ((size, depth - 1), "depth")):
            with pytest.raises(InputError, match=message):
                follow(text, *limits)
        with pytest.raises(InputError, match="depth"):
            parse_json(json.dumps(value), "it", depth=depth - 1)


def test_a_list_that_holds_itself(tmp_path):
    with pytest.raises(InputError, match=f"depth is more than {MAX_DEPTH}"):
        parse_yaml("a: &a [*a]", tmp_path)


@pytest.mark.parametrize("text", ["[" * 100_000, "[" + "[]," * 3_000_000 + "0]"], ids=["deep", "wide"])
def test_a_calibration_has_the_limits_too(text, tmp_path):
    (tmp_path / "calibration.json").write_text(text)
    with pytest.raises(InputError, match=r"calibration\.json: .* which is the limit"):
        Calibration.load(tmp_path / "calibration.json")


@pytest.mark.parametrize("name", ["a.xlsx", "a.XLS", "a.ods", "a.numbers"])
@pytest.mark.parametrize("read", [read_text, Hierarchy.load])
def test_a_spreadsheet_gets_a_hint(read, name, tmp_path):
    (tmp_path / name).write_bytes(b"PK\3\4")
    with pytest.raises(InputError, match="Save the sheet as CSV"):
        read(tmp_path / name)
