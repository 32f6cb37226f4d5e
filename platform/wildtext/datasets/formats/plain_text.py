"""Plain UTF-8 text: the recognized lines in reading order."""

from collections.abc import Iterable
from pathlib import Path

from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.staging import open_staged_file, write_staged_file
from wildtext.datasets.text_lines import build_text_lines


def write_directory(records: Iterable[ExportRecord], output_directory: Path) -> None:
    """Write a file for each page."""
    for record in records:
        write_staged_file(output_directory / f"{record.name}.txt", _format_page(record))


def write_file(records: Iterable[ExportRecord], output_file: Path) -> None:
    """Write all pages, with a form feed between them."""
    with open_staged_file(output_file) as output:
        for index, record in enumerate(records):
            output.write("\f" * (index > 0) + _format_page(record))


def _format_page(record: ExportRecord) -> str:
    return "".join(f"{line.text}\n" for line in build_text_lines(record) if line.text)
