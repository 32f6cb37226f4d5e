import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtext.geometry import ribbons
from wildtext.geometry.segments import SEGMENT_LENGTH_HEIGHTS, merge_segments, split_long_line


def rotate(points, angle):
    return points @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


@given(st.floats(13, 90), st.floats(-1.5, 1.5), st.integers(0, 99))
def test_merge_segments_restores_adjacent_split_lines(aspect, angle, seed):
    lines = [rotate(ribbons.from_box((0, y, 20 * aspect, y + 20), 5), angle) for y in (0, 21)]
    rng = np.random.default_rng(seed)
    segments = np.concatenate([split_long_line(line, rng) for line in lines])
    np.testing.assert_allclose(ribbons.compute_length(segments), 20 * SEGMENT_LENGTH_HEIGHTS)
    merged, _ = merge_segments(segments, rng.uniform(0.5, 1, len(segments)))
    np.testing.assert_allclose(merged, lines, atol=0.01)


def test_merge_segments_keeps_separate_words():
    words = np.stack([ribbons.from_box((x, 0, x + 200, 20), 5) for x in (0, 195, 420)])
    np.testing.assert_array_equal(merge_segments(words, np.ones(3))[0], words)


@pytest.mark.parametrize(("left", "count"), [(100, 1), (405, 1), (440, 2)])
def test_merge_segments_absorbs_piece_that_touches_long_line(left, count):
    pieces = np.stack([ribbons.from_box((x, 0, x + w, 20), 5) for x, w in [(0, 400), (left, 50)]])
    merged, _ = merge_segments(pieces, np.array([0.5, 0.9]))
    assert len(merged) == count
    assert (merged[..., 0].min(), merged[..., 0].max()) == pytest.approx((0, max(400, left + 50)))
