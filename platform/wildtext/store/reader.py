"""Reading a directory of labels."""

import marshal
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pyarrow as pa

from wildtext.errors import WildtextError
from wildtext.store.manifest import read_manifest
from wildtext.store.parts import iter_parts
from wildtext.store.schema import ROW_SCHEMA, Row
from wildtext.utils.scratch_database import open_scratch_database

_CONVERSION_BATCH_ROWS = 256


def read_labels(directory: Path) -> pa.Table:
    """Return every row, sorted by URI and page."""
    tables = [ROW_SCHEMA.empty_table(), *iter_batches(directory)]
    return pa.concat_tables(tables).sort_by([("uri", "ascending"), ("page", "ascending")])


def iter_batches(directory: Path) -> Iterator[pa.Table]:
    """Yield the rows one part at a time, in the order in which they were committed."""
    read_manifest(directory)
    yield from (rows for _, rows in iter_parts(directory) if len(rows))


def iter_rows(directory: Path) -> Iterator[Row]:
    """Yield every row, sorted by URI and page. The sort spills to disk, so memory is bounded."""
    with closing(open_scratch_database()) as database:
        database.execute("CREATE TABLE rows (uri, page, content)")
        database.execute("CREATE INDEX row_order ON rows (uri, page)")
        for table in iter_batches(directory):
            for batch in table.to_batches(_CONVERSION_BATCH_ROWS):
                records = ((r["uri"], r["page"], marshal.dumps(r)) for r in batch.to_pylist())
                database.executemany("INSERT INTO rows VALUES (?, ?, ?)", records)
        for (content,) in database.execute("SELECT content FROM rows ORDER BY uri, page"):
            yield marshal.loads(content)


def count_rows(directory: Path) -> int:
    read_manifest(directory)
    return sum(len(rows) for _, rows in iter_parts(directory, ["page"]))


def require_outside_labels(output_path: Path, labels_directory: Path) -> None:
    """Raise WildtextError if `output_path` is inside `labels_directory`."""
    if output_path.is_relative_to(labels_directory):
        raise WildtextError(f"{output_path} is inside the labels, which must hold nothing else")
