"""JSON Lines: one row of label output a line, which refers to its image by URI."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from pydantic import BaseModel, Field

from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.formats.labels import make_annotation
from wildtext.datasets.formats.parsing import Points, parse_json, parse_lines
from wildtext.datasets.records import DatasetSource, OpenedDataset
from wildtext.datasets.staging import open_staged_file
from wildtext.errors import ImageError, WildtextError
from wildtext.imaging.encode import encode_upright
from wildtext.store.labeled_images import read_labeled_images
from wildtext.store.schema import Row
from wildtext.structures.annotations import Sample
from wildtext.structures.images import DEFAULT_DPI


class _Region(BaseModel):
    polygon: Points
    script: str | None = None


class _Row(BaseModel):
    uri: str
    page: int = 1
    width: int | None
    height: int | None
    regions: list[_Region]
    error: str | None = None
    sha256: str | None = None
    dpi: float = Field(DEFAULT_DPI, gt=0, allow_inf_nan=False)


def open_dataset(source: DatasetSource) -> OpenedDataset:
    """Samples come in the order of their URIs, since an archive is read from front to back."""
    parsed = parse_lines(source.path, _parse_line)
    rows = [row.model_dump() for row in parsed if row.error is None]
    source.notes["error rows were left out"] += len(parsed) - len(rows)
    rows.sort(key=itemgetter("dpi", "uri", "page"))
    return OpenedDataset(len(rows), _read_samples(rows), source.notes)


def write_records(records: Iterable[ExportRecord], output_file: Path) -> None:
    with open_staged_file(output_file) as output:
        for record in records:
            row = {key: record.row[key] for key in ("uri", "page", "width", "height")}
            row["regions"] = [
                {key: value for key, value in region.items() if key != "index"}
                for region in record.regions
            ]
            row |= {"error": record.row["error"], "sha256": record.row["sha256"], "dpi": record.dpi}
            output.write(json.dumps(row) + "\n")


def _parse_line(line: str) -> _Row:
    row = parse_json(line, _Row)
    if row.error is None and not (row.width and row.height):
        raise ValueError("a row without an error needs its width and height")
    return row


def _read_samples(rows: list[Row]) -> Iterator[Sample]:
    for dpi, group in groupby(rows, itemgetter("dpi")):
        for result in read_labeled_images(group, dpi):
            if isinstance(result, ImageError):
                raise WildtextError(str(result))
            row = result.row
            annotations = [make_annotation(r["polygon"], r["script"]) for r in row["regions"]]
            content, _ = encode_upright(result.content, result.image)
            yield Sample(f"{row['uri']}#{row['page']}", content, annotations)
