"""Splitting long lines into overlapping segments for training, and merging detected segments.

One location cannot see both ends of a page-wide line, so regressing the whole line truncates or
loses it. Lengths that end in `_HEIGHTS` are in text heights.
"""

import numpy as np
import shapely

from wildtext.geometry.graphs import label_components
from wildtext.geometry.ribbons import compute_height, compute_length, slice_ribbon, to_polygons

SEGMENT_LENGTH_HEIGHTS = 12.0
SEGMENT_STRIDE_HEIGHTS = 3.0
MIN_SEGMENT_LENGTH_HEIGHTS = 6.5
"""A shorter detection is never merged."""
MIN_LINE_LENGTH_HEIGHTS = 0.85 * SEGMENT_LENGTH_HEIGHTS
"""Segments are left as they are if their merged line would be shorter."""
MIN_OVERLAP_HEIGHTS = 1.5
MAX_OFFSET_HEIGHTS = 0.3
"""Two center lines overlap where they are within this distance."""
MAX_LOG_HEIGHT_RATIO = 0.4
MIN_EXTENSIBLE_LENGTH_HEIGHTS = 16
"""A line this long is in an unspaced script, so a detection that adjoins it continues it."""
MAX_GAP_HEIGHTS = 0.5
MIN_DIRECTION_COSINE = 0.9
_POLYNOMIAL_DEGREE = 3


def is_segment(ribbons: np.ndarray) -> np.ndarray:
    """Return whether each ribbon (count, 2, pairs, 2) is elongated enough to be part of a line."""
    return compute_length(ribbons) > MIN_SEGMENT_LENGTH_HEIGHTS * compute_height(ribbons)


def split_long_line(ribbon: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return training targets (count, 2, pairs, 2) for a line.

    Args:
        ribbon: The line (2, pairs, 2), at least SEGMENT_LENGTH_HEIGHTS long.
        rng: Draws the phase of the inner segments. The last two are flush with the line's ends.
    """
    aspect = compute_length(ribbon) / compute_height(ribbon)
    last_start = aspect - SEGMENT_LENGTH_HEIGHTS
    phase = rng.uniform(1, 1 + SEGMENT_STRIDE_HEIGHTS)
    inner_starts = np.arange(phase, last_start - 1, SEGMENT_STRIDE_HEIGHTS)
    starts = np.concatenate([inner_starts, [0, last_start]]) / aspect
    return slice_ribbon(ribbon, starts, starts + SEGMENT_LENGTH_HEIGHTS / aspect)


def merge_segments(ribbons: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge elongated ribbons that overlap on one center line, and then pieces that adjoin a line.

    Args:
        ribbons: Detections (count, 2, pairs, 2).
        scores: Their scores (count,).

    Returns:
        Ribbons and scores in which each merged line replaces its highest-scoring member.
    """
    for find_links in _link_overlapping, _link_adjoining:
        heights = compute_height(ribbons)
        first, second = find_links(ribbons, heights)
        is_similar = np.abs(np.log(heights[first] / heights[second])) < MAX_LOG_HEIGHT_RATIO
        labels = label_components(len(scores), first[is_similar], second[is_similar])

        ribbons, is_kept = ribbons.copy(), np.ones(len(scores), bool)
        for label in np.flatnonzero(np.bincount(labels) > 1):
            (members,) = np.nonzero(labels == label)
            best = members[scores[members].argmax()]
            line = fit_ribbon(ribbons[members], scores[members])
            if compute_length(line) > MIN_LINE_LENGTH_HEIGHTS * heights[best]:
                is_kept[members] = False
                is_kept[best], ribbons[best] = True, line
        ribbons, scores = ribbons[is_kept], scores[is_kept]
    return ribbons, scores


def fit_ribbon(segments: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return one ribbon (2, pairs, 2) through `segments` (count, 2, pairs, 2).

    Each boundary is a polynomial along the mean direction, fitted with `scores` as weights.
    """
    pairs = segments.shape[2]
    spans = (segments[:, :, -1] - segments[:, :, 0]).mean(1)
    is_reversed = spans @ spans[scores.argmax()] < 0
    segments = np.where(is_reversed[:, None, None, None], segments[:, ::-1, ::-1], segments)
    direction = (spans * np.where(is_reversed, -1, 1)[:, None]).sum(0)
    direction /= np.linalg.norm(direction)
    axes = np.array([direction, [-direction[1], direction[0]]])
    along, across = np.moveaxis(segments @ axes.T, -1, 0)
    positions = np.linspace(along[:, :, 0].mean(1).min(), along[:, :, -1].mean(1).max(), pairs)
    boundaries = [
        np.polynomial.Polynomial.fit(
            along[:, side].ravel(),
            across[:, side].ravel(),
            _POLYNOMIAL_DEGREE,
            w=scores.repeat(pairs),
        )(positions)
        for side in (0, 1)
    ]
    return np.stack(np.broadcast_arrays(positions, np.array(boundaries)), -1) @ axes


def _link_overlapping(ribbons: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Return the index pairs (2, links) of elongated ribbons whose center lines overlap."""
    (segments,) = np.nonzero(is_segment(ribbons))
    center_lines, heights = shapely.linestrings(ribbons[segments].mean(1)), heights[segments]
    bands = shapely.buffer(center_lines, MAX_OFFSET_HEIGHTS * heights, cap_style="flat")
    first, second = pairs = shapely.STRtree(center_lines).query(bands, "intersects")
    overlaps = shapely.length(shapely.intersection(bands[first], center_lines[second]))
    return segments[pairs[:, overlaps > MIN_OVERLAP_HEIGHTS * heights[first]]]


def _link_adjoining(ribbons: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Return the index pairs (2, links) of long lines and the parallel ribbons that they touch."""
    lengths = compute_length(ribbons)
    (lines,) = np.nonzero(lengths > MIN_EXTENSIBLE_LENGTH_HEIGHTS * heights)
    if not len(lines):
        return np.empty((2, 0), int)
    centers = ribbons.mean(1)
    directions = (centers[:, -1] - centers[:, 0]) / np.maximum(lengths, 1)[:, None]
    extended = centers[lines]
    reach = MAX_GAP_HEIGHTS * heights[lines, None] * directions[lines]
    extended[:, 0] -= reach
    extended[:, -1] += reach
    inset = 0.5 - MAX_OFFSET_HEIGHTS
    bands = shapely.polygons(to_polygons((1 - inset) * ribbons + inset * ribbons[:, ::-1]))
    first, second = shapely.STRtree(bands).query(shapely.linestrings(extended), "intersects")
    first = lines[first]
    is_parallel = np.abs(np.vecdot(directions[first], directions[second])) > MIN_DIRECTION_COSINE
    return np.stack([first, second])[:, is_parallel]
