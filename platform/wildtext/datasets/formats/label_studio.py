"""Label Studio tasks: one JSON file, with coordinates in percent of the image's size."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from statistics import fmean
from typing import Any
from urllib.parse import quote, unquote, urlsplit
from xml.sax.saxutils import quoteattr

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, FiniteFloat

from wildtext.datasets.export_record import ExportRecord, RegionRow, get_image_directory
from wildtext.datasets.formats.image_locator import ImageLocator
from wildtext.datasets.formats.labels import (
    IGNORE_LABEL,
    make_annotation,
    make_transcribed_annotation,
)
from wildtext.datasets.formats.parsing import Points, parse_json_file
from wildtext.datasets.formats.shapes import make_ellipse, rotate_points
from wildtext.datasets.records import DatasetRecord, DatasetSource
from wildtext.datasets.staging import open_staged_file, write_staged_file
from wildtext.errors import WildtextError
from wildtext.geometry.polygons import make_rectangle
from wildtext.imaging.decode import IMAGE_SUFFIXES
from wildtext.structures.annotations import Annotation
from wildtext.structures.scripts import NON_TEXT, SCRIPTS
from wildtext.utils.paths import is_local, resolve_path

_LOCAL_FILES_PREFIX = "/data/local-files/?d="
_UPLOAD_PREFIX = re.compile(r".*/data/upload/\d+/[0-9a-f]+-")
_LABEL_KEYS = AliasChoices("polygonlabels", "rectanglelabels", "ellipselabels", "labels")
_INTERFACE = """<View>
  <Image name="image" value="$image" zoom="true"/>
  <PolygonLabels name="script" toName="image">
{labels}
  </PolygonLabels>
</View>
"""


class _Value(BaseModel):
    points: Points | None = None
    x: FiniteFloat | None = None
    y: FiniteFloat = 0
    width: FiniteFloat = 0
    height: FiniteFloat = 0
    radiusX: FiniteFloat = 0
    radiusY: FiniteFloat = 0
    rotation: FiniteFloat = 0
    labels: list[str] = Field([], validation_alias=_LABEL_KEYS)
    text: list[str] | str = ""

    def to_polygon(self, size: tuple[int, int]) -> np.ndarray | None:
        """Return the vertices in pixels, or None for a value without an area."""
        scale, angle = np.array(size) / 100, np.radians(self.rotation)
        if self.points:
            return self.points * scale
        if self.x is not None and self.radiusX:
            radii = (self.radiusX, self.radiusY) * scale
            return make_ellipse((self.x, self.y) * scale, radii, angle)
        if self.x is not None and self.height:
            corners = (
                make_rectangle(self.x, self.y, self.x + self.width, self.y + self.height) * scale
            )
            return rotate_points(corners, angle, corners[0])
        return None


class _Result(BaseModel):
    id: str | int | None = None
    type: str = ""
    original_width: int = 0
    original_height: int = 0
    value: _Value = _Value()


class _Annotation(BaseModel):
    result: list[_Result]
    was_cancelled: bool = False


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    predictions: list[_Annotation | int] = []


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Read each task's last annotation. Predictions are read only if no task has an annotation."""
    file = source.path
    tasks = parse_json_file(file, list[_Task])
    locator = ImageLocator(file, [file.parent, file.parent / "images"])
    has_annotations = any(task.annotations for task in tasks)
    for number, task in enumerate(tasks, start=1):
        candidates = task.annotations if has_annotations else task.predictions
        submitted = [a for a in candidates if isinstance(a, _Annotation) and not a.was_cancelled]
        if not submitted:
            source.notes["tasks without a submitted annotation were left out"] += 1
            continue
        results = submitted[-1].result
        sizes = ((r.original_width, r.original_height) for r in results if r.original_width)
        size = next(sizes, None)
        try:
            annotations = list(_to_annotations(results, size, source))
            path = _find_task_image(task, locator)
        except ValueError as error:
            raise WildtextError(f"{file}: task {number}: {error}") from error
        yield DatasetRecord(path, annotations, is_upright=True, size=size)


def write_records(records: Iterable[ExportRecord], output_file: Path) -> None:
    """Write the tasks with polygon predictions, and the project's labeling interface."""
    classes = dict.fromkeys(name for name in SCRIPTS if name != NON_TEXT)
    with open_staged_file(output_file) as output:
        output.write("[")
        for index, record in enumerate(records):
            classes |= dict.fromkeys(region["script"] for region in record.regions)
            prediction = {
                "model_version": "wildtext",
                "score": fmean([region["score"] for region in record.regions] or [0]),
                "result": [_to_result(region, *record.size) for region in record.regions],
            }
            path = record.save_image(get_image_directory(output_file))
            url = _LOCAL_FILES_PREFIX + quote(f"{path.parent.name}/{path.name}")
            task = {"data": {"image": url}, "predictions": [prediction]}
            output.write(", " * (index > 0) + json.dumps(task))
        output.write("]")
    labels = (f"    <Label value={quoteattr(name)}/>" for name in [*classes, IGNORE_LABEL])
    write_staged_file(get_interface_path(output_file), _INTERFACE.format(labels="\n".join(labels)))


def get_interface_path(output_file: Path) -> Path:
    return output_file.with_name(f"{output_file.name}.xml")


def _to_annotations(
    results: list[_Result], size: tuple[int, int] | None, source: DatasetSource
) -> Iterator[Annotation]:
    """Yield one annotation for the results that share an ID: a shape, its labels and its text."""
    regions = defaultdict(list)
    for index, result in enumerate(results):
        if result.type.startswith(("brush", "bitmask", "magicwand")):
            raise ValueError("brush masks are not supported: draw polygons or rectangles")
        if result.value.points or result.value.x is not None:
            regions[result.id or (index,)].append(result.value)
    for values in regions.values():
        if size is None:
            raise ValueError("expected regions with original_width and original_height")
        if (polygon := values[0].to_polygon(size)) is None:
            source.notes["key points were left out"] += 1
        elif labels := [label for value in values for label in value.labels]:
            yield make_annotation(polygon, labels[0])
        else:
            yield make_transcribed_annotation(polygon, "".join("".join(v.text) for v in values))


def _find_task_image(task: _Task, locator: ImageLocator) -> Path:
    """Look for a local copy first. An object on S3 is otherwise read from there."""
    urls = [
        task.data.get("image"),
        task.data.get("ocr"),
        *filter(_is_image_url, task.data.values()),
    ]
    url = next((url for url in urls if isinstance(url, str)), None)
    if url is None:
        raise ValueError(f"none of the data keys {list(task.data)} names an image")
    if _LOCAL_FILES_PREFIX in url:
        return locator.require_image(unquote(url.partition(_LOCAL_FILES_PREFIX)[2]))
    if not is_local(url):
        return locator.find_image(url.removeprefix("s3://")) or resolve_path(url)
    path = unquote(urlsplit(url).path if "://" in url else url)
    return locator.require_image(path, _UPLOAD_PREFIX.sub("", path))


def _is_image_url(value: object) -> bool:
    return isinstance(value, str) and any(
        PurePosixPath(path).suffix.lower() in IMAGE_SUFFIXES
        for path in (value, value.partition("?")[0])
    )


def _to_result(region: RegionRow, width: int, height: int) -> dict[str, Any]:
    points = np.array(region["polygon"]) / (width, height) * 100
    return {
        "id": f"region-{region['index']}",
        "type": "polygonlabels",
        "from_name": "script",
        "to_name": "image",
        "original_width": width,
        "original_height": height,
        "image_rotation": 0,
        "score": region["score"],
        "value": {"points": points.round(6).tolist(), "polygonlabels": [region["script"]]},
    }
