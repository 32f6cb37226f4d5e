"""A shard: one Parquet file of samples, in row groups small enough to be read individually."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wildtext.errors import WildtextError
from wildtext.structures.annotations import Annotation, Sample
from wildtext.utils.atomic import open_atomic
from wildtext.utils.paths import list_directory

_ROW_GROUP_BYTES = 2**20
_ANNOTATION_TYPE = pa.struct(
    [
        ("polygon", pa.list_(pa.list_(pa.float32()))),
        ("script", pa.string()),
        ("ignore", pa.bool_()),
        ("curved", pa.bool_()),
    ]
)
_SCHEMA = pa.schema(
    [("name", pa.string()), ("image", pa.binary()), ("annotations", pa.list_(_ANNOTATION_TYPE))]
)


def list_shards(directory: Path) -> list[Path]:
    """Return the shard files directly inside a directory, sorted by name."""
    return [path for path in list_directory(directory) if path.match("part-*.parquet")]


def write_shard(samples: Sequence[Sample], path: Path) -> None:
    """Write one or more samples atomically."""
    rows = [
        vars(sample)
        | {"annotations": [vars(a) | {"polygon": a.polygon.tolist()} for a in sample.annotations]}
        for sample in samples
    ]
    table = pa.Table.from_pylist(rows, _SCHEMA)
    rows_per_group = 1 + _ROW_GROUP_BYTES * len(table) // table.nbytes
    with open_atomic(path) as file:
        pq.write_table(table, file, row_group_size=rows_per_group)


def read_row_group_sizes(path: Path) -> list[int]:
    """Return the number of samples in each row group."""
    with _open_shard(path) as shard:
        return [shard.metadata.row_group(index).num_rows for index in range(shard.num_row_groups)]


def read_shards(paths: Iterable[Path]) -> Iterator[Sample]:
    """Yield every sample, with one row group in memory at a time."""
    for path in paths:
        with _open_shard(path) as shard:
            for index in range(shard.num_row_groups):
                yield from _to_samples(shard.read_row_group(index, use_threads=False))


def read_rows(path: Path, row_group: int, rows: np.ndarray) -> list[Sample]:
    """Return the samples at the indices `rows` of one row group."""
    with _open_shard(path) as shard:
        return _to_samples(shard.read_row_group(row_group, use_threads=False).take(rows))


@contextmanager
def _open_shard(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with path.open("rb", buffering=0) as file:
            yield pq.ParquetFile(file)
    except pa.ArrowInvalid as error:
        raise WildtextError(f"{path} is damaged: {error}") from error


def _to_samples(table: pa.Table) -> list[Sample]:
    return [
        Sample(row["name"], row["image"], [_to_annotation(**item) for item in row["annotations"]])
        for row in table.to_pylist()
    ]


def _to_annotation(
    polygon: list[list[float]], script: str, ignore: bool, curved: bool
) -> Annotation:
    return Annotation(np.array(polygon).reshape(-1, 2), script, ignore, curved)
