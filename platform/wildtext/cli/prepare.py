"""wildtext prepare"""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wildtext.cli import options
from wildtext.cli.console import print_line, track_progress
from wildtext.datasets.formats.registry import READABLE_FORMATS
from wildtext.datasets.prepare import prepare_dataset
from wildtext.datasets.shards.dataset import ShardManifest
from wildtext.utils.paths import resolve_path

_MAX_PRINTED_CLASSES = 20


def prepare(
    format_name: Annotated[
        str, Argument(metavar="FORMAT", help=f"One of {', '.join(READABLE_FORMATS)}.")
    ],
    source: Annotated[
        Path, Argument(parser=resolve_path, metavar="SRC", help="The dataset's directory or file.")
    ],
    output_directory: options.ShardsOutput,
    val_fraction: options.ValFraction = 0.1,
    name: Annotated[
        str | None, Option(help="The dataset's name in recipes.", show_default="FORMAT")
    ] = None,
) -> None:
    """Convert a dataset's training images and ground truth to shards."""
    summary = prepare_dataset(
        format_name,
        source,
        output_directory,
        val_fraction=val_fraction,
        name=name,
        track_progress=partial(track_progress, "Converting"),
    )
    print_manifest(summary.manifest, output_directory)
    if classes := summary.class_counts.most_common(_MAX_PRINTED_CLASSES):
        suffix = ", and more" * (len(summary.class_counts) > len(classes))
        print_line("Classes: " + ", ".join(f"{count} {label}" for label, count in classes) + suffix)
    if summary.manifest.content == "scenes":
        template = "Polygons: {valid} valid, {repaired} repaired, {invalid} invalid and ignored"
        print_line(template.format_map(summary.polygon_counts))
    for note, count in (+summary.notes).items():
        print_line(f"Note: {count} {note}")


def print_manifest(manifest: ShardManifest, directory: Path) -> None:
    print_line(
        f"Wrote {manifest.samples['train']} training and {manifest.samples['val']} validation "
        f"images to {directory}, named {manifest.name}"
    )
