import pytest

from heads._support.errors import InputError
from heads.hierarchy import Hierarchy

EXPECTED = ["animal/cat", "animal/dog", "vehicle/car"]


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".yaml", "animal: [cat, dog]\nvehicle: [car]"),
        (".YML", "\ufeff---\r\n# pets\r\nanimal:\r\n  - cat\r\n  - dog\r\n  -\r\nvehicle: car\r\n...\r\n"),
        (".yaml", "animal:\n  cat:\n  dog: null\nvehicle:\n  car: []"),
        (".yaml", "- animal: [cat, dog]\n- vehicle: [car]"),
        (".yaml", "things:\n  animal: [cat, dog]\n  vehicle: [car]"),
        (".yaml", "cat: animal\ndog: animal\ncar: vehicle"),
        (".json", '{\n\t"animal": ["cat", "dog"],\n\t"vehicle": {"car": {}}\n}'),
        (".json", '{"cat": "animal", "dog": "animal", "car": "vehicle"}'),
        (
            ".json",
            '{"name": "all", "children": [{"name": "animal", "children": [{"name": "cat", "id": 3}, "dog"]},'
            '{"children": [{"name": "car", "children": []}], "name": "vehicle"}]}',
        ),
    ],
)
def test_spellings_of_one_tree(load, lineages, suffix, text):
    assert lineages(load(text, suffix)) == EXPECTED


def test_yaml_names_stay_as_typed(load):
    names = ["no", "on", "007", "1.10", "1e3", "null", "2024-01-01", "1:30", "0x1F"]
    tree = load(f"yes: [{', '.join(names)}]\noff: [true]", ".yaml")
    assert tree.classes == [*names, "true"]
    assert tree.names[-2:] == ["yes", "off"]


def test_numbers_are_names(load):
    assert load('{"low": [0, 1.10], "high": [9]}', ".json").classes == ["0", "1.10", "9"]
    assert Hierarchy.from_nested({0: [1, 2], 3: (4,)}, classes=[4, 2, 1]).classes == ["4", "2", "1"]


def test_nesting_tells_groups_of_one_name_apart(load):
    tree = load("animal: {other: [x]}\nvehicle: {other: [y]}", ".yaml")
    assert tree.distances()[0, 1] == 6


def test_a_group_may_be_called_name(load, lineages):
    assert lineages(load("name: [first, last]\nplace: [city]", ".yaml")) == [
        "name/first",
        "name/last",
        "place/city",
    ]
    assert lineages(load("name: first\nplace: [city]", ".yaml")) == ["name/first", "place/city"]


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".yaml", "a: [x]\nb: [y]\na: [z]", "line 3: the key 'a' is given twice"),
        (".json", '{"a": ["x"], "a": ["z"]}', "the key 'a' is given twice"),
        (".yaml", "- a: [x]\n- A: [z]", "line 2: duplicate group 'A'"),
        (".yaml", "[a, b]: c", "in place of a name"),
        (".yaml", "a: [x]\nb: [y, x]", r"duplicate class 'x'.*'a' \(line 1\).*'b' \(line 2\)"),
        (".yaml", "a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]", r"line 2: the alias \*a"),
        (".yaml", "a: &a [*a]", "alias"),
        (".yaml", "a:\n\t- x", "line 2: not valid YAML.*tabs"),
        (".yaml", "a: [x\x00]", "not valid YAML"),
        (".yaml", "a: [x]\n---\nb: [y]", "2 YAML documents"),
        (".yaml", "a: [[x, y], z]", "a list under 'a' has no name"),
        (".yaml", "cat dog", "expected groups"),
        (".yaml", "# nothing", "no classes"),
        (".yaml", "'': [x]", "has no name"),
        (".json", '{"a": ["x",\n]}', "line 2: not valid JSON"),
        (".json", '{"a": [true]}', "found True under 'a'"),
        (".yaml", "a: [é]".encode("cp1252"), "not UTF-8"),
        (".xlsx", b"PK", r"\.csv"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(load, suffix, text, message):
    with pytest.raises(InputError, match=rf"tree\{suffix}.*{message}"):
        load(text, suffix)


def test_a_structure_that_holds_itself_is_refused():
    loop = {}
    loop["a"] = loop
    with pytest.raises(InputError, match="depth"):
        Hierarchy.from_nested(loop)
