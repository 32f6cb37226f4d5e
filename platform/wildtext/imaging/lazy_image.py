"""Pages that are decoded at no more than the resolution that is requested."""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext

import cv2
import numpy as np
from PIL import Image, ImageOps

from wildtext.errors import ImageError
from wildtext.imaging.color import to_rgb
from wildtext.imaging.decode import (
    ImageSource,
    check_page,
    open_document,
    to_reusable_source,
    translate_errors,
)
from wildtext.imaging.document import Document, PageHeader, SinglePageDocument
from wildtext.imaging.orientation import UPRIGHT, get_orientation
from wildtext.structures.images import DEFAULT_DPI, MAX_MEGAPIXELS

_MIN_CACHED_PIXELS = 6_000_000
"""Formats other than JPEG are cached at this size or more, so a second decode is rare."""


class LazyImage:
    """One page as upright 8-bit RGB, decoded again whenever a higher resolution is requested.

    Args:
        source: A path, encoded bytes, a binary file object, a PIL image or an array.
        page: Page number from 1. A file with several pages requires it.
        min_pixels: The first decode has at least this many pixels, if the page has so many.
        max_megapixels: A larger page is refused from its header.
        dpi: Resolution at which a PDF page is rendered.
        document: `source`, already open, to be used for the first decode.

    Attributes:
        header: The page's header.
        width: Width of the upright, full-resolution page in pixels.
        height: Its height.

    Raises:
        ImageError: The source is unreadable, damaged or too large.
    """

    def __init__(
        self,
        source: ImageSource,
        page: int | None = None,
        *,
        min_pixels: float = math.inf,
        max_megapixels: float = MAX_MEGAPIXELS,
        dpi: float = DEFAULT_DPI,
        document: Document | None = None,
    ) -> None:
        self._source = to_reusable_source(source)
        if page is None and isinstance(source, Image.Image) and source.format == "TIFF":
            # The caller has chosen a frame with `seek`, and may seek again.
            check_page(SinglePageDocument(source), None, max_megapixels)
            with translate_errors():
                self._source = source.copy()
        self._page, self._max_megapixels, self._dpi = page, max_megapixels, dpi
        opening = open_document(self._source, max_megapixels, dpi)
        with nullcontext(document) if document else opening as opened:
            self.header = check_page(opened, page, max_megapixels)
            self.width, self.height = self.header.width, self.header.height
            self._decode_page(opened, math.sqrt(min_pixels / (self.width * self.height)))

    @classmethod
    def from_pixels(
        cls,
        source: ImageSource,
        page: int | None,
        width: int,
        height: int,
        pixels: np.ndarray,
        *,
        max_megapixels: float = MAX_MEGAPIXELS,
        dpi: float = DEFAULT_DPI,
    ) -> LazyImage:
        """Wrap a page that another process has decoded. Its `header` has only the size.

        Args:
            source: As for the constructor, like `page` and the keyword arguments.
            width: Width of the upright, full-resolution page in pixels.
            height: Its height.
            pixels: The result of `get_pixels` at any scale.
        """
        image = cls.__new__(cls)
        image._source, image._page, image._pixels = to_reusable_source(source), page, pixels
        image._max_megapixels, image._dpi = max_megapixels, dpi
        image.header, image.width, image.height = PageHeader(width, height), width, height
        return image

    def without_pixels(self) -> LazyImage:
        """Return a copy that holds no pixels until it is decoded again."""
        image = copy.copy(self)
        image._pixels = np.empty((0, 0, 3), np.uint8)
        return image

    def get_pixels(self, scale: float = 1.0) -> np.ndarray:
        """Return uint8 (height, width, 3) at `scale` times the full resolution, or larger."""
        if self._pixels.shape[1] < max(math.floor(self.width * min(scale, 1)), 1):
            with open_document(self._source, self._max_megapixels, self._dpi) as document:
                check_page(document, self._page, self._max_megapixels)
                self._decode_page(document, scale)
        return self._pixels

    def resize(self, scale: float) -> np.ndarray:
        """Return uint8 (height, width, 3) at exactly `scale` times the full resolution."""
        size = _scale_size((self.width, self.height), scale)
        pixels = self.get_pixels(scale)
        # Halving is as sharp as an area filter and much faster. One bilinear step does the rest.
        while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
            pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
        return pixels if pixels.shape[1::-1] == size else cv2.resize(pixels, size)

    def _decode_page(self, document: Document, scale: float) -> None:
        image = document.open_page(self._page or 1)
        requested_size = _scale_size(image.size, min(scale, 1))
        if image is not self._source:  # the caller's own image must not be modified
            image.draft(None, requested_size)  # JPEG decodes faster at 1/2, 1/4 or 1/8
            ImageOps.exif_transpose(image, in_place=True)
        elif get_orientation(image) != UPRIGHT:
            image = ImageOps.exif_transpose(image)
        # Other formats cost the same at any size, so they are reduced only to save memory.
        cached_pixels = max(math.prod(requested_size), _MIN_CACHED_PIXELS)
        reduction = int(math.sqrt(image.width * image.height / cached_pixels))
        self._pixels = to_rgb(image, max(reduction, 1))


def decode_pages(
    source: ImageSource,
    pages: Iterable[int] | None = None,
    *,
    min_pixels: float = math.inf,
    max_megapixels: float = MAX_MEGAPIXELS,
    dpi: float = DEFAULT_DPI,
) -> Iterator[tuple[int, LazyImage | ImageError]]:
    """Open a file once, and decode each page when the iterator reaches it.

    Args:
        source: As for `LazyImage`, like the keyword arguments.
        pages: Page numbers from 1, or None for all.

    Yields:
        Each page number with its image or its error. A file that cannot be opened gives its error
        for every number in `pages`, or for page 1 if that is None.
    """
    with ExitStack() as resources:
        try:
            source = to_reusable_source(source)
            document = resources.enter_context(open_document(source, max_megapixels, dpi))
        except ImageError as error:
            for page in [1] if pages is None else pages:
                yield page, error
            return
        for page in range(1, document.page_count + 1) if pages is None else pages:
            result: LazyImage | ImageError
            try:
                with translate_errors(max_megapixels):
                    result = LazyImage(
                        source,
                        page,
                        min_pixels=min_pixels,
                        max_megapixels=max_megapixels,
                        dpi=dpi,
                        document=document,
                    )
            except ImageError as error:
                result = error
            yield page, result


def _scale_size(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
