"""A sharded dataset: DIR/train/*.parquet, DIR/val/*.parquet and a manifest."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from wildtext.datasets.sampler import ShardSampler
from wildtext.datasets.shards.files import list_shards, read_shards, write_shard
from wildtext.datasets.staging import stage_directory
from wildtext.errors import WildtextError
from wildtext.structures.annotations import Sample, Split
from wildtext.utils.json_files import read_json, write_json

MANIFEST_NAME = "_shards.json"
_SHARD_BYTES = 32 * 2**20
Content = Literal["scenes", "crops"]


class ShardManifest(BaseModel):
    format_version: Literal[1] = 1
    name: str
    """The name by which recipes refer to the dataset."""
    content: Content = "scenes"
    """Whole images, or crops of one region each."""
    samples: dict[Split, int]
    """The sample count of each split."""


@dataclass(frozen=True, eq=False)
class ShardedDataset:
    """A dataset that `write_shards` wrote, on disk or on S3."""

    directory: Path
    manifest: ShardManifest

    @classmethod
    def open(cls, directory: Path) -> ShardedDataset:
        """Read the manifest. Raises WildtextError if there is none."""
        description = "a complete sharded dataset"
        return cls(directory, read_json(directory / MANIFEST_NAME, ShardManifest, description))

    def read_samples(self, split: Split) -> Iterator[Sample]:
        """Yield the samples of a split in stored order."""
        return read_shards(list_shards(self.directory / split))

    def create_sampler(self, split: Split) -> ShardSampler:
        """Index a split for shuffled access, and check its sample count against the manifest."""
        sampler = ShardSampler.open(self.directory / split)
        if len(sampler) != (expected_count := self.manifest.samples[split]):
            raise WildtextError(
                f"{self.directory / split} has {len(sampler)} samples, but {MANIFEST_NAME} lists "
                f"{expected_count}: copy the whole dataset again"
            )
        return sampler


def write_shards(
    samples: Iterable[Sample],
    directory: Path,
    name: str,
    val_fraction: float,
    content: Content = "scenes",
) -> ShardManifest:
    """Write a sharded dataset, which appears in `directory` only once it is complete.

    Args:
        samples: Consumed once, with at most one shard of each split in memory.
        directory: A new or empty directory.
        name: The name by which recipes refer to the dataset.
        val_fraction: Expected fraction of the samples in the validation split.
        content: Whether the samples are whole images or crops.
    """
    counts: dict[Split, int] = {"train": 0, "val": 0}
    with stage_directory(directory) as staged:
        for split, shard in _group_into_shards(samples, val_fraction):
            counts[split] += len(shard)
            write_shard(shard, staged / split / f"part-{counts[split]:09}.parquet")
        if not any(counts.values()):
            raise WildtextError("found no images to write")
        manifest = ShardManifest(name=name, content=content, samples=counts)
        write_json(staged / MANIFEST_NAME, manifest)
    return manifest


def assign_split(name: str, val_fraction: float) -> Split:
    """Choose a split from a hash of the sample's name, so adding images never moves a sample."""
    return "val" if zlib.crc32(name.encode()) < val_fraction * 2**32 else "train"


def _group_into_shards(
    samples: Iterable[Sample], val_fraction: float
) -> Iterator[tuple[Split, list[Sample]]]:
    buffers: dict[Split, list[Sample]] = {"train": [], "val": []}
    buffered_bytes: Counter[Split] = Counter()
    for sample in samples:
        split = assign_split(sample.name, val_fraction)
        buffers[split].append(sample)
        buffered_bytes[split] += len(sample.image)
        if buffered_bytes[split] >= _SHARD_BYTES:
            yield split, buffers[split]
            buffers[split], buffered_bytes[split] = [], 0
    yield from ((split, buffer) for split, buffer in buffers.items() if buffer)
