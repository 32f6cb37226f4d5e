"""Ribbons: polygons stored as vertex pairs, with one vertex on each long boundary of the text.

A ribbon is an array (2, pairs, 2), indexed by boundary, by pair along the text, and by x or y.
Both boundaries run in the same direction, with boundary 1 to the right of boundary 0, so boundary
0 is the top of upright text. An argument named `ribbons` may have any leading dimensions.
"""

from collections.abc import Sequence

import numpy as np

_PROBE_PAIR_COUNT = 15
_HORIZONTAL_PAIR_PENALTY = 0.3
"""Extra cost of horizontal vertex pairs, so that a square letter is fitted upright."""
_MAX_SIZE_RATIO = 2.5
"""The heights and the steps of a detected ribbon vary by less than this factor."""
_MAX_STRAIGHT_OFFSET = 0.15
"""A center line within this many text heights of a straight line counts as straight."""


def to_polygons(ribbons: np.ndarray) -> np.ndarray:
    """Return polygons (..., 2 * pairs, 2) that follow boundary 0 and return along boundary 1."""
    return np.concatenate([ribbons[..., 0, :, :], ribbons[..., 1, ::-1, :]], axis=-2)


def compute_length(ribbons: np.ndarray) -> np.ndarray:
    """Return the length (...) of each center line in pixels."""
    return np.linalg.norm(np.diff(ribbons.mean(axis=-3), axis=-2), axis=-1).sum(axis=-1)


def compute_height(ribbons: np.ndarray) -> np.ndarray:
    """Return the text height (...) in pixels: the mean distance between paired vertices."""
    return np.linalg.norm(ribbons[..., 1, :, :] - ribbons[..., 0, :, :], axis=-1).mean(axis=-1)


def compute_chords(ribbons: np.ndarray) -> np.ndarray:
    """Return the vector (...) from the start to the end of each center line, as complex x + iy."""
    return (ribbons[..., -1, :] - ribbons[..., 0, :]).mean(axis=-2) @ np.array([1, 1j])


def compute_grid_weights(along: np.ndarray, across: np.ndarray, pairs: int) -> np.ndarray:
    """Compute the linear map from a ribbon's vertices to a grid of points.

    Args:
        along: Positions along the ribbon, from 0 to 1. Values outside extrapolate linearly.
        across: Positions from boundary 0 to boundary 1, likewise.
        pairs: The ribbon's number of vertex pairs.

    Returns:
        Weights (len(across), len(along), 2 * pairs).
    """
    position = along * (pairs - 1)
    segment = np.clip(np.floor(position), 0, pairs - 2).astype(int)
    fraction = (position - segment)[:, None]
    by_pair = np.eye(pairs)[segment] * (1 - fraction) + np.eye(pairs)[segment + 1] * fraction
    by_boundary = np.stack([1 - across, across], axis=1)
    return np.einsum("hs,wk->hwsk", by_boundary, by_pair).reshape(len(across), len(along), -1)


def sample_grid(ribbon: np.ndarray, along: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Return points (len(across), len(along), 2) of one ribbon. See `compute_grid_weights`."""
    return compute_grid_weights(along, across, ribbon.shape[1]) @ ribbon.reshape(-1, 2)


def slice_ribbon(
    ribbon: np.ndarray, start: float | np.ndarray, stop: float | np.ndarray
) -> np.ndarray:
    """Return the part of one ribbon between two positions from 0 to 1, with as many pairs.

    Arrays (count,) of positions give that many parts.
    """
    pairs = ribbon.shape[1]
    along = np.linspace(start, stop, pairs, axis=-1) * (pairs - 1)
    return np.maximum(1 - np.abs(along[..., None, :, None] - np.arange(pairs)), 0) @ ribbon


def from_box(box: Sequence[float], pairs: int) -> np.ndarray:
    """Return the upright ribbon (2, pairs, 2) that fills a box (left, top, right, bottom)."""
    left, top, right, bottom = box
    return np.stack(np.meshgrid(np.linspace(left, right, pairs), [top, bottom]), axis=-1)


def from_polygon(polygon: np.ndarray, pairs: int) -> np.ndarray:
    """Fit a ribbon (2, pairs, 2) to a polygon of three or more vertices, in either winding.

    Any two nonadjacent edges could be the ends of the text. The two that give the shortest and
    most uniform vertex pairs are chosen, and the boundaries between them are resampled evenly.
    """
    points = polygon @ np.array([1, 1j])
    if (points.conj() * np.roll(points, -1)).imag.sum() < 0:
        points = points[::-1]
    if len(points) == 3:
        points = np.append(points, (points[2] + points[0]) / 2)

    count = len(points)
    cycle = np.tile(points, 2)  # repeated, so that a boundary can wrap around
    arc_lengths = np.concatenate([[0], np.cumsum(np.abs(np.diff(cycle)))])
    first, second = np.triu_indices(count, k=2)
    is_nonadjacent = second - first < count - 1
    first, second = first[is_nonadjacent], second[is_nonadjacent]
    starts = arc_lengths[np.stack([first + 1, first + count], axis=1)]
    stops = arc_lengths[np.stack([second, second + 1], axis=1)]

    probes = np.interp(np.linspace(starts, stops, _PROBE_PAIR_COUNT, axis=-1), arc_lengths, cycle)
    spans = probes[:, 1] - probes[:, 0]
    costs = np.abs(spans).mean(axis=1) + np.abs(spans).std(axis=1)
    best = np.argmin(costs + _HORIZONTAL_PAIR_PENALTY * np.abs(spans.real).mean(axis=1))

    vertices = np.interp(np.linspace(starts[best], stops[best], pairs, axis=-1), arc_lengths, cycle)
    return orient_left_to_right(np.stack([vertices.real, vertices.imag], axis=-1))


def from_polygons(polygons: Sequence[np.ndarray], pairs: int = 5) -> np.ndarray:
    """Fit ribbons (count, 2, pairs, 2) to any number of polygons."""
    return np.array([from_polygon(polygon, pairs) for polygon in polygons]).reshape(-1, 2, pairs, 2)


def from_ordered_polygon(polygon: np.ndarray, pairs: int = 5) -> np.ndarray:
    """Return the ribbon (2, pairs, 2) of a clockwise polygon that starts where its text starts.

    This inverts `to_polygons`. A polygon that was clipped since is fitted again.
    """
    if len(polygon) % 2 == 0:
        top, bottom = polygon.reshape(2, -1, 2)
        ribbon = np.stack([top, bottom[::-1]])
        heights = np.linalg.norm(ribbon[1] - ribbon[0], axis=-1)
        steps = np.linalg.norm(np.diff(ribbon, axis=1), axis=-1)
        if all(sizes.max() < _MAX_SIZE_RATIO * sizes.min() for sizes in (heights, steps)):
            along, across = np.linspace(0, 1, pairs), np.array([0.0, 1.0])
            return ribbon if len(top) == pairs else sample_grid(ribbon, along, across)
    ribbon = from_polygon(polygon, pairs)
    start_distance, end_distance = np.linalg.norm(ribbon.mean(axis=0)[[0, -1]] - polygon[0], axis=1)
    return ribbon if start_distance <= end_distance else ribbon[::-1, ::-1]


def square_ribbon(ribbon: np.ndarray, end_margin: float, side_margin: float) -> np.ndarray:
    """Return a ribbon that contains `ribbon` and has right angles at its corners.

    A nearly straight ribbon becomes a rectangle, so that rectifying it distorts no letter.

    Args:
        ribbon: (2, pairs, 2).
        end_margin: Added at each end, in text heights.
        side_margin: Added above and below, in text heights.
    """
    points, height = ribbon @ np.array([1, 1j]), compute_height(ribbon)
    centers, fractions = points.mean(axis=0), np.linspace(0, 1, ribbon.shape[1])
    slope, intercept = np.polyfit(fractions, centers, 1)
    line, axis = intercept + slope * fractions, np.exp(1j * np.angle(slope))
    is_straight = np.abs(((centers - line) / axis).imag).max() < _MAX_STRAIGHT_OFFSET * height
    centers = line if is_straight else centers
    tangents = np.exp(1j * np.angle(np.gradient(centers)))
    local = (points - centers) / tangents
    half_heights = np.abs(local.imag).mean(axis=0)
    if is_straight:
        half_heights[:] = np.polyval(np.polyfit(fractions, half_heights, 1), fractions).max()
    centers[0] += tangents[0] * (local[:, 0].real.min() - end_margin * height)
    centers[-1] += tangents[-1] * (local[:, -1].real.max() + end_margin * height)
    # The vertices are spaced evenly again, or the margins would be compressed in a crop.
    arc_lengths = np.r_[0, np.abs(np.diff(centers)).cumsum()]
    normals = 1j * tangents * (half_heights + side_margin * height)
    positions = fractions * arc_lengths[-1]
    vertices = np.array([np.interp(positions, arc_lengths, centers + s * normals) for s in (-1, 1)])
    return np.stack([vertices.real, vertices.imag], axis=-1)


def orient_left_to_right(ribbons: np.ndarray) -> np.ndarray:
    """Return the same shapes, each starting from its left end."""
    is_reversed = ribbons[..., -1, 0].sum(axis=-1) < ribbons[..., 0, 0].sum(axis=-1)
    return np.where(is_reversed[..., None, None, None], ribbons[..., ::-1, ::-1, :], ribbons)
