"""COCO instances: one JSON file, with a category for each script."""

import json
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pydantic import BaseModel, FiniteFloat

from wildtext.datasets.export_record import ExportRecord, RegionRow, get_image_directory
from wildtext.datasets.formats.image_locator import ImageLocator
from wildtext.datasets.formats.labels import make_annotation
from wildtext.datasets.formats.parsing import parse_json_file
from wildtext.datasets.formats.shapes import make_rotated_box
from wildtext.datasets.records import DatasetRecord, DatasetSource
from wildtext.datasets.staging import open_staged_file
from wildtext.errors import WildtextError
from wildtext.structures.annotations import Annotation


class _Image(BaseModel):
    id: int
    file_name: str
    width: int
    height: int


class _Attributes(BaseModel):
    rotation: FiniteFloat = 0
    """CVAT's rotation of `bbox` about its center, in degrees."""


class _Instance(BaseModel):
    image_id: int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    segmentation: list[list[FiniteFloat]] | dict[str, Any] | None = None
    iscrowd: bool = False
    attributes: _Attributes | list[Any] | None = None


class _Category(BaseModel):
    id: int
    name: str


class _Document(BaseModel):
    images: list[_Image]
    annotations: list[_Instance]
    categories: list[_Category]


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Read a JSON file. Its images lie beside it, in images/, or where CVAT and COCO put them."""
    file = source.path
    document = parse_json_file(file, _Document)
    class_names = {category.id: category.name for category in document.categories}
    image_ids = {image.id for image in document.images}
    annotations = defaultdict(list)
    for index, instance in enumerate(document.annotations):
        if instance.image_id not in image_ids:
            source.notes["annotations were left out, as their image_id is not listed"] += 1
            continue
        if instance.category_id not in class_names:
            raise WildtextError(
                f"{file}: annotations.{index}: category_id {instance.category_id} is not listed"
            )
        try:
            annotation = _to_annotation(instance, class_names[instance.category_id], source)
        except ValueError as error:
            raise WildtextError(
                f"{file}: annotations.{index}: segmentation has an odd count of numbers"
            ) from error
        annotations[instance.image_id].append(annotation)

    root, subset = file.parent.parent, file.stem.removeprefix("instances_")
    directories = [file.parent, file.parent / "images"]
    if file.parent.name == "annotations":
        directories += [root / "images" / subset, root / subset, root / "images", root]
    locator = ImageLocator(file, directories)
    for image in document.images:
        path, size = locator.require_image(image.file_name), (image.width, image.height)
        yield DatasetRecord(path, annotations[image.id], is_upright=True, size=size)


def write_records(records: Iterable[ExportRecord], output_file: Path) -> None:
    """Stream the annotations, and buffer the image list on disk until they end."""
    category_ids: dict[str, int] = {}
    instance_count = 0
    with open_staged_file(output_file) as output, tempfile.TemporaryFile("w+") as images:
        output.write('{"info": {}, "annotations": [')
        for image_id, record in enumerate(records, start=1):
            path = record.save_image(get_image_directory(output_file))
            image = {"id": image_id, "file_name": f"{path.parent.name}/{path.name}"}
            image |= {"width": record.size[0], "height": record.size[1]}
            images.write(", " * (image_id > 1) + json.dumps(image))
            for region in record.regions:
                instance_count += 1
                category_id = category_ids.setdefault(region["script"], len(category_ids) + 1)
                ids = {"id": instance_count, "image_id": image_id, "category_id": category_id}
                output.write(", " * (instance_count > 1) + json.dumps(ids | _to_instance(region)))
        output.write('], "images": [')
        images.seek(0)
        shutil.copyfileobj(images, output)
        categories = [
            {"id": category_id, "name": name, "supercategory": "text"}
            for name, category_id in category_ids.items()
        ]
        output.write(f'], "categories": {json.dumps(categories)}}}')


def _to_annotation(instance: _Instance, class_name: str, source: DatasetSource) -> Annotation:
    parts = [part for part in instance.segmentation or [] if part]
    if isinstance(instance.segmentation, list) and len(parts) == 1:
        return make_annotation(parts[0], class_name, instance.iscrowd)
    if parts:
        source.notes["masks and multi-part instances became ignore regions"] += 1
    degrees = instance.attributes.rotation if isinstance(instance.attributes, _Attributes) else 0
    corners = make_rotated_box(*instance.bbox, np.radians(degrees))
    return make_annotation(corners, class_name, instance.iscrowd or bool(parts))


def _to_instance(region: RegionRow) -> dict[str, Any]:
    polygon = np.array(region["polygon"])
    return {
        "segmentation": [polygon.ravel().tolist()],
        "bbox": np.round([*polygon.min(axis=0), *np.ptp(polygon, axis=0)], 1).tolist(),
        "area": round(shapely.polygons(polygon).area, 1),
        "iscrowd": 0,
        "score": region["score"],
        "script_score": region["script_score"],
    }
