"""Measures the peak memory and the CPU time of `wildtext export` on generated labels."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import typer
from PIL import Image

from wildtext.datasets.formats.registry import get_writer
from wildtext.store.manifest import read_manifest
from wildtext.store.schema import ROW_SCHEMA
from wildtext.store.writer import RowBatch, open_label_writer

ROWS_PER_PART = 10_000


def write_labels(directory: Path, row_count: int, region_count: int, create_images: bool) -> None:
    """Label one small image, and repeat its row under other URIs with 10-vertex regions."""
    Image.new("L", (64, 64), 255).save(image := directory / "image.png")
    command = "label", image, "--out", directory / "template"
    subprocess.run([sys.executable, "-m", "wildtext", *command], check=True, capture_output=True)
    xs = np.linspace(1.5, 60.5, 5).tolist()
    polygon = [[x, 10.5] for x in xs] + [[x, 20.5] for x in reversed(xs)]
    region = {"polygon": polygon, "score": 0.9, "script": "latin", "script_score": 0.9}
    region |= {"reading_order": 0, "line_index": 0, "text": "word", "text_score": 0.9}
    row = {"page": 1, "width": 64, "height": 64, "regions": [region] * region_count}
    template = pa.Table.from_pylist([row] * ROWS_PER_PART, ROW_SCHEMA)

    with open_label_writer(directory / "labels", read_manifest(directory / "template")) as writer:
        for start in range(0, row_count, ROWS_PER_PART):
            indices = range(start, min(start + ROWS_PER_PART, row_count))
            uris = [f"{directory}/{index:08}.png" for index in indices]
            for uri in uris if create_images else ():
                Path(uri).symlink_to(image)
            part = template.slice(0, len(uris)).set_column(0, "uri", [uris])
            writer.commit_batches([RowBatch(part)])


def main(format_name: str = "coco", rows: int = 1_000_000, regions: int = 5) -> None:
    with tempfile.TemporaryDirectory() as name:
        labels, output = Path(name, "labels"), Path(name, "output")
        write_labels(Path(name), rows, regions, get_writer(format_name, output).reads_images)
        command = "export", labels, "--format", format_name, "--out", output
        process = subprocess.Popen([sys.executable, "-m", "wildtext", *command])
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise typer.Exit(1)
    cpu_time_s, peak_mib = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"{format_name}, {rows} rows: {peak_mib:.0f} MiB at peak, {cpu_time_s:.0f} CPU seconds")


if __name__ == "__main__":
    typer.run(main)
