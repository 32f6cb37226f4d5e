"""From a job's inputs to batches of pending files, as a stream."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from wildtext.labeling.summary import LabelSummary
from wildtext.sources.archives import is_sequential
from wildtext.sources.reader import needs_reader
from wildtext.sources.source import ListingEntry, MissingFileError, Source
from wildtext.store.resume import PendingFile, ResumeIndex, is_deleted

MAX_BATCH_FILES = 128  # each task costs the driver about as much as listing 100 files
_MAX_BATCH_BYTES = 32 * 2**20

type Batch = list[PendingFile]


def iter_pending_files(
    entries: Iterable[ListingEntry],
    index: ResumeIndex,
    summary: LabelSummary,
    limit: int | None = None,
    prune: bool = False,
) -> Iterator[PendingFile]:
    """Yield the listed files that need rows, each once, and count the others in `summary`.

    Args:
        entries: The listing, with archives expanded.
        index: Records the listing, for `iter_obsolete_rows`.
        summary: Gets `skipped_count`, `already_done_count` and `total_count`.
        limit: Stop the listing after this many files, pending or not.
        prune: Leave out deleted files that a list still names, so that their rows are pruned.
    """
    file_count = 0
    for entry in entries:
        if entry is None:
            summary.skipped_count += 1
        elif not isinstance(entry, Source):
            index.add_container(entry.uri)
        elif prune and isinstance(entry.error, MissingFileError) and is_deleted(entry.uri):
            summary.skipped_count += 1
        elif index.add_source(entry):
            if file := index.find_pending(entry):
                summary.total_count += len(file.pages) if file.pages else 1
                yield file
            else:
                summary.already_done_count += 1
            if (file_count := file_count + 1) == limit:
                return


def group_batches(files: Iterable[PendingFile]) -> Iterator[list[Batch]]:
    """Yield groups of batches. One reader must take a group's batches, in order.

    A group is a single batch, or all of a compressed tar or a nested archive.
    """
    for (archive, _), members in groupby(files, key=_get_read_key):
        if archive and is_sequential(archive):
            yield list(_make_batches(members))
        else:
            yield from ([batch] for batch in _make_batches(members))


def _get_read_key(file: PendingFile) -> tuple[Source | None, bool]:
    return file.source.archive, needs_reader(file.source)


def _make_batches(files: Iterable[PendingFile]) -> Iterator[Batch]:
    batch: Batch = []
    byte_count = 0
    for file in files:
        if batch and byte_count + file.source.size > _MAX_BATCH_BYTES:
            yield batch
            batch, byte_count = [], 0
        batch.append(file)
        byte_count += file.source.size
        if len(batch) == MAX_BATCH_FILES:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch
