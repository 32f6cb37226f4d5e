"""Fonts and their glyph coverage, from fontconfig."""

import subprocess
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import ImageFont, features

from wildtext.errors import WildtextError

EM_PX = 48
"""Text is rendered at this font size, and scaled afterwards."""
_SYMBOL_FONTS = ("D050000L", "Standard Symbols")  # they map letters to symbols
_FIELDS = r"%{family[0]}\t%{file}\t%{index}\t%{scalable} %{color}\t%{charset}\n"


@dataclass(frozen=True, eq=False)
class Font:
    family: str
    path: str
    index: int
    coverage: np.ndarray
    """Sorted code points, at each of which a covered range starts or stops."""

    def load_face(self) -> ImageFont.FreeTypeFont:
        return _load_face(self.path, self.index)

    def has_glyphs(self, text: str) -> bool:
        return bool((self.coverage.searchsorted(list(map(ord, text)), side="right") % 2).all())

    def can_shape(self, text: str) -> bool:
        """Whether combining marks attach to their letters. Some fonts put them side by side."""
        bare = "".join(character for character in text if unicodedata.category(character) != "Mn")
        if bare == text:
            return True
        return self.load_face().getlength(text) < self.load_face().getlength(bare) + EM_PX / 4


FontFamilies = list[list[Font]]


def list_installed_fonts() -> list[Font]:
    return _run_fontconfig("fc-list")


def scan_fonts(path: Path) -> list[Font]:
    """Return the fonts in a file, or at any depth in a directory."""
    if not (fonts := _run_fontconfig("fc-scan", path.absolute())):
        raise WildtextError(f"found no outline fonts at {path}")
    return fonts


def group_by_family(fonts: Sequence[Font], characters: str) -> FontFamilies:
    """Return the fonts that can render all of `characters`, grouped by family."""
    grouped = defaultdict(list)
    for font in fonts:
        if font.has_glyphs(characters) and font.can_shape(characters):
            # Regional editions ("Noto Sans CJK SC", "Noto Sans CJK JP") count as one family.
            grouped[tuple(font.family.split()[:3])].append(font)
    return list(grouped.values())


def _run_fontconfig(program: str, *paths: Path) -> list[Font]:
    if not features.check("raqm"):
        raise WildtextError("Pillow can't shape text here: install libfribidi0")
    try:
        run = subprocess.run([program, "--format", _FIELDS, *paths], capture_output=True, text=True)
    except FileNotFoundError as error:
        raise WildtextError(f"fonts are found through {program}: install fontconfig") from error
    rows = (line.split("\t") for line in sorted(run.stdout.splitlines()))
    return [
        Font(family, path, int(index), _parse_charset(charset))
        for family, path, index, scalable_and_color, charset in rows
        if scalable_and_color == "True False" and not family.startswith(_SYMBOL_FONTS)
    ]


def _parse_charset(charset: str) -> np.ndarray:
    """Parse fontconfig's list of ranges, such as `20-7e a0`."""
    ranges = ([int(code, 16) for code in item.split("-")] for item in charset.split())
    return np.array([(ends[0], ends[-1] + 1) for ends in ranges], np.int32).ravel()


@lru_cache(maxsize=256)
def _load_face(path: str, index: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, EM_PX, index=index)
