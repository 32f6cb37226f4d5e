"""MSRA-TD500 (Yao et al.): Chinese and English lines as rotated boxes."""

from collections.abc import Iterator

import numpy as np

from wildtext.datasets.formats.parsing import parse_json_file, parse_lines, parse_numbers
from wildtext.datasets.formats.shapes import make_rotated_box
from wildtext.datasets.records import (
    DatasetRecord,
    DatasetSource,
    find_ground_truth_file,
    list_images,
)
from wildtext.errors import WildtextError
from wildtext.structures.annotations import Annotation


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Read the images in train/ or test/, each beside its .gt file.

    The dataset has no scripts. An optional scripts.json maps "train/NAME.JPG" to a script or null
    for each line. With it, only Chinese lines count for detection, because the others may contain
    several words, each of which is a region to wildtext.
    """
    file = source.path / "scripts.json"
    known_scripts = parse_json_file(file, dict[str, list[str | None]]) if file.exists() else {}
    for path in list_images(source.path / source.split):
        lines = parse_lines(find_ground_truth_file(path, path.with_suffix(".gt")), _parse_line)
        scripts = known_scripts.get(f"{source.split}/{path.name}", [None] * len(lines))
        if len(scripts) != len(lines):
            raise WildtextError(
                f"{file} has {len(scripts)} scripts for the {len(lines)} lines of {path}"
            )
        annotations = [
            Annotation(corners, script, script != "chinese" if known_scripts else is_difficult)
            for (corners, is_difficult), script in zip(lines, scripts, strict=True)
        ]
        yield DatasetRecord(path, annotations)


def _parse_line(line: str) -> tuple[np.ndarray, bool]:
    fields = line.split()
    if len(fields) != 7:
        raise ValueError("expected `index difficult x y width height angle`, separated by spaces")
    _, difficult, *geometry = parse_numbers(fields)
    return make_rotated_box(*geometry), bool(difficult)
