"""ICDAR2013's focused scene text: axis-aligned boxes, separated by spaces or by commas."""

import re
from collections.abc import Iterator

from wildtext.datasets.formats.labels import IGNORE_LABEL, make_annotation
from wildtext.datasets.formats.parsing import AnnotationFile, parse_lines, parse_numbers
from wildtext.datasets.records import (
    DatasetRecord,
    DatasetSource,
    find_ground_truth_file,
    list_images,
)
from wildtext.geometry.polygons import make_rectangle
from wildtext.structures.annotations import Annotation

_PREFIXES = {"train": "Challenge2_Training", "test": "Challenge2_Test"}
# More numbers after the fourth mean a polygon, as in ICDAR2015, and not a box.
_LINE = re.compile(r'"?([^\s,;"]+)"?[\s,;]+' * 4 + r"(?![-\d.]+[\s,;]+[-\d.]+[\s,;])([^\s,;].*)")


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Images and ground truth are in directories named after the publisher's archives."""
    root, prefix = source.path, _PREFIXES[source.split]
    for path in list_images(root / f"{prefix}_Task12_Images"):
        file = find_ground_truth_file(path, root / f"{prefix}_Task1_GT" / f"gt_{path.stem}.txt")
        yield DatasetRecord(path, read_ground_truth(file))


def read_ground_truth(file: AnnotationFile) -> list[Annotation]:
    """Read lines of `left top right bottom "word"`."""
    return parse_lines(file, _parse_line)


def _parse_line(line: str) -> Annotation:
    match = _LINE.fullmatch(line)
    if not match:
        raise ValueError('expected `left top right bottom "word"`')
    *edges, text = match.groups()
    return make_annotation(
        make_rectangle(*parse_numbers(edges)), "latin", text.strip('",;') == IGNORE_LABEL
    )
