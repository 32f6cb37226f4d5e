"""Writing a report, in two streaming passes over the labels.

The first pass summarizes the rows and writes the search index. The second draws the chosen rows.
A page opened from file:// cannot fetch JSON, so the data files are scripts that pass it to
`receiveData`.
"""

import json
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wildtext.datasets.staging import stage_directory, write_staged_file
from wildtext.errors import ImageError, WildtextError
from wildtext.imaging.crops import rectify_polygon
from wildtext.imaging.encode import encode_image
from wildtext.report.search_index import extract_cause, iter_index_records
from wildtext.report.summary import LabelSummary
from wildtext.store.labeled_images import LabeledImage, read_labeled_images
from wildtext.store.manifest import read_manifest
from wildtext.store.reader import iter_batches, require_outside_labels
from wildtext.store.schema import Row
from wildtext.viewer import load_page_assets

_MAX_IMAGE_SIDE_PX = 1600
_MAX_CROP_LENGTH_PX = 800
_ROWS_PER_INDEX_FILE = 10_000


def write_report(
    labels_directory: Path, output_directory: Path, max_images: int
) -> list[ImageError]:
    """Write a report, whose page is `index.html` in `output_directory`.

    Args:
        labels_directory: The output of `label`.
        output_directory: A new or empty directory.
        max_images: The maximum number of images in the gallery. Counts and search cover all rows.

    Returns:
        An error for each chosen image that is unreadable or has changed since it was labeled.
    """
    require_outside_labels(output_directory, labels_directory)
    dpi = read_manifest(labels_directory).dpi
    with stage_directory(output_directory) as directory:
        summary = LabelSummary(max_images)
        index_file_count = _write_index(labels_directory, directory, summary)

        gallery_rows, references = summary.select_gallery_rows(), summary.low_confidence_regions
        indices = gallery_rows | {reference.row_index for reference in references}
        rows = _select_rows(labels_directory, indices, summary.batch_sizes)
        errors, crops = [], {}
        for item in read_labeled_images(rows, dpi):
            if isinstance(item, ImageError):
                errors.append(item)
                continue
            _write_image(item, directory)
            for reference in references:
                if reference.row_index == item.row["index"]:
                    crops[reference] = _write_crop(item, reference.region_index, directory)

        data = {
            "labeledCount": summary.row_count - summary.failed_count,
            "withTextCount": summary.with_text_count,
            "failedCount": summary.failed_count,
            "scripts": summary.describe_scripts(),
            "indexFileCount": index_file_count,
            "galleryRows": sorted(gallery_rows),
            "crops": [crops[reference] for reference in references if reference in crops],
            "unavailable": [[e.row["index"], e.reason, extract_cause(e.reason)] for e in errors],
        }
        _write_data(directory, "summary", data)
        for name, text in load_page_assets("wildtext.report").items():
            write_staged_file(directory / name, text)
    return list(errors)


def _write_index(labels_directory: Path, directory: Path, summary: LabelSummary) -> int:
    """Write the search index, add every row to `summary`, and return the number of index files."""

    def iter_records() -> Iterator[list[Any]]:
        for batch in iter_batches(labels_directory):
            summary.add_batch(batch)
            yield from iter_index_records(batch)

    file_count = 0
    for records in batched(iter_records(), _ROWS_PER_INDEX_FILE):
        _write_data(directory, f"index-{file_count}", records)
        file_count += 1
    return file_count


def _select_rows(
    labels_directory: Path, indices: set[int], batch_sizes: list[int]
) -> Iterator[Row]:
    """Yield the rows at `indices` by URI and page, each with its `index` added.

    `batch_sizes` are those of the first pass. A running job may have appended batches since.
    """
    sorted_indices, start, selections = np.array(sorted(indices), int), 0, []
    for size, batch in zip(batch_sizes, iter_batches(labels_directory), strict=False):
        if len(batch) != size:
            raise WildtextError(f"a job replaced rows of {labels_directory}: rerun the report")
        first, last = sorted_indices.searchsorted([start, start + size])
        selected = sorted_indices[first:last]
        selections.append(batch.take(selected - start).append_column("index", [selected]))
        start += size
    if selections:
        rows = pa.concat_tables(selections).sort_by([("uri", "ascending"), ("page", "ascending")])
        for row in rows.to_batches(max_chunksize=1):
            yield from row.to_pylist()


def _write_image(item: LabeledImage, directory: Path) -> None:
    row, image = item.row, item.image
    pixels = image.resize(min(_MAX_IMAGE_SIDE_PX / max(image.width, image.height), 1))
    url = f"images/{row['index']}.jpg"
    write_staged_file(directory / url, encode_image(pixels, "JPEG"))
    data = {"url": url} | {key: row[key] for key in ("width", "height", "regions")}
    _write_data(directory, f"image-{row['index']}", data)


def _write_crop(item: LabeledImage, region_index: int, directory: Path) -> dict[str, Any]:
    """Write a region's rectified crop, and return its description for the page."""
    region, row_index = item.row["regions"][region_index], item.row["index"]
    polygon = np.array(region["polygon"])
    pixels = rectify_polygon(item.image.get_pixels(), polygon, _MAX_CROP_LENGTH_PX)
    url = f"images/{row_index}-{region_index}.jpg"
    write_staged_file(directory / url, encode_image(pixels, "JPEG"))
    return {"url": url, "rowIndex": row_index, "regionIndex": region_index, "region": region}


def _write_data(directory: Path, name: str, data: Any) -> None:
    # Browsers parse a JSON string much faster than the equivalent JavaScript literal.
    literal = json.dumps(json.dumps(data, ensure_ascii=False, separators=(",", ":")))
    write_staged_file(directory / f"data/{name}.js", f"receiveData({literal});")
