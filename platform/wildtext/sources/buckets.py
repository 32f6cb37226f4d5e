"""Listing and reading objects in buckets.

This module calls the file system directly, since fsspec's URL parser splits keys at `::`.
"""

import errno
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO

from wildtext.errors import WildtextError
from wildtext.sources.archives import is_archive
from wildtext.sources.source import (
    ListedContainer,
    ListingEntry,
    Source,
    has_image_suffix,
    has_unknown_suffix,
    is_ignored_path,
    make_read_error,
)
from wildtext.utils.remote import get_filesystem, require_response, split_url

# The keys under which s3fs, gcsfs and adlfs report an object's version, in order of preference.
_VERSION_KEYS = ("ETag", "md5Hash", "crc32c", "etag", "created")


def list_objects(url: str, excluded_directory: str | None = None) -> Iterator[ListingEntry]:
    """Return the entries of an object, a prefix or a glob, in key order.

    Raises:
        FileNotFoundError: `url` matches nothing. This is raised by the call itself.
    """
    from fsspec.utils import glob_translate

    require_response(url)
    scheme, bucket, key = split_url(url)
    if key and not key.endswith("/") and not (source := stat_object(url)).error:
        return iter([source])

    root = f"{scheme}://{bucket}/"
    prefix = f"{root}{key.rstrip('/')}/" if key else root
    sources = _iter_prefix(prefix)
    first_source = next(sources, None)
    if not first_source and re.search(r"[*?[]", key):
        prefix = root + re.split(r"[^/]*[*?[]", key)[0]
        pattern = re.compile(f"{glob_translate(key)}|{glob_translate(key + '/**')}")
        sources = (s for s in _iter_prefix(prefix) if pattern.match(s.uri.removeprefix(root)))
        first_source = next(sources, None)
    if not first_source:
        raise FileNotFoundError(url)
    return _select_images(prefix, chain([first_source], sources), excluded_directory)


def stat_object(url: str) -> Source:
    """Return the source at `url`, with an error if it cannot be examined."""
    scheme, bucket, key = split_url(url)
    filesystem = get_filesystem(url)
    try:
        with _translate_client_errors(url):
            if scheme == "s3":  # `info` would also list the prefix
                head = filesystem.call_s3(
                    "head_object", Bucket=bucket, Key=key, **filesystem.req_kw
                )
                return _make_source(url, head["ContentLength"], head)
            details = filesystem.info(f"{bucket}/{key}")
            if details["type"] != "file":
                raise FileNotFoundError
            return _make_source(url, details["size"], details)
    except OSError as error:
        return Source(url, "", error=make_read_error(error))


def download_object(url: str, start: int | None = None, end: int | None = None) -> bytes:
    """Return an object, or a byte range of it, in one request."""
    scheme, bucket, key = split_url(url)
    options = {"max_concurrency": 1} if scheme == "s3" else {}  # or s3fs asks for the size first
    with _translate_client_errors(url):
        return get_filesystem(url).cat_file(f"{bucket}/{key}", start=start, end=end, **options)


def open_object(source: Source, read_ahead_bytes: int) -> BinaryIO:
    """Return a seekable file whose requests take at least `read_ahead_bytes`."""
    return io.BufferedReader(_RangeReader(source), read_ahead_bytes)


class _RangeReader(io.RawIOBase):
    def __init__(self, source: Source) -> None:
        self._source, self._offset = source, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += (0, self._offset, self._source.size)[whence]
        if offset < 0:
            raise OSError(errno.EINVAL, "negative seek offset")
        self._offset = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        content = self._read_until(self._offset + len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return self._read_until(self._source.size)

    def _read_until(self, end: int) -> bytes:
        end = min(end, self._source.size)
        content = (
            download_object(self._source.uri, self._offset, end) if end > self._offset else b""
        )
        self._offset += len(content)
        return content


def _select_images(
    prefix: str, sources: Iterator[Source], excluded_directory: str | None
) -> Iterator[ListingEntry]:
    excluded_prefixes = (f"{excluded_directory.rstrip('/')}/",) if excluded_directory else ()
    try:
        with _translate_client_errors(prefix):
            for source in sources:
                uri = source.uri
                if uri.startswith(excluded_prefixes):
                    continue
                if is_ignored_path(uri.removeprefix(prefix)):
                    yield None
                elif has_image_suffix(uri) or is_archive(uri):
                    yield source
                else:
                    yield source._replace(is_tentative=True) if has_unknown_suffix(uri) else None
    except OSError as error:
        description = "cannot list the prefix"
        yield Source(prefix.rstrip("/"), "", error=make_read_error(error, description))
    else:
        yield ListedContainer(prefix.rstrip("/"))


def _iter_prefix(prefix: str) -> Iterator[Source]:
    """Stream the objects under `prefix`. fsspec's `find` would list them all first."""
    scheme, bucket, key = split_url(prefix)
    filesystem = get_filesystem(prefix)
    if scheme != "s3":
        for _, _, files in filesystem.walk(
            f"{bucket}/{key}", detail=True, on_error=_raise_unless_missing
        ):
            for name, details in sorted(files.items()):
                if name:
                    url = f"{scheme}://{details['name'].lstrip('/')}"
                    yield _make_source(url, details["size"], details)
        return
    arguments = {"Bucket": bucket, "Prefix": key, **filesystem.req_kw}
    while True:
        page = filesystem.call_s3("list_objects_v2", **arguments)
        for item in page.get("Contents", []):
            if not item["Key"].endswith("/"):
                yield _make_source(f"s3://{bucket}/{item['Key']}", item["Size"], item)
        if not page["IsTruncated"]:
            return
        arguments["ContinuationToken"] = page["NextContinuationToken"]


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _make_source(url: str, size: int, details: dict[str, Any]) -> Source:
    version = next((str(details[key]) for key in _VERSION_KEYS if details.get(key)), "")
    return Source(url, f"{size}:{version.strip('"')}", size)


@contextmanager
def _translate_client_errors(url: str) -> Iterator[None]:
    """Give every failure an errno. The clients raise many types, and OSErrors without one."""
    try:
        yield
    except WildtextError:
        raise
    except FileNotFoundError as error:
        raise FileNotFoundError(errno.ENOENT, "No such object", url) from error
    except Exception as error:
        raise OSError(errno.EIO, str(error) or repr(error), url) from error
