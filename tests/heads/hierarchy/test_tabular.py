import pytest

from heads._support.errors import InputError

LEVELS = ["animal/bird/hen", "animal/mammal/cat", "animal/mammal/dog", "vehicle/road/car"]
DOWN = "animal,mammal,cat\nanimal,mammal,dog\nanimal,bird,hen\nvehicle,road,car\n"
UP = "cat,mammal,animal\ndog,mammal,animal\nhen,bird,animal\ncar,road,vehicle\n"
EDGES = "mammal,cat\nmammal,dog\nbird,hen\nanimal,bird\nanimal,mammal\nroad,car\nvehicle,road\n"


def each_row(pattern, text):
    return "".join(pattern.format(row=row, n=n) + "\n" for n, row in enumerate(text.splitlines()))


def flipped(text):
    return "\n".join(",".join(row.split(",")[::-1]) for row in text.splitlines())


FORMS = {
    "down": DOWN,
    "up": UP,
    "header": "Level 1,Level 2,Level 3\n" + DOWN,
    "header with unknown words": "class,clade,realm\n" + UP,
    "repeated header": "species,family,order\n" + UP.replace("hen,", "species,family,order\nhen,"),
    "title": "My labels\nExported,today\n\nspecies,family,order\n" + UP,
    "title above unknown words": "Exported,today\nspecies,family,realm\n" + UP,
    "index": each_row("{n},{row}", UP),
    "index last": each_row("{row},{n}", DOWN),
    "index with a bad cell": "id,species,family,order\n" + each_row("{n},{row}", UP).replace("2,", "#REF!,"),
    "foreign header over an index": "Zeile,Art,Familie,Ordnung\n" + each_row("{n},{row}", UP),
    "pandas": ",0,1,2\n" + each_row("{n},{row}", DOWN),
    "counts and remarks": "species,family,order,images,notes\n" + each_row("{row},50{n},ok {n}", UP),
    "numbers of named groups": "species,family,family_id,order\n"
    "cat,mammal,1,animal\ndog,mammal,1,animal\nhen,bird,2,animal\ncar,road,3,vehicle\n",
    "counts that nest": "species,family,order,images\n" + UP.replace("l\n", "l,9\n").replace("e\n", "e,5\n"),
    "numbers of the classes": "category_id,name,family,order\n" + each_row("{n},{row}", UP),
    "excel": "\ufeffsep=;\r\n" + DOWN.replace(",", ";").replace("\n", ";\r\n") + ";;;\r\n",
    "tabs": DOWN.replace(",", "\t"),
    "markdown": "| class | group | kingdom |\n|---|---|---|\n" + each_row("|{row}|", UP.replace(",", " | ")),
    "spaces and quotes": DOWN.replace(",cat", ', "cat"').replace(",dog", " , dog "),
    "letter case": DOWN.replace("animal,mammal,dog", "Animal,MAMMAL,dog"),
    "comments": "# by hand, mostly\n" + DOWN + "Source: our lab\n",
    "rows for groups": "animal,,\nanimal,mammal,\n" + DOWN,
    "edges": EDGES,
    "edges upwards": flipped(EDGES),
    "edges with a header": "parent,child\n" + EDGES,
    "edges upwards with a header": flipped("Parent,Child\n" + EDGES),
    "edges with a title": "Labels\n\n" + EDGES,
    "edges with weights": "source,target,weight\n" + each_row("{row},1.0", EDGES),
    "edges with another column": "child,parent,checked by\n" + each_row("{row},me", flipped(EDGES)),
    "edges with an index": each_row("{n},{row}", EDGES),
    "edges with spaces": "# is-a pairs\n" + EDGES.replace(",", " "),
    "edges that list the tops": "child,parent\nanimal,\nvehicle,NA\n" + flipped(EDGES),
    "edges of groups repeated": EDGES + "animal,mammal\n",
    "database": "id,name,parent_id\n1,animal,\n2,bird,1\n3,hen,2\n4,mammal,1\n5,cat,4\n6,dog,4\n"
    "7,vehicle,0\n8,road,7\n9,car,8.0\n",
}


@pytest.mark.parametrize("classes", [None, ["car", "cat", "dog", "hen"]])
@pytest.mark.parametrize("form", FORMS)
def test_spellings_of_one_tree(load, lineages, form, classes):
    assert lineages(load(FORMS[form], classes=classes)) == LEVELS


@pytest.mark.parametrize(
    "text",
    [
        "animal,pet,cat\nanimal,pet,dog\nanimal,wolf\nrock",
        "animal,pet,cat\nanimal,pet,dog\nanimal,,wolf\n,,rock",
        "animal,pet,cat\nanimal,pet,dog\nanimal,wolf,NA\nrock,NA,NA",
        "cat,pet,animal\ndog,pet,animal\nwolf,animal\nrock",
        "cat,pet,animal\ndog,pet,animal\n,wolf,animal\nrock,,",
    ],
)
def test_uneven_tables(load, lineages, text):
    assert lineages(load(text)) == ["animal/pet/cat", "animal/pet/dog", "animal/wolf", "rock"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sky,sky\nflat,road\nflat,path", ["flat/path", "flat/road", "sky/sky"]),
        ("all,sky\nsky,sky\nall,road", ["road", "sky/sky"]),
        ("person,person\nperson,rider\nflat,road", ["flat/road", "person/person", "person/rider"]),
        ("sky,sky,sky\nland,flat,road\nland,flat,path", ["land/flat/path", "land/flat/road", "sky/sky/sky"]),
        ("other,x,a\nmain,other,b\nmain,other,c", ["main/other/b", "main/other/c", "other/x/a"]),
        ("0,even\n1,odd\n2,even", ["even/0", "even/2", "odd/1"]),
        ("0,1\n0,2\n1,3\n1,4", ["1/3", "1/4", "2"]),
        (
            "0,even,low\n1,odd,low\n2,even,low\n7,prime,high",
            ["high/prime/7", "low/even/0", "low/even/2", "low/odd/1"],
        ),
        (
            "group_1,class_1\ngroup_2,class_2\ngroup_2,class_3",
            ["group_1/class_1", "group_2/class_2", "group_2/class_3"],
        ),
        (
            "group,class\ngroup_1,class_1\ngroup_1,class_2\ngroup_2,class_3",
            ["group_1/class_1", "group_1/class_2", "group_2/class_3"],
        ),
        ("parent,child\npeople,child\nchild,boy\npeople,adult", ["adult", "child/boy"]),
        ("fish\ttench, Tinca tinca\nfish\tray, skate", ["ray, skate", "tench, Tinca tinca"]),
    ],
)
def test_names_that_could_mislead(load, lineages, text, expected):
    assert lineages(load(text)) == expected


def test_the_classes_settle_what_the_table_leaves_open(load, lineages):
    with pytest.raises(InputError, match="cannot tell which side"):
        load("cat,animal\ncar,vehicle")
    assert lineages(load("cat,animal\ncar,vehicle", classes=["cat", "car"])) == ["animal/cat", "vehicle/car"]
    assert lineages(load("cat,animal\ncar,vehicle", classes=["animal", "vehicle"])) == [
        "car/vehicle",
        "cat/animal",
    ]
    assert load("sign,-\nsign,+", classes=["+", "-"]).distances()[0, 1] == 2
    assert load("id,group,type\n1,a,x\n2,b,x", classes=["2", "1"]).distances()[0, 1] == 4


def test_a_title_and_a_total_are_skipped_with_a_warning_unless_they_are_classes(load, caplog):
    text = "Zoo\npet,cat\npet,dog\nTotal"
    assert load(text).classes == ["cat", "dog"]
    assert "line 1: skipped" in caplog.text and "line 4: skipped" in caplog.text
    assert load(text, classes=["Zoo", "cat", "Total"], columns="1,2").distances()[0].tolist() == [0, 3, 2]


def test_many_classes_without_a_group_may_come_first(load):
    names = [f"rock {n}" for n in range(200)]
    text = "\n".join([*names, "pet,cat", "pet,dog"])
    assert len(load(text, classes=[*names, "cat"], columns="1,2").classes) == 201


def test_a_header_that_may_be_data_is_pointed_out(load, lineages, caplog):
    text = "Oberbegriff,Begriff\nTier,Katze\nTier,Hund"
    load(text)
    assert "line 1: read 'Oberbegriff', 'Begriff' as part of the tree" in caplog.text
    assert load(text, classes=["Hund", "Katze"]).names == ["Hund", "Katze", "Tier"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EDGES + "vehicle,mammal", r"'mammal' has two parents.*'animal'.*'vehicle'"),
        (EDGES + "road,dog", "duplicate class 'dog'.*'mammal'.*'road'.*two parents"),
        (DOWN + "animal,mammal,Cat", "duplicate class 'cat'.*as 'Cat'"),
        (each_row("{n},{row}", UP + "cat,bird,animal"), "duplicate class 'cat'"),
        (EDGES + "mammal,animal", "cycle: 'mammal' > 'animal' > 'mammal'"),
        (EDGES + "mammal,mammal", "cycle: 'mammal' > 'mammal'"),
        ("a,b\nb,c\nc,a", "cycle: 'a' > 'b' > 'c' > 'a'"),
        ("parent,child\nr,a\na,b\nb,a", "line 4: a cycle: 'a' > 'b' > 'a'"),
        ("animal,cat\n,dog\nvehicle,car\n,bus", "line 2: 'dog'.*merged cells"),
        ("animal,mammal,cat\n,,dog\n,bird,hen\nvehicle,road,car", "line 2: 'dog'.*merged cells"),
        ('animal,"cat\nanimal,dog', "stray quote"),
        ("cat\ndog\nhen", "no row holds both"),
        ("name,notes\ncat,soft\ndog,loud", "only one column"),
        ("1 cat\n2 dog\n3 hen", "only one column"),
        ("parent,child", "no classes"),
        ("", "no row holds both"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(load, text, message):
    with pytest.raises(InputError, match=rf"tree\.csv.*{message}"):
        load(text)


@pytest.mark.parametrize("classes", [None, ["cat", "dog", "wolf", "car"]])
@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("species,genus_id,family_id\ncat,1,10\ndog,1,10\nwolf,2,10\ncar,3,20", None),
        ("group,subgroup,class\n10,1,cat\n10,1,dog\n10,2,wolf\n20,3,car", None),
        ("id,class,group,family\n0,cat,1,10\n1,dog,1,10\n2,wolf,2,10\n3,car,3,20", None),
        ("class,clade,family\ncat,1,10\ndog,1,10\nwolf,2,10\ncar,3,20", "'clade' is read as a level"),
        ("cat,1,10\ndog,1,10\nwolf,2,10\ncar,3,20", "2 '1' is read as a level"),
        ("class,group,family,legs\ncat,1,10,4\ndog,1,10,3\nwolf,2,10,4\ncar,3,20,0", "'legs' is left out"),
    ],
)
def test_groups_may_be_numbers(load, lineages, caplog, text, notice, classes):
    assert lineages(load(text, classes=classes)) == ["10/1/cat", "10/1/dog", "10/2/wolf", "20/3/car"]
    assert notice in caplog.text if notice else not caplog.text


def test_a_sorting_column_is_no_level(load, lineages, caplog):
    tree = load("class,group,order\ncat,pet,1\ndog,pet,2\ncar,road,3")
    assert lineages(tree) == ["pet/cat", "pet/dog", "road/car"]
    assert "'order' is left out" in caplog.text
