"""Crops of one region each, in a directory for each class."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.records import DatasetRecord, DatasetSource, list_images
from wildtext.datasets.staging import open_staged_file, write_staged_file
from wildtext.errors import WildtextError
from wildtext.imaging.crops import extract_text_crop
from wildtext.imaging.encode import encode_image
from wildtext.utils.file_names import make_directory_name
from wildtext.utils.paths import list_directory

MANIFEST_NAME = "manifest.jsonl"


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    """A directory's name is the class of the crops in it."""
    directories = [p for p in list_directory(source.path) if p.is_dir() and p.name != "__MACOSX"]
    if not directories:
        raise WildtextError(f"expected a directory of crops for each class in {source.path}")
    for directory in directories:
        if not (paths := list_images(directory)):
            raise WildtextError(f"expected the crops of one class directly in {directory}")
        for path in paths:
            yield DatasetRecord(path, crop_class=directory.name, is_upright=True)


def write_records(records: Iterable[ExportRecord], output_directory: Path) -> None:
    """Write each region's crop for a recognizer, and a line of the manifest that identifies it."""
    with open_staged_file(output_directory / MANIFEST_NAME) as manifest:
        for record in records:
            for region in record.regions:
                fields = dict(region)
                index = fields.pop("index")
                name = f"{make_directory_name(region['script'])}/{record.name}-{index + 1}.png"
                crop = extract_text_crop(record.image.get_pixels(), region["polygon"])
                write_staged_file(output_directory / name, encode_image(crop))
                origin = {"uri": record.row["uri"], "page": record.row["page"], "region": index}
                manifest.write(json.dumps({"file": name} | origin | fields) + "\n")
