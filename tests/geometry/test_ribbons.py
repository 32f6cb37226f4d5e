import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildtext.geometry import ribbons
from wildtext.geometry.polygons import make_rectangle, pairwise_iou, to_geometries


@st.composite
def curved_ribbons(draw):
    """A ribbon of 7 pairs on an arc, at any angle."""
    text_height, aspect = draw(st.floats(5, 80)), draw(st.floats(2.5, 12))
    bend, angle = draw(st.floats(0.01, 1.8)), draw(st.floats(-np.pi, np.pi))
    radius = text_height * aspect / bend + np.array([[0.5], [-0.5]]) * text_height
    points = radius * np.exp(1j * (angle + np.linspace(0, bend, 7)))
    return np.stack([points.real, points.imag], axis=-1)


@given(curved_ribbons(), st.integers(0, 13), st.booleans())
def test_from_polygon_is_invariant_to_first_vertex_and_winding(word, first, reverse):
    polygon = np.roll(ribbons.to_polygons(word), first, axis=0)[:: -1 if reverse else 1]
    fitted = ribbons.from_polygon(polygon, pairs=7)
    assert min(np.abs(fitted - word).max(), np.abs(fitted[::-1, ::-1] - word).max()) < 1e-6


@given(curved_ribbons())
def test_from_polygon_fits_curved_word_with_five_pairs(word):
    fitted = ribbons.to_polygons(ribbons.from_polygon(ribbons.to_polygons(word), pairs=5))
    assert (
        pairwise_iou(to_geometries([fitted]), to_geometries([ribbons.to_polygons(word)]))[0, 0]
        > 0.8
    )


@given(curved_ribbons())
def test_slice_ribbon_preserves_total_length(word):
    halves = ribbons.compute_length(ribbons.slice_ribbon(word, 0, 0.5)) + ribbons.compute_length(
        ribbons.slice_ribbon(word, 0.5, 1)
    )
    assert halves == pytest.approx(ribbons.compute_length(word))


@pytest.mark.parametrize(
    ("width", "height", "length", "text_height"),
    [(90, 20, 90, 20), (20, 90, 90, 20), (20, 22, 20, 22)],
)
def test_from_polygon_follows_long_side_unless_nearly_square(width, height, length, text_height):
    ribbon = ribbons.from_polygon(make_rectangle(0, 0, width, height), pairs=3)
    assert (ribbons.compute_length(ribbon), ribbons.compute_height(ribbon)) == pytest.approx(
        (length, text_height)
    )


def test_from_polygon_starts_at_top_left():
    np.testing.assert_allclose(
        ribbons.to_polygons(ribbons.from_polygon(make_rectangle(1, 2, 91, 22)[::-1], 2)),
        make_rectangle(1, 2, 91, 22),
    )


@pytest.mark.parametrize(
    "polygon", [[[0, 0], [9, 0], [4, 3]], [[5, 5]] * 4, [[0, 0], [1, 1], [2, 2]]]
)
def test_from_polygon_is_finite_for_degenerate_input(polygon):
    assert np.isfinite(ribbons.from_polygon(np.array(polygon, float), 5)).all()


@given(curved_ribbons())
def test_from_ordered_polygon_keeps_direction_with_or_without_extra_vertex(word):
    polygon = ribbons.to_polygons(word)
    np.testing.assert_allclose(ribbons.from_ordered_polygon(polygon, 7), word, atol=1e-6)
    clipped = np.insert(polygon, 1, polygon[:2].mean(axis=0), axis=0)
    np.testing.assert_allclose(ribbons.from_ordered_polygon(clipped, 7), word, atol=1e-6)


def test_square_ribbon_contains_sheared_ends_with_margin():
    sheared = ribbons.from_box((0, 0, 200, 20), 5) + np.array([[[[10, 0]], [[0, 0]]]])[0]
    expected = ribbons.from_box((-0.25 * 500**0.5, 0, 210 + 0.25 * 500**0.5, 20), 5)
    np.testing.assert_allclose(ribbons.square_ribbon(sheared, 0.25, 0), expected, atol=1e-6)
