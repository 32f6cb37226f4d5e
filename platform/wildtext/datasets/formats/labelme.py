"""LabelMe: a JSON file for each image."""

import base64
import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from wildtext.datasets.export_record import ExportRecord, RegionRow
from wildtext.datasets.formats.image_locator import ImageLocator
from wildtext.datasets.formats.labels import make_annotation
from wildtext.datasets.formats.parsing import Points, parse_json_file
from wildtext.datasets.formats.shapes import make_ellipse
from wildtext.datasets.records import DatasetRecord, DatasetSource, is_image_path, walk_files
from wildtext.datasets.staging import write_staged_file
from wildtext.errors import WildtextError
from wildtext.geometry.polygons import make_rectangle
from wildtext.structures.annotations import Annotation


class _Shape(BaseModel):
    label: str
    points: Points = Field(min_length=1)
    shape_type: str | None = None


class _Document(BaseModel):
    shapes: list[_Shape]
    imagePath: str
    imageData: str | None = None
    imageWidth: int
    imageHeight: int


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Read the JSON files at any depth. An embedded image is used if its file is missing."""
    paths = list(walk_files(source.path))
    unannotated = set(filter(is_image_path, paths))
    for file in (path for path in paths if path.suffix.lower() == ".json"):
        document = parse_json_file(file, _Document)
        locator, read_content = ImageLocator(file, [file.parent]), None
        if document.imageData and not locator.find_image(document.imagePath):
            path = file.with_name(PureWindowsPath(document.imagePath).name or file.name)
            read_content = partial(_read_embedded_image, file)
        else:
            path = locator.require_image(document.imagePath)
        unannotated.discard(path)
        annotations = [a for shape in document.shapes if (a := _to_annotation(shape, source))]
        size = document.imageWidth, document.imageHeight
        yield DatasetRecord(
            path, annotations, is_upright=True, size=size, read_content=read_content
        )
    source.notes["images without a JSON file were left out"] += len(unannotated)


def write_records(records: Iterable[ExportRecord], output_directory: Path) -> None:
    for record in records:
        path = record.save_image(output_directory)
        document: dict[str, Any] = {
            "version": "5.0.0",
            "flags": {},
            "shapes": [_to_shape(region) for region in record.regions],
            "imagePath": path.name,
            "imageData": None,
            "imageWidth": record.size[0],
            "imageHeight": record.size[1],
        }
        write_staged_file(path.with_suffix(".json"), json.dumps(document))


def _to_annotation(shape: _Shape, source: DatasetSource) -> Annotation | None:
    points = np.array(shape.points)
    bounds = make_rectangle(*points.min(axis=0), *points.max(axis=0))
    match shape.shape_type:
        case None | "polygon" | "oriented_rectangle" | "rotation":
            return make_annotation(points, shape.label)
        case "rectangle":
            return make_annotation(bounds, shape.label)
        case "circle":  # the center, and a point on the circumference
            radius = np.linalg.norm(points[-1] - points[0])
            return make_annotation(make_ellipse(points[0], radius), shape.label)
        case "mask":
            source.notes["masks became ignore regions"] += 1
            return make_annotation(bounds, shape.label, ignore=True)
    source.notes[f"shapes of type {shape.shape_type} were left out"] += 1
    return None


def _read_embedded_image(file: Path) -> bytes:
    try:
        return base64.b64decode(parse_json_file(file, _Document).imageData or "")
    except ValueError as error:
        raise WildtextError(f"{file}: imageData is not Base64: {error}") from error


def _to_shape(region: RegionRow) -> dict[str, Any]:
    shape = {"label": region["script"], "points": region["polygon"], "shape_type": "polygon"}
    return shape | {"group_id": None, "flags": {}}
