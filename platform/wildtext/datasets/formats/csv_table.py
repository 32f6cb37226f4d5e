"""CSV: a row for each region, in reading order within its page."""

import csv
import json
from collections.abc import Iterable
from pathlib import Path

from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.staging import open_staged_file

_REGION_COLUMNS = "reading_order line_index script text score script_score text_score".split()
_COLUMNS = ["region", "uri", "page", *_REGION_COLUMNS, "left", "top", "right", "bottom", "polygon"]
_FORMULA_PREFIXES = tuple("=+-@\t\r\n\uff1d\uff0b\uff0d\uff20")


def write_records(records: Iterable[ExportRecord], output_file: Path) -> None:
    with open_staged_file(output_file) as output:
        output.write("\ufeff")  # Excel otherwise assumes a legacy code page
        writer = csv.writer(output)
        writer.writerow(_COLUMNS)
        for record in records:
            for region in sorted(record.regions, key=lambda r: r.get("reading_order") or 0):
                xs, ys = zip(*region["polygon"], strict=True)
                cells = [
                    *(region["index"], record.row["uri"], record.row["page"]),
                    *map(region.get, _REGION_COLUMNS),
                    *(min(xs), min(ys), max(xs), max(ys), json.dumps(region["polygon"])),
                ]
                writer.writerow(map(_escape_formula, cells))


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell
