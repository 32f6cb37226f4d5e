"""Reading the content of listed sources."""

import hashlib
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wildtext.errors import ImageError
from wildtext.sources.archives import Archive, open_archive
from wildtext.sources.buckets import download_object, open_object
from wildtext.sources.source import MAX_MEMBER_MIB, Source, make_read_error, uri_to_path
from wildtext.utils.paths import is_local

READ_AHEAD_BYTES = 4 * 2**20
_MAX_CONCURRENT_DOWNLOADS = 8

type Content = Path | bytes | ImageError
"""A local file stays a path, so that its header can be checked before the rest is read."""


def needs_reader(source: Source) -> bool:
    """Return whether the content has to be downloaded or extracted before it is decoded."""
    return not source.error and (source.archive is not None or not is_local(source.uri))


def get_direct_content(source: Source) -> Content:
    """Return the content of a source that needs no reader."""
    return source.error or uri_to_path(source.uri)


def compute_sha256(content: Path | bytes) -> str:
    """Return the hexadecimal digest, or raise ImageError if the file cannot be read."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    try:
        with content.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise make_read_error(error) from error


class SourceReader:
    """Keeps the last archive open, since a large zip's index is slow to read."""

    def __init__(self, max_member_mib: float = MAX_MEMBER_MIB) -> None:
        self._max_member_mib = max_member_mib
        self._open_archives: list[Archive] = []  # each is nested in the one before

    def read_batch(self, sources: Sequence[Source]) -> list[Content]:
        """Return the content of each source. Remote objects are downloaded concurrently."""
        if any(source.archive for source in sources):
            return list(map(self.read_source, sources))
        with ThreadPoolExecutor(_MAX_CONCURRENT_DOWNLOADS) as executor:
            return list(executor.map(self.read_source, sources))

    def read_source(self, source: Source) -> Content:
        """Return the content, or the error that reading it caused."""
        if not needs_reader(source):
            return get_direct_content(source)
        try:
            return self._read_bytes(source)
        except ImageError as error:
            return error
        except Exception as error:  # decompressors raise many types for damaged data
            self.close()
            return make_read_error(error)

    def open_archive(self, source: Source, read_ahead_bytes: int = READ_AHEAD_BYTES) -> Archive:
        """Return the open archive. It is valid until one that it does not contain is opened."""
        for archive in self._open_archives:
            if archive.source[:2] == source[:2] and archive.source.offset == source.offset:
                return archive
        if source.archive:
            content = io.BytesIO(self._read_bytes(source))
            self._close_nested(self._open_archives.index(self.open_archive(source.archive)) + 1)
            archive = open_archive(source, content)
        else:
            self.close()
            if is_local(source.uri):
                archive = open_archive(source, uri_to_path(source.uri).open("rb"))
            else:
                archive = open_archive(source, open_object(source, read_ahead_bytes))
        self._open_archives.append(archive)
        return archive

    def close(self) -> None:
        self._close_nested(0)

    def _close_nested(self, depth: int) -> None:
        while len(self._open_archives) > depth:
            self._open_archives.pop().close()

    def _read_bytes(self, source: Source) -> bytes:
        if source.size > self._max_member_mib * 2**20:
            message = f"the file is over the limit of {self._max_member_mib:g} MiB"
            raise ImageError(message, retry=True)
        if source.archive:
            return self.open_archive(source.archive).read_member(source)
        return download_object(source.uri)
