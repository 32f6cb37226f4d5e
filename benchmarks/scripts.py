"""Measures script classification on images that the models were not trained on."""

import time
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
import shapely
import typer

from wildtext import Pipeline
from wildtext.datasets.formats.registry import read_dataset
from wildtext.datasets.records import list_images
from wildtext.datasets.shards.dataset import ShardedDataset
from wildtext.geometry.polygons import pairwise_ioa, to_geometries
from wildtext.structures.annotations import Sample

SCORE_BIN_EDGES = [0, 0.6, 0.8, 0.95, 1.01]


def find_covered_lines(pipeline: Pipeline, samples: Iterable[Sample]) -> dict[str, list[bool]]:
    """Return, for each line of known script, whether regions of that script cover half of it."""
    is_covered: dict[str, list[bool]] = {}
    for sample in samples:
        regions = pipeline(sample.image).regions
        for line in (line for line in sample.annotations if line.script):
            polygons = [np.array(r.polygon) for r in regions if r.script == line.script]
            union = np.array([shapely.union_all(to_geometries(polygons))])
            fraction = pairwise_ioa(to_geometries([line.polygon]), union).item()
            is_covered.setdefault(line.script, []).append(fraction >= 0.5)
    return is_covered


def print_calibration(pipeline: Pipeline, crops: Path) -> None:
    outcomes = []
    for sample in read_dataset("crops", crops, "test"):
        prediction = pipeline.classify(sample.image)
        outcomes.append((prediction.score, prediction.script == sample.annotations[0].script))
    for low, high in pairwise(SCORE_BIN_EDGES):
        if in_bin := [outcome for outcome in outcomes if low <= outcome[0] < high]:
            score, accuracy = np.mean(in_bin, axis=0)
            print(f"script_score from {low}: {len(in_bin)} crops, mean {score:.3f}, ", end="")
            print(f"accuracy {accuracy:.3f}")


def time_stages(pipeline: Pipeline, paths: Iterable[Path]) -> dict[str, float]:
    """Return the mean milliseconds that each stage takes for an image."""
    timestamps = []
    for path in paths:
        start = time.perf_counter()
        image = pipeline.decoder(path)
        decoded = time.perf_counter()
        detected_images = pipeline.detection_stage([image])
        detected = time.perf_counter()
        pipeline.classification_stage(detected_images)
        timestamps.append([start, decoded, detected, time.perf_counter()])
    stages = "decode", "detect and crop", "classify"
    return dict(zip(stages, 1000 * np.diff(timestamps).mean(axis=0), strict=True))


def main(
    msra: Annotated[Path, typer.Option(help="The MSRA-TD500 shards that trained the detector.")],
    text_free: Annotated[Path, typer.Option(help="Images that no model was trained on.")],
    crops: Annotated[Path, typer.Option(help="The plain crops that hold_out.py wrote.")],
    signs: Annotated[Path, typer.Option(help="A directory of crops of Tibetan signs.")],
    photos: Annotated[Path, typer.Option(help="Images to time.")],
    detector: Path | None = None,
    classifier: Path | None = None,
) -> None:
    pipeline = Pipeline.load(detector, classifier, threads=1)
    samples = ShardedDataset.open(msra).read_samples("val")
    for script, is_covered in find_covered_lines(pipeline, samples).items():
        print(f"MSRA-TD500: {sum(is_covered)} of {len(is_covered)} {script} lines found and named")
    paths = list_images(text_free)
    with_regions = [path.name for path in paths if pipeline(path).regions]
    print(f"text-free: {len(with_regions)} of {len(paths)} get a region: {with_regions}")
    print("signs:", dict(Counter(pipeline.classify(path).script for path in list_images(signs))))
    print_calibration(pipeline, crops)
    stages = time_stages(pipeline, list_images(photos))
    for stage, milliseconds in stages.items():
        print(
            f"{stage}: {milliseconds:.1f} ms, {milliseconds / sum(stages.values()):.1%} of the time"
        )


if __name__ == "__main__":
    typer.run(main)
