"""Time `wildtext label` beside RapidOCR's detector, on the same photos and the same cores."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from processes import run_label
from rapidocr_baseline import time_rapidocr

from wildtext.config.detector import Quality
from wildtext.datasets.records import list_images
from wildtext.evaluation.detection import ImageEvaluation, evaluate_detections
from wildtext.evaluation.files import read_ground_truth
from wildtext.structures.annotations import Annotation
from wildtext.utils.cpus import count_usable_cpus


def main(
    image_directory: Annotated[Path, typer.Argument(help="A directory of photos.")],
    copies: Annotated[int, typer.Option(help="Copies of it for fast and balanced to label.")] = 10,
    truth: Annotated[
        Path | None, typer.Option(help="Ground-truth files, to score RapidOCR.")
    ] = None,
) -> None:
    photos = list(list_images(image_directory))
    print(f"{count_usable_cpus()} cores, {len(photos)} photos")
    throughputs = {}
    with tempfile.TemporaryDirectory() as archive:
        for copy in range(copies):
            shutil.copytree(image_directory, Path(archive, str(copy)))
        for quality in Quality:
            inputs = photos[::3] if quality == Quality.best else [archive]
            run = run_label(*inputs, "--quality", quality)
            throughputs[quality] = run.rows / run.seconds
            print(
                f"wildtext label, {quality}, whole process: {run.rows} images in "
                f"{run.seconds:.1f} s, {throughputs[quality]:.1f} images/s; "
                f"largest worker {run.worker_megabytes:.0f} MB"
            )
    # With its start-up left out, RapidOCR's throughput is the same on one copy as on ten.
    for name, equal_size in (("at its defaults", False), ("at wildtext's input size", True)):
        baseline, boxes = time_rapidocr(photos, equal_size)
        speedups = ", ".join(
            f"{quality} {throughput / baseline:.2f}x" for quality, throughput in throughputs.items()
        )
        print(f"RapidOCR's detector {name}: {baseline:.2f} images/s; {speedups}")
        if truth:
            ground_truth = read_ground_truth(truth)
            detections = (list(map(Annotation, polygons)) for polygons in boxes)
            counts = evaluate_detections(
                map(
                    ImageEvaluation,
                    (ground_truth[photo.stem] for photo in photos),
                    detections,
                    strict=True,
                )
            )
            print(f"  its IoU 0.5 F: {counts.f1:.3f}")


if __name__ == "__main__":
    typer.run(main)
