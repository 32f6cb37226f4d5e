"""Streaming the sources that a job's inputs name."""

import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import batched, chain
from pathlib import Path
from typing import BinaryIO, NamedTuple

from wildtext.errors import ImageError, WildtextError
from wildtext.sources.archives import is_archive
from wildtext.sources.buckets import list_objects, open_object, stat_object
from wildtext.sources.local import list_files, make_absolute, stat_file
from wildtext.sources.members import ArchiveListing
from wildtext.sources.reader import READ_AHEAD_BYTES
from wildtext.sources.source import ListedContainer, ListingEntry, Source, uri_to_path
from wildtext.utils.paths import is_local

_MAX_CONCURRENT_STATS = 32
_MAX_LOOKAHEAD_ENTRIES = 1000


class _QueuedArchive(NamedTuple):
    source: Source
    listing: Future[ArchiveListing]


def list_inputs(
    inputs: Iterable[str], excluded_directory: str | None = None
) -> Iterator[ListingEntry]:
    """Return the files that `inputs` name, lazily and in order. Archives are not opened.

    Args:
        inputs: Files, directories, globs and `.txt` lists, as paths or URLs.
        excluded_directory: Left out wherever it is found. A job passes its own output.

    Raises:
        WildtextError: An input names nothing. This is raised by the call itself.
    """
    return chain.from_iterable([_list_input(name, excluded_directory) for name in inputs])


def expand_archives(
    entries: Iterable[ListingEntry],
    list_archive: Callable[[Source], ArchiveListing],
    get_concurrency: Callable[[], int] = lambda: 1,
) -> Iterator[ListingEntry]:
    """Replace each archive by its members, in order.

    Args:
        entries: From `list_inputs`.
        list_archive: Called in threads, ahead of the consumer.
        get_concurrency: Returns how many archives may be listed at once.
    """
    queue: deque[ListingEntry | _QueuedArchive] = deque()
    archive_count = 0

    def pop_entries() -> Iterator[ListingEntry]:
        nonlocal archive_count
        if not isinstance(item := queue.popleft(), _QueuedArchive):
            yield item
            return
        archive_count -= 1
        archive, listing = item.source, item.listing.result()
        yield from [None] * listing.skipped_count
        yield from listing.sources
        if not listing.sources or listing.sources[-1].uri != archive.uri:
            yield ListedContainer(archive.uri)

    executor = ThreadPoolExecutor(_MAX_LOOKAHEAD_ENTRIES)
    try:
        for entry in entries:
            if isinstance(entry, Source) and is_archive(entry.uri) and not entry.error:
                queue.append(_QueuedArchive(entry, executor.submit(list_archive, entry)))
                archive_count += 1
            elif queue:
                queue.append(entry)
            else:
                yield entry
            while queue and (
                not 0 < archive_count < get_concurrency() or len(queue) > _MAX_LOOKAHEAD_ENTRIES
            ):
                yield from pop_entries()
        while queue:
            yield from pop_entries()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def stat_source(uri: str) -> Source:
    """Return the file or object at `uri`, with an error if it cannot be examined."""
    if not is_local(uri):
        return stat_object(uri)
    if "://" in uri and not uri.startswith(("file://", "/")):
        return Source(uri, "", error=ImageError("not a local path or an s3://, gs:// or az:// URL"))
    return stat_file(make_absolute(str(uri_to_path(uri))))


def _list_input(name: str, excluded_directory: str | None) -> Iterator[ListingEntry]:
    if not name or (is_local(name) and "://" in name):
        raise WildtextError(f"{name!r} is not a local path or an s3://, gs:// or az:// URL")
    try:
        entries = (list_files if is_local(name) else list_objects)(name, excluded_directory)
    except FileNotFoundError as error:
        raise WildtextError(f"no such file or directory: {name}") from error
    if not name.lower().endswith(".txt"):
        return entries
    return chain.from_iterable(
        _read_list(entry) if _is_list(entry) else [entry]  # type: ignore[arg-type]
        for entry in entries
    )


def _is_list(entry: ListingEntry) -> bool:
    return isinstance(entry, Source) and entry.uri.lower().endswith(".txt") and not entry.error


def _read_list(source: Source) -> Iterator[Source]:
    """Yield the source on each line of a text file."""
    file: BinaryIO
    if is_local(source.uri):
        path = uri_to_path(source.uri)
        directory, file = str(path.parent), path.open("rb")
    else:
        directory, file = source.uri.rpartition("/")[0], open_object(source, READ_AHEAD_BYTES)
    try:
        with (
            io.TextIOWrapper(file, encoding="utf-8-sig") as lines,
            ThreadPoolExecutor(_MAX_CONCURRENT_STATS) as executor,
        ):
            names = filter(None, (line.strip().strip('"') for line in lines))
            uris = (_resolve_line(name, directory) for name in names)
            for batch in batched(uris, _MAX_CONCURRENT_STATS):
                yield from (map if all(map(is_local, batch)) else executor.map)(stat_source, batch)
    except UnicodeDecodeError as error:
        raise WildtextError(f"{source.uri}: not UTF-8 text; save it as UTF-8") from error


def _resolve_line(name: str, directory: str) -> str:
    if "/" in name:  # so that `~temp.jpg` stays a file name
        name = os.path.expanduser(name)  # noqa: PTH111 - Path's raises for an unknown user
    if "://" in name or Path(name).is_absolute():
        return name
    return f"{directory.rstrip('/')}/{name.removeprefix('./')}"
