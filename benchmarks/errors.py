"""Counts the pipeline's errors by kind, on the validation split of a sharded dataset."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer

from wildtext import Pipeline
from wildtext.datasets.shards.dataset import ShardedDataset
from wildtext.geometry.polygons import pairwise_ioa, pairwise_iou, to_geometries
from wildtext.structures.annotations import Sample


def classify_outcomes(pipeline: Pipeline, sample: Sample) -> Iterator[str]:
    regions = pipeline(sample.image).regions
    words, ignored = (
        to_geometries([a.polygon for a in sample.annotations if a.ignore == flag])
        for flag in (False, True)
    )
    geometries = to_geometries([np.array(region.polygon) for region in regions])
    is_evaluated = pairwise_ioa(geometries, ignored).max(axis=1, initial=0) <= 0.5
    is_text = np.array([region.script != "non_text" for region in regions], bool)
    detections, dropped = geometries[is_evaluated & is_text], geometries[~is_text]

    overlaps, covered = pairwise_iou(words, detections), pairwise_ioa(words, detections) > 0.6
    fragments, is_dropped = (
        pairwise_ioa(detections, words).T > 0.6,
        pairwise_iou(words, dropped) > 0.5,
    )
    for index, row in enumerate(overlaps):
        kinds = {
            "detected": (row > 0.5).any(),
            "missed: dropped as non-text": is_dropped[index].any(),
            "missed: merged with another": (covered[index] & (covered.sum(axis=0) > 1)).any(),
            "missed: split": fragments[index].sum() > 1,
            "missed: imprecise polygon": (row > 0.15).any(),
        }
        yield next((kind for kind, applies in kinds.items() if applies), "missed: no overlap")
    for max_iou in overlaps.max(axis=0, initial=0):
        if max_iou <= 0.5:
            yield "false positive: on a word" if max_iou > 0.05 else "false positive: elsewhere"


def main(shards: Path) -> None:
    pipeline, samples = (
        Pipeline.load(keep_non_text=True),
        ShardedDataset.open(shards).read_samples("val"),
    )
    for kind, count in Counter(
        k for s in samples for k in classify_outcomes(pipeline, s)
    ).most_common():
        print(f"{count:4} {kind}")


if __name__ == "__main__":
    typer.run(main)
