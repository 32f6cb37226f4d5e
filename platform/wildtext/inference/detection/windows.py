"""Rectangular parts of an image that are processed separately.

A window is an array (2, 2): its top-left and bottom-right corners as x, y in pixels. `size` is the
image's width and height.
"""

import cv2
import numpy as np

from wildtext.config.detector import SIDE_MULTIPLE

_CELLS_PER_MARGIN = 4


def compute_windows(seeds: np.ndarray, margin: float, size: np.ndarray) -> np.ndarray:
    """Return disjoint windows (count, 2, 2) that contain the boxes `seeds` with `margin` pixels."""
    cell_size = margin / _CELLS_PER_MARGIN
    starts = np.clip(seeds[:, 0] - margin, 0, size) // cell_size
    stops = np.ceil(np.clip(seeds[:, 1] + margin, 0, size) / cell_size)
    boxes = np.stack([starts, stops], axis=1).astype(int)
    grid = np.zeros(np.ceil(size[::-1] / cell_size).astype(int), np.uint8)
    while True:  # the bounding box of one component may overlap another
        for (left, top), (right, bottom) in boxes:
            grid[top:bottom, left:right] = 1
        starts_and_sizes = cv2.connectedComponentsWithStats(grid)[2][1:, :4].reshape(-1, 2, 2)
        merged = np.cumsum(starts_and_sizes, axis=1)
        if len(merged) == len(boxes):
            return np.minimum(merged * cell_size, size)
        boxes = merged


def expand_window(window: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Grow a window to multiples of SIDE_MULTIPLE, so that image content replaces padding."""
    sides = np.minimum(np.ceil((window[1] - window[0]) / SIDE_MULTIPLE) * SIDE_MULTIPLE, size)
    start = np.clip(window.mean(axis=0) - sides / 2, 0, size - sides).round()
    return np.array([start, start + sides], int)


def is_inside(points: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return whether all points of each row of `points` (count, points, 2) are in `window`."""
    return ((points >= window[0]) & (points <= window[1])).all(axis=(1, 2))


def is_near_border(
    ribbons: np.ndarray, distances: np.ndarray, windows: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Return whether each ribbon is near a window border that is not also an image border.

    Args:
        ribbons: Vertices (count, 2, pairs, 2) in image pixels.
        distances: The distance (count,) in pixels below which a vertex is near.
        windows: One window per ribbon (count, 2, 2), or one for all (2, 2).
        size: The image's width and height.
    """
    start, stop = windows[..., 0, :], windows[..., 1, :]
    near_start = (start > 0) & (ribbons.min(axis=(1, 2)) - distances[:, None] < start)
    near_stop = (stop < size) & (ribbons.max(axis=(1, 2)) + distances[:, None] > stop)
    return (near_start | near_stop).any(axis=1)
