"""The output record of every interface."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wildtext.geometry import ribbons
from wildtext.geometry.reading_order import compute_reading_order, estimate_text_axis


@dataclass(frozen=True)
class Region:
    """A word, or a line or column in a script that does not put spaces between words."""

    polygon: list[list[float]]
    """Clockwise [x, y] vertices, in pixels of the upright, full-resolution image.

    They start at the beginning of the text and follow the reading direction.
    """
    score: float
    """The detector's confidence, from 0 to 1."""
    script: str
    script_score: float
    """The classifier's probability for `script`."""
    reading_order: int | None = None
    """The position on the page, from 0. The pipeline always sets it, and `line_index`."""
    line_index: int | None = None
    """Shared by the regions of one line or table row, from 0 in reading order."""
    text: str | None = None
    """None unless a recognizer has read the region."""
    text_score: float | None = None
    """The recognizer's confidence, from 0 to 1."""


def assign_reading_order(regions: Sequence[Region]) -> list[Region]:
    """Set `reading_order` and `line_index` from the polygons alone, assuming an upright page."""
    if not regions:
        return []
    vertices = np.stack([ribbons.from_ordered_polygon(np.array(r.polygon)) for r in regions])
    positions, lines = compute_reading_order(vertices, estimate_text_axis(vertices))
    return [
        replace(region, reading_order=position, line_index=line)
        for region, position, line in zip(regions, positions, lines, strict=True)
    ]


def group_lines(regions: Sequence[Region]) -> list[list[Region]]:
    """Return the lines of one page in reading order, each with its regions in reading order."""
    if any(region.reading_order is None for region in regions):
        regions = assign_reading_order(regions)
    lines: dict[int | None, list[Region]] = {}
    for region in sorted(regions, key=lambda region: region.reading_order or 0):
        lines.setdefault(region.line_index, []).append(region)
    return list(lines.values())
