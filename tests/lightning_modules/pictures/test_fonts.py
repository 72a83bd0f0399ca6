"""Names in scripts that matplotlib's font lacks. The tests see no fonts but their own."""

import functools
import io
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from PIL import Image

from datamodules import ClassificationData
from experiments.commands.inspect import contact_sheet
from heads import Hierarchy
from lightning_modules.pictures import PICTURES, fonts
from tests import layouts


@pytest.fixture
def installed(monkeypatch):
    files = []
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: files)
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    for name in ("_installed", "_ask_for_a_font"):
        monkeypatch.setattr(fonts, name, functools.cache(getattr(fonts, name).__wrapped__))
    return files


def write_font(file, heights):
    """Each letter is a bar of its own height."""
    names, glyphs = [".notdef", *(f"u{ord(letter):X}" for letter in heights)], {}
    for name, height in zip(names, [1, *heights.values()], strict=True):
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        for corner in ((0, height), (900, height), (900, 0)):
            pen.lineTo(corner)
        pen.closePath()
        glyphs[name] = pen.glyph()
    builder = FontBuilder(1000, isTTF=True)
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap(dict(zip(map(ord, heights), names[1:], strict=True)))
    builder.setupGlyf(glyphs)
    builder.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Bars", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(file)
    return str(file)


def ink_in(picture):
    return (255 - np.asarray(picture.convert("L"))).sum()


def ink_in_a_tree(name):
    png = PICTURES["tree"].render([("Tree", Hierarchy.from_nested({"pets": [name, "fish"]}))], "png")
    return ink_in(Image.open(io.BytesIO(png)))


def ink_in_a_contact_sheet(name):
    with tempfile.TemporaryDirectory() as folder:
        root = layouts.class_folders(Path(folder), ("a", name), 1)
        torch.manual_seed(0)
        return ink_in(contact_sheet(ClassificationData(root=str(root), image_size=16)))


@pytest.mark.parametrize("ink", [ink_in_a_tree, ink_in_a_contact_sheet])
def test_an_installed_font_draws_the_letters(ink, installed, tmp_path, caplog):
    (tmp_path / "damaged.ttf").write_text("no font")
    installed += [str(tmp_path / "damaged.ttf"), write_font(tmp_path / "bars.ttf", {"猫": 100, "犬": 700})]
    assert ink("犬犬") > ink("猫猫") + 5000
    assert not caplog.text


def test_without_a_font_it_says_once_which_to_install(installed, caplog):
    ink_in_a_tree("Äpfel, яблоко")
    assert not caplog.text
    ink_in_a_tree("猫"), ink_in_a_contact_sheet("고양이")
    assert caplog.text.count("fonts-noto-cjk") == 1
