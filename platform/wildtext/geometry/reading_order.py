"""Reading order from the geometry of a page's regions.

The page is rotated so that its text runs along +x. Successive lines then follow along +y, which
also holds for vertical Chinese: columns that run downwards are read from right to left. A recursive
XY-cut separates columns of running text, and everything else, including tables, is read by rows.

Directions are complex numbers x + iy. Lengths that end in `_HEIGHTS` are in text heights.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from statistics import median
from typing import NamedTuple

import numpy as np

from wildtext.geometry.ribbons import compute_chords, compute_height

MAX_SKEW_RAD = math.radians(20)
"""Regions within this angle of the dominant axis determine its exact angle."""
MIN_GUTTER_HEIGHTS = 0.7
MAX_COLUMN_GAP_HEIGHTS = 3.0
"""A larger gap across all columns ends them, as above a footer."""
MIN_COLUMN_WIDTH_HEIGHTS = 7.0
"""Running text has lines at least this long. Narrower columns belong to a table."""
MIN_COLUMN_FILL = 0.6
"""The median line of running text covers this fraction of its column's width."""
MIN_COLUMN_LINE_COUNT = 3
"""Of two adjacent columns, one has this many lines."""
MIN_LINE_OVERLAP = 0.5
"""Vertical overlap of adjacent words in a line, as a fraction of the smaller height."""
_BAND_INSET_HEIGHTS = 0.15
"""Boxes are shrunk by this, since those of tightly set lines overlap."""


class _Box(NamedTuple):
    """A region in the rotated page."""

    left: float
    right: float
    top: float
    bottom: float
    left_y: float
    """The center line's y at the left end, as `right_y` is at the right end."""
    right_y: float
    height: float
    region_index: int


type _Boxes = list[_Box]
type _Interval = tuple[float, float]


def orient_forward(directions: np.ndarray) -> np.ndarray:
    """Negate directions as needed, so that each points mainly to the right or downwards."""
    return np.where(directions.real + directions.imag < 0, -directions, directions)


def estimate_text_axis(ribbons: np.ndarray) -> complex:
    """Return the dominant unit direction of ribbons (count, 2, pairs, 2), rightwards or down."""
    chords = compute_chords(ribbons)
    weights = np.maximum(np.abs(chords) - compute_height(ribbons), 0)
    doubled = np.exp(2j * np.angle(chords))  # equal for opposite directions
    # Among the candidates, take the axis with the most text near it, and then average that text.
    candidates = np.exp(2j * np.linspace(0, np.pi, 12, endpoint=False))
    is_near = (doubled * candidates[:, None].conj()).real > math.cos(2 * MAX_SKEW_RAD)
    mean = (doubled * weights) @ is_near[(is_near @ weights).argmax()]
    return complex(orient_forward(np.exp(0.5j * np.angle(mean))))


def compute_reading_order(ribbons: np.ndarray, direction: complex) -> tuple[list[int], list[int]]:
    """Order the regions of one page.

    Args:
        ribbons: The regions (count, 2, pairs, 2), each in either direction.
        direction: The unit direction in which the page's text is read.

    Returns:
        Each region's position in reading order, and the index of its line. Both count from 0.
    """
    positions, line_indices = [0] * len(ribbons), [0] * len(ribbons)
    lines = _order_block(_make_boxes(ribbons, direction))
    ordered = ((index, box) for index, line in enumerate(lines) for box in line)
    for position, (line_index, box) in enumerate(ordered):
        positions[box.region_index], line_indices[box.region_index] = position, line_index
    return positions, line_indices


def _make_boxes(ribbons: np.ndarray, direction: complex) -> _Boxes:
    points = (ribbons @ np.array([1, 1j])) / direction
    xs, ys, heights = points.real, points.imag, compute_height(ribbons)
    first, last = points[:, :, [0, -1]].mean(axis=1).T
    left_ys, right_ys = np.where(first.real <= last.real, [first, last], [last, first]).imag
    tops, bottoms = ys.min(axis=(1, 2)), ys.max(axis=(1, 2))
    # A region across the text direction counts only where it starts, or it would join many lines.
    is_crosswise = np.abs((last - first).imag) > np.abs((last - first).real)
    bottoms = np.where(is_crosswise, np.minimum(tops + heights, bottoms), bottoms)
    left_ys, right_ys = np.where(is_crosswise, (tops + bottoms) / 2, [left_ys, right_ys])
    columns = xs.min(axis=(1, 2)), xs.max(axis=(1, 2)), tops, bottoms, left_ys, right_ys, heights
    return [_Box._make([*row, i]) for i, row in enumerate(np.stack(columns, axis=1).tolist())]


def _order_block(boxes: _Boxes) -> Iterator[_Boxes]:
    """Yield the lines of a page or a column in reading order."""
    for bands, spans in _group_bands(_split_bands(boxes)):
        columns = _split_columns(list(chain.from_iterable(bands)), spans)
        if len(columns) > 1:
            yield from chain.from_iterable(map(_order_block, columns))
        else:
            yield from chain.from_iterable(map(_link_lines, bands))


def _split_bands(boxes: _Boxes) -> list[_Boxes]:
    """Cut at every horizontal gap that spans all boxes."""
    bands: list[_Boxes] = []
    bottom = -math.inf
    for box in sorted(boxes, key=lambda box: box.top + _BAND_INSET_HEIGHTS * box.height):
        inset = _BAND_INSET_HEIGHTS * box.height
        if box.top + inset > bottom:
            bands.append([])
        bands[-1].append(box)
        bottom = max(bottom, box.bottom - inset)
    return bands


def _group_bands(bands: Sequence[_Boxes]) -> list[tuple[list[_Boxes], list[_Interval]]]:
    """Group consecutive bands that share a gutter, with the x intervals between the gutters."""
    groups: list[tuple[list[_Boxes], list[_Interval]]] = []
    for band in bands:
        padding = [MIN_GUTTER_HEIGHTS / 2 * box.height for box in band]
        spans = _merge_intervals(
            [(box.left - pad, box.right + pad) for box, pad in zip(band, padding, strict=True)]
        )
        if groups:
            members, group_spans = groups[-1]
            gap = min(box.top for box in band) - max(box.bottom for box in members[-1])
            is_near = gap < MAX_COLUMN_GAP_HEIGHTS * median(box.height for box in band)
            merged = _merge_intervals(group_spans + spans)
            if is_near and len(group_spans) > 1 and len(merged) > 1:
                groups[-1] = [*members, band], merged
                continue
        groups.append(([band], spans))
    return groups


def _merge_intervals(intervals: list[_Interval]) -> list[_Interval]:
    merged: list[_Interval] = []
    for start, stop in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], stop)
        else:
            merged.append((start, stop))
    return merged


def _split_columns(boxes: _Boxes, spans: list[_Interval]) -> list[_Boxes]:
    """Cut at each gutter that has running text on both sides."""
    if len(spans) < 2 or len(boxes) <= MIN_COLUMN_LINE_COUNT:
        return [boxes]
    columns: list[_Boxes] = []
    previous_count = 0
    for start, stop in spans:
        strip = [box for box in boxes if start <= box.left <= stop]
        count = _count_running_lines(strip)
        is_gutter = count and previous_count and max(count, previous_count) >= MIN_COLUMN_LINE_COUNT
        if is_gutter or not columns:
            columns.append([])
        columns[-1] += strip
        previous_count = count
    return columns


def _count_running_lines(boxes: _Boxes) -> int:
    """Return the number of lines if they are running text, and 0 if they are table cells."""
    lines = chain.from_iterable(map(_link_lines, _split_bands(boxes)))
    lengths = [line[-1].right - line[0].left for line in lines]
    min_length = MIN_COLUMN_WIDTH_HEIGHTS * median(box.height for box in boxes)
    return len(lengths) if median(lengths) >= max(min_length, MIN_COLUMN_FILL * max(lengths)) else 0


def _link_lines(boxes: _Boxes) -> list[_Boxes]:
    """Append each box, from left to right, to the line whose end is most level with it."""
    lines: list[_Boxes] = []
    for box in sorted(boxes):
        overlaps = [_compute_line_overlap(line[-1], box) for line in lines]
        if (best := max(overlaps, default=0)) >= MIN_LINE_OVERLAP:
            lines[overlaps.index(best)].append(box)
        else:
            lines.append([box])
    return sorted(lines, key=lambda line: median(box.top + box.bottom for box in line))


def _compute_line_overlap(previous: _Box, box: _Box) -> float:
    smaller = max(min(previous.height, box.height), 1e-6)
    if box.left + box.right < 2 * previous.right - smaller:  # above or below it, not after it
        return 0
    return ((previous.height + box.height) / 2 - abs(previous.right_y - box.left_y)) / smaller
