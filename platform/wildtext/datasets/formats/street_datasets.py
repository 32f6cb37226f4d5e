"""Public datasets of street images in Vietnamese, Hindi, Korean and Chinese."""

import zlib
from collections.abc import Iterator

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from wildtext.datasets.formats.icdar import split_line
from wildtext.datasets.formats.labels import make_annotation, make_transcribed_annotation
from wildtext.datasets.formats.parsing import Points, parse_json_file, parse_lines
from wildtext.datasets.records import (
    DatasetRecord,
    DatasetSource,
    find_ground_truth_file,
    is_image_path,
    list_images,
    walk_files,
)
from wildtext.errors import WildtextError
from wildtext.structures.annotations import Annotation
from wildtext.utils.paths import list_directory

_VINTEXT_DIRECTORIES = {"train": ["train_images", "unseen_test_images"], "test": ["test_image"]}
_HINDI_SCRIPTS = {"HINDI": "other", "ENGLISH": "latin"}
_HINDI_TEST_PERCENT = 20


class _KoreanWord(BaseModel):
    points: list[FiniteFloat]
    text: str = Field(alias="Description")
    ignore: bool = Field(alias="Don't Care")


class _KoreanImage(BaseModel):
    name: str
    objects: list[_KoreanWord]


class _KoreanGroup(BaseModel):
    images: list[_KoreanImage]


class _TaiwanImage(BaseModel):
    polygons: list[Points]
    ignored: list[Points]


def read_vintext(source: DatasetSource) -> Iterator[DatasetRecord]:
    """VinText (Nguyen et al.): the ground truth of im0001.jpg is labels/gt_1.txt."""
    for directory in _VINTEXT_DIRECTORIES[source.split]:
        for path in list_images(source.path / directory):
            name = f"gt_{path.stem.removeprefix('im').lstrip('0')}.txt"
            file = find_ground_truth_file(path, source.path / "labels" / name)
            lines = parse_lines(file, lambda line: split_line(line, max_vertices=4))
            annotations = [make_transcribed_annotation(*line) for line in lines]
            yield DatasetRecord(path, annotations, is_upright=True)


def read_hindi_signs(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Images/ and Annotation/. The test split is a fixed fifth, by a hash of the sorted index."""
    for index, path in enumerate(list_images(source.path / "Images")):
        is_test = zlib.crc32(f"hi_{index:03d}.jpg".encode()) % 100 < _HINDI_TEST_PERCENT
        if is_test == (source.split == "test"):
            file = find_ground_truth_file(path, source.path / "Annotation" / f"{path.stem}.txt")
            yield DatasetRecord(path, parse_lines(file, _parse_hindi_line), is_upright=True)


def read_korean_signs(source: DatasetSource) -> Iterator[DatasetRecord]:
    """A file in json/ for each directory of image/. It lists more images than were published."""
    for file in list_directory(source.path / "json"):
        for directory, group in parse_json_file(file, dict[str, _KoreanGroup]).items():
            for image in group.images:
                if not (path := source.path / "image" / directory / image.name).is_file():
                    source.notes["listed images are missing, and were left out"] += 1
                    continue
                if any(len(word.points) % 2 for word in image.objects):
                    raise WildtextError(f"{file}: {image.name} has an odd count of coordinates")
                words = [
                    make_transcribed_annotation(w.points, w.text, w.ignore) for w in image.objects
                ]
                yield DatasetRecord(path, words, is_upright=True)


def read_taiwan_streets(source: DatasetSource) -> Iterator[DatasetRecord]:
    """AI CUP 2021's images/, with a polygons.json in fractions of the width and the height.

    The dataset's own axis-aligned boxes are too loose for a polygon detector, and are not read.
    """
    file = find_ground_truth_file(source.path, source.path / "polygons.json")
    paths = {path.name: path for path in walk_files(source.path / "images") if is_image_path(path)}
    for name, image in parse_json_file(file, dict[str, _TaiwanImage]).items():
        if name not in paths:
            raise WildtextError(f"{file}: found no image {name} in {source.path / 'images'}")
        annotations = [make_annotation(points, None) for points in image.polygons]
        annotations += [make_annotation(points, None, ignore=True) for points in image.ignored]
        yield DatasetRecord(paths[name], annotations, is_upright=True, is_normalized=True)


def _parse_hindi_line(line: str) -> Annotation:
    """Parse four x values, four y values and `text::SCRIPT`."""
    values, text = split_line(line, max_vertices=4)
    if values.size != 8:
        raise ValueError("expected `x1,x2,x3,x4,y1,y2,y3,y4,text::SCRIPT`")
    return make_annotation(np.reshape(values, (2, 4)).T, _HINDI_SCRIPTS.get(text.split("::")[-1]))
