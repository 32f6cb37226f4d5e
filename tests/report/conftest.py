import pyarrow as pa
import pytest

from wildtext.store.manifest import read_manifest
from wildtext.store.reader import read_labels
from wildtext.store.schema import ROW_SCHEMA
from wildtext.store.writer import RowBatch, open_label_writer


@pytest.fixture(scope="session")
def example_rows(labels_directory):
    """The rows of `labels_directory`, by their URI relative to its input directory."""
    rows = read_labels(labels_directory).to_pylist()
    return {row["uri"].partition("/in/")[2]: row for row in rows}


@pytest.fixture(scope="session")
def write_labels(labels_directory):
    """A function that writes rows as a directory of labels."""

    def write_labels(rows, directory):
        with open_label_writer(directory, read_manifest(labels_directory)) as writer:
            writer.commit_batches([RowBatch(pa.Table.from_pylist(rows, ROW_SCHEMA))])
        return directory

    return write_labels
