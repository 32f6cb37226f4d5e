import numpy as np
import pytest
import shapely

from helpers import render_page
from wildtext.inference.detection.pages import find_ink


@pytest.mark.parametrize("is_inverted", [False, True])
def test_find_ink_locates_every_word_and_nothing_else(is_inverted):
    page, boxes = render_page((800, 600), 12, row_count=4, column_count=5)
    pixels = np.array(page)
    pixels[300:302, 50:700] = 0  # a rule
    pixels[400::20, 50::20] = 0  # specks
    ink = find_ink(255 - pixels if is_inverted else pixels, scale=0.5)

    words = shapely.polygons(np.array(boxes) * 2)
    contains = shapely.contains(words[:, None], shapely.points(ink.boxes.mean(axis=1)))
    assert contains.any(axis=0).all()
    assert contains.any(axis=1).all()
    assert 8 <= ink.glyph_size <= 20


def test_find_ink_has_no_glyph_size_on_blank_page():
    ink = find_ink(np.full((300, 200, 3), 230, np.uint8), scale=1)
    assert (len(ink.boxes), ink.glyph_size) == (0, None)


def test_find_ink_rejects_textured_image():
    assert find_ink(np.random.default_rng(0).integers(0, 256, (300, 200, 3), np.uint8), 1) is None


@pytest.mark.parametrize(
    ("level", "noise", "is_page"), [(230, 3, True), (30, 0, True), (30, 3, False)]
)
def test_find_ink_accepts_clutter_only_beside_paper_or_a_screen(level, noise, is_page):
    rng = np.random.default_rng(0)
    gray = level + rng.integers(-noise, noise + 1, (600, 800, 1))
    gray[:, :160] = rng.integers(0, 256, (600, 160, 1))
    assert (find_ink(gray.astype(np.uint8).repeat(3, axis=2), 1) is not None) == is_page
