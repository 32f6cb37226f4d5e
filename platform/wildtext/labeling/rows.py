"""Turning pages into label rows. A page that fails becomes an error row."""

import time
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import pyarrow as pa

from wildtext.errors import ImageError, UnknownFormatError
from wildtext.imaging.lazy_image import LazyImage
from wildtext.labeling.pages import Page, PageStream, count_pending_pages
from wildtext.labeling.summary import MAX_REPORTED_ERRORS, LabelSummary
from wildtext.pipeline.error_isolation import run_with_error_isolation
from wildtext.pipeline.pipeline import Pipeline
from wildtext.pipeline.result import Result
from wildtext.sources.reader import Content
from wildtext.sources.source import is_storage_failure
from wildtext.store.resume import PendingFile
from wildtext.store.schema import ROW_SCHEMA, Row
from wildtext.store.writer import RowBatch, StaleRows

TASK_DURATION_S = 2.0
"""A task hands back what is left after this long, so that rows are committed as they finish."""


class TaskReport(NamedTuple):
    summary: LabelSummary
    """`total_count` holds the pages that opening the files has added or removed."""
    remaining: list[PendingFile]
    page_count: int
    """How many pages the task got through."""


class RowBuilder:
    """Collects the rows and counts of one task."""

    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._stale_rows: set[StaleRows] = set()
        self._summary = LabelSummary()
        self._page_count = 0

    def label_pages(self, pipeline: Pipeline, pages: Iterable[Page]) -> None:
        """Add a row for each page, holding one network batch of pages in memory at a time."""
        batch_size = pipeline.detector.runtime.batch_policy.max_images
        for batch in batched(pages, batch_size):
            results = run_pipeline(pipeline, [page.image for page in batch])
            for page, result in zip(batch, results, strict=True):
                self.add_result(page.file, page.number, result)

    def add_result(self, file: PendingFile, page_number: int, result: Result | ImageError) -> None:
        source, summary = file.source, self._summary
        self._page_count += 1
        has_row = True
        if not isinstance(result, ImageError):
            summary.labeled_count += 1
            summary.script_counts.update(region.script for region in result.regions)
        elif source.is_tentative and isinstance(result, UnknownFormatError):
            summary.skipped_count += 1
            has_row = False
        else:
            summary.failed_count += 1
            summary.errors = [*summary.errors, (source.uri, str(result))][:MAX_REPORTED_ERRORS]
            if is_storage_failure(result):
                summary.unreadable_count += 1
                if file.has_results:
                    return
        self._stale_rows.update(
            StaleRows(number, source.uri, source.fingerprint) for number in file.stale_parts
        )
        if has_row:
            self._rows.append(
                make_result_columns(result)
                | {
                    "uri": source.uri,
                    "page": page_number,
                    "retry": isinstance(result, ImageError) and result.retry,
                    "fingerprint": source.fingerprint,
                    "page_count": file.page_count,
                    "sha256": file.sha256,
                }
            )

    def finish_task(
        self, files: Sequence[PendingFile], remaining: list[PendingFile]
    ) -> tuple[RowBatch, TaskReport]:
        """Return the results of a task that was given `files` and did not reach `remaining`."""
        summary = self._summary
        known_count = summary.labeled_count + summary.failed_count + count_pending_pages(remaining)
        summary.total_count = known_count - count_pending_pages(files)
        rows = pa.Table.from_pylist(self._rows, ROW_SCHEMA)
        return RowBatch(rows, list(self._stale_rows)), TaskReport(
            summary, remaining, self._page_count
        )


def label_files(
    pipeline: Pipeline, files: Sequence[PendingFile], contents: Iterable[Content], duration_s: float
) -> tuple[RowBatch, TaskReport]:
    """Label at least one page, and more for `duration_s`. `contents` has an item for each file."""
    deadline = time.monotonic() + duration_s
    stream, builder = PageStream(files, contents, pipeline.decoder), RowBuilder()
    builder.label_pages(pipeline, stream.take_until(lambda: time.monotonic() >= deadline))
    return builder.finish_task(files, stream.remaining)


def make_crash_rows(file: PendingFile) -> tuple[RowBatch, TaskReport]:
    """Return the error row of a file, or its first pending page, that kills its process."""
    error = ImageError("the file crashed its worker, perhaps for lack of memory", retry=True)
    number, *other_numbers = file.pages or [1]
    builder = RowBuilder()
    builder.add_result(file, number, error)
    return builder.finish_task([file], [file._replace(pages=other_numbers)] * bool(other_numbers))


def run_pipeline(
    pipeline: Pipeline, images: Sequence[LazyImage | ImageError]
) -> list[Result | ImageError]:
    """Return each image's result or error, in order."""
    decoded = [image for image in images if not isinstance(image, ImageError)]
    results = iter(run_with_error_isolation(pipeline.label_decoded, decoded) if decoded else ())
    return [image if isinstance(image, ImageError) else next(results) for image in images]


def make_result_columns(result: Result | ImageError) -> Row:
    """Return the values of `RESULT_SCHEMA`. Those left out are null."""
    if isinstance(result, ImageError):
        return {"regions": [], "error": str(result)}
    return result.to_dict()
