"""Listing the images in an archive, and in the archives inside it."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from wildtext.errors import ImageError
from wildtext.sources.archives import get_archive_kind, is_archive, is_sequential
from wildtext.sources.reader import READ_AHEAD_BYTES, SourceReader
from wildtext.sources.source import (
    MEMBER_SEPARATOR,
    Source,
    SourceOptions,
    has_image_suffix,
    has_unknown_suffix,
    is_ignored_path,
    make_read_error,
)

# Covers a header and the small sidecar files after it, and skips most of each image.
_HEADER_READ_AHEAD_BYTES = 8 * 2**10


class ArchiveListing(NamedTuple):
    sources: list[Source]
    """The images in reading order, and with an `error` each archive that failed to list."""
    skipped_count: int
    guessed_encoding: str | None = None
    """Set if the encoding of member names had to be guessed."""


def list_archive(archive: Source, options: SourceOptions) -> ArchiveListing:
    """List an archive. Of members with one name the last counts, as when it is extracted."""
    encodings: list[str] = []
    with closing(SourceReader(options.max_member_mib)) as reader:
        entries = list(_iter_members(archive, options, reader, encodings, depth=1))
    sources = [entry for entry in entries if entry]
    return ArchiveListing(sources, len(entries) - len(sources), next(iter(encodings), None))


def _iter_members(
    source: Source, options: SourceOptions, reader: SourceReader, encodings: list[str], depth: int
) -> Iterator[Source | None]:
    if depth > options.max_archive_depth:
        message = f"the archive is nested over the limit of {options.max_archive_depth} levels"
        yield source._replace(error=ImageError(message, retry=True))
        return
    kind = get_archive_kind(source.uri)
    reads_headers = kind == "tar" and not is_sequential(source)
    members: dict[str, Source] = {}
    error = None
    try:
        archive = reader.open_archive(
            source, _HEADER_READ_AHEAD_BYTES if reads_headers else READ_AHEAD_BYTES
        )
        for member in archive.list_members(options.zip_encoding):
            members[member.uri] = member
        encodings += filter(None, [archive.guessed_encoding])
    except ImageError as size_error:
        error = size_error
    except Exception as cause:  # decompressors raise many types for damaged data
        error = make_read_error(cause, "the archive is damaged or unreadable")
        error.retry = True  # listing it again is cheap, and it may have been incomplete
    for member in sorted(members.values(), key=lambda member: member.offset):
        name = member.uri[len(source.uri) + len(MEMBER_SEPARATOR) :]
        if kind == "shard":
            yield member
        elif is_ignored_path(name):
            yield None
        elif has_image_suffix(name):
            yield member
        elif is_archive(member.uri):
            yield from _iter_members(member, options, reader, encodings, depth + 1)
        else:
            yield member._replace(is_tentative=True) if has_unknown_suffix(name) else None
    if error:
        yield source._replace(error=error)
