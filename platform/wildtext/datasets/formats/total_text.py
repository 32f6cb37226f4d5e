"""Total-Text (Ch'ng, Chan and Liu), with its ground truth as .mat or as text."""

import io
import re
from collections.abc import Iterator
from itertools import accumulate

import numpy as np
import scipy  # loads scipy.io on first use

from wildtext.datasets.formats.parsing import AnnotationFile, parse_numbers, parse_records
from wildtext.datasets.records import (
    DatasetRecord,
    DatasetSource,
    find_ground_truth_file,
    list_images,
)
from wildtext.errors import WildtextError
from wildtext.structures.annotations import Annotation
from wildtext.utils.paths import read_text

_DUPLICATES_OF_TEST_IMAGES = {"img81", "img212"}
_RECORD = re.compile(
    r"x:\s*\[\[(?P<x>[^\]]*)\]\],\s*y:\s*\[\[(?P<y>[^\]]*)\]\],\s*"
    r"ornt:\s*\[(?:u?['\"](?P<tag>[^\]]*)['\"])?\],\s*"
    r"transcriptions:\s*\[(?:u?['\"](?P<text>.*)['\"])?\]"
)


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Read the images in Images/Train or Images/Test, and Groundtruth/Polygon."""
    ground_truth = source.path / "Groundtruth" / "Polygon" / source.split.title()
    for path in list_images(source.path / "Images" / source.split.title()):
        if source.split == "train" and path.stem in _DUPLICATES_OF_TEST_IMAGES:
            continue
        candidates = (ground_truth / f"poly_gt_{path.stem}.{suffix}" for suffix in ("mat", "txt"))
        file = find_ground_truth_file(path, *candidates)
        yield DatasetRecord(path, read_mat(file) if file.suffix == ".mat" else read_txt(file))


def read_mat(file: AnnotationFile) -> list[Annotation]:
    """Read a MATLAB file whose `polygt` has a row for each word."""
    try:
        rows = scipy.io.loadmat(io.BytesIO(file.read_bytes()))["polygt"]
        return [
            _make_word(row[1].ravel(), row[3].ravel(), "".join(row[4].flat), "".join(row[5].flat))
            for row in rows
        ]
    except Exception as error:  # SciPy raises many types for damaged data
        raise WildtextError(f"{file}: not a Total-Text `polygt` table ({error})") from error


def read_txt(file: AnnotationFile) -> list[Annotation]:
    """Read records such as `x: [[1 9 9]], y: [[2 2 7]], ornt: [u'c'], transcriptions: [u'HI']`.

    A record may span several lines.
    """
    records = re.split(r"(?m)^(?=[ \t]*x:)", read_text(file))
    line_numbers = accumulate((record.count("\n") for record in records), initial=1)
    return parse_records(file, zip(line_numbers, records, strict=False), _parse_record)


def _parse_record(record: str) -> Annotation:
    match = _RECORD.fullmatch(record)
    if not match:
        raise ValueError("expected `x: [[...]], y: [[...]], ornt: [...], transcriptions: [...]`")
    xs, ys = parse_numbers(match["x"].split()), parse_numbers(match["y"].split())
    return _make_word(xs, ys, match["text"] or "", match["tag"] or "")


def _make_word(xs: np.ndarray, ys: np.ndarray, text: str, tag: str) -> Annotation:
    if len(xs) != len(ys):
        raise ValueError(f"{len(xs)} x values but {len(ys)} y values")
    ignore = text == "#" or tag == "#"
    polygon = np.stack([xs, ys], axis=1).astype(float)
    return Annotation(polygon, None if ignore else "latin", ignore, curved=tag.lower() == "c")
