"""Encoding pixels as files that every other program reads alike."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from wildtext.imaging.document import PageHeader
from wildtext.imaging.lazy_image import LazyImage
from wildtext.imaging.orientation import UPRIGHT

_PORTABLE_SUFFIXES: dict[str | None, str] = {"JPEG": ".jpg", "PNG": ".png"}


def encode_image(pixels: np.ndarray, format_name: str = "PNG") -> bytes:
    """Encode uint8 pixels (height, width, 3) in one of Pillow's formats."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format_name, compress_level=1, quality=85)
    return buffer.getvalue()


def is_portable(header: PageHeader) -> bool:
    """Whether a file is an upright RGB or gray JPEG or PNG."""
    is_plain = header.mode in ("RGB", "L") and header.orientation == UPRIGHT
    return is_plain and header.format_name in _PORTABLE_SUFFIXES


def encode_upright(content: Path | bytes, image: LazyImage) -> tuple[bytes, str]:
    """Return the bytes and the suffix of a file that shows one page upright.

    Args:
        content: The original file, which is returned if it `is_portable`.
        image: The page, which is otherwise encoded as PNG.
    """
    if is_portable(image.header):
        suffix = _PORTABLE_SUFFIXES[image.header.format_name]
        return content if isinstance(content, bytes) else content.read_bytes(), suffix
    return encode_image(image.get_pixels()), ".png"
