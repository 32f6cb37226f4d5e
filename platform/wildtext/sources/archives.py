"""Tar files, zip files and wildtext's own shards. Nothing is extracted to disk."""

import posixpath
import re
import tarfile
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import pyarrow.parquet as pq

from wildtext.sources.source import MEMBER_SEPARATOR, Source

_COMPRESSED_TAR = r"\.(?:tar\.(?:gz|bz2|xz|zst)|tgz|tbz2?|txz|tzst)"
# A part of label output has 32 digits, and is not a shard.
_SUFFIX = rf"(?i)(?:(?P<tar>\.tar|{_COMPRESSED_TAR})|(?P<zip>\.zip)|/part-\d{{1,31}}\.parquet)"
_ARCHIVE_PATTERN = re.compile(rf"{_SUFFIX}\Z")
_MEMBER_PATTERN = re.compile(f"{_SUFFIX}(?={MEMBER_SEPARATOR})")
_SEQUENTIAL_PATTERN = re.compile(rf"(?i){_COMPRESSED_TAR}\Z")
_MAX_SUFFIX_LENGTH = 48
_ZIP_UTF8_FLAG = 0x800
_MAX_LINK_HOPS = 8


class Archive(ABC):
    """An open archive, which owns its file."""

    guessed_encoding: str | None = None
    """Set by `list_members` if it had to guess how member names are encoded."""

    def __init__(self, source: Source, file: BinaryIO) -> None:
        self.source, self._file = source, file

    @abstractmethod
    def list_members(self, zip_encoding: str | None) -> Iterator[Source]:
        """Yield every file. A damaged archive raises after the members before the damage."""

    @abstractmethod
    def read_member(self, member: Source) -> bytes:
        """Return a member's content. Ascending offsets are the fastest order."""

    def close(self) -> None:
        self._file.close()

    def _make_member(self, name: str, fingerprint: str, size: int, offset: int) -> Source:
        name = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        uri = f"{self.source.uri}{MEMBER_SEPARATOR}{name}"
        return Source(uri, fingerprint, size, self.source, offset)


class _TarArchive(Archive):
    def __init__(self, source: Source, file: BinaryIO) -> None:
        super().__init__(source, file)
        self._tar = tarfile.TarFile.open(fileobj=file)

    def list_members(self, zip_encoding: str | None) -> Iterator[Source]:
        # A member's own mtime proves nothing: WebDataset shards often give all the same one.
        fingerprint = self.source.fingerprint
        extents: dict[str, tuple[int, int]] = {}
        symlinks: dict[str, str] = {}
        while entry := self._tar.next():
            self._tar.members.clear()  # type: ignore[attr-defined]
            name, extent = entry.name.removeprefix("./"), None
            if entry.isfile():
                extent = entry.size, entry.offset_data
            elif entry.islnk():
                extent = extents.get(posixpath.normpath(entry.linkname))
            elif entry.issym():  # its target may come later
                target = posixpath.join(posixpath.dirname(name), entry.linkname)
                symlinks[posixpath.normpath(name)] = posixpath.normpath(target)
            if extent:
                extents[posixpath.normpath(name)] = extent
                yield self._make_member(name, fingerprint, *extent)
        for name, target in symlinks.items():
            for _ in range(_MAX_LINK_HOPS):
                target = symlinks.get(target, target)
            if target in extents:
                yield self._make_member(name, fingerprint, *extents[target])
        # tarfile takes a truncated or garbled header for the end marker, which is all zeros.
        if self._read_range(self._tar.offset, tarfile.BLOCKSIZE).strip(b"\0"):
            raise tarfile.ReadError("a member's header is damaged")

    def read_member(self, member: Source) -> bytes:
        return self._read_range(member.offset, member.size)

    def _read_range(self, offset: int, size: int) -> bytes:
        self._tar.fileobj.seek(offset)
        return self._tar.fileobj.read(size)


class _ZipArchive(Archive):
    def __init__(self, source: Source, file: BinaryIO) -> None:
        super().__init__(source, file)
        self._zip = zipfile.ZipFile(file)

    def list_members(self, zip_encoding: str | None) -> Iterator[Source]:
        entries = self._zip.infolist()
        for index, (entry, name) in enumerate(
            zip(entries, self._decode_names(zip_encoding), strict=True)
        ):
            if not entry.is_dir():
                fingerprint = f"{entry.file_size}:{entry.CRC:08x}"
                yield self._make_member(name, fingerprint, entry.file_size, index)

    def read_member(self, member: Source) -> bytes:
        with self._zip.open(self._zip.infolist()[member.offset]) as file:
            return file.read(member.size)  # a zip bomb is cut off at its declared size

    def _decode_names(self, encoding: str | None) -> list[str]:
        """Many tools write UTF-8 or the system's code page where the format specifies CP437."""
        names = list(map(_decode_utf8_name, self._zip.infolist()))
        legacy_names = [name for name in names if isinstance(name, bytes)]
        if legacy_names and not encoding:
            encoding = self.guessed_encoding = "cp437"
            # GB2312 is the core of GBK, and unlike GBK it rejects accented Latin names.
            with suppress(UnicodeDecodeError):
                b"/".join(legacy_names).decode("gb2312")
                encoding = self.guessed_encoding = "gbk"
        return [
            name if isinstance(name, str) else name.decode(str(encoding), "backslashreplace")
            for name in names
        ]


class _ShardArchive(Archive):
    """Members are named ROW/NAME, since names may repeat."""

    def __init__(self, source: Source, file: BinaryIO) -> None:
        super().__init__(source, file)
        self._shard = pq.ParquetFile(file)
        self._cached_rows = range(0)
        self._cached_images: Any = None

    def list_members(self, zip_encoding: str | None) -> Iterator[Source]:
        for index, name in enumerate(self._shard.read(["name"])["name"].to_pylist()):
            yield self._make_member(f"{index}/{name}", self.source.fingerprint, 0, index)

    def read_member(self, member: Source) -> bytes:
        if member.offset not in self._cached_rows:
            group_index, rows = -1, range(0)
            while member.offset not in rows:
                group_index += 1
                row_count = self._shard.metadata.row_group(group_index).num_rows
                rows = range(rows.stop, rows.stop + row_count)
            self._cached_images = self._shard.read_row_group(group_index, ["image"])["image"]
            self._cached_rows = rows
        return self._cached_images[member.offset - self._cached_rows.start].as_py()


def get_archive_kind(uri: str) -> str | None:
    """Return "tar", "zip" or "shard" by the suffix, or None for any other file."""
    match = _ARCHIVE_PATTERN.search(uri, max(len(uri) - _MAX_SUFFIX_LENGTH, 0))
    return (match.lastgroup or "shard") if match else None


def is_archive(uri: str) -> bool:
    return uri[-1:] not in "gG" and get_archive_kind(uri) is not None  # .jpg and .png fail fast


def is_sequential(archive: Source) -> bool:
    """Return whether reaching a member means reading what precedes it, or the whole archive."""
    return bool(archive.archive or _SEQUENTIAL_PATTERN.search(archive.uri))


def get_archive_uri(uri: str) -> str | None:
    """Return the outermost archive in a member's URI, or None for any other URI."""
    match = MEMBER_SEPARATOR in uri and _MEMBER_PATTERN.search(uri)
    return uri[: match.end()] if match else None


def open_archive(source: Source, file: BinaryIO) -> Archive:
    """Open `file` as the kind of archive that `source` names. On failure `file` is closed."""
    classes: dict[str, Callable[[Source, BinaryIO], Archive]] = {
        "tar": _TarArchive,
        "zip": _ZipArchive,
        "shard": _ShardArchive,
    }
    try:
        return classes[str(get_archive_kind(source.uri))](source, file)
    except BaseException:
        file.close()
        raise


def _decode_utf8_name(entry: zipfile.ZipInfo) -> str | bytes:
    """Return the name, or its raw bytes if it is not UTF-8."""
    has_unicode_field = entry.filename != entry.orig_filename
    if entry.flag_bits & _ZIP_UTF8_FLAG or has_unicode_field:
        return entry.filename
    raw_name = entry.filename.encode("cp437")
    try:
        return raw_name.decode()
    except UnicodeDecodeError:
        return raw_name
