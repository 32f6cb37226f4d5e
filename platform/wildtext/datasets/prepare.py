"""Conversion of an annotated dataset to shards."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from wildtext.datasets.formats.registry import open_dataset
from wildtext.datasets.repair import PolygonRepairer
from wildtext.datasets.shards.dataset import ShardManifest, write_shards
from wildtext.structures.annotations import Sample


@dataclass(frozen=True)
class PrepareSummary:
    manifest: ShardManifest
    class_counts: Counter[str]
    polygon_counts: Counter[str]
    """See `PolygonRepairer.outcome_counts`."""
    notes: Counter[str]
    """See `DatasetSource.notes`."""


def prepare_dataset(
    format_name: str,
    source: Path,
    output_directory: Path,
    *,
    val_fraction: float = 0.1,
    name: str | None = None,
    track_progress: Callable[[Iterable[Sample], int], Iterable[Sample]] | None = None,
) -> PrepareSummary:
    """Write the training split of a dataset as shards, with its polygons repaired.

    Args:
        format_name: A readable format of the registry.
        source: The dataset's file or directory.
        output_directory: A new or empty directory.
        val_fraction: Expected fraction of the images in the validation split.
        name: The name by which recipes refer to the dataset. Defaults to `format_name`.
        track_progress: Wraps the samples, given their count.
    """
    dataset, repairer = open_dataset(format_name, source, "train"), PolygonRepairer()
    samples: Iterable[Sample] = map(repairer.repair_sample, dataset.samples)
    if track_progress:
        samples = track_progress(samples, dataset.sample_count)
    manifest = write_shards(
        samples, output_directory, name or format_name, val_fraction, dataset.content
    )
    return PrepareSummary(manifest, repairer.class_counts, repairer.outcome_counts, dataset.notes)
