"""wildtext export"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wildtext.cli import options
from wildtext.cli.console import print_line, print_warning
from wildtext.datasets.formats.registry import WRITABLE_FORMATS
from wildtext.errors import ImageError
from wildtext.export.exporter import MAX_REPORTED_ERRORS, RegionFilter, export_labels
from wildtext.utils.paths import resolve_path

Labels = Annotated[Path, Argument(parser=resolve_path, metavar="DIR", help="The output of label.")]


def export(
    labels_directory: Labels,
    format_name: Annotated[str, Option("--format", help=f"One of {', '.join(WRITABLE_FORMATS)}.")],
    output_path: Annotated[
        Path,
        options.path_option(
            "--out",
            help="A new file for jsonl, csv, coco and label-studio, or else a new directory. "
            "text and pdf also take one .txt or .pdf file.",
        ),
    ],
    script: Annotated[
        list[str] | None, Option(help="Keep only regions of this script. Repeatable.")
    ] = None,
    min_score: Annotated[float, Option(min=0, max=1, help="The minimum `score` to keep.")] = 0,
    min_script_score: Annotated[
        float, Option(min=0, max=1, help="The minimum `script_score` to keep.")
    ] = 0,
) -> None:
    """Write labels in another tool's format, or as rectified crops."""
    region_filter = RegionFilter(script or (), min_score, min_script_score)
    summary = export_labels(labels_directory, format_name, output_path, region_filter)
    warn_missing_images(summary.first_errors, summary.unreadable_count)
    if summary.error_row_count:
        print_warning(f"{summary.error_row_count} error rows were left out")
    print_line(
        f"Exported {summary.region_count} regions of {summary.image_count} images to {output_path}"
    )


def warn_missing_images(errors: Sequence[ImageError], count: int | None = None) -> None:
    """Print the first few errors and their count, which defaults to `len(errors)`."""
    for error in errors[:MAX_REPORTED_ERRORS]:
        print_warning(str(error))
    if errors:
        print_warning(f"{count or len(errors)} images are unreadable or changed, and were left out")
