"""Atomic file writes: a killed process leaves either the old content or the new."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from wildtext.utils.paths import is_local

TEMPORARY_PREFIX = ".wildtext-unfinished-"
"""Prefix of a file that is being written. Parquet readers ignore names that start with a dot."""


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` when the block ends without an exception."""
    if not is_local(path):
        buffer = io.BytesIO()
        yield buffer
        path.write_bytes(buffer.getvalue())
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(TEMPORARY_PREFIX + path.name)
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes) -> None:
    """Create or replace `path`, and create its parent directories."""
    with open_atomic(path) as file:
        file.write(content)


def write_exclusive(path: Path, content: bytes) -> None:
    """Create `path` atomically, or raise FileExistsError if another writer has created it."""
    if is_local(path):
        if path.exists():  # local writers hold a lock, so this cannot race
            raise FileExistsError(path)
        write_atomic(path, content)
        return
    remote_path: Any = path
    try:
        remote_path.fs.pipe_file(remote_path.path, content, mode="create")
    except OSError as error:  # the error for a failed precondition differs between servers
        if not path.exists():
            raise
        if path.read_bytes() != content:  # if equal, this write succeeded and its response was lost
            raise FileExistsError(path) from error
