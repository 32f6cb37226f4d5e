"""wildtext report"""

from pathlib import Path
from typing import Annotated

from typer import Option

from wildtext.cli import options
from wildtext.cli.console import print_line
from wildtext.cli.export import Labels, warn_missing_images
from wildtext.report.writer import write_report


def report(
    labels_directory: Labels,
    output_directory: Annotated[
        Path, options.path_option("--out", help="A new directory for the report.")
    ],
    max_images: Annotated[
        int,
        Option(
            "--pictures", min=0, help="Maximum images in the gallery, sampled evenly by script."
        ),
    ] = 1000,
) -> None:
    """Write a static HTML report of counts, polygons, low-confidence regions and failures."""
    warn_missing_images(write_report(labels_directory, output_directory, max_images))
    print_line(f"The report is {output_directory / 'index.html'}")
