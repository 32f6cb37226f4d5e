"""Rectified crops: the pixels along a ribbon, resampled to a rectangle."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from wildtext.geometry import ribbons
from wildtext.geometry.polygons import make_rectangle

MAX_CROP_LENGTH_PX = 16_000
TEXT_END_MARGIN_HEIGHTS = 0.25
TEXT_SIDE_MARGIN_HEIGHTS = 0.2
_PADDING_HEIGHTS = 0.35
"""Padding on every side of a padded crop, in text heights."""
_MAX_PADDED_ASPECT_RATIO = 30


def rectify_regions(pixels: np.ndarray, regions: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resample the inside of each ribbon to a rectangle.

    Args:
        pixels: The image, uint8 (image height, image width, 3).
        regions: Ribbons (count, 2, pairs, 2), in the coordinates of `pixels`.
        width: Width of a crop in pixels.
        height: Height of a crop in pixels.

    Returns:
        uint8 (count, height, width, 3). Outside the image, its border is repeated.
    """
    # Large text is supersampled and averaged down, or thin strokes would be lost to aliasing.
    factors = np.where(ribbons.compute_height(regions) > 1.5 * height, 2, 1).tolist()
    # remap accepts at most 32,767 pixels a side, so it gets only the ribbon's bounding box.
    last_pixel = np.array(pixels.shape[1::-1]) - 1
    starts = np.clip(regions.min(axis=(1, 2)) - 1, 0, last_pixel).astype(int)
    stops = np.clip(regions.max(axis=(1, 2)) + 1, 0, last_pixel).astype(int) + 1
    vertices = (regions - starts[:, None, None] - 0.5).astype(np.float32)

    crops = np.empty((len(regions), height, width, *pixels.shape[2:]), pixels.dtype)
    boxes = np.hstack([starts, stops]).tolist()
    for index, (left, top, right, bottom) in enumerate(boxes):
        factor = factors[index]
        along = _compute_boundary_weights(width * factor, regions.shape[2])
        boundaries = (along @ vertices[index].reshape(-1, 2)).reshape(2, -1)
        points = (_compute_row_weights(height * factor) @ boundaries).reshape(-1, width * factor, 2)
        window = pixels[top:bottom, left:right]
        crop = cv2.remap(window, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        crops[index] = cv2.resize(crop, (width, height)) if factor > 1 else crop
    return crops


def rectify_region(pixels: np.ndarray, ribbon: np.ndarray, width: int, height: int) -> np.ndarray:
    """Return the crop (height, width, 3) of one ribbon, as `rectify_regions` does."""
    return rectify_regions(pixels, ribbon[None], width, height)[0]


def rectify_polygon(
    pixels: np.ndarray, polygon: np.ndarray, max_length: int = MAX_CROP_LENGTH_PX
) -> np.ndarray:
    """Rectify a polygon (vertices, 2) at its own size, scaled down to `max_length` pixels."""
    return _rectify_at_own_size(pixels, ribbons.from_polygon(polygon, 9), max_length)


def extract_text_crop(pixels: np.ndarray, polygon: ArrayLike) -> np.ndarray:
    """Rectify a region for a recognizer, at its own resolution, with a margin and square ends.

    The text runs from left to right. A column's top is at the left, with its glyphs on their side.

    Args:
        pixels: The full-resolution image, uint8 (height, width, 3).
        polygon: A `Region.polygon`, whose vertex order gives the reading direction.

    Returns:
        uint8 (height, width, 3), scaled down if it would be longer than MAX_CROP_LENGTH_PX.
    """
    ribbon = ribbons.from_ordered_polygon(np.asarray(polygon, float), pairs=9)
    ribbon = ribbons.square_ribbon(ribbon, TEXT_END_MARGIN_HEIGHTS, TEXT_SIDE_MARGIN_HEIGHTS)
    return _rectify_at_own_size(pixels, ribbon, MAX_CROP_LENGTH_PX)


def _rectify_at_own_size(pixels: np.ndarray, ribbon: np.ndarray, max_length: int) -> np.ndarray:
    size = np.array([ribbons.compute_length(ribbon), ribbons.compute_height(ribbon)])
    size *= min(max_length / size.max(), 1)
    width, height = np.maximum(size, 1).round().astype(int).tolist()
    return rectify_region(pixels, ribbon, width, height)


def extract_padded_crop(
    pixels: np.ndarray, ribbon: np.ndarray, max_height: int
) -> tuple[bytes, np.ndarray]:
    """Rectify a region with padding, so that augmentation can crop it again more loosely.

    Args:
        pixels: The image, uint8 (height, width, 3).
        ribbon: Shape (2, pairs, 2), in the coordinates of `pixels`.
        max_height: Limit on the text height in the crop, in pixels.

    Returns:
        The crop as a JPEG, and the corners (4, 2) of the region in it.
    """
    text_height = max(float(ribbons.compute_height(ribbon)), 4)
    aspect = float(
        np.clip(ribbons.compute_length(ribbon) / text_height, 0.3, _MAX_PADDED_ASPECT_RATIO)
    )
    padding = _PADDING_HEIGHTS
    along = np.linspace(-padding / aspect, 1 + padding / aspect, ribbon.shape[1])
    padded = ribbons.sample_grid(ribbon, along, np.array([-padding, 1 + padding]))
    crop_text_height = min(1.3 * text_height, max_height)
    width, height = (round(crop_text_height * (side + 2 * padding)) for side in (aspect, 1))
    crop = cv2.cvtColor(rectify_region(pixels, padded, width, height), cv2.COLOR_RGB2BGR)
    corners = (make_rectangle(0, 0, aspect, 1) + padding) * crop_text_height
    return cv2.imencode(".jpg", crop)[1].tobytes(), corners


@lru_cache(maxsize=8)
def _compute_boundary_weights(column_count: int, pair_count: int) -> np.ndarray:
    """Return weights that map a ribbon's vertices to a point on each side for every column."""
    along, across = _compute_pixel_centers(column_count), np.array([0.0, 1.0])
    return ribbons.compute_grid_weights(along, across, pair_count).astype(np.float32)


@lru_cache(maxsize=8)
def _compute_row_weights(row_count: int) -> np.ndarray:
    """Return weights (rows, 2) that interpolate between the two sides."""
    centers = _compute_pixel_centers(row_count)
    return np.stack([1 - centers, centers], axis=1)


def _compute_pixel_centers(count: int) -> np.ndarray:
    return (np.arange(count, dtype=np.float32) + 0.5) / count
