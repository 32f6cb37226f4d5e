"""What format readers receive and return, and the loading of their images."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from wildtext.datasets.shards.dataset import Content
from wildtext.errors import ImageError, WildtextError
from wildtext.geometry.polygons import make_rectangle
from wildtext.imaging.decode import IMAGE_SUFFIXES
from wildtext.imaging.encode import encode_image
from wildtext.imaging.lazy_image import LazyImage
from wildtext.imaging.orientation import UPRIGHT, to_stored_pixels
from wildtext.structures.annotations import Annotation, Sample, Split
from wildtext.utils.paths import list_directory


@dataclass(frozen=True)
class DatasetSource:
    """The input of a format's reader."""

    path: Path
    """A file or a directory, depending on the format."""
    split: Split
    """Formats without splits return everything."""
    notes: Counter[str] = field(default_factory=Counter)
    """What the reader left out or interpreted, by description, for the summary."""


@dataclass(frozen=True)
class DatasetRecord:
    """An annotated image that has not been read yet."""

    path: Path
    annotations: Sequence[Annotation] = ()
    crop_class: str | None = None
    """Set if the image is a crop, which is one region of this class from edge to edge."""
    is_upright: bool = False
    """Whether the annotations follow the EXIF orientation. Most public datasets disregard it."""
    size: tuple[int, int] | None = None
    """The width and height that the annotation file states, to be checked."""
    is_normalized: bool = False
    """Whether coordinates are fractions of the width and height."""
    read_content: Callable[[], bytes] | None = None
    """Returns the encoded image, if `path` only names it."""

    @property
    def name(self) -> str:
        name = f"{self.crop_class}/{self.path.name}" if self.crop_class else self.path.stem
        return os.fsencode(name).decode(errors="backslashreplace")


@dataclass(frozen=True)
class OpenedDataset:
    """One split of a dataset, whose images are read as `samples` is consumed."""

    sample_count: int
    samples: Iterator[Sample]
    notes: Counter[str]
    """See `DatasetSource.notes`."""
    content: Content = "scenes"
    upright_names: frozenset[str] = frozenset()
    """The samples whose annotations follow the EXIF orientation of the original file."""


def open_records(
    read_records: Callable[[DatasetSource], Iterable[DatasetRecord]], source: DatasetSource
) -> OpenedDataset:
    """Read every record, in a fixed shuffled order, so that no shard holds one class or street."""
    records = sorted(read_records(source), key=lambda r: hashlib.sha256(r.name.encode()).digest())
    content: Content = "crops" if any(record.crop_class for record in records) else "scenes"
    upright_names = frozenset(record.name for record in records if record.is_upright)
    samples = map(load_record, records)
    return OpenedDataset(len(records), samples, source.notes, content, upright_names)


def load_record(record: DatasetRecord) -> Sample:
    """Read and check the image. One with an EXIF orientation is re-encoded as it was annotated."""
    content = (record.read_content or record.path.read_bytes)()
    try:
        image = LazyImage(content, min_pixels=1)
        size, orientation = (image.width, image.height), image.header.orientation
        if record.size not in (None, size):
            raise ImageError(f"its upright size is {size}, but it was annotated as {record.size}")
        if orientation != UPRIGHT:
            pixels = image.get_pixels()
            content = encode_image(
                pixels if record.is_upright else to_stored_pixels(pixels, orientation)
            )
    except ImageError as error:
        raise WildtextError(f"{record.path}: {error}") from error
    annotations = record.annotations
    if record.crop_class:
        annotations = [Annotation(make_rectangle(0, 0, *size), record.crop_class)]
    elif record.is_normalized:
        annotations = [replace(a, polygon=a.polygon * size) for a in annotations]
    return Sample(record.name, content, annotations)


def is_image_path(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def list_images(directory: Path) -> list[Path]:
    """Return the images directly inside a directory, sorted by name."""
    if not directory.is_dir():
        raise WildtextError(f"expected a directory of images at {directory}")
    return [path for path in list_directory(directory) if is_image_path(path)]


def walk_files(directory: Path) -> Iterator[Path]:
    """Yield the files at any depth by name, except hidden ones. Each directory is visited once."""
    if not directory.is_dir():
        raise WildtextError(f"expected a directory at {directory}")
    pending, visited = [directory], set()
    while pending:
        current = pending.pop()
        if (resolved := current.resolve()) in visited:
            continue
        visited.add(resolved)
        for path in list_directory(current):
            if is_image_path(path) or not path.is_dir():
                yield path
            elif path.name != "__MACOSX":
                pending.append(path)


def find_ground_truth_file(subject: Path, *candidates: Path) -> Path:
    """Return the first candidate that exists, or raise an error that names `subject` and all."""
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    expected = " or ".join(map(str, candidates))
    raise WildtextError(f"{subject} has no ground truth: expected {expected}")
