"""Polygons for the shapes of annotation tools. Angles are clockwise on the screen, in radians."""

import numpy as np
from numpy.typing import ArrayLike

from wildtext.geometry.polygons import make_rectangle

_ELLIPSE_VERTEX_COUNT = 16


def rotate_points(points: np.ndarray, angle: float, origin: ArrayLike) -> np.ndarray:
    """Rotate points (count, 2) about `origin`."""
    if not angle:
        return points
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return (points - np.asarray(origin)) @ rotation + origin


def make_rotated_box(
    left: float, top: float, width: float, height: float, angle: float
) -> np.ndarray:
    """Return the corners (4, 2) of a box that is rotated about its center."""
    corners = make_rectangle(left, top, left + width, top + height)
    return rotate_points(corners, angle, corners.mean(axis=0))


def make_ellipse(center: ArrayLike, radii: ArrayLike, angle: float = 0) -> np.ndarray:
    """Return the vertices (16, 2) of an ellipse with these x and y radii before rotation."""
    phases = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTEX_COUNT, endpoint=False)
    points = np.stack([np.cos(phases), np.sin(phases)], axis=1) * radii + center
    return rotate_points(points, angle, center)
