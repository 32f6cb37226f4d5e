import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtext.geometry import ribbons
from wildtext.geometry.reading_order import compute_reading_order, estimate_text_axis

HEIGHT = 20


def make_line(left, top, width, rng, is_spaced=True):
    """Return the boxes of one line: words, or a single region."""
    if not is_spaced:
        return [(left, top, left + width, top + HEIGHT)]
    boxes, x = [], left
    while x + (length := rng.uniform(15, 100)) < left + width or not boxes:
        boxes.append((x, top + rng.uniform(-2, 2), x + length, top + HEIGHT + rng.uniform(-2, 2)))
        x += length + rng.uniform(3, 9)
    return boxes


def make_page(column_count, rng, is_spaced):
    """Return the lines of a title, columns with unaligned baselines, and a page number."""
    width = (1200 + 30) / column_count - 30
    lines = [make_line(450, 0, 300, rng, is_spaced)]
    for column in range(column_count):
        top = 60 + rng.uniform(0, 12)
        for row in range(rng.integers(8, 16) if column else 16):
            fill = 0.4 if row % 6 == 5 else 1
            lines.append(
                make_line(column * (width + 30), top + 26 * row, fill * width, rng, is_spaced)
            )
    return [*lines, make_line(0, 580, 30, rng, is_spaced=False)]


def assert_order(lines, angle=0.0, seed=0):
    vertices = np.stack([ribbons.from_box(box, 5) for line in lines for box in line])
    points = vertices @ np.array([1, 1j]) * np.exp(1j * angle)
    permutation = np.random.default_rng(seed).permutation(len(points))
    shuffled = ribbons.orient_left_to_right(np.stack([points.real, points.imag], -1))[permutation]
    axis = estimate_text_axis(shuffled)
    direction = axis * np.sign((axis / np.exp(1j * angle)).real)
    positions, line_indices = compute_reading_order(shuffled, direction)
    assert positions == permutation.tolist()
    expected = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    assert line_indices == expected[permutation].tolist()


@given(st.integers(1, 3), st.floats(-np.pi, np.pi), st.booleans(), st.integers(0, 999))
def test_reading_order_is_exact_on_columns_at_any_angle(column_count, angle, is_spaced, seed):
    assert_order(make_page(column_count, np.random.default_rng(seed), is_spaced), angle, seed)


@pytest.mark.parametrize("first_cell_width", [60, 300])
def test_reading_order_follows_table_rows(first_cell_width):
    cells = [(0, first_cell_width), (340, 400), (460, 480), (560, 650)]
    assert_order([[(a, y, b, y + HEIGHT) for a, b in cells] for y in range(0, 300, 36)])


def test_reading_order_takes_vertical_columns_from_right_to_left():
    columns = np.stack(
        [ribbons.from_box((0, y, 400, y + HEIGHT), 5)[..., ::-1] for y in (0, 30, 60)]
    )
    assert compute_reading_order(columns, estimate_text_axis(columns))[0] == [2, 1, 0]


def test_reading_order_accepts_empty_and_degenerate_input():
    assert compute_reading_order(np.zeros((0, 2, 5, 2)), 1) == ([], [])
    points = np.zeros((3, 2, 5, 2))
    assert sorted(compute_reading_order(points, estimate_text_axis(points))[0]) == [0, 1, 2]
