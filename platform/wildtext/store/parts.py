"""The numbered Parquet files in a directory of labels."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from wildtext.errors import WildtextError
from wildtext.sources.source import is_storage_failure
from wildtext.store.schema import ROW_SCHEMA
from wildtext.store.upgrade import upgrade_rows
from wildtext.utils.paths import list_directory

_PART_NAME = re.compile(r"part-([0-9a-f]{32})\.parquet")
_READ_AHEAD_PARTS = 2


def parse_part_number(name: str) -> int | None:
    """Return the number in a part's file name, or None for any other name."""
    match = _PART_NAME.fullmatch(name)
    return int(match[1], 16) if match else None


def make_part_path(directory: Path, number: int) -> Path:
    return directory / f"part-{number:032x}.parquet"


def list_part_numbers(directory: Path) -> list[int]:
    """Return the numbers of the parts, in the order in which they were committed."""
    numbers = (parse_part_number(path.name) for path in list_directory(directory))
    return [number for number in numbers if number is not None]


def read_part(directory: Path, number: int, columns: list[str] = ROW_SCHEMA.names) -> pa.Table:
    """Return a part's rows in the current schema."""
    path = make_part_path(directory, number)
    try:
        with path.open("rb") as file:
            part = pq.ParquetFile(file)
            stored_columns = [name for name in columns if name in part.schema_arrow.names]
            return upgrade_rows(part.read(stored_columns, use_threads=False), columns)
    except (pa.ArrowException, OSError) as error:
        if is_storage_failure(error):
            raise
        raise WildtextError(f"{path} is damaged: delete it to label its images again") from error


def iter_parts(
    directory: Path, columns: list[str] = ROW_SCHEMA.names
) -> Iterator[tuple[int, pa.Table]]:
    """Yield the number and rows of each part, reading a few ahead."""
    numbers = list_part_numbers(directory)
    read = partial(read_part, directory, columns=columns)
    with ThreadPoolExecutor(_READ_AHEAD_PARTS) as executor:
        tables = executor.map(read, numbers, buffersize=_READ_AHEAD_PARTS)
        yield from zip(numbers, tables, strict=True)


def encode_part(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd")
    return sink.getvalue().to_pybytes()
