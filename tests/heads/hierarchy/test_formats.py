import json
import random

import pytest

from heads import Hierarchy
from heads._support.errors import InputError
from tests.heads.hierarchy.writers import WRITERS, nodes_of

WORDS = ["moss", "Red Fern", "kelp", "Salt, Sea & Sand", "élan", "o'clock", "Birch", "wild oat", "X-ray"]


def random_paths(rng):
    """An uneven tree of two to four levels, whose names all differ."""
    numbers = iter(range(10_000))

    def grow(node):
        if len(node) == 4 or (len(node) > 1 and rng.random() < 0.25):
            return [node]
        names = [
            f"{rng.choice(WORDS)} {chr(97 + (n := next(numbers)) % 26)}{n}" for _ in range(rng.randint(2, 3))
        ]
        return [path for name in names for path in grow((*node, name))]

    return grow(())


def paths_in(tree):
    """Each class's path, below the levels that all share."""
    paths = [tuple(tree.names[node] for node in tree.path(label)) for label in range(len(tree.classes))]
    while len({path[0] for path in paths}) == 1:
        paths = [path[1:] for path in paths]
    return paths


@pytest.mark.parametrize("form", WRITERS)
def test_random_trees_are_read_back(load, form):
    suffix, write = WRITERS[form]
    for seed in range(12):
        rng = random.Random(seed)
        paths = random_paths(rng)
        text = write(paths, rng)
        assert paths_in(load(text, suffix, [path[-1] for path in paths])) == paths, seed
        if form != "checklist":  # Without the classes, any of its three names would do.
            assert sorted(paths_in(load(text, suffix))) == sorted(paths), seed


@pytest.mark.parametrize("form", WRITERS)
def test_classes_pick_their_part_of_a_tree_and_may_be_groups(load, form):
    suffix, write = WRITERS[form]
    for seed in range(6):
        rng = random.Random(seed)
        paths = random_paths(rng)
        chosen = list(dict.fromkeys([paths[0], paths[-1], *rng.sample(nodes_of(paths), 5)]))
        groups = {path[:end] for path in chosen for end in range(len(path))}
        tree = load(write(paths, rng), suffix, [node[-1] for node in chosen])
        assert paths_in(tree) == [node + node[-1:] * (node in groups) for node in chosen], seed


PETS = ["pet/cat", "pet/dog", "road/bus", "road/car"]
COCO = [
    {"supercategory": path.split("/")[0], "id": n, "name": path.split("/")[1], "skeleton": [[1, 2]]}
    for n, path in enumerate(PETS)
]


@pytest.mark.parametrize("classes", [None, ["cat", "dog", "car", "bus"]])
@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".json", json.dumps({"info": {"year": 1}, "annotations": [{"id": 1}] * 2, "categories": COCO})),
        (".json", '[{"kind": "pet", "of": ["cat", "dog"]}, {"kind": "road", "of": ["car", "bus"]}]'),
        (".json", '[["pet", "cat"], ["pet", "dog"], ["road", "car"], ["road", "bus"]]'),
        (".json", '["pet > cat", "pet > dog", "road > car", "road > bus"]'),
        (".yaml", "pet: [{label: cat, id: 1}, {label: dog, id: 2}]\nroad: [{label: car}, {label: bus}]"),
        (".yaml", "- {name: pet, classes: [cat, dog]}\n- {name: road, classes: [car, bus]}"),
        (
            ".json",
            '{"L": "all", "Sub": [{"L": "pet", "Sub": [{"L": "cat", "Part": [{"L": "paw"}]}, {"L": "dog"}]},'
            '{"L": "road", "Part": [{"L": "paw"}], "Sub": [{"L": "car"}, {"L": "bus"}]}]}',
        ),
        (".csv", "1,pet,\n2,road,\n3,cat,1\n4,dog,1\n5,car,2\n6,bus,2"),
        (".csv", 'id,name,children\n1,pet,"3,4"\n2,road,5;6\n3,cat,\n4,dog,\n5,car,\n6,bus,'),
        (".csv", "id,parent_id,name\n1,1,root\n2,1,pet\n3,1,road\n4,2,cat\n5,2,dog\n6,3,car\n7,3,bus"),
        (".csv", "id,parent,name\n1,,pet\n2,,road\n3,1,cat\n4,1,dog\n5,2,car\n6,2,bus\n,,Total"),
        (".txt", "pet\n- cat\n- dog\nroad\n- car\n- bus"),
        (".txt", "all\n-pet\n--cat\n--dog\n-road\n--car\n--bus"),
        (".txt", "pet.cat\npet.dog\nroad.car\nroad.bus"),
        (
            ".yaml",
            "[{k: 1, t: pet, s: [3, 4]}, {k: 2, t: road, s: [5, 6]}, {k: 3, t: cat}, {k: 4, t: dog},"
            "{k: 5, t: car}, {k: 6, t: bus}]",
        ),
        (".csv", "pet,\n,cat\n,dog\nroad,\n,car\n,bus"),
        (".csv", "a.jpg,cat,pet\nb.jpg,cat,pet\nc.jpg,dog,pet\nd.jpg,car,road\ne.jpg,bus,road"),
        (".txt", ".\n├── pet\n│   ├── cat\n│   └── dog\n└── road\n    ├── car\n    └── bus"),
        (".txt", "1. pet:\n   1. cat\n   2. dog\n2. road:\n   1. car\n   2. bus"),
        (".txt", "[&R] ((cat_ott1:1,\n 'dog ott2')pet_ott3[&&NHX:S=1],\n (car,bus)road:1e-3);\n"),
    ],
)
def test_other_spellings_of_one_tree(load, lineages, suffix, text, classes):
    assert lineages(load(text, suffix, classes)) == PETS


@pytest.mark.parametrize("header", ["", "level 1,level 2,class\n", "shop,shelf,thing\n"])
def test_one_group_name_under_two_parents(load, lineages, header, caplog):
    rows = ["men,ties,bow", "men,other,cap", "men,other,belt", "women,skirts,mini", "women,other,scarf"]
    tree = load(header + "\n".join(rows), classes=[row.split(",")[-1] for row in rows])
    assert lineages(tree) == sorted(row.replace(",", "/") for row in rows)
    assert "'other' as a separate group" in caplog.text


@pytest.mark.parametrize(
    ("header", "row"), [("", "{0},{1},{2}"), ("product,department,category", "{2},{0},{1}")]
)
def test_every_department_may_have_the_same_groups(load, lineages, header, row):
    paths = ["men/shoes/boot", "men/tops/tee", "women/shoes/heel", "women/tops/blouse"]
    assert lineages(load("\n".join([header, *(row.format(*path.split("/")) for path in paths)]))) == paths


def test_columns_that_only_look_like_levels(load, lineages):
    rows = [
        "1,a1,cat,animal,pet,",
        "#REF!,a2,dog,animal,pet,a1",
        "3,b1,car,thing,road,",
        "4,b2,hen,animal,farm,",
    ]
    text = "\n".join(["taxon_order,code,name,order,family,report_as", *rows])
    assert lineages(load(text, classes=["a1", "b1"])) == ["animal/pet/a1", "thing/road/b1"]


def test_a_class_may_be_called_by_its_whole_path(load, lineages):
    names = ["human.adult", "human.child", "vehicle.bus.rigid"]
    assert lineages(load("\n".join(names), classes=names))[1:] == [
        "human/human.child",
        "vehicle/bus/vehicle.bus.rigid",
    ]


@pytest.mark.parametrize(
    ("comment", "line"),
    [("# Format: id : path", "{} : {}"), ("#Shop", "aa-{}: {}"), ("# v2", "gid://s/{}   : {}"), ("", "{1}")],
)
@pytest.mark.parametrize("separator", [" > ", "/"])
@pytest.mark.parametrize("top", ["Pets", "Fur, Fins"])
def test_lines_of_paths_with_ids_comments_and_spaces(load, lineages, comment, line, separator, top):
    paths = [(top, "Cats", "wild cat"), (top, "Cats", "tame cat"), (top, "Dogs", "toy dog")]
    text = "\n".join([comment, *(line.format(n, separator.join(path)) for n, path in enumerate(paths))])
    for classes in (None, [path[-1] for path in paths]):
        assert lineages(load(text, classes=classes)) == sorted("/".join(path[1:]) for path in paths)


TAXA = [
    "aves;paridae;parus;major;great tit",
    "aves;paridae;parus;minor;japanese tit",
    "aves;picidae;dryobates;minor;lesser woodpecker",
    "mammalia;canidae;vulpes;vulpes;red fox",
    "aves;;;;bird",
    "aves;paridae;parus;;parus species",
]


@pytest.mark.parametrize("header", ["", "id;class;family;genus;species;common_name\n"])
@pytest.mark.parametrize(
    "classes",
    [
        ["great tit", "japanese tit", "lesser woodpecker", "red fox"],
        ["Parus major", "Parus_minor", "Dryobates minor", "Vulpes vulpes"],
    ],
)
def test_species_in_two_columns_and_rows_for_groups(tmp_path, header, classes):
    (tmp_path / "taxa.txt").write_text(header + "\n".join(f"{n:032x};{row}" for n, row in enumerate(TAXA)))
    tree, nodes = Hierarchy.load_labels(tmp_path / "taxa.txt", [*classes, "bird", "parus species"])
    assert tree.classes == classes and [tree.names[node] for node in nodes[4:]] == ["aves", "parus"]
    assert [tree.names[tree.path(leaf)[3]] for leaf in range(4)] == ["parus", "parus", "dryobates", "vulpes"]


def test_a_class_that_skips_a_level_is_no_row_for_a_group(load, lineages):
    text = "life,animal,pet,cat\nlife,animal,pet,dog\nlife,animal,,wolf\nlife,plant,tree,oak"
    assert "animal/wolf" in lineages(load(text))


def test_records_tell_namesakes_apart_and_match_classes_by_id(load, lineages):
    text = "id,parent,name\nA,,men\nB,,women\nC,A,other\nD,B,other\nn1,C,cap\nn2,D,cap"
    assert lineages(load(text, classes=["n1", "n2"])) == ["men/other/n1", "women/other/n2"]
    with pytest.raises(InputError, match="duplicate class 'cap'"):
        load(text, classes=["cap"])


def test_groups_numbered_like_the_rows_are_not_rows(load, lineages):
    text = "id,name,parent_id\n0,cat,0\n1,dog,0\n2,car,1\n3,bus,1"
    for classes in (None, ["cat", "dog", "car", "bus"]):
        assert lineages(load(text, classes=classes)) == ["0/cat", "0/dog", "1/bus", "1/car"]


def test_unnamed_clades_are_named_after_their_classes(load, lineages):
    tree = load("(((cat,dog)0.98,wolf)95/100,sea_lion);", ".nwk")
    assert lineages(tree)[:2] == ["cat + dog + wolf/cat + dog/cat", "cat + dog + wolf/cat + dog/dog"]
    assert tree.names[3:5] == ["sea lion", "root"]


def test_faults_count_only_above_a_class(load, lineages):
    text = "parent,child\nall,a\nall,b\na,x\nb,y\na,both\nb,both\nboth,z\nb,w\na,w\np,q\nq,p\nq,r\nr,s"
    assert lineages(load(text, classes=["x", "y"])) == ["a/x", "b/y"]
    for name, message in [("z", "'both' has two parents"), ("w", "duplicate class 'w'"), ("s", "a cycle")]:
        with pytest.raises(InputError, match=message):
            load(text, classes=["x", name])


CROSSED = "Shop list\n\nitem,Colour name,shelf\ncat,red,pet\ndog,tan,pet\ncar,red,road\nbus,tan,road"


@pytest.mark.parametrize("columns", ["shelf,item", ["SHELF", 1], " 3, 1"])
def test_the_user_names_the_columns(load, lineages, columns):
    with pytest.raises(
        InputError, match=r"(?s)cannot tell.*2 'Colour name'.*--data.hierarchy_columns \S+.*,item"
    ):
        load(CROSSED)
    assert lineages(load(CROSSED, columns=columns)) == PETS


def test_named_columns_may_link_records_or_hold_paths(load, lineages):
    text = "nr,wort,oben\n1,pet,0\n2,road,0\n3,cat,1\n4,dog,1\n5,car,2\n6,bus,2"
    assert lineages(load(text, columns="oben,nr,wort")) == PETS
    assert lineages(load("\n".join(["n,wo", *(f"1,{path}" for path in PETS)]), columns="wo")) == PETS


@pytest.mark.parametrize(
    ("suffix", "text", "columns", "message"),
    [
        (".csv", CROSSED, "rack,item", "no column is called 'rack'"),
        (".csv", CROSSED, "4,1", "no column is called '4'"),
        (".csv", CROSSED, "item", "holds no paths"),
        (".yaml", "a: [b, c]", "1,2", "not a table"),
        (".nwk", "(a,b);", "1,2", "not a table"),
        (".txt", "a\n    b\n    c\n  d", None, "line 4: the indent of 'd'"),
        (".tree", "a -1\nb 0\nc 7", None, "line 3: found 'c 7'"),
        (".nwk", "((a,b),c;", None, "brackets do not match"),
        (".nwk", "(a,b));", None, "brackets do not match"),
        (".nwk", "(a,,b);", None, "a leaf has no name"),
        (".nwk", "(a,'b);", None, "not closed"),
        (".nwk", "(a,b);\n(b,a);", None, "line 2: .*second tree"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(load, suffix, text, columns, message):
    with pytest.raises(InputError, match=rf"tree\{suffix}.*{message}"):
        load(text, suffix, columns=columns)
