"""The interface that every kind of image file has: a sequence of pages."""

from typing import NamedTuple, Protocol

from PIL import Image

from wildtext.imaging.orientation import UPRIGHT, get_orientation, get_upright_size


class PageHeader(NamedTuple):
    """What is known of a page before its pixels are decoded."""

    width: int
    """Of the upright page, in pixels."""
    height: int
    orientation: int = UPRIGHT
    """The EXIF orientation that decoding applies."""
    format_name: str | None = None
    """Pillow's name for the file format, or "PDF"."""
    mode: str | None = None
    """Pillow's name for the pixel format."""
    dpi: float | None = None
    """The horizontal resolution that the file states."""

    @classmethod
    def from_image(cls, image: Image.Image) -> PageHeader:
        orientation = get_orientation(image)
        width, height = get_upright_size(image.size, orientation)
        dpi = float(image.info["dpi"][0]) if "dpi" in image.info else None
        return cls(width, height, orientation, image.format, image.mode, dpi)


class Document(Protocol):
    """An open image file. Pages count from 1."""

    page_count: int

    def read_size(self, page: int) -> tuple[int, int]:
        """Return the stored width and height, without decoding any pixels."""
        ...

    def read_header(self, page: int) -> PageHeader:
        """This decodes a PNG, whose EXIF data may follow its pixels."""
        ...

    def open_page(self, page: int) -> Image.Image:
        """Return the page, perhaps not yet decoded. It is valid until the next call."""
        ...


class SinglePageDocument:
    """An image that Pillow has opened. Of an animation, the current frame is the only page."""

    page_count = 1

    def __init__(self, image: Image.Image) -> None:
        self._image = image

    def read_size(self, page: int) -> tuple[int, int]:
        return self._image.size

    def read_header(self, page: int) -> PageHeader:
        return PageHeader.from_image(self._image)

    def open_page(self, page: int) -> Image.Image:
        return self._image
