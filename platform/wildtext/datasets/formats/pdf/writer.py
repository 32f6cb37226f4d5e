"""The pages of a searchable PDF: each is its image, under the recognized text."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path

import numpy as np
from PIL import Image

from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.formats.pdf.font import ADVANCE_EM, DESCENT_EM, InvisibleFont
from wildtext.datasets.formats.pdf.objects import PdfObjectWriter
from wildtext.datasets.staging import open_staged_file
from wildtext.datasets.text_lines import build_text_lines
from wildtext.geometry import ribbons
from wildtext.imaging.encode import encode_upright, is_portable
from wildtext.imaging.pdf import POINTS_PER_INCH
from wildtext.structures.region import Region

_JPEG_QUALITY = 90
_MAX_JPEG_SIDE_PX = 65_500
_MAX_PAGE_SIDE_PT = 14_400
_MIN_SCAN_DPI = 100  # a lower resolution in a file is a camera's or a screen's placeholder


def write_directory(records: Iterable[ExportRecord], output_directory: Path) -> None:
    """Write a PDF for each source file, with all of its pages."""
    for _, pages in groupby(records, key=lambda record: record.row["uri"]):
        first = next(pages)
        write_file(chain([first], pages), output_directory / f"{first.name}.pdf")  # noqa: B031


def write_file(records: Iterable[ExportRecord], output_file: Path) -> None:
    """Write one PDF, with its pages in order of URI and page number."""
    with open_staged_file(output_file, "wb") as output:
        writer = PdfObjectWriter(output)
        page_tree, font = writer.reserve_object(), InvisibleFont(writer)
        pages = sorted(
            (record.row["uri"], record.row["page"], _write_page(writer, record, page_tree, font))
            for record in records
        )
        font.write_objects()
        references = " ".join(f"{number} 0 R" for _, _, number in pages)
        writer.write_object(f"/Type /Pages /Kids [{references}] /Count {len(pages)}", page_tree)
        writer.write_trailer(writer.write_object(f"/Type /Catalog /Pages {page_tree} 0 R"))


def _write_page(
    writer: PdfObjectWriter, record: ExportRecord, page_tree: int, font: InvisibleFont
) -> int:
    file_dpi = record.image.header.dpi or 0
    dpi = file_dpi if file_dpi >= _MIN_SCAN_DPI else record.dpi
    scale = min(POINTS_PER_INCH / dpi, _MAX_PAGE_SIDE_PT / max(record.size))
    width, height = (f"{side * scale:.3f}" for side in record.size)
    operators = [
        f"q {width} 0 0 {height} 0 0 cm /Image Do Q",
        "BT 3 Tr",  # text rendering mode 3 is invisible
        *_iterate_text_operators(record, font, scale),
        "ET",
    ]
    image, contents = (
        _write_image(writer, record),
        writer.write_stream("\n".join(operators).encode()),
    )
    return writer.write_object(
        f"/Type /Page /Parent {page_tree} 0 R /MediaBox [0 0 {width} {height}] "
        f"/Contents {contents} 0 R /Resources << /XObject << /Image {image} 0 R >> "
        f"/Font << /Text {font.object_number} 0 R >> >>"
    )


def _iterate_text_operators(
    record: ExportRecord, font: InvisibleFont, scale: float
) -> Iterator[str]:
    for line in build_text_lines(record):
        for region in line.regions:
            if region.text:  # without the space, readers join regions that are close together
                state = _format_text_state(region, len(region.text), record.size[1], scale)
                yield f"{state} {font.encode_text(region.text + ' ')} Tj"


def _format_text_state(region: Region, length: int, page_height_px: int, scale: float) -> str:
    """Return operators that stretch `length` characters from the region's start to its end."""
    ribbon = ribbons.from_ordered_polygon(np.array(region.polygon))
    ribbon = (ribbon * (1, -1) + (0, page_height_px)) * scale  # in PDF, y points up
    start, end = ribbon.mean(axis=0)[[0, -1]] @ np.array([1, 1j])
    size = max(float(ribbons.compute_height(ribbon)), 0.1)
    direction = np.exp(1j * np.angle(end - start))
    origin = start - 1j * direction * (0.5 - DESCENT_EM) * size
    stretch_percent = 100 * max(abs(end - start), 0.1) / (length * ADVANCE_EM * size)
    matrix = (f"{z.real:.4f} {z.imag:.4f}" for z in (direction, 1j * direction, origin))
    return f"/Text {size:.2f} Tf {stretch_percent:.3f} Tz {' '.join(matrix)} Tm"


def _write_image(writer: PdfObjectWriter, record: ExportRecord) -> int:
    """Copy an upright JPEG. Encode a bilevel page losslessly, and any other as JPEG."""
    assert record.source
    header, is_jpeg, bit_count = record.image.header, True, 8
    if header.format_name == "JPEG" and is_portable(header):
        (content, _), is_gray = (
            encode_upright(record.source.content, record.image),
            header.mode == "L",
        )
    else:
        pixels = record.image.get_pixels()
        is_gray = bool((pixels[..., 1:] == pixels[..., :1]).all())
        pixels = pixels[..., 0] if is_gray else pixels
        if is_gray and ((pixels == 0) | (pixels == 255)).all():
            content, is_jpeg, bit_count = np.packbits(pixels, axis=1).tobytes(), False, 1
        elif max(record.size) > _MAX_JPEG_SIDE_PX:
            content, is_jpeg = pixels.tobytes(), False
        else:
            Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
            content = buffer.getvalue()
    entries = (
        f"/Type /XObject /Subtype /Image /Width {record.size[0]} /Height {record.size[1]} "
        f"/ColorSpace /{'DeviceGray' if is_gray else 'DeviceRGB'} /BitsPerComponent {bit_count}"
    )
    return writer.write_stream(content, entries, is_jpeg=is_jpeg)
