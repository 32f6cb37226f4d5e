"""PaddleOCR and PPOCRLabel: a line for each image, with its path, a tab and a JSON list."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.formats.image_locator import ImageLocator
from wildtext.datasets.formats.labels import (
    make_annotation,
    resolve_transcriptions,
    write_class_list,
)
from wildtext.datasets.formats.parsing import Points, parse_json, parse_lines
from wildtext.datasets.records import DatasetRecord, DatasetSource, find_ground_truth_file
from wildtext.datasets.staging import open_staged_file

_LABEL_FILE_NAME = "Label.txt"
_CACHE_FILE_NAME = "Cache.cach"
"""PPOCRLabel rewrites Label.txt with the confirmed images only, and loads the rest from here."""
_PLACEHOLDERS = ("TEMPORARY", "待识别")  # PPOCRLabel's text for a box that is not transcribed


class TextBox(BaseModel):
    transcription: str
    points: Points
    difficult: bool = False


def read_records(source: DatasetSource) -> list[DatasetRecord]:
    """Read a label file, or the Label.txt of a directory."""
    file = source.path
    if not file.is_file():
        file = find_ground_truth_file(source.path, source.path / _LABEL_FILE_NAME)
    lines = dict(read_label_file(file))
    if (cache := file.with_name(_CACHE_FILE_NAME)).is_file():
        unconfirmed = dict(read_label_file(cache)).keys() - lines.keys()
        source.notes["images that were not confirmed in PPOCRLabel were left out"] += len(
            unconfirmed
        )

    locator, records = ImageLocator(file, [file.parent]), []
    for reference, boxes in lines.items():
        annotations = [
            make_annotation(
                b.points, None if b.transcription in _PLACEHOLDERS else b.transcription, b.difficult
            )
            for b in boxes
        ]
        records.append(
            DatasetRecord(locator.require_image(reference), annotations, is_upright=True)
        )
    return resolve_transcriptions(records, file.parent, source)


def read_label_file(file: Path) -> Iterator[tuple[str, list[TextBox]]]:
    """Yield the image path and the boxes of each line."""
    yield from parse_lines(file, _parse_line)


def write_records(records: Iterable[ExportRecord], output_directory: Path) -> None:
    """The script is the transcription. PPOCRLabel's paths start with the directory's name."""
    classes = set()
    with (
        open_staged_file(output_directory / _LABEL_FILE_NAME) as labels,
        open_staged_file(output_directory / _CACHE_FILE_NAME) as cache,
    ):
        for record in records:
            boxes = [
                {
                    "transcription": region["script"],
                    "points": np.round(region["polygon"]).astype(int).tolist(),
                    "difficult": False,
                }
                for region in record.regions
            ]
            reference = f"{output_directory.name}/{record.save_image(output_directory).name}"
            for output in (labels, cache):
                output.write(f"{reference}\t{json.dumps(boxes, ensure_ascii=False)}\n")
            classes |= {region["script"] for region in record.regions}
    write_class_list(classes, output_directory)


def _parse_line(line: str) -> tuple[str, list[TextBox]]:
    reference, tab, boxes = line.partition("\t")
    if not tab:
        raise ValueError("expected an image's path, a tab and a JSON list")
    return reference, parse_json(boxes, list[TextBox])
