"""Opening image sources: format detection by content, limits and error translation."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import Image, UnidentifiedImageError

from wildtext.errors import ImageError, ImageTooLargeError, UnknownFormatError
from wildtext.imaging.color import array_to_image
from wildtext.imaging.document import Document, PageHeader, SinglePageDocument
from wildtext.imaging.pdf import MAX_SIGNATURE_OFFSET, PDF_SIGNATURE, PdfDocument
from wildtext.imaging.tiff import TIFF_SIGNATURES, OpenedTiffDocument, TiffDocument
from wildtext.structures.images import DEFAULT_DPI, MAX_MEGAPIXELS

ImageSource = str | os.PathLike[str] | bytes | BinaryIO | Image.Image | np.ndarray
ReusableSource = Path | bytes | Image.Image | np.ndarray
"""A source that can be opened more than once."""

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jp2 .jpe .jpeg .jpg .mpo .pbm .pgm .png .pnm .ppm .tif "
    ".tiff .webp".split()
)
# Pillow supports more formats, but runs external programs for some of them (EPS).
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")

pillow_heif.register_heif_opener()


def to_reusable_source(source: ImageSource) -> ReusableSource:
    """Read a file object whole, from its start if it is seekable. It is not closed."""
    if isinstance(source, bytes | Image.Image | np.ndarray):
        return source
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
        raise TypeError(
            f"expected a path, bytes, a binary file object, a PIL image or an array, "
            f"got {type(source).__name__}"
        )
    with translate_errors():
        if hasattr(source, "seekable") and source.seekable():
            source.seek(0)
        return bytes(source.read())


@contextmanager
def open_document(
    source: ImageSource, max_megapixels: float = MAX_MEGAPIXELS, dpi: float = DEFAULT_DPI
) -> Iterator[Document]:
    """Open a source without decoding it. Any failure inside the block becomes an ImageError.

    Args:
        source: The image. Its format is detected from its content.
        max_megapixels: Pillow's own limit is raised to at least this. See `check_page`.
        dpi: Resolution at which PDF pages are rendered.
    """
    source = to_reusable_source(source)
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, int(max_megapixels * 1e6))
    with translate_errors(max_megapixels), ExitStack() as resources:
        if isinstance(source, np.ndarray):
            yield SinglePageDocument(array_to_image(source))
        elif isinstance(source, Image.Image):
            yield _wrap_image(source)
        else:
            yield _open_file(source, dpi, resources)


def count_pages(source: ImageSource, max_megapixels: float = MAX_MEGAPIXELS) -> int:
    """Return the page count. A TIFF's thumbnails and an animation's frames are not pages."""
    with open_document(source, max_megapixels) as document:
        return document.page_count


def read_header(
    source: ImageSource,
    page: int | None = None,
    max_megapixels: float = MAX_MEGAPIXELS,
    dpi: float = DEFAULT_DPI,
) -> PageHeader:
    """Return the size and orientation of a page. See `check_page`."""
    with open_document(source, max_megapixels, dpi) as document:
        return check_page(document, page, max_megapixels)


def check_page(document: Document, page: int | None, max_megapixels: float) -> PageHeader:
    """Return a page's header, or raise ImageError if it is missing, empty or too large.

    Args:
        document: The open file.
        page: Page number from 1. None is accepted only if there is one page.
        max_megapixels: Limit on width times height, in millions of pixels.
    """
    page_count = document.page_count
    if page is None and page_count > 1:
        raise ImageError(f"the file has {page_count} pages: choose one with `page`")
    if page is not None and not 1 <= page <= page_count:
        raise ImageError(f"there is no page {page}: the file has {page_count}")
    width, height = document.read_size(page or 1)
    if width * height > max_megapixels * 1e6:
        raise _make_too_large_error(max_megapixels)
    if width * height == 0:
        raise ImageError("the image has no pixels")
    return document.read_header(page or 1)


@contextmanager
def translate_errors(max_megapixels: float = MAX_MEGAPIXELS) -> Iterator[None]:
    """Raise ImageError for any exception of a decoder or of the file system."""
    try:
        yield
    except ImageError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _make_too_large_error(max_megapixels) from error
    except UnidentifiedImageError as error:
        message = f"not an image in a known format ({', '.join(_FORMATS)})"
        raise UnknownFormatError(message) from error
    except MemoryError as error:
        raise ImageError("not enough memory to decode the image", retry=True) from error
    except Exception as error:  # decoders raise many types for damaged data
        if isinstance(error, OSError) and error.errno:
            raise ImageError(f"can't read the file: {error}", retry=True) from error
        raise ImageError(f"the image is damaged: {error}") from error


def _open_file(source: Path | bytes, dpi: float, resources: ExitStack) -> Document:
    file: BinaryIO = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    resources.enter_context(file)
    prefix = file.read(MAX_SIGNATURE_OFFSET + len(PDF_SIGNATURE))
    if prefix.startswith(TIFF_SIGNATURES):
        return resources.enter_context(closing(TiffDocument(file)))
    try:
        return SinglePageDocument(resources.enter_context(Image.open(file, formats=_FORMATS)))
    except UnidentifiedImageError:
        # Checked last, since an image's metadata may contain the signature too.
        if PDF_SIGNATURE not in prefix:
            raise
    return resources.enter_context(closing(PdfDocument(source, dpi)))


def _wrap_image(image: Image.Image) -> Document:
    is_multipage_tiff = image.format == "TIFF" and getattr(image, "is_animated", False)
    return OpenedTiffDocument(image) if is_multipage_tiff else SinglePageDocument(image)


def _make_too_large_error(max_megapixels: float) -> ImageTooLargeError:
    message = f"the image is over the limit of {max_megapixels:g} megapixels"
    return ImageTooLargeError(message, retry=True)
