"""Stored listings of tar files, which have no index and are slow to list again on a resume."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

from wildtext.sources.archives import get_archive_kind, is_sequential
from wildtext.sources.members import ArchiveListing
from wildtext.sources.source import Source, SourceOptions
from wildtext.utils.atomic import write_atomic
from wildtext.utils.paths import is_local

CACHE_DIRECTORY_NAME = "_listings"
"""In the directory of labels. Parquet readers ignore names that start with an underscore."""
_CACHE_VERSION = 1


def list_archive_cached(
    archive: Source,
    options: SourceOptions,
    labels_directory: Path,
    list_archive: Callable[[Source, SourceOptions], ArchiveListing],
) -> ArchiveListing:
    """Return the stored listing of a remote or compressed tar, or else call `list_archive`."""
    is_slow = not is_local(archive.uri) or is_sequential(archive)
    if get_archive_kind(archive.uri) != "tar" or not is_slow:
        return list_archive(archive, options)
    name = hashlib.sha256(archive.uri.encode()).hexdigest()[:32]
    path = labels_directory / CACHE_DIRECTORY_NAME / f"{name}.json.gz"
    key = [_CACHE_VERSION, archive.fingerprint, *astuple(options)]
    with suppress(FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error, ValueError):
        stored_key, records, *rest = json.loads(gzip.decompress(path.read_bytes()))
        if stored_key == key:
            return ArchiveListing([_decode_member(archive, record) for record in records], *rest)
    listing = list_archive(archive, options)
    if not any(source.error for source in listing.sources):
        content = json.dumps([key, list(map(_encode_member, listing.sources)), *listing[1:]])
        write_atomic(path, gzip.compress(content.encode(), compresslevel=1))
    return listing


def _encode_member(member: Source) -> list[list]:
    """Return the member's fields, after those of each nested archive that leads to it."""
    if not member.archive:
        return []
    suffix = member.uri.removeprefix(member.archive.uri)
    fields = [suffix, member.fingerprint, member.size, member.offset, member.is_tentative]
    return [*_encode_member(member.archive), fields]


def _decode_member(archive: Source, record: list[list]) -> Source:
    source = archive
    for suffix, fingerprint, size, offset, is_tentative in record:
        source = Source(source.uri + suffix, fingerprint, size, source, offset, None, is_tentative)
    return source
