"""Moving the ends of long lines to the ends of their ink.

A line is merged from segments, and the outermost one can be off by a few characters. Lengths that
end in `_HEIGHTS` are in text heights.
"""

from dataclasses import dataclass

import numpy as np

from wildtext.geometry.ribbons import compute_height, compute_length
from wildtext.geometry.segments import MIN_LINE_LENGTH_HEIGHTS
from wildtext.imaging.crops import rectify_region
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.detection.context import DetectionContext
from wildtext.structures.detections import Detections

MAX_TRIM_HEIGHTS = 2
MAX_EXTENSION_HEIGHTS = 8
MAX_GAP_HEIGHTS = 0.3
"""A line continues across gaps in its ink up to this length."""
END_MARGIN_HEIGHTS = 0.12
PROFILE_BAND = np.array([0.15, 0.82])
"""The part of a line's height that is examined. It excludes underlines and adjacent lines."""
MIN_INK_CONTRAST_FRACTION = 0.35
SAMPLES_PER_HEIGHT = 20


@dataclass(frozen=True)
class LineEndPass:
    """Moves the ends of long lines to the ends of their ink. Follows `FilterPass`."""

    async def __call__(self, context: DetectionContext) -> None:
        snapped = snap_line_ends(context.detections, context.image)
        if not np.array_equal(snapped.ribbons, context.detections.ribbons):
            # An extended line may now reach the rest of itself.
            context.detections = context.filter_detections(snapped)


def snap_line_ends(detections: Detections, image: LazyImage) -> Detections:
    """Return `detections`, in full-resolution pixels, with each long line spanning its ink."""
    ribbons, heights = detections.ribbons.copy(), detections.compute_text_heights()
    for index in np.flatnonzero(compute_length(ribbons) > MIN_LINE_LENGTH_HEIGHTS * heights):
        pixels = image.get_pixels(SAMPLES_PER_HEIGHT / heights[index])
        for line in ribbons[index], ribbons[index, :, ::-1]:
            line[:, -1] += _compute_end_offset(line, pixels, pixels.shape[1] / image.width)
    return Detections(ribbons, detections.scores)


def _compute_end_offset(line: np.ndarray, pixels: np.ndarray, scale: float) -> np.ndarray:
    """Return the x, y offset of the line's last vertex pair. `scale` maps it to `pixels`."""
    step = (line[:, -1] - line[:, -2]).mean(axis=0)
    step *= compute_height(line) / np.linalg.norm(step)
    edge = line[0, -1] + PROFILE_BAND[:, None] * (line[1, -1] - line[0, -1])
    band = np.stack([edge - MAX_TRIM_HEIGHTS * step, edge + MAX_EXTENSION_HEIGHTS * step], axis=1)
    width = (MAX_TRIM_HEIGHTS + MAX_EXTENSION_HEIGHTS) * SAMPLES_PER_HEIGHT
    height = round(np.ptp(PROFILE_BAND) * SAMPLES_PER_HEIGHT)
    gray = rectify_region(pixels, band * scale, width, height).mean(axis=2)

    end = MAX_TRIM_HEIGHTS * SAMPLES_PER_HEIGHT
    if np.median(gray) < np.quantile(gray[:, :end], [0.02, 0.98]).mean():
        gray = -gray  # light text on a dark background
    ink, background = np.quantile(gray[:, :end], [0.02, 0.7])
    is_ink = background - gray > MIN_INK_CONTRAST_FRACTION * (background - ink)
    (columns,) = np.nonzero(is_ink.any(axis=0))
    if not len(columns) or columns[0] >= end:
        return np.zeros(2)
    following = np.append(columns[1:], width)
    is_last = (following - columns > MAX_GAP_HEIGHTS * SAMPLES_PER_HEIGHT) & (following > end)
    if not is_last.any():  # texture, or a rule through the line
        return np.zeros(2)
    return step * ((columns[is_last][0] + 1 - end) / SAMPLES_PER_HEIGHT + END_MARGIN_HEIGHTS)
