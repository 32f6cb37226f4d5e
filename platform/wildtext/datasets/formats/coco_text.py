"""COCO-Text (Veit et al.), versions 1 and 2: one JSON file for the images of COCO's train2014."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, field_validator

from wildtext.datasets.formats.parsing import parse_json_file
from wildtext.datasets.records import DatasetRecord, DatasetSource, find_ground_truth_file
from wildtext.structures.annotations import Annotation

_FILE_NAMES = "cocotext.v2.json", "COCO_Text.json"
_SETS = {"train": "train", "test": "val"}  # the ground truth of its own test set is not public


class _Word(BaseModel):
    image_id: int
    points: list[FiniteFloat] = Field(validation_alias=AliasChoices("mask", "polygon"))
    legibility: Literal["legible", "illegible"]
    language: str = ""

    @field_validator("points")
    @classmethod
    def _check_pairs(cls, points: list[float]) -> list[float]:
        if len(points) % 2:
            raise ValueError("expected x, y pairs, found an odd count of numbers")
        return points

    def to_annotation(self) -> Annotation:
        is_legible = self.legibility == "legible"
        script = "latin" if is_legible and self.language == "english" else None
        return Annotation(np.reshape(self.points, (-1, 2)), script, ignore=not is_legible)


class _Image(BaseModel):
    id: int
    file_name: str = Field(pattern=r"^[^/\\]+$")
    set: str


class _Document(BaseModel):
    imgs: dict[str, _Image]
    anns: dict[str, _Word]


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Illegible words are ignore regions. Training takes only images with a legible word."""
    root = source.path
    file = find_ground_truth_file(root, *(root / name for name in _FILE_NAMES))
    document = parse_json_file(file, _Document)
    annotations = defaultdict(list)
    for word in document.anns.values():
        annotations[word.image_id].append(word.to_annotation())
    for image in document.imgs.values():
        has_legible_word = any(not word.ignore for word in annotations[image.id])
        if image.set == _SETS[source.split] and (has_legible_word or source.split == "test"):
            yield DatasetRecord(root / "train2014" / image.file_name, annotations[image.id])
