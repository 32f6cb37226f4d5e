"""Public datasets of scanned forms and of Tibetan print."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat

from wildtext.datasets.formats.labels import (
    infer_script,
    make_annotation,
    make_transcribed_annotation,
)
from wildtext.datasets.formats.parsing import Points, parse_json_file
from wildtext.datasets.formats.ppocr import TextBox, read_label_file
from wildtext.datasets.records import (
    DatasetRecord,
    DatasetSource,
    find_ground_truth_file,
    list_images,
)
from wildtext.errors import ImageError, WildtextError
from wildtext.geometry.polygons import make_rectangle
from wildtext.imaging.decode import read_header
from wildtext.imaging.encode import encode_image
from wildtext.imaging.lazy_image import LazyImage
from wildtext.structures.annotations import Annotation

_FUNSD_DIRECTORIES = {"train": "training_data", "test": "testing_data"}
_XFUND_FILE_NAMES = {"train": "train.json", "test": "val.json"}
_FIRST_WIDE_CHARACTER = "\u2001"
_WOODBLOCK_TEST_PRINT = "TCCG"
_WOODBLOCK_BAND = 0.2, 0.83
"""The rows of a line image, as fractions of its height, that belong to no neighboring line."""
_WOODBLOCK_TEXT_SPAN = 0.012, 0.987


class _FunsdWord(BaseModel):
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    text: str


class _FunsdEntity(BaseModel):
    words: list[_FunsdWord]


class _FunsdForm(BaseModel):
    form: list[_FunsdEntity]


class _BookLine(BaseModel):
    polygon: Points
    script: str | None
    ignore: bool


def read_funsd(source: DatasetSource) -> Iterator[DatasetRecord]:
    """FUNSD (Jaume et al.). A word without a transcription is an ignore region."""
    root = source.path / _FUNSD_DIRECTORIES[source.split]
    for path in list_images(root / "images"):
        file = find_ground_truth_file(path, root / "annotations" / f"{path.stem}.json")
        annotations = [
            make_transcribed_annotation(make_rectangle(*word.box), word.text, not word.text.strip())
            for entity in parse_json_file(file, _FunsdForm).form
            for word in entity.words
        ]
        yield DatasetRecord(path, annotations)


def read_xfund(source: DatasetSource) -> Iterator[DatasetRecord]:
    """XFUND (Xu et al.) as PaddleOCR distributes it: image/ beside train.json or val.json."""
    file = find_ground_truth_file(source.path, source.path / _XFUND_FILE_NAMES[source.split])
    for name, boxes in read_label_file(file):
        if not (path := source.path / "image" / name).is_file():
            source.notes["listed images are missing, and were left out"] += 1
            continue
        median_height = np.median([np.ptp(box.points, axis=0)[1] for box in boxes] or [0])
        yield DatasetRecord(path, [_to_xfund_annotation(box, median_height) for box in boxes])


def read_tibetan_books(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Pages beside a labels.json, which lists the `polygon`, `script` and `ignore` of each line."""
    file = find_ground_truth_file(source.path, source.path / "labels.json")
    for name, lines in parse_json_file(file, dict[str, list[_BookLine]]).items():
        annotations = [make_annotation(line.polygon, line.script, line.ignore) for line in lines]
        yield DatasetRecord(source.path / name, annotations)


def read_woodblock_lines(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Rebuild folios by stacking lines/FOLIO_PRINT_LINE.jpg. The print TCCG is the test split."""
    folios = defaultdict(list)
    for path in list_images(source.path / "lines"):
        if (_WOODBLOCK_TEST_PRINT in path.stem) == (source.split == "test"):
            folios[path.stem.rpartition("_")[0]].append(path)
    for name, paths in folios.items():
        boxes = _lay_out_folio(paths)
        annotations = []
        for left, top, right, bottom in boxes:
            start, stop = left + (right - left) * np.array(_WOODBLOCK_TEXT_SPAN)
            annotations.append(Annotation(make_rectangle(start, top, stop, bottom), "tibetan"))
        render = partial(_render_folio, paths, boxes)
        yield DatasetRecord(source.path / f"{name}.png", annotations, read_content=render)


def _to_xfund_annotation(box: TextBox, median_height: float) -> Annotation:
    """A phrase of several lines or several Latin words is not one region, so it is ignored."""
    text, (width, height) = box.transcription.strip(), np.ptp(box.points, axis=0)
    length_em = sum(1 if character >= _FIRST_WIDE_CHARACTER else 0.5 for character in text)
    is_multiline = (
        length_em > 2.5
        and width < 0.5 * length_em * height
        and 1.25 * median_height < height < 0.6 * length_em * width
    )
    script = infer_script(text)
    ignore = is_multiline or script is None or (script == "latin" and " " in text)
    return make_annotation(box.points, script, bool(ignore))


def _lay_out_folio(paths: Sequence[Path]) -> np.ndarray:
    """Return the left, top, right and bottom (lines, 4) of each line's band on the folio."""
    sizes = []
    for path in paths:
        try:
            sizes.append(read_header(path.read_bytes())[:2])
        except ImageError as error:
            raise WildtextError(f"{path}: {error}") from error
    widths, heights = np.transpose(sizes)
    band_heights = np.diff((heights[:, None] * _WOODBLOCK_BAND).astype(int))[:, 0]
    bottoms, margin = band_heights.cumsum(), 2 * band_heights[0]
    return margin + np.stack([0 * widths, bottoms - band_heights, widths, bottoms], axis=1)


def _render_folio(paths: Sequence[Path], boxes: np.ndarray) -> bytes:
    width, height = boxes[:, 2:].max(axis=0) + boxes[0, :2]
    folio = np.full((height, width), 255, np.uint8)
    for path, (left, top, right, bottom) in zip(paths, boxes, strict=True):
        line = LazyImage(path.read_bytes()).get_pixels()[..., 1]
        folio[top:bottom, left:right] = line[int(_WOODBLOCK_BAND[0] * len(line)) :][: bottom - top]
    return encode_image(folio)
