"""Saved ground truth and detections, indexed by the name of their image."""

import re
import zipfile
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

import numpy as np

from wildtext.datasets.formats import icdar, total_text
from wildtext.datasets.formats.parsing import AnnotationFile
from wildtext.errors import ImageError, WildtextError
from wildtext.imaging.orientation import UPRIGHT, to_stored_frame
from wildtext.store.labeled_images import read_labeled_images
from wildtext.store.manifest import MANIFEST_NAME, read_manifest
from wildtext.store.reader import iter_rows
from wildtext.store.schema import Row
from wildtext.structures.annotations import Annotation
from wildtext.utils.paths import read_text

AnnotationsByName = dict[str, list[Annotation]]
_FILE_NAME = re.compile(r"(?:poly_gt_|gt_|res_)?(?P<image>[^.].*?)(?:\.jpe?g)?\.(?i:txt|mat)")


def read_ground_truth(path: Path) -> AnnotationsByName:
    """Read a directory or zip with a file for each image, in ICDAR's format or Total-Text's."""
    return _read_files(path, _read_ground_truth_file)


def read_detections(path: Path, upright_names: Container[str] = ()) -> AnnotationsByName:
    """Read the output of `wildtext label`, or a directory or zip of ICDAR result files.

    Args:
        path: On disk or on S3.
        upright_names: The images whose ground truth follows the EXIF orientation, as label output
            does. That of the others is mapped to the stored pixels, which needs their files.
    """
    if (path / MANIFEST_NAME).exists():
        return index_by_name(_read_label_output(path, upright_names), path)
    return _read_files(path, lambda file: list(map(Annotation, icdar.read_detections(file))))


def index_by_name(items: Iterable[tuple[str, list[Annotation]]], path: Path) -> AnnotationsByName:
    """Build a dictionary, and refuse a repeated name. `path` is for the error message."""
    index: AnnotationsByName = {}
    for name, annotations in items:
        if index.setdefault(name, annotations) is not annotations:
            raise WildtextError(f"{path} has two entries for the image {name}")
    return index


def _read_ground_truth_file(file: AnnotationFile) -> list[Annotation]:
    if file.suffix.lower() == ".mat":
        return total_text.read_mat(file)
    if read_text(file).lstrip().startswith("x:"):
        return total_text.read_txt(file)
    return icdar.read_ground_truth(file)


def _read_label_output(
    directory: Path, upright_names: Container[str]
) -> Iterator[tuple[str, list[Annotation]]]:
    rows_to_map = []
    for row in iter_rows(directory):
        if row["regions"] and _get_image_name(row) not in upright_names:
            rows_to_map.append(row)
        else:
            yield _get_image_name(row), _to_annotations(row, UPRIGHT)
    for result in read_labeled_images(rows_to_map, read_manifest(directory).dpi):
        if isinstance(result, ImageError):
            raise WildtextError(f"can't read a labeled image for its EXIF orientation: {result}")
        orientation = result.image.header.orientation
        yield _get_image_name(result.row), _to_annotations(result.row, orientation)


def _get_image_name(row: Row) -> str:
    stem = PurePosixPath(row["uri"]).stem
    return f"{stem}-page{row['page']}" if row["page"] > 1 else stem


def _to_annotations(row: Row, orientation: int) -> list[Annotation]:
    frame = orientation, row["width"], row["height"]
    return [
        Annotation(to_stored_frame(np.array(region["polygon"]), *frame), region["script"])
        for region in row["regions"]
    ]


def _read_files(
    path: Path, read_file: Callable[[AnnotationFile], list[Annotation]]
) -> AnnotationsByName:
    with ExitStack() as resources:
        root: AnnotationFile = path
        if not path.is_dir():
            try:
                root = zipfile.Path(zipfile.ZipFile(resources.enter_context(path.open("rb"))))
            except (zipfile.BadZipFile, FileNotFoundError) as error:
                raise WildtextError(f"{path} is not a directory or a zip file") from error
        matches = ((_FILE_NAME.fullmatch(file.name), file) for file in _walk_files(root))
        index = index_by_name(((m["image"], read_file(file)) for m, file in matches if m), path)
    if not index:
        raise WildtextError(f"{path} contains no .txt or .mat files")
    return index


def _walk_files(directory: AnnotationFile) -> Iterator[AnnotationFile]:
    for entry in directory.iterdir():
        yield from _walk_files(entry) if entry.is_dir() else [entry]
