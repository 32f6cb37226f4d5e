"""wildtext label"""

import errno
import os
from contextlib import closing
from typing import Annotated

from typer import Argument, Exit, Option

from wildtext.cli import options
from wildtext.cli.console import print_line, print_warning, show_progress, suppress_native_stderr
from wildtext.config.detector import Quality
from wildtext.distributed.cluster import DEFAULT_WAIT_TIMEOUT_S
from wildtext.distributed.labeling import run_label_job
from wildtext.errors import WildtextError
from wildtext.labeling.job import LabelJob
from wildtext.labeling.summary import LabelSummary
from wildtext.sources.source import MAX_ARCHIVE_DEPTH, MAX_MEMBER_MIB, SourceOptions
from wildtext.structures.images import DEFAULT_DPI, MAX_MEGAPIXELS

EXIT_RETRYABLE = os.EX_TEMPFAIL


def label(
    inputs: Annotated[
        list[str],
        Argument(help="Images, PDFs, directories, quoted globs, tar, zip or a .txt list; or URLs."),
    ],
    output_directory: Annotated[
        str,
        Option(
            "--out", metavar="PATH", help="A directory for the Parquet rows. Reuse it to resume."
        ),
    ],
    detector: options.Detector = None,
    classifier: options.Classifier = None,
    quality: options.Quality = Quality.balanced,
    workers: Annotated[
        int | None, Option(min=1, help="Ray workers.", show_default="one for each core or GPU")
    ] = None,
    gpu: options.Gpu = False,
    workers_per_gpu: options.WorkersPerGpu = 1,
    address: options.Address = None,
    wait_timeout_s: options.Wait = DEFAULT_WAIT_TIMEOUT_S,
    limit: Annotated[int | None, Option(min=1, help="Take only the first N files.")] = None,
    prune: Annotated[bool, Option("--prune", help="Remove the rows of deleted files.")] = False,
    threshold: options.Threshold = None,
    keep_non_text: options.KeepNonText = False,
    tile_megapixels: options.TileMegapixels = None,
    dpi: options.Dpi = DEFAULT_DPI,
    max_megapixels: options.MaxMegapixels = MAX_MEGAPIXELS,
    recognize: options.Recognize = False,
    recognizers: options.Recognizers = None,
    max_member_mib: Annotated[
        float, Option(min=0, help="Larger archive members and objects become error rows.")
    ] = MAX_MEMBER_MIB,
    max_archive_depth: Annotated[
        int, Option(min=1, help="Archives that are nested deeper become error rows.")
    ] = MAX_ARCHIVE_DEPTH,
    zip_encoding: Annotated[
        str | None,
        Option(help="The encoding of zip member names that are not UTF-8.", show_default="guessed"),
    ] = None,
    public_buckets: Annotated[
        list[str] | None,
        Option("--public-bucket", metavar="NAME", help="A bucket to read without credentials."),
    ] = None,
    requester_pays_buckets: Annotated[
        list[str] | None,
        Option("--requester-pays", metavar="NAME", help="A bucket whose charges you accept."),
    ] = None,
) -> None:
    """Find the text in images, and write its polygons and scripts as Parquet."""
    config = options.build_pipeline_config(locals())
    job = LabelJob(
        inputs=inputs,
        output_directory=output_directory,
        config=config,
        source_options=SourceOptions(max_member_mib, max_archive_depth, zip_encoding),
        wait_timeout_s=wait_timeout_s,
        workers=workers,
        workers_per_gpu=workers_per_gpu,
        address=address,
        limit=limit,
        prune=prune,
        public_buckets=public_buckets or (),
        requester_pays_buckets=requester_pays_buckets or (),
    )
    try:
        summary = _run_with_progress(job)
    except OSError as error:
        if not (isinstance(error, ConnectionError) or error.errno == errno.EIO):
            raise
        print_warning(f"error: {error}")
        raise Exit(EXIT_RETRYABLE) from error
    _print_summary(summary, output_directory)
    if summary.unreadable_count:
        print_warning(
            f"error: {summary.unreadable_count} could not be read from storage; "
            f"run the command again to retry them"
        )
        raise Exit(EXIT_RETRYABLE)
    if summary.failed_count and not summary.labeled_count and not summary.already_done_count:
        raise WildtextError("every image failed")


def _run_with_progress(job: LabelJob) -> LabelSummary:
    page_count = error_count = 0
    with (
        suppress_native_stderr(),
        show_progress("Labeling", total=None) as advance,
        closing(run_label_job(job)) as summaries,
    ):
        for summary in summaries:
            for uri, message in summary.errors[error_count:]:
                print_warning(f"{uri}: {message}")
            finished_count = summary.labeled_count + summary.failed_count
            advance(finished_count - page_count, summary.total_count)
            page_count, error_count = finished_count, len(summary.errors)
    return summary


def _print_summary(summary: LabelSummary, output_directory: str) -> None:
    print_line(
        f"Labeled {summary.labeled_count} in {summary.elapsed_s:.1f} s "
        f"({summary.labeled_count / summary.elapsed_s:.1f} images/s); "
        f"{summary.failed_count} failed, {summary.already_done_count} already done, "
        f"{summary.skipped_count} other files skipped"
    )
    counts = ", ".join(f"{count} {script}" for script, count in summary.script_counts.most_common())
    print_line(f"Regions: {counts or 'none'}")
    if summary.removed_count:
        print_line(f"Removed {summary.removed_count} obsolete rows")
    print_line(f"Rows are in {output_directory}")
    for encoding, uri in summary.guessed_encodings.items():
        print_warning(
            f"{uri} does not state the encoding of its member names, so they were read as "
            f"{encoding}. If they look wrong, run the command again with --zip-encoding"
        )
