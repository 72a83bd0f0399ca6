"""Installed fonts for the letters that matplotlib's font lacks, such as those of Chinese or Korean names."""

import logging
from contextlib import suppress
from functools import cache

from matplotlib import font_manager, rcParams
from matplotlib.artist import Artist
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from heads._support.errors import as_utf8


def add_fonts(artist: Artist) -> None:
    """Give each text in ``artist`` the fonts to fall back on. Call it within ``styled``."""
    usual = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    for text in artist.findobj(Text):
        text.set_text(as_utf8(text.get_text()))
        lacking = {ord(c) for c in text.get_text() if c.isprintable() and not usual.get_char_index(ord(c))}
        for family, codes, is_truetype in _installed() if lacking else ():
            if lacking & codes:
                lacking -= codes
                text.set_fontfamily([*text.get_fontfamily(), family])
                if not is_truetype:  # Matplotlib would embed it as one, which some PDF readers refuse.
                    rcParams["pdf.fonttype"] = 3
        if lacking:
            _ask_for_a_font()


@cache
def _installed() -> list[tuple[str, set[int], bool]]:
    """The best first: upright, regular, without serifs, and then with the most letters.

    Matplotlib's own list is cached on disk, and would miss a font that was installed since.
    """
    ranked = {}
    for file in font_manager.findSystemFonts():
        with suppress(OSError, RuntimeError):  # Such as the bitmaps of colour emoji.
            entry = font_manager.ttfFontProperty(face := FT2Font(file))
            if "LastResort" not in entry.name.replace(" ", ""):  # It has a box for every letter.
                font_manager.fontManager.ttflist.append(entry)
                codes, profile = set(face.get_charmap()), face.get_sfnt_table("maxp")
                oddness = entry.style != "normal", abs(int(entry.weight) - 400), "Serif" in entry.name
                is_truetype = profile is not None and profile["version"] == (1, 0)
                ranked[oddness, -len(codes), file] = entry.name, codes, is_truetype
    return [ranked[rank] for rank in sorted(ranked)]


@cache
def _ask_for_a_font() -> None:
    logging.getLogger("horolab").warning(
        "No installed font has all the letters of the names, so pictures show some as boxes. On Debian and "
        "Ubuntu, fonts-noto-cjk has Chinese, Japanese and Korean, and fonts-noto-core most other scripts."
    )
