import pytest

from datamodules.class_lists.class_list import read_class_list
from heads._support.errors import InputError


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "classes.txt").write_bytes(text.encode(encoding))
    return read_class_list(tmp_path / "classes.txt")


@pytest.mark.parametrize(
    "text",
    [
        "sky\nstop sign\ncafé",
        "\ufeffsky \r\n\r\n stop sign\r\ncafé\r\n\r\n",
        "# my classes; all of them\nsky\nstop sign\ncafé\n",
        "Class names\nsky\nstop sign\ncafé\n",
        "Street classes:\n- sky\n- stop sign\n- café\n",
        'sky, "stop sign", café\n',
        "sky;;\nstop sign;;\ncafé;;\n;;\n",
        "0 sky\n1 stop sign\n2 café\n255 void\n",
        "2: café\n0: sky\n1: stop sign\n",
        "sky 0\nstop sign 1\ncafé 2\n",
        "name\tid\nsky\t0\nstop sign\t1\ncafé\t2\n",
        "id,name,pixels\n0,sky,9\n1,stop sign,8\n2,café,7\nTotal,,24\n\nSource: our lab\n",
        "My labels,,\n,,\nid,name,colour\n0.0,sky,blue\n1.0,stop sign,red\n2.0,café,brown\n",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    table = read(tmp_path, text)
    assert (table.classes, table.values, table.void) == (["sky", "stop sign", "café"], [0, 1, 2], [255])


@pytest.mark.parametrize(
    ("text", "classes", "values", "void"),
    [
        ("0 background\n255 crack", ["background", "crack"], [0, 255], []),
        ("ignore\nsolid\nvoid", ["solid", "void"], [1, 2], [0, 255]),
        ("0 ignore\n1 road\n2 car\n255 ignore", ["road", "car"], [1, 2], [0, 255]),
        ("0 label\n1 cap", ["label", "cap"], [0, 1], [255]),
        ("type 1\ntype 2", ["type 1", "type 2"], [0, 1], [255]),
        ("road\n2 wheeler\ncar", ["road", "2 wheeler", "car"], [0, 1, 2], [255]),
    ],
)
def test_values_and_void(tmp_path, text, classes, values, void):
    table = read(tmp_path, text)
    assert (table.classes, table.values, table.void) == (classes, values, void)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "fewer than two"),
        ("crack", "fewer than two"),
        ("sky\nroad\nsky", "class 'sky' more than once"),
        ("Streets\n0 sky\n1 road\n2 sky", "class 'sky' more than once"),
        ("0 sky\n0 road", "value 0 more than once"),
        ("0 sky\n1 road\ncar\n3 bus", "the line 'car'"),
        ("sky,70,130\nroad,128,64", "the line 'sky 70"),
        ("value,class\nn/a,sky\n1,road\n2,car", "the line 'n/a sky'"),
        ("name,r,g,b\nsky,,9,9\nroad,1,2,3\ncar,4,5,6", "the line 'sky"),
        ("sky:70,130::\nroad:1,2,3::\ncar:4,5,6::", "the line 'sky"),
        ("id,name,r,g,b\n0,sky,7.0E+01,1,2\n1,road,0E+00,3,4", "the line '0 sky"),
        ("id,name,r,g,b\n0,,70,1,2\n1,,0,3,4", "the line '0  70"),
        ("0,#102030\n3,#405060", "no names"),
        ("name,r,g,b", "a header, but no classes"),
        ("Pixel Value,Class", "a header, but no classes"),
        ("id,r,g,b\n0,70,130,180\n1,255,0,0", "no names"),
        ("70 130 180\n255 0 0", "no names"),
        ("Pixel Value\n0\n1\n5", "no names"),
        ("value,class\n#DIV/0!,sky\n1,road\n2,car", "spreadsheet's error"),
        ("sky, 9 72,130,180::\nroad:1,2,3::\ncar:4,5,6::", "the line 'sky"),
        ("0 sky\n70000 road", "at most 65535"),
    ],
)
def test_an_unclear_list_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"classes\.txt.*{cause}"):
        read(tmp_path, text)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read(tmp_path, "sky\nroad", "utf-16")


@pytest.mark.parametrize(
    "names",
    [
        ["background", "zone 1", "zone 2", "lane 1", "lane 2"],
        ["zone 1", "zone 2", "lane 1", "lane 2"],
        ["background", "2 wheeler", "4 wheeler"],
        ["background", "2 wheeler", "3 wheeler", "6 axle", "truck"],
    ],
)
def test_numbers_that_tell_names_apart_are_part_of_them(tmp_path, names):
    table = read(tmp_path, "\n".join(names))
    assert (table.classes, table.values) == (names, list(range(len(names))))


def test_a_class_taken_for_a_heading_is_named_in_the_errors(tmp_path):
    assert "'label' is read as a heading" in read(tmp_path, "label\nbottle\ncap").advice
    with pytest.raises(InputError, match="'label' is read as a heading"):
        read(tmp_path, "label\nbottle")


@pytest.mark.parametrize(
    "text",
    [
        "__ignore__\nsky\nstop sign\ncafé",
        "_IGNORE_\nsky\nstop sign\ncafé",
        "value,pixels,description\n0,900,sky\n1,12,stop sign\n2,40,café",
        "id,thing,class\n0,sky,far\n1,stop sign,near\n2,café,near",
        "-1 ignore\n0 sky\n1 stop sign\n2 café",
        "Idx\tRatio\tTrain\tName\n0\t0.5\t90\tsky\n1\t0.3\t80\tstop sign\n2\t0.2\t70\tcafé",
        "Counted in May\n\nNo.;Share;Thing\n0;0,5;sky\n1;0,3;stop sign\n2;0,2;café",
        "index,group,class name,pixel value\n1,a,café,2\n2,a,sky,0\n3,b,stop sign,1",
        "| label | name |\n|---|---|\n| 0 | sky |\n| 1 | stop sign |\n| 2 | café |",
    ],
)
def test_ignore_lines_and_further_columns(tmp_path, text):
    table = read(tmp_path, text)
    assert (table.classes, table.values, table.void) == (["sky", "stop sign", "café"], [0, 1, 2], [255])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("name,r,g,b", "{name},{r},{g},{b}"),
        ("Blue;Green;Red;Alpha;Class", "{b};{g};{r};255;{name}"),
        ("id,colour,name", '{n},"({r}, {g}, {b})",{name}'),
        ("id,name,color", "{n},{name},[{r},{g},{b}]"),
        ("name,colour (BGR)", '{name},"{b},{g},{r}"'),
        ("name,hex", "{name},{r:02X}{g:02X}{b:02X}"),
        ("# ITK-SNAP", '  {n}  {r}  {g}  {b}     0.5  1  1    "{name}"'),
        ("", "{n} {r} {g} {b} 255 {name}"),
        ("hex,label", "#{r:02X}{g:02X}{b:02X},{name}"),
        ("# label:color_rgb:parts:actions", "{name}:{r},{g},{b}:top,side:"),
        ("", "{r} {g} {b}\t\t{name}"),
        ("", "{r} {g} {b} {name}"),
        ("", "{name} {r} {g} {b}"),
        ("My colours", "{n} {name} #{r:02x}{g:02x}{b:02x}"),
        ("", "{n},{r},{g},{b},{name}"),
        ("", "{name},{n},{r},{g},{b}"),
    ],
)
def test_colour_tables_as_tools_write_them(tmp_path, header, row):
    colours = {"sky": [70, 130, 180], "stop sign": [255, 0, 9], "café": [0, 0, 0]}
    rows = [row.format(n=n, name=name, r=r, g=g, b=b) for n, (name, (r, g, b)) in enumerate(colours.items())]
    table = read(tmp_path, "\n".join([header, *rows]))
    assert (table.classes, table.values, table.palette) == (list(colours), [0, 1, 2], list(colours.values()))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("name,id,trainId\nsky,23,0\nroad,7,1", {"name": "Name", "value": "trainId"}),
        ("0,0.6,sky\n1,0.4,road", {"name": 3, "value": 1}),
    ],
)
def test_columns_that_cannot_be_told_are_named_by_the_user(tmp_path, text, columns):
    with pytest.raises(InputError, match=r"data\.class_columns"):
        read(tmp_path, text)
    table = read_class_list(tmp_path / "classes.txt", columns)
    assert (table.classes, table.values) == (["sky", "road"], [0, 1])
    with pytest.raises(InputError, match="no column is called 'title'"):
        read_class_list(tmp_path / "classes.txt", {"name": "title"})


@pytest.mark.parametrize("header", ["", "id,class,notes\n", "value,speed,remark\n"])
@pytest.mark.parametrize("further", [("slow", "fast"), ("sign", "sign"), ("12", "13"), ("1,2,3", "4,5,6")])
def test_names_may_be_numbers_before_further_columns(tmp_path, header, further):
    table = read(tmp_path, f"{header}0,30,{further[0]}\n4,50,{further[1]}")
    assert (table.classes, table.values) == (["30", "50"], [0, 4])


def test_numbers_for_names_point_to_the_other_columns(tmp_path, caplog):
    read(tmp_path, "0,900,sky\n1,12,road")
    assert "(900, 12) are read as the classes' names" in caplog.text and "data.class_columns" in caplog.text


def test_an_opacity_is_no_part_of_the_colour(tmp_path):
    table = read(tmp_path, "0 air 0 0 0 0\n7 bone 241 214 145 255")
    assert (table.classes, table.values, table.palette) == (
        ["air", "bone"],
        [0, 7],
        [[0, 0, 0], [241, 214, 145]],
    )


def test_ade20k_leaves_zero_void(tmp_path):
    path = tmp_path / "objectInfo150.txt"
    path.write_text("Idx\tRatio\tTrain\tVal\tName\n1\t0.6\t9\t2\twall\n2\t0.4\t7\t1\thouse, hut\n")
    table = read_class_list(path)
    assert (table.classes, table.values, table.void) == (["wall", "house, hut"], [1, 2], [0, 255])
