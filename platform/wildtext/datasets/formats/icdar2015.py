"""ICDAR2015's incidental scene text (Karatzas et al.)."""

from collections.abc import Iterator

from wildtext.datasets.formats.icdar import read_ground_truth
from wildtext.datasets.records import (
    DatasetRecord,
    DatasetSource,
    find_ground_truth_file,
    list_images,
)

_DIRECTORIES = {
    "train": ("ch4_training_images", "ch4_training_localization_transcription_gt"),
    "test": ("ch4_test_images", "Challenge4_Test_Task1_GT"),
}


def read_records(source: DatasetSource) -> Iterator[DatasetRecord]:
    """Images and ground truth are in directories named after the publisher's archives."""
    images, ground_truth = (source.path / name for name in _DIRECTORIES[source.split])
    for path in list_images(images):
        file = find_ground_truth_file(path, ground_truth / f"gt_{path.stem}.txt")
        yield DatasetRecord(path, read_ground_truth(file, max_vertices=4))
