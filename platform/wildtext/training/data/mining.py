"""The classifier's crop cache: annotated regions and hard negatives, extracted once per run."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from wildtext.config.classifier import ClassifierArchitecture
from wildtext.config.recipes import ClassifierOptions, Recipe
from wildtext.datasets.shards.dataset import ShardedDataset
from wildtext.datasets.shards.files import list_shards, read_shards, write_shard
from wildtext.geometry import ribbons
from wildtext.geometry.polygons import pairwise_ioa, to_geometries
from wildtext.imaging.crops import extract_padded_crop
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.detection.base import Detector
from wildtext.inference.loader import load_detector
from wildtext.structures.annotations import Annotation, Sample, Split
from wildtext.structures.scripts import NON_TEXT
from wildtext.utils.json_files import read_json, write_json
from wildtext.utils.paths import list_directory

CACHE_DIRECTORY_NAME = "crops"
INDEX_NAME = "_crops.json"
MAX_CROPS_PER_IMAGE = 16  # otherwise a few dense pages would outweigh all the signs
MIN_TEXT_HEIGHT_PX = 6
NEGATIVE_MIN_SCORE = 0.08
# In an image with text, a high-score detection outside the ground truth is usually unlabeled text.
NEGATIVE_MAX_SCORE = 0.45
NEGATIVE_MAX_IOA = 0.05
logger = logging.getLogger(__name__)

type ClassifierRecipe = Recipe[ClassifierArchitecture, ClassifierOptions]
type MapFunction = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class CropPartition(NamedTuple):
    """The crops of one class from one split of one dataset."""

    split: Split
    name: str
    script: str

    def get_directory(self, run_directory: Path) -> Path:
        # Dataset and class names are arbitrary user text, so the path uses their hash.
        digest = hashlib.sha256("\0".join(self).encode()).hexdigest()[:16]
        return run_directory / CACHE_DIRECTORY_NAME / digest


class _CacheIndex(BaseModel, serialize_by_alias=True, validate_by_name=True):
    format_version: Literal[1] = 1
    partitions: list[CropPartition] = Field(alias="pools")


class _ShardJob(NamedTuple):
    split: Split
    name: str
    path: Path
    mined_image_count: int
    """How many of the shard's first images are mined for hard negatives."""


def build_crop_cache(
    recipe: ClassifierRecipe,
    datasets: Iterable[ShardedDataset],
    detector_directory: Path | None,
    run_directory: Path,
    map_items: MapFunction,
) -> list[CropPartition]:
    """Write padded crops to `run_directory`/crops, unless a complete cache is there.

    Args:
        recipe: Selects the classes, the crop height and the number of mined images.
        datasets: Images with annotated scripts, or crops.
        detector_directory: The detector whose false positives become non-text crops. None is the
            bundled one.
        run_directory: Visible to every process that `map_items` uses.
        map_items: Like the built-in `map`, in any order and on any machines.

    Returns:
        The partitions that have at least one crop, sorted.
    """
    index_path = run_directory / CACHE_DIRECTORY_NAME / INDEX_NAME
    if not index_path.exists():
        logger.info("extracting crops")
        jobs = [job for dataset in datasets for job in _plan_shard_jobs(dataset, recipe.options)]
        results = map_items(_CropExtractor(recipe, detector_directory, run_directory), jobs)
        partitions = {partition for result in results for partition in result}
        write_json(index_path, _CacheIndex(partitions=sorted(partitions)))
    return read_json(index_path, _CacheIndex, "a crop cache").partitions


def clear_crop_cache(run_directory: Path) -> None:
    (run_directory / CACHE_DIRECTORY_NAME / INDEX_NAME).unlink(missing_ok=True)
    for partition_directory in list_directory(run_directory / CACHE_DIRECTORY_NAME):
        for path in list_shards(partition_directory):
            path.unlink()


def _plan_shard_jobs(dataset: ShardedDataset, options: ClassifierOptions) -> Iterator[_ShardJob]:
    should_mine = options.includes_class(NON_TEXT) and dataset.manifest.content == "scenes"
    for split in dataset.manifest.samples:
        remaining = options.max_mined_images if should_mine else 0
        sampler = dataset.create_sampler(split)
        for name, count in zip(sampler.file_names, sampler.count_samples_per_file(), strict=True):
            yield _ShardJob(split, dataset.manifest.name, sampler.directory / name, remaining)
            remaining -= count


@dataclass(frozen=True)
class _CropExtractor:
    recipe: ClassifierRecipe
    detector_directory: Path | None
    run_directory: Path

    def __call__(self, job: _ShardJob) -> list[CropPartition]:
        detector = load_detector(self.detector_directory, threads=1).with_config(
            threshold=NEGATIVE_MIN_SCORE, proposal_threshold=NEGATIVE_MIN_SCORE
        )
        crop_height = self.recipe.architecture.crop_height
        crops = defaultdict(list)
        for index, sample in enumerate(read_shards([job.path])):
            labeled_regions = self._select_labeled_regions(sample)
            if not labeled_regions and index >= job.mined_image_count:
                continue
            image = LazyImage(sample.image)
            regions = [(image, ribbon, script) for ribbon, script in labeled_regions]
            if index < job.mined_image_count:
                rng = np.random.default_rng([self.recipe.trainer.seed, index])
                negatives = _mine_negatives(detector, image, sample, rng)
                regions += [(*negative, NON_TEXT) for negative in negatives]
            for source, ribbon, script in regions:
                jpeg, rectangle = extract_padded_crop(source.get_pixels(), ribbon, crop_height)
                partition = CropPartition(job.split, job.name, script)
                crops[partition].append(Sample(sample.name, jpeg, [Annotation(rectangle, script)]))
        for partition, samples in crops.items():
            write_shard(samples, partition.get_directory(self.run_directory) / job.path.name)
        return list(crops)

    def _select_labeled_regions(self, sample: Sample) -> list[tuple[np.ndarray, str]]:
        regions = [
            (ribbons.from_polygon(annotation.polygon, pairs=5), script)
            for annotation in sample.annotations
            if (script := annotation.script) is not None
            and self.recipe.options.includes_class(script)
            and len(annotation.polygon) >= 3
        ]
        regions = [r for r in regions if ribbons.compute_height(r[0]) >= MIN_TEXT_HEIGHT_PX]
        return regions[:: 1 + len(regions) // MAX_CROPS_PER_IMAGE]


def _mine_negatives(
    detector: Detector, image: LazyImage, sample: Sample, rng: np.random.Generator
) -> Iterator[tuple[LazyImage, np.ndarray]]:
    """Yield false positives. An image without text gives 8 orientations, and random patches too."""
    if sample.annotations:
        yield from ((image, ribbon) for ribbon in _find_false_positives(detector, image, sample))
        return
    pixels = image.get_pixels()
    for oriented in (LazyImage(np.rot90(p, k)) for p in (pixels, pixels[::-1]) for k in range(4)):
        yield from ((oriented, r) for r in _find_false_positives(detector, oriented, sample))
        image_size = np.array([oriented.width, oriented.height])
        height = image_size.min() * rng.uniform(0.04, 0.2)
        patch_size = np.minimum((height * rng.uniform(1, 7), height), image_size)
        corner = rng.random(2) * (image_size - patch_size)
        yield oriented, ribbons.from_box((*corner, *corner + patch_size), pairs=5)


def _find_false_positives(detector: Detector, image: LazyImage, sample: Sample) -> np.ndarray:
    detections = detector(image)
    ground_truth = to_geometries([annotation.polygon for annotation in sample.annotations])
    polygons = ribbons.to_polygons(detections.ribbons)
    is_false = pairwise_ioa(to_geometries(polygons), ground_truth).sum(axis=1) < NEGATIVE_MAX_IOA
    if len(ground_truth):
        is_false &= detections.scores < NEGATIVE_MAX_SCORE
    return ribbons.from_polygons(list(polygons[is_false][:MAX_CROPS_PER_IMAGE]))
