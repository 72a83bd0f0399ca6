"""Installed fonts for the letters that matplotlib's font lacks, such as those of Chinese or Korean names."""

import logging
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from matplotlib import font_manager, rcParams
from matplotlib.artist import Artist
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from heads._support.errors import as_utf8


class Font(NamedTuple):
    family: str
    file: str
    codes: frozenset[int]
    is_truetype: bool


def add_fonts(artist: Artist) -> None:
    """Give each text in ``artist`` the further fonts that it needs. Call it within ``styled``."""
    for text in artist.findobj(Text):
        text.set_text(as_utf8(text.get_text()))
        for font in fonts_for(text.get_text(), text.get_fontproperties()):
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), font.family])))
            if not font.is_truetype:  # Matplotlib would embed it as one, which some PDF readers refuse.
                rcParams["pdf.fonttype"] = 3


def fonts_for(text: str, usual: FontProperties) -> list[Font]:
    """Fonts for those letters of ``text`` that the ``usual`` font lacks."""
    if text.isascii():
        return []
    own = font_manager.get_font(font_manager.findfont(usual))
    lacking = (letter for letter in text if letter.isprintable() and not own.get_char_index(ord(letter)))
    return list(dict.fromkeys(filter(None, map(_font_with, lacking))))


@cache
def _font_with(letter: str) -> Font | None:
    if font := next((font for font in _installed() if ord(letter) in font.codes), None):
        _register(font.file)
    else:
        _ask_for_a_font()
    return font


@cache
def _installed() -> list[Font]:
    """The best first: upright, regular, without serifs, and then with the most letters.

    Matplotlib's own list is cached on disk, and would miss a font that was installed since.
    """
    ranked = []
    for file in font_manager.findSystemFonts():
        with suppress(OSError, RuntimeError):  # Such as the bitmaps of colour emoji.
            entry = font_manager.ttfFontProperty(face := FT2Font(file))
            profile = face.get_sfnt_table("maxp")
            is_truetype = profile is not None and profile["version"] == (1, 0)
            font = Font(entry.name, file, frozenset(face.get_charmap()), is_truetype)
            oddness = entry.style != "normal", abs(int(entry.weight) - 400), "Serif" in entry.name
            if "LastResort" not in entry.name.replace(" ", ""):  # It has a box for every letter.
                ranked.append((oddness, -len(font.codes), font))
    return [font for *_, font in sorted(ranked)]


@cache
def _register(file: str) -> None:
    font_manager.fontManager.addfont(file)


@cache
def _ask_for_a_font() -> None:
    logging.getLogger("horolab").warning(
        "No installed font has all the letters of the names, so pictures show some as boxes.\n"
        "Install one that has them. On Debian and Ubuntu, fonts-noto-cjk has Chinese, Japanese and Korean, "
        "and fonts-noto-core has most other scripts."
    )
