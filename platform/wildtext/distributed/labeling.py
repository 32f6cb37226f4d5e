"""Labeling files into a directory of Parquet rows, on Ray or in one process."""

import copy
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any

from wildtext.config.pipeline import PipelineConfig
from wildtext.distributed.cluster import DEFAULT_WAIT_TIMEOUT_S, connect_ray, is_ray_connected
from wildtext.errors import WildtextError
from wildtext.inference.recognition.loader import describe_engines
from wildtext.labeling.job import LabelJob
from wildtext.labeling.pages import count_pending_pages
from wildtext.labeling.planner import group_batches, iter_pending_files
from wildtext.labeling.subprocess_pipeline import SubprocessPipeline
from wildtext.labeling.summary import LabelSummary
from wildtext.pipeline.pipeline import Pipeline
from wildtext.sources.listing import expand_archives, list_inputs
from wildtext.sources.members import ArchiveListing, list_archive
from wildtext.sources.reader import SourceReader
from wildtext.sources.source import (
    MAX_ARCHIVE_DEPTH,
    MAX_MEMBER_MIB,
    ListingEntry,
    Source,
    SourceOptions,
)
from wildtext.store.listing_cache import list_archive_cached
from wildtext.store.manifest import LabelManifest
from wildtext.store.resume import PendingFile, ResumeIndex
from wildtext.store.writer import COMMIT_INTERVAL_S, RowBatch, open_label_writer
from wildtext.utils.paths import resolve_path
from wildtext.utils.processes import iter_in_subprocess, override_environment

MAX_IN_PROCESS_PAGES = 32  # this many are labeled before Ray could have started
_PROGRESS_INTERVAL_S = 0.1

type PathName = str | os.PathLike[str]


def label_images(
    inputs: PathName | Iterable[PathName],
    output_directory: PathName,
    *,
    workers: int | None = None,
    workers_per_gpu: int = 1,
    address: str | None = None,
    wait: float = DEFAULT_WAIT_TIMEOUT_S,
    limit: int | None = None,
    prune: bool = False,
    max_member_mib: float = MAX_MEMBER_MIB,
    max_archive_depth: int = MAX_ARCHIVE_DEPTH,
    zip_encoding: str | None = None,
    public_buckets: Sequence[str] = (),
    requester_pays_buckets: Sequence[str] = (),
    on_progress: Callable[[LabelSummary], object] | None = None,
    **pipeline_options: Any,
) -> LabelSummary:
    """Label images into a directory of Parquet rows, as `wildtext label` does.

    If this process is connected to Ray, the job runs on that cluster. Otherwise it runs in a child
    interpreter, so that a private Ray changes nothing in this process. Nothing is printed.

    Args:
        inputs: Images, PDFs, directories, globs, archives or `.txt` lists, local or in a bucket.
        output_directory: A new or empty directory, or an earlier job's to resume it.
        workers: The number of Ray workers, or on a cluster the maximum.
        workers_per_gpu: With `gpu`, how many workers share each GPU.
        address: `HOST:PORT` of a Ray cluster to join, or `auto`.
        wait: Seconds for a cluster to free or add a worker.
        limit: Take only the first `limit` files.
        prune: Remove the rows of deleted files.
        max_member_mib: Larger archive members and objects become error rows.
        max_archive_depth: Archives that are nested deeper become error rows.
        zip_encoding: The encoding of zip member names that are not UTF-8.
        public_buckets: Names of buckets to read without credentials.
        requester_pays_buckets: Names of buckets whose request charges are accepted.
        on_progress: Called with the counts so far.
        **pipeline_options: The options of `Pipeline.load` but `threads`, such as `quality`.

    Raises:
        WildtextError: An argument is invalid, there are no images, or the workers cannot start.
            A bad image does not raise: it becomes an error row.
    """
    job = LabelJob(
        inputs=_list_names(inputs),
        output_directory=str(output_directory),
        config=PipelineConfig.from_options(**pipeline_options),
        source_options=SourceOptions(max_member_mib, max_archive_depth, zip_encoding),
        wait_timeout_s=wait,
        workers=workers,
        workers_per_gpu=workers_per_gpu,
        address=address,
        limit=limit,
        prune=prune,
        public_buckets=_list_names(public_buckets),
        requester_pays_buckets=_list_names(requester_pays_buckets),
    )
    run = partial(run_label_job, job)
    with closing(run() if is_ray_connected() else iter_in_subprocess(run)) as summaries:
        for summary in summaries:
            if on_progress:
                on_progress(summary)
    return summary


def run_label_job(job: LabelJob) -> Generator[LabelSummary]:
    """Run `job` in this process, and yield the counts so far. The last value is the result."""
    started_at = yielded_at = time.monotonic()
    with override_environment(job.get_bucket_environment()), ExitStack() as stack:
        run = _LabelRun(job, stack)
        for _ in stack.enter_context(closing(run.label_pending())):
            if time.monotonic() - yielded_at >= _PROGRESS_INTERVAL_S:
                yielded_at = time.monotonic()
                yield run.get_summary(yielded_at - started_at)
    summary = run.get_summary(time.monotonic() - started_at)
    if not (summary.total_count or summary.already_done_count or summary.removed_count):
        raise _make_no_images_error(summary.skipped_count)
    yield summary


class _LabelRun:
    """The resources of one run, which `stack` releases."""

    def __init__(self, job: LabelJob, stack: ExitStack) -> None:
        self._job = job
        self._is_stopped = threading.Event()
        # The listing runs in a thread of its own, so it has its own counts.
        self._listing_summary, self._label_summary = LabelSummary(), LabelSummary()
        self._list_archive: Callable[[Source, SourceOptions], ArchiveListing] = list_archive
        self._count_listers: Callable[[], int] = lambda: 1

        # An invalid model must fail now, and not in a worker. A cluster's GPUs may be elsewhere.
        self._pipeline = None
        if is_ray_connected() or job.address:
            Pipeline.from_config(job.config.with_changes(gpu=False), threads=1)
        else:
            self._pipeline = stack.enter_context(closing(SubprocessPipeline(job.config)))
        self._directory = resolve_path(job.output_directory)
        self._entries = _require_source(list_inputs(job.inputs, str(self._directory)))
        manifest = LabelManifest.from_config(job.config, describe_engines(job.config.get_engines()))
        self._writer = stack.enter_context(open_label_writer(self._directory, manifest))

    def get_summary(self, elapsed_s: float) -> LabelSummary:
        summary = copy.deepcopy(self._label_summary)
        summary.merge_counts(self._listing_summary)
        summary.elapsed_s = elapsed_s
        return summary

    def label_pending(self) -> Generator[None]:
        """Label what needs rows, and yield whenever the counts may have changed."""
        job = self._job
        index = ResumeIndex(self._directory)
        entries = expand_archives(self._entries, self._list_members, lambda: self._count_listers())
        entries = takewhile(lambda _: not self._is_stopped.is_set(), entries)
        files = iter_pending_files(entries, index, self._listing_summary, job.limit, job.prune)
        first_files = deque(islice(files, MAX_IN_PROCESS_PAGES + 1))
        if self._pipeline:
            if not job.workers:
                yield from self._label_in_process(self._pipeline, first_files)
            self._pipeline.close()
        if first_files:
            yield from self._label_on_ray(first_files, files)
        for stale_rows in index.iter_obsolete_rows(job.prune):
            self._label_summary.removed_count += self._writer.remove_rows(stale_rows)

    def _list_members(self, archive: Source) -> ArchiveListing:
        options = self._job.source_options
        listing = list_archive_cached(archive, options, self._directory, self._list_archive)
        if encoding := listing.guessed_encoding:
            summary = self._listing_summary
            summary.guessed_encodings = {encoding: archive.uri} | summary.guessed_encodings
        return listing

    def _label_in_process(
        self, pipeline: SubprocessPipeline, files: deque[PendingFile]
    ) -> Iterator[None]:
        """Take files from the queue, unless or until it is known to be long enough for Ray."""
        batches: list[RowBatch] = []
        committed_at = time.monotonic()
        try:
            with closing(SourceReader(self._job.source_options.max_member_mib)) as reader:
                while 0 < count_pending_pages(files) <= MAX_IN_PROCESS_PAGES:
                    file = files.popleft()
                    batch, report = pipeline.label_file(file, reader.read_source(file.source))
                    batches.append(batch)
                    files.extendleft(reversed(report.remaining))
                    self._label_summary.merge_counts(report.summary)
                    if time.monotonic() - committed_at >= COMMIT_INTERVAL_S:
                        due_batches, batches, committed_at = batches, [], time.monotonic()
                        self._writer.commit_batches(due_batches)
                    yield
        finally:
            self._writer.commit_batches(batches)

    def _label_on_ray(
        self, first_files: Sequence[PendingFile], other_files: Iterator[PendingFile]
    ) -> Iterator[None]:
        job = self._job
        with connect_ray(job.address, job.wait_timeout_s) as cluster:
            from wildtext.distributed._actors import list_archive_on_ray
            from wildtext.distributed._scheduler import Scheduler

            # A shared cluster may grow or shrink, so there `workers` is only the maximum.
            sharing = job.workers_per_gpu if job.config.gpu else 1
            requested = -(-job.workers // sharing) if job.workers and cluster.is_private else None
            capacity = cluster.resolve_worker_count(requested, job.config.gpu) * sharing
            max_count = job.workers or (capacity if cluster.is_private else None)
            initial_count = min(capacity, max_count or capacity)
            if (page_count := count_pending_pages(first_files)) <= MAX_IN_PROCESS_PAGES:
                initial_count = min(initial_count, job.workers or page_count)

            scheduler = Scheduler(job, self._writer, initial_count, max_count)
            self._list_archive = partial(list_archive_on_ray, job.get_bucket_environment())
            self._count_listers = lambda: len(scheduler.readers) + 1
            groups = group_batches(chain(first_files, other_files))
            try:
                with closing(scheduler.run_groups(groups)) as summaries:
                    for summary in summaries:
                        self._label_summary.merge_counts(summary)
                        yield
            finally:  # after a failure the listing's thread is still running, and must not use Ray
                self._is_stopped.set()
                self._list_archive = list_archive


def _list_names(names: PathName | Iterable[PathName]) -> list[str]:
    """Accept one name in place of a list, since a string would iterate over its characters."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [str(names)]
    return list(map(str, names))


def _require_source(entries: Iterator[ListingEntry]) -> Iterator[ListingEntry]:
    """Raise before the output directory is created if the inputs hold no file to label."""
    first_entries, skipped_count = [], 0
    for entry in entries:
        if entry is None:
            skipped_count += 1
            continue
        first_entries.append(entry)
        if isinstance(entry, Source):
            return chain([None] * skipped_count, first_entries, entries)
    raise _make_no_images_error(skipped_count)


def _make_no_images_error(skipped_count: int) -> WildtextError:
    return WildtextError(f"found no images ({skipped_count} other files skipped)")
