"""ICDAR's text files: a line of `x1,y1,x2,y2,...,text` for each region."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from wildtext.datasets.export_record import ExportRecord
from wildtext.datasets.formats.labels import (
    IGNORE_LABEL,
    make_annotation,
    resolve_transcriptions,
    write_class_list,
)
from wildtext.datasets.formats.parsing import AnnotationFile, parse_lines, parse_numbers
from wildtext.datasets.records import DatasetRecord, DatasetSource, is_image_path, walk_files
from wildtext.datasets.staging import write_staged_file
from wildtext.errors import WildtextError
from wildtext.structures.annotations import Annotation

_FILE_NAME = re.compile(r"(?:gt_)?(?P<image>.+)\.(?i:txt|csv)")
_MLT_SCRIPTS = "Arabic Bangla Chinese Hindi Japanese Korean Latin".split()
_MLT_TEXT = re.compile(rf"(?P<script>{'|'.join(_MLT_SCRIPTS)}|Mixed|None|Symbols),(?P<text>.+)")
_GROUPED_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?![\d,])[^,]*")
_ZERO_PADDED = re.compile(r"0\d+")


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Pair each image with the gt_NAME.txt or NAME.txt beside it, or else anywhere in the tree.

    The text is a class name, a transcription, or MLT's `script,transcription`.
    """
    paths = list(walk_files(source.path))
    files = defaultdict(list)
    for path in paths:
        if match := _FILE_NAME.fullmatch(path.name):
            files[match["image"]].append(path)
    images = {path: _choose_file(path, files[path.stem]) for path in paths if is_image_path(path)}
    annotated_directories = {source.path} | {path.parent for path in images if images[path]}

    records = []
    for path, file in images.items():
        if file:
            lines = parse_lines(file, split_line)
            if lines and all(_MLT_TEXT.fullmatch(text) for _, text in lines):
                annotations = [_to_mlt_annotation(*line) for line in lines]
                yield DatasetRecord(path, annotations, is_upright=True)
            else:
                annotations = [make_annotation(*line) for line in lines]
                records.append(DatasetRecord(path, annotations, is_upright=True))
        elif path.parent in annotated_directories:
            raise WildtextError(f"{path} has no ground truth: expected gt_{path.stem}.txt")
        else:
            source.notes["images in directories without ground truth were left out"] += 1
    yield from resolve_transcriptions(records, source.path, source)


def write_records(records: Iterable[ExportRecord], output_directory: Path) -> None:
    """Write each image beside its gt_NAME.txt, with the script as the text."""
    classes = set()
    for record in records:
        record.save_image(output_directory)
        lines = (
            ",".join([*(str(round(v)) for v in np.ravel(region["polygon"])), region["script"]])
            for region in record.regions
        )
        text = "".join(f"{line}\n" for line in lines)
        write_staged_file(output_directory / f"gt_{record.name}.txt", text)
        classes |= {region["script"] for region in record.regions}
    write_class_list(classes, output_directory)


def read_ground_truth(file: AnnotationFile, max_vertices: float = math.inf) -> list[Annotation]:
    """Read the file of a Latin dataset, in which `###` or `#` marks an ignore region."""
    return [
        make_annotation(polygon, "latin", ignore=text in (IGNORE_LABEL, "#"))
        for polygon, text in parse_lines(file, lambda line: split_line(line, max_vertices))
    ]


def read_detections(file: AnnotationFile) -> list[np.ndarray]:
    """Read lines of three or more vertices. A final odd number is a score, and is skipped."""
    return parse_lines(file, _parse_detection)


def split_line(line: str, max_vertices: float = math.inf) -> tuple[np.ndarray, str]:
    """Split a line into its polygon (vertices, 2) and its text, which may contain numbers.

    The coordinates are the longest even run of numbers that leaves a field for the text, unless
    that run ends inside a number with thousands separators, such as 1,000,000.
    """
    fields = line.split(",")
    count = 0
    while count + 2 <= min(len(fields) - 1, 2 * max_vertices):
        if not _are_numbers(fields[count : count + 2]) or _starts_grouped_number(fields, count):
            break
        count += 2
    # Total-Text has a few triangles. More fields after three vertices are a damaged fourth.
    if count < 8 and (count, len(fields)) != (6, 7):
        raise ValueError("expected `x1,y1,x2,y2,...,transcription`, separated by commas")
    return parse_numbers(fields[:count]).reshape(-1, 2), ",".join(fields[count:]).strip(' ",')


def _starts_grouped_number(fields: list[str], index: int) -> bool:
    """Whether the text starts at `index`, although the next two fields could be a vertex.

    Text polygons have as many upper as lower vertices, which decides 1,234,567.
    """
    if index < 8 or not _GROUPED_NUMBER.fullmatch(",".join(fields[index:])):
        return False
    is_last_and_unpaired = index % 4 == 0 and len(fields) - index in (3, 4)
    return is_last_and_unpaired or bool(_ZERO_PADDED.fullmatch(fields[index + 1]))


def _are_numbers(fields: list[str]) -> bool:
    try:
        parse_numbers(fields)
    except ValueError:
        return False
    return True


def _choose_file(image: Path, files: list[Path]) -> Path | None:
    files = [file for file in files if file.parent == image.parent] or files
    files = [file for file in files if file.name.startswith("gt_")] or files
    if len(files) > 1:
        raise WildtextError(f"{image} has two ground-truth files: {files[0]} and {files[1]}")
    return files[0] if files else None


def _to_mlt_annotation(polygon: np.ndarray, text: str) -> Annotation:
    script, _, transcription = text.partition(",")
    class_name = script.lower() if script in _MLT_SCRIPTS else None
    return make_annotation(polygon, class_name, ignore=transcription.strip('" ') == IGNORE_LABEL)


def _parse_detection(line: str) -> np.ndarray:
    values = parse_numbers(line.rstrip(",").split(","))
    if len(values) < 6:
        raise ValueError("expected three or more vertices as `x1,y1,x2,y2,...`")
    return values[: len(values) // 2 * 2].reshape(-1, 2)
