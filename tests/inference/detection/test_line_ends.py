import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtext.geometry import ribbons
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.detection.line_ends import snap_line_ends
from wildtext.structures.detections import Detections


def draw_strokes(*ranges):
    """Return a white image with upright strokes 20 px high over each range of x."""
    pixels = np.full((60, 1200, 3), 255, np.uint8)
    for start, stop in ranges:
        for x in range(start, stop, 6):
            pixels[20:40, x : x + 2] = 0
    return pixels


def snap_range(pixels, left, right):
    line = Detections(ribbons.from_box((left, 20, right, 40), 5)[None], np.ones(1))
    return snap_line_ends(line, LazyImage(pixels)).compute_boxes()[0, :, 0]


@given(st.floats(-20, 100), st.floats(-100, 20), st.booleans())
def test_snap_line_ends_stops_at_column_gap(left_error, right_error, is_inverted):
    pixels = draw_strokes((200, 800), (840, 1100))
    pixels = 255 - pixels if is_inverted else pixels
    assert snap_range(pixels, 200 + left_error, 796 + right_error) == pytest.approx(
        (198, 798), abs=2.5
    )


def test_snap_line_ends_leaves_words_unchanged():
    assert snap_range(draw_strokes((200, 500)), 220, 400) == pytest.approx((220, 400))


def test_snap_line_ends_does_not_follow_endless_texture():
    assert snap_range(draw_strokes((0, 1200)), 300, 800) == pytest.approx((300, 800))
