"""The pages of a TIFF."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from wildtext.errors import ImageError
from wildtext.imaging.color import array_to_image, to_uint8
from wildtext.imaging.document import PageHeader
from wildtext.imaging.orientation import UPRIGHT, get_upright_size, to_upright_pixels

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_REDUCED_OR_MASK = 0b101  # the NewSubfileType bits of thumbnails, pyramid levels and masks
_MIN_IS_WHITE = 0
_COLOR_CHANNEL_COUNTS = {_MIN_IS_WHITE: 1, 1: 1, 2: 3}
"""By photometric interpretation, for the pages that are decoded as arrays: gray and RGB."""
_ALPHA_SAMPLES = ((1,), (2,))  # associated and unassociated
_MAX_SAMPLES_PER_PIXEL = 8
_UNITS_PER_INCH = {2: 1.0, 3: 2.54}  # by ResolutionUnit: inches and centimeters

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # damage becomes an ImageError


class TiffDocument:
    """A TIFF file. Pillow decodes the common pixel formats, and tifffile any other gray or RGB."""

    def __init__(self, file: BinaryIO) -> None:
        import tifffile

        file.seek(0)
        self._file, self._tiff = file, tifffile.TiffFile(file)
        self._image: Image.Image | None = None
        types = [frame.aspage().subfiletype for frame in self._tiff.pages]
        frames = [index for index, bits in enumerate(types) if not bits & _REDUCED_OR_MASK]
        self._frames = frames or list(range(len(types)))
        # The rest of a truncated file counts as one page, which gives an error.
        self.page_count = len(self._frames) + (not types or self._is_truncated())

    def read_size(self, page: int) -> tuple[int, int]:
        tags = self._read_tags(page)
        return tags.imagewidth, tags.imagelength

    def read_header(self, page: int) -> PageHeader:
        tags = self._read_tags(page)
        size = get_upright_size((tags.imagewidth, tags.imagelength), _get_orientation(tags))
        return PageHeader(*size, format_name="TIFF", dpi=_get_dpi(tags))

    def open_page(self, page: int) -> Image.Image:
        tags = self._read_tags(page)
        is_array = (
            tags.photometric in _COLOR_CHANNEL_COUNTS
            and tags.samplesperpixel <= _MAX_SAMPLES_PER_PIXEL
            and tags.imagedepth == 1
        )
        if is_array and np.max(tags.bitspersample) > 8:  # Pillow would drop the low bits, or fail
            return _decode_array(tags)
        image, self._image = self._image, None  # it is unusable after a failed seek
        try:
            image = image or Image.open(self._file, formats=["TIFF"])
            image.seek(self._frames[page - 1])
        except (Image.UnidentifiedImageError, SyntaxError) as error:
            if is_array:
                return _decode_array(tags)
            raise ImageError(
                f"the TIFF's pixel format is not supported: {tags.samplesperpixel} samples of "
                f"{tags.bitspersample} bits, photometric interpretation {tags.photometric:d}"
            ) from error
        self._image = image
        return image

    def close(self) -> None:
        self._tiff.close()

    def _read_tags(self, page: int) -> Any:
        if page > len(self._frames):
            raise ImageError(f"the image is damaged: the TIFF is truncated at page {page}")
        return self._tiff.pages[self._frames[page - 1]].aspage()

    def _is_truncated(self) -> bool:
        """Whether the last readable directory links to another one."""
        self._file.seek(self._tiff.pages.next_page_offset or 0)
        return any(self._file.read(self._tiff.tiff.offsetsize))


class OpenedTiffDocument:
    """A TIFF that Pillow has opened. Its current frame is left as it is."""

    def __init__(self, image: Any) -> None:
        self._image = image
        frames = range(image.n_frames)
        self._frames = [frame for frame in frames if self._is_page(frame)] or list(frames)
        self.page_count = len(self._frames)

    def read_size(self, page: int) -> tuple[int, int]:
        return self.read_header(page)[:2]

    def read_header(self, page: int) -> PageHeader:
        with self._select_frame(self._frames[page - 1]):
            return PageHeader.from_image(self._image)

    def open_page(self, page: int) -> Image.Image:
        with self._select_frame(self._frames[page - 1]):
            return self._image.copy()

    def _is_page(self, frame: int) -> bool:
        with self._select_frame(frame):
            return not self._image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _REDUCED_OR_MASK

    @contextmanager
    def _select_frame(self, frame: int) -> Iterator[None]:
        current_frame = self._image.tell()
        self._image.seek(frame)
        try:
            yield
        finally:
            self._image.seek(current_frame)


def _get_orientation(tags: Any) -> int:
    return int(tags.tags.valueof(ExifTags.Base.Orientation, UPRIGHT))


def _get_dpi(tags: Any) -> float | None:
    match tags.tags.valueof(ExifTags.Base.XResolution), _UNITS_PER_INCH.get(tags.resolutionunit):
        case (numerator, denominator), float(units_per_inch) if denominator:
            return numerator / denominator * units_per_inch
    return None


def _decode_array(tags: Any) -> Image.Image:
    planes = tags.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, height, width, samples)
    samples = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
    channel_count = _COLOR_CHANNEL_COUNTS[tags.photometric]
    pixels = to_uint8(samples[..., :channel_count])
    if tags.photometric == _MIN_IS_WHITE:
        pixels = 255 - pixels
    if tags.extrasamples[:1] in _ALPHA_SAMPLES:
        pixels = np.dstack([pixels, to_uint8(samples[..., channel_count])])
    return array_to_image(to_upright_pixels(pixels, _get_orientation(tags)))
