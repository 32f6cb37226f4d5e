"""Reopening the images that label rows describe."""

import marshal
import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from wildtext.errors import ImageError
from wildtext.imaging.lazy_image import LazyImage, decode_pages
from wildtext.sources.archives import get_archive_kind, get_archive_uri
from wildtext.sources.listing import stat_source
from wildtext.sources.members import list_archive
from wildtext.sources.reader import SourceReader, compute_sha256
from wildtext.sources.source import MEMBER_SEPARATOR, Source, SourceOptions
from wildtext.store.schema import Row
from wildtext.structures.images import DEFAULT_DPI
from wildtext.utils.scratch_database import open_scratch_database

_CHANGED_MESSAGE = "it has changed since it was labeled"
_UNCOMPRESSED_SUFFIXES = (".bmp", ".pbm", ".pgm", ".pnm", ".ppm", ".tif", ".tiff")


class LabeledImage(NamedTuple):
    row: Row
    content: Path | bytes
    """The whole file, which may have other pages."""
    image: LazyImage


class MissingImageError(ImageError):
    """The image that `row` describes is gone or has changed."""

    def __init__(self, row: Row, reason: str) -> None:
        super().__init__(f"{row['uri']}: {reason}")
        self.row, self.reason = row, reason


def read_labeled_images(
    rows: Iterable[Row], dpi: float = DEFAULT_DPI
) -> Iterator[LabeledImage | MissingImageError]:
    """Yield the image of each row, or an error if it is missing or its content has changed.

    Adjacent pages of a file open it once. Adjacent members of an archive are yielded in archive
    order. No size limit applies, since each file met its job's limits.

    Args:
        rows: Rows without errors, as `iter_rows` orders them.
        dpi: The resolution at which PDF pages were labeled.
    """
    with closing(SourceReader(math.inf)) as reader:
        for archive_uri, group in groupby(rows, key=lambda row: get_archive_uri(row["uri"])):
            files = (list(pages) for _, pages in groupby(group, key=itemgetter("uri")))
            for source, pages in _locate_files(archive_uri, files):
                yield from _open_pages(source, pages, reader, dpi)


def _locate_files(
    archive_uri: str | None, files: Iterator[list[Row]]
) -> Iterator[tuple[Source, list[Row]]]:
    if not archive_uri or (archive := stat_source(archive_uri)).error:
        yield from ((stat_source(pages[0]["uri"]), pages) for pages in files)
        return
    # An archive may have a million members, so their rows wait on disk.
    with closing(open_scratch_database()) as database:
        database.execute("CREATE TABLE files (uri, fingerprint, pages)")
        records = ((p[0]["uri"], p[0].get("fingerprint"), marshal.dumps(p)) for p in files)
        database.executemany("INSERT INTO files VALUES (?, ?, ?)", records)
        keys = database.execute("SELECT rowid, uri, fingerprint FROM files").fetchall()
        depth = max(uri.count(MEMBER_SEPARATOR) for _, uri, _ in keys)
        members = list_archive(archive, SourceOptions(math.inf, depth)).sources
        indexes = {member.uri: index for index, member in enumerate(members)}
        # A zip member's name depends on the encoding that the job used, and its CRC does not.
        indexes |= {
            member.fingerprint: index
            for index, member in enumerate(members)
            if member.archive and get_archive_kind(member.archive.uri) == "zip"
        }
        located = ((indexes.get(uri, indexes.get(mark, -1)), rowid) for rowid, uri, mark in keys)
        for index, rowid in sorted(located):
            query = "SELECT pages FROM files WHERE rowid = ?"
            pages = marshal.loads(database.execute(query, (rowid,)).fetchone()[0])
            missing = Source(archive_uri, "", error=ImageError("its archive no longer has it"))
            yield members[index] if index >= 0 else missing, pages


def _open_pages(
    source: Source, rows: list[Row], reader: SourceReader, dpi: float
) -> Iterator[LabeledImage | MissingImageError]:
    try:
        content = reader.read_source(source)
        if isinstance(content, ImageError):
            raise content
        _require_unchanged(rows, source, content)
    except ImageError as error:
        yield from (MissingImageError(row, str(error)) for row in rows)
        return
    images = decode_pages(
        content,
        [row["page"] for row in rows],
        min_pixels=1,
        max_megapixels=max(row["width"] * row["height"] for row in rows) / 1e6 + 1,
        dpi=dpi,
    )
    for row, (_, image) in zip(rows, images, strict=True):
        if isinstance(image, ImageError):
            yield MissingImageError(row, str(image))
        elif (image.width, image.height) != (row["width"], row["height"]):
            yield MissingImageError(row, _CHANGED_MESSAGE)
        else:
            yield LabeledImage(row, content, image)


def _require_unchanged(rows: list[Row], source: Source, content: Path | bytes) -> None:
    if digests := {row["sha256"] for row in rows if row.get("sha256")}:
        is_unchanged = digests == {compute_sha256(content)}
    else:
        is_unchanged = _matches_fingerprint(source, rows[0].get("fingerprint"))
    if not is_unchanged:
        raise ImageError(_CHANGED_MESSAGE)


def _matches_fingerprint(source: Source, stored: str | None) -> bool:
    """Check a row of format 1, which has no digest. A tar member has its archive's fingerprint."""
    if not stored:
        return True
    stored_size, size = (int(value.split(":")[0]) for value in (stored, source.fingerprint))
    if source.archive and get_archive_kind(source.archive.uri) == "tar":
        return stored_size <= size  # members may have been appended
    # A copy has another modification time. Its size identifies it only if it is compressed.
    is_uncompressed = source.uri.lower().endswith(_UNCOMPRESSED_SUFFIXES)
    return stored == source.fingerprint if is_uncompressed else stored_size == size
