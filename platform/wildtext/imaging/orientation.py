"""EXIF orientation: the mapping between a file's stored pixels and the upright image."""

import numpy as np
from PIL import ExifTags, Image

UPRIGHT = 1
_MIRRORS_X = (2, 3, 6, 7)
_MIRRORS_Y = (3, 4, 7, 8)
_SWAPS_AXES = (5, 6, 7, 8)


def get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, 1 to 8, still to be applied. Pillow applies a TIFF's itself."""
    if image.format == "TIFF":
        return UPRIGHT
    orientation = image.getexif().get(ExifTags.Base.Orientation, UPRIGHT)
    return orientation if orientation in range(1, 9) else UPRIGHT


def get_upright_size(stored_size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """Return the (width, height) of an image after its EXIF orientation is applied."""
    return stored_size[::-1] if orientation in _SWAPS_AXES else stored_size


def to_stored_frame(points: np.ndarray, orientation: int, width: int, height: int) -> np.ndarray:
    """Map points from the upright image to the frame of the stored pixels.

    Args:
        points: Coordinates (..., 2) as x, y in the upright image.
        orientation: The file's EXIF orientation.
        width: Width of the upright image in pixels.
        height: Height of the upright image in pixels.
    """
    is_mirrored = orientation in _MIRRORS_X, orientation in _MIRRORS_Y
    points = np.where(is_mirrored, (width, height) - points, points)
    return points[..., ::-1] if orientation in _SWAPS_AXES else points


def to_stored_pixels(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of upright pixels (height, width, ...) in the order that the file stores."""
    pixels = _mirror_pixels(pixels, orientation)
    return pixels.swapaxes(0, 1) if orientation in _SWAPS_AXES else pixels


def to_upright_pixels(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Invert `to_stored_pixels`."""
    pixels = pixels.swapaxes(0, 1) if orientation in _SWAPS_AXES else pixels
    return _mirror_pixels(pixels, orientation)


def _mirror_pixels(pixels: np.ndarray, orientation: int) -> np.ndarray:
    x_step = -1 if orientation in _MIRRORS_X else 1
    y_step = -1 if orientation in _MIRRORS_Y else 1
    return pixels[::y_step, ::x_step]
