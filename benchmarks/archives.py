"""The throughput of `label` for each kind of input, and its memory as the job grows."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from PIL import Image
from processes import run_label, start_two_nodes

from wildtext.datasets.records import list_images
from wildtext.utils.paths import resolve_path

app = typer.Typer()


@app.command("inputs")
def measure_inputs(
    directory: Path,
    s3: Annotated[str, typer.Argument(help="An s3:// prefix that the images are copied to.")],
    copies: int = 6,
) -> None:
    """Images a second from a directory, a tar, a compressed tar, a zip and S3, and on a cluster."""
    with tempfile.TemporaryDirectory() as scratch:
        images = Path(scratch, "images")
        for copy in range(copies):
            shutil.copytree(directory, images / str(copy))
        for file in images.glob("*/*"):
            (resolve_path(s3) / str(file.relative_to(images))).write_bytes(file.read_bytes())
        kinds = {"directory": str(images), "s3": s3}
        for kind in ("tar", "gztar", "zip"):
            kinds[kind] = shutil.make_archive(str(images), kind, images)
        runs = {kind: run_label(source) for kind, source in kinds.items()}
        with start_two_nodes() as cluster:
            runs["directory, --address"] = run_label(images, "--address", cluster.address)
    for kind, run in runs.items():
        fraction = runs["directory"].seconds / run.seconds
        print(f"{kind}: {run.rows / run.seconds:.1f} images/s, {fraction:.0%}")


@app.command("memory")
def measure_memory(directory: Path, side: int = 160) -> None:
    """Peak memory of the whole job on 3,000 and on 30,000 images, shrunk to save time."""
    with tempfile.TemporaryDirectory() as scratch:
        small = [Path(scratch, f"{path.stem}.jpg") for path in list_images(directory)]
        for path, copy in zip(list_images(directory), small, strict=True):
            with Image.open(path) as image:
                image.thumbnail((side, side))
                image.convert("RGB").save(copy)
        for count in (3_000, 30_000):
            (job_directory := Path(scratch, str(count))).mkdir()
            for index in range(count):
                (job_directory / f"{index}.jpg").hardlink_to(small[index % len(small)])
            run = run_label(job_directory)
            print(f"{run.rows} images in {run.seconds:.0f} s: {run.megabytes:.0f} MB")


if __name__ == "__main__":
    app()
