"""Conversion of any bit depth, color space or transparency to 8-bit RGB."""

import cv2
import numpy as np
from PIL import Image

from wildtext.errors import ImageError

_BACKGROUND_LEVELS = np.array([255, 0, 128, 191, 64])
"""Gray levels that may replace transparency, in order of preference."""
_SUFFICIENT_CONTRAST = 110
"""Luma difference from which a foreground pixel is fully visible on a background."""
_OUTLIER_FRACTION = 1e-4
_MIN_OUTLIER_COUNT = 3  # the channels of one pixel
_MAX_RANGE_SAMPLES = 4_000_000


def to_rgb(image: Image.Image, reduction: int = 1) -> np.ndarray:
    """Return the pixels as uint8 (height, width, 3), with each side divided by `reduction`."""
    if reduction > 1:
        image = _convert_for_averaging(image).reduce(reduction)
    if image.mode.startswith(("I", "F")):
        image = array_to_image(np.asarray(image))
    if image.has_transparency_data:
        image = _flatten_alpha(image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def array_to_image(array: np.ndarray) -> Image.Image:
    """Convert an array of any numeric type to an 8-bit image.

    Args:
        array: Shape (height, width) or (height, width, channels), where 1 to 4 channels are gray,
            gray with alpha, RGB and RGBA.
    """
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)) or not array.size:
        raise ImageError(
            f"expected an array of shape (height, width) or (height, width, 1 to 4 channels), "
            f"got {array.shape}"
        )
    if array.dtype.kind not in "buif":
        raise ImageError(f"expected an array of numbers, got dtype {array.dtype}")
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    if array.ndim == 3 and array.shape[2] in (2, 4):  # alpha has its own range
        return Image.fromarray(np.dstack([to_uint8(array[..., :-1]), to_uint8(array[..., -1])]))
    return Image.fromarray(to_uint8(array))


def to_uint8(values: np.ndarray) -> np.ndarray:
    """Scale values to 0..255, taking their range from the data: 12-bit scans use 16-bit files."""
    is_float = values.dtype.kind == "f"
    values = np.nan_to_num(values.astype(np.float32), copy=False, posinf=0, neginf=0)
    black, white = _estimate_range(values, is_float)
    values -= black
    values *= 255 / (white - black)
    return values.clip(0, 255, out=values).round(out=values).astype(np.uint8)


def _estimate_range(values: np.ndarray, is_float: bool) -> tuple[float, float]:
    """Return the black and white levels. A few outliers, such as hot pixels, have no effect."""
    sample = values.ravel()[:: 1 + values.size // _MAX_RANGE_SAMPLES]
    outlier_count = max(int(sample.size * _OUTLIER_FRACTION), _MIN_OUTLIER_COUNT)
    ranks = [0, sample.size - 1]
    if sample.size > 100 * outlier_count:
        ranks = [outlier_count, sample.size - 1 - outlier_count]
    low, high = np.partition(sample, ranks)[ranks].tolist()
    if low < -0.25 * abs(high) and low < high:  # signed data
        return low, high
    if high <= 1:
        return 0, 1
    if is_float and high < 128:  # 0..1 with overshoot, or linear radiance
        return 0, high
    return 0, 2 ** max(round(high).bit_length(), 8) - 1


def _convert_for_averaging(image: Image.Image) -> Image.Image:
    """Convert to the smallest mode whose values can be averaged."""
    if image.mode.startswith("I;"):
        return image.convert("I")
    if image.mode.startswith("P") or "transparency" in image.info:
        return image.convert("RGBA" if image.has_transparency_data else "RGB")
    return image.convert("L") if image.mode == "1" else image


def _flatten_alpha(image: Image.Image) -> Image.Image:
    """Composite an RGBA image on the gray level that contrasts most with the foreground's edges.

    Only pixels next to transparency can merge with the background, so the interior of a large
    shape does not outweigh text. Black and white text together get a middle gray.
    """
    alpha = np.asarray(image.getchannel("A"))
    edge_weights = alpha - cv2.erode(alpha, np.ones((3, 3), np.uint8))
    is_edge = edge_weights > 0
    luma = np.asarray(image.convert("L"))[is_edge]
    histogram = np.bincount(luma, edge_weights[is_edge], minlength=256)
    contrasts = np.abs(_BACKGROUND_LEVELS[:, None] - np.arange(256))
    costs = np.maximum(1 - contrasts / _SUFFICIENT_CONTRAST, 0) ** 2 @ histogram
    flattened = Image.new("RGB", image.size, (int(_BACKGROUND_LEVELS[costs.argmin()]),) * 3)
    flattened.paste(image, mask=image)
    return flattened
