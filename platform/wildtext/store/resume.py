"""Deciding which listed sources still need rows, in memory that does not grow with the job."""

from collections.abc import Iterator, Sequence
from itertools import groupby, repeat
from pathlib import Path
from typing import NamedTuple

from wildtext.sources.archives import get_archive_uri, is_archive
from wildtext.sources.listing import stat_source
from wildtext.sources.source import MEMBER_SEPARATOR, MissingFileError, Source, uri_to_path
from wildtext.store.parts import iter_parts
from wildtext.store.writer import StaleRows
from wildtext.utils.paths import is_local
from wildtext.utils.scratch_database import open_scratch_database

_COLUMNS = ["uri", "page", "fingerprint", "retry", "page_count"]
_SCHEMA = """
    CREATE TABLE rows (
        uri, page, fingerprint, retry, page_count, part, PRIMARY KEY (uri, page, part)
    ) WITHOUT ROWID;
    CREATE TABLE listed (uri PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE containers (uri PRIMARY KEY, is_complete) WITHOUT ROWID;
"""


class PendingFile(NamedTuple):
    """A source, or some of its pages, that needs rows."""

    source: Source
    pages: Sequence[int] | None = None
    """Numbers from 1. None means every page of a file that has not been opened yet."""
    page_count: int | None = None
    sha256: str | None = None
    """Set once computed, so that each range of pages does not hash the file again."""
    stale_parts: tuple[int, ...] = ()
    """The parts that hold rows to be replaced."""
    has_results: bool = False
    """An earlier run finished some page. Its rows stay if the source cannot be read now."""


class ResumeIndex:
    """The rows of a directory of labels, and what this run has listed, in a scratch database."""

    def __init__(self, directory: Path) -> None:
        self._database = open_scratch_database()
        self._database.executescript(_SCHEMA)
        self._has_rows = False
        for number, table in iter_parts(directory, _COLUMNS):
            records = zip(*table.to_pydict().values(), repeat(number, len(table)), strict=True)
            self._database.executemany("INSERT OR IGNORE INTO rows VALUES (?,?,?,?,?,?)", records)
            self._has_rows |= len(table) > 0

    def add_source(self, source: Source) -> bool:
        """Record that `source` was listed. Return False if it was listed before."""
        if source.error:  # it may be a directory or an archive, whose contents keep their rows
            self.add_container(source.uri, is_complete=False)
        query = "INSERT OR IGNORE INTO listed VALUES (?)"
        return self._database.execute(query, (source.uri,)).rowcount == 1

    def add_container(self, uri: str, is_complete: bool = True) -> None:
        """Record that a directory or an archive was listed, or could not be."""
        query = "INSERT OR REPLACE INTO containers VALUES (?, ?)"
        self._database.execute(query, (uri, is_complete))

    def find_pending(self, source: Source) -> PendingFile | None:
        """Return what is new, changed, unfinished or marked `retry`, or None if nothing is."""
        query = "SELECT page, fingerprint, retry, page_count, part FROM rows WHERE uri = ?"
        rows = self._has_rows and self._database.execute(query, (source.uri,)).fetchall()
        if not rows:
            return PendingFile(source)
        finished_pages, stale_parts, page_count = set(), set(), None
        for page, fingerprint, retry, stored_page_count, part in rows:
            if fingerprint == source.fingerprint and not retry:
                finished_pages.add(page)
                page_count = stored_page_count
            else:
                stale_parts.add(part)
        pages = None
        if page_count is not None:
            if len(finished_pages) == page_count:
                return None
            pages = [page for page in range(1, page_count + 1) if page not in finished_pages]
        elif not stale_parts:
            return None
        else:
            stale_parts = {row[-1] for row in rows}
        has_results = not all(row[2] for row in rows)
        return PendingFile(source, pages, page_count, None, tuple(stale_parts), has_results)

    def iter_obsolete_rows(self, prune: bool) -> Iterator[list[StaleRows]]:
        """After the listing, yield for each part the rows that describe nothing any more.

        These are the members that an archive has lost, the error rows of containers that can be
        listed again and, if `prune`, the rows of deleted files.
        """
        query = "SELECT DISTINCT part, uri FROM rows WHERE uri NOT IN listed ORDER BY part"
        for part, records in groupby(self._database.execute(query), key=lambda record: record[0]):
            yield [StaleRows(part, uri) for _, uri in records if self._is_obsolete(uri, prune)]

    def _is_obsolete(self, uri: str, prune: bool) -> bool:
        container = self._find_container(uri)
        if container:
            container_uri, is_complete = container
            if not is_complete:
                return False
            if container_uri == uri or is_archive(container_uri):
                return True
        file_uri = get_archive_uri(uri) or uri
        return prune and is_deleted(file_uri, is_inside_listed_directory=container is not None)

    def _find_container(self, uri: str) -> tuple[str, bool] | None:
        """Return the innermost recorded container that is `uri` or holds it."""
        query = "SELECT uri, is_complete FROM containers WHERE uri IN (?, ?)"
        while uri:
            # An archive's URI is followed by "!/", and a directory's by "/".
            parameters = uri, uri.removesuffix(MEMBER_SEPARATOR[0])
            if container := self._database.execute(query, parameters).fetchone():
                return container
            uri = uri.rpartition("/")[0]
        return None


def is_deleted(uri: str, is_inside_listed_directory: bool = False) -> bool:
    """Return whether a file is gone while its storage is there, unlike on an unplugged drive."""
    if not isinstance(stat_source(uri).error, MissingFileError):
        return False
    path = uri_to_path(uri)
    if is_local(uri) and path.is_symlink():  # its target may be on such a drive
        return False
    # An empty directory may be a mount point.
    return is_inside_listed_directory or (path.parent.is_dir() and any(path.parent.iterdir()))
