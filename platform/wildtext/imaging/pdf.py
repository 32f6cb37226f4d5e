"""The pages of a PDF, rendered by PDFium."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import RLock

from PIL import Image

from wildtext.errors import ImageError
from wildtext.imaging.document import PageHeader
from wildtext.structures.images import DEFAULT_DPI

POINTS_PER_INCH = 72
PDF_SIGNATURE = b"%PDF-"
MAX_SIGNATURE_OFFSET = 1024
"""PDFium accepts this many bytes before the signature."""
_PDFIUM_LOCK = RLock()  # PDFium is not thread-safe, even across documents


class PdfDocument:
    """An open PDF. Pages are rendered at `dpi`, with annotations and form fields."""

    def __init__(self, source: Path | bytes, dpi: float = DEFAULT_DPI) -> None:
        import pypdfium2

        self._scale = dpi / POINTS_PER_INCH
        with _call_pdfium():
            self._document = pypdfium2.PdfDocument(source)
            self._document.init_forms()
            self.page_count = len(self._document)

    def read_size(self, page: int) -> tuple[int, int]:
        with _call_pdfium():
            size = self._document.get_page_size(page - 1)
        width, height = (math.ceil(side * self._scale) for side in size)
        return width, height

    def read_header(self, page: int) -> PageHeader:
        return PageHeader(*self.read_size(page), format_name="PDF")

    def open_page(self, page: int) -> Image.Image:
        with _call_pdfium(), closing(self._document[page - 1]) as pdf_page:
            return pdf_page.render(scale=self._scale).to_pil()

    def close(self) -> None:
        with _call_pdfium():
            self._document.close()


@contextmanager
def _call_pdfium() -> Iterator[None]:
    import pypdfium2

    try:
        with _PDFIUM_LOCK:
            yield
    except (pypdfium2.PdfiumError, ValueError) as error:
        raise ImageError(f"the PDF is damaged or locked: {error}") from error
