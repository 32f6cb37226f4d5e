"""Writing labels so that the directory is valid at every moment, and any job can be resumed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from wildtext.errors import WildtextError
from wildtext.store.listing_cache import CACHE_DIRECTORY_NAME
from wildtext.store.manifest import MANIFEST_NAME, LabelManifest, read_manifest
from wildtext.store.parts import (
    encode_part,
    iter_parts,
    list_part_numbers,
    make_part_path,
    parse_part_number,
    read_part,
)
from wildtext.store.schema import ROW_SCHEMA
from wildtext.utils.atomic import TEMPORARY_PREFIX, write_atomic, write_exclusive
from wildtext.utils.json_files import write_json
from wildtext.utils.locks import LOCK_NAME, lock_directory
from wildtext.utils.paths import is_local

COMMIT_INTERVAL_S = 5.0
MAX_PART_ROWS = 20_000
_OWN_NAMES = {MANIFEST_NAME, LOCK_NAME, CACHE_DIRECTORY_NAME, ".DS_Store"}


class StaleRows(NamedTuple):
    """The rows of one URI in one part that new rows replace, or that are obsolete."""

    part_number: int
    uri: str
    kept_fingerprint: str | None = None
    """Finished pages with this fingerprint stay. None removes every row."""


class RowBatch(NamedTuple):
    rows: pa.Table
    stale_rows: Sequence[StaleRows] = ()


class LabelWriter:
    """Commits rows. It can be sent to another process, and then only that copy may commit.

    Parts are numbered consecutively and each number can be written once. A writer that has lost
    its lock therefore finds its next number taken before it can duplicate a row.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._last_number = max(list_part_numbers(directory), default=0)
        if not self._last_number:
            self._add_part(ROW_SCHEMA.empty_table())  # an empty directory would have no schema

    def commit_batches(self, batches: Sequence[RowBatch]) -> None:
        """Remove the stale rows and then add the new, so that a kill never leaves both."""
        self.remove_rows(stale for batch in batches for stale in batch.stale_rows)
        if tables := [batch.rows for batch in batches if len(batch.rows)]:
            self._add_part(pa.concat_tables(tables))

    def remove_rows(self, stale_rows: Iterable[StaleRows]) -> int:
        """Rewrite the parts without these rows, and return how many were removed."""
        parts: defaultdict[int, dict[str, str | None]] = defaultdict(dict)
        for part_number, uri, kept_fingerprint in stale_rows:
            parts[part_number][uri] = kept_fingerprint
        return sum(self._rewrite_part(number, uris) for number, uris in parts.items())

    def _rewrite_part(self, number: int, kept_fingerprints: dict[str, str | None]) -> int:
        rows = read_part(self._directory, number)
        columns = (rows[name].to_pylist() for name in ("uri", "fingerprint", "retry", "page_count"))
        is_kept = [
            uri not in kept_fingerprints
            or (fingerprint == kept_fingerprints[uri] and not retry and page_count is not None)
            for uri, fingerprint, retry, page_count in zip(*columns, strict=True)
        ]
        if not all(is_kept):
            write_atomic(make_part_path(self._directory, number), encode_part(rows.filter(is_kept)))
        return is_kept.count(False)

    def _add_part(self, rows: pa.Table) -> None:
        path = make_part_path(self._directory, self._last_number + 1)
        try:
            write_exclusive(path, encode_part(rows))
        except FileExistsError as error:
            raise WildtextError(f"another job is writing to {self._directory}") from error
        self._last_number += 1


@contextmanager
def open_label_writer(directory: Path, manifest: LabelManifest) -> Iterator[LabelWriter]:
    """Create or reopen `directory` as its only writer.

    Raises:
        WildtextError: It is locked, holds other files, or was labeled with another manifest.
    """
    names = _list_own_files(directory)
    with lock_directory(directory, "writing to"):
        stored = read_manifest(directory) if (directory / MANIFEST_NAME).exists() else None
        if stored:
            _require_same_settings(directory, stored, manifest)
        if stored != manifest:  # a new directory, or one of an earlier format
            # Parquet readers expect one schema in a directory.
            for number, rows in iter_parts(directory):
                write_atomic(make_part_path(directory, number), encode_part(rows))
            write_json(directory / MANIFEST_NAME, manifest)
        for name in names if is_local(directory) else ():
            if name.startswith(TEMPORARY_PREFIX):
                (directory / name).unlink(missing_ok=True)
        yield LabelWriter(directory)


def _list_own_files(directory: Path) -> Collection[str]:
    """Return the names in `directory`, or raise WildtextError if a labeling job wrote none such."""
    if not directory.exists():
        return ()
    if not directory.is_dir():
        raise WildtextError(f"{directory} is a file, and labels need a directory")
    names = {path.name for path in directory.iterdir()}
    for name in sorted(names - _OWN_NAMES):
        is_part = MANIFEST_NAME in names and parse_part_number(name) is not None
        if not is_part and not name.startswith(TEMPORARY_PREFIX):
            raise WildtextError(
                f"{directory} holds {name}, which wildtext did not write: "
                f"move it or pass a new --out"
            )
    return names


def _require_same_settings(directory: Path, stored: LabelManifest, manifest: LabelManifest) -> None:
    differences = [
        f"{key}={value} there, {getattr(manifest, key)} now"
        for key, value in stored
        if value != getattr(manifest, key) and (key, value) != ("gpu", None)
    ]
    if differences:
        raise WildtextError(
            f"{directory} was labeled with other settings ({'; '.join(differences)}): "
            f"restore them or pass a new --out"
        )
