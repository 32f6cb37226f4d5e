"""Recognizing a page from its pixels, and locating its ink without a network.

A page is any image that is mostly flat background: a scan, a screenshot or a close-up of a sheet
of paper. Its ink shows where text may be, even text that is too small for the network to detect.
Sizes are in pixels of the base pass's input.
"""

from dataclasses import dataclass

import cv2
import numpy as np

SAMPLE_STRIDE_PX = 6
BACKGROUND_WINDOW_SAMPLES = 9
"""The background is the median of a square of this many samples a side."""
CELL_SIDE_SAMPLES = 6
BACKGROUND_TOLERANCE = 10
"""A pixel within this many gray levels of the background belongs to it."""
MIN_BACKGROUND_FRACTION = 0.45
MAX_BACKGROUND_GRADIENT = 8
"""A cell is flat if enough of it is background, and that varies by less than this per sample."""
MIN_FLAT_FRACTION = 0.9
"""An image is a page if this fraction of its cells is flat."""
MIN_PAPER_FRACTION = 0.65
"""So is one with this fraction of flat cells that are paper or screen, unlike a wall or a sky."""
MIN_PAPER_LEVEL = 140
PAPER_TOLERANCE = 25
"""Paper is within this many gray levels of the median, which is above the previous value."""
MIN_SCREEN_FRACTION = 0.6
"""A screen of any color has no noise, so this fraction of it equals the background exactly."""
MIN_INK_CONTRAST = 20
STROKE_WINDOW_PX = 7
"""Ink also has half the highest contrast within this window, so blur does not join glyphs."""
MIN_BLOB_FILL = 0.12
"""A blob that fills less of its bounding box is a frame or a table's rules."""
MAX_GLYPH_SIZE_PX = 40


@dataclass(frozen=True)
class Ink:
    """The connected blobs of a page, without specks, rules and frames."""

    boxes: np.ndarray
    """Top-left and bottom-right corners (count, 2, 2), in full-resolution pixels."""
    glyph_size: float | None
    """The typical shorter side of a glyph in full-resolution pixels, if there are glyphs."""


def find_ink(pixels: np.ndarray, scale: float) -> Ink | None:
    """Return the ink of a page, or None if the image is not a page.

    Args:
        pixels: The resized image, uint8 (height, width, 3).
        scale: Resize factor from the full-resolution image to `pixels`.
    """
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    samples = np.ascontiguousarray(gray[::SAMPLE_STRIDE_PX, ::SAMPLE_STRIDE_PX])
    background = cv2.medianBlur(samples, BACKGROUND_WINDOW_SAMPLES)
    if not _is_page(samples, background):
        return None

    contrast = cv2.absdiff(gray, cv2.resize(background, gray.shape[::-1]))
    peak_contrast = cv2.dilate(contrast, np.ones((STROKE_WINDOW_PX,) * 2, np.uint8))
    mask = contrast > np.maximum(peak_contrast // 2, MIN_INK_CONTRAST)
    stats = cv2.connectedComponentsWithStats(mask.view(np.uint8))[2][1:]
    starts, sizes, areas = stats[:, :2], stats[:, 2:4], stats[:, 4]
    short_sides, long_sides, fill = sizes.min(1), sizes.max(1), areas / sizes.prod(1)
    is_rule = (long_sides > 10 * short_sides) & (fill > 0.9)
    is_kept = (short_sides > 1) & (long_sides > 2) & (fill > MIN_BLOB_FILL) & ~is_rule

    boxes = np.stack([starts, starts + sizes], axis=1)[is_kept] / scale
    if not (is_glyph := is_kept & (short_sides < MAX_GLYPH_SIZE_PX)).any():
        return Ink(boxes, None)
    # Weighting by area discounts dots and detached strokes.
    size = np.quantile(short_sides[is_glyph], 0.5, weights=areas[is_glyph], method="inverted_cdf")
    return Ink(boxes, float(size) / scale)


def _is_page(samples: np.ndarray, background: np.ndarray) -> bool:
    is_background = cv2.absdiff(samples, background) < BACKGROUND_TOLERANCE
    gradient = cv2.morphologyEx(background, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    grid_size = [max(side // CELL_SIDE_SAMPLES, 1) for side in samples.shape[::-1]]
    fractions, gradients, levels = (
        cv2.resize(values.astype(np.float32), grid_size, interpolation=cv2.INTER_AREA)
        for values in (is_background, gradient, background)
    )
    is_flat = (fractions > MIN_BACKGROUND_FRACTION) & (gradients < MAX_BACKGROUND_GRADIENT)
    if is_flat.mean() >= MIN_FLAT_FRACTION:
        return True
    median = np.median(levels)
    is_paper = (median > MIN_PAPER_LEVEL) & (np.abs(levels - median) < PAPER_TOLERANCE)
    is_screen = (samples == background).mean() >= MIN_SCREEN_FRACTION
    return bool((is_flat & (is_paper | is_screen)).mean() >= MIN_PAPER_FRACTION)
