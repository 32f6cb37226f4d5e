"""Outputs that are written to a hidden staging directory, and committed once they are complete.

The staging directory is locked, and lies in the directory that receives the outputs, so the commit
is a rename. A journal lists the outputs before the first rename. The next job can therefore roll
back an interrupted commit without deleting anything that wildtext did not write.
"""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from wildtext.errors import WildtextError
from wildtext.utils.atomic import write_atomic
from wildtext.utils.locks import lock_directory
from wildtext.utils.paths import is_local

_STAGING_NAME = ".wildtext-incomplete"
_JOURNAL_NAME = "journal.json"
_S3_THREAD_COUNT = 16


@contextmanager
def stage_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a directory of the same name, whose entries move to `output_directory` on success.

    Raises:
        WildtextError: `output_directory` is neither new nor empty, or another job is writing to it.
    """

    def check_is_empty() -> None:
        entries: Iterable[Path] = output_directory.iterdir() if output_directory.is_dir() else []
        entries = (entry for entry in entries if entry.name != _STAGING_NAME)
        if output_directory.is_file() or any(map(_is_present, entries)):
            raise WildtextError(
                f"{output_directory} already exists and is not an empty directory: pass a new --out"
            )

    staging = output_directory / _STAGING_NAME
    with _stage_entries(staging, output_directory, check_is_empty) as staged:
        yield staged


@contextmanager
def stage_file(output_file: Path, companions: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a path of the same name, which moves to `output_file` on success, with its siblings.

    Args:
        output_file: Must not exist.
        companions: The siblings that the caller may also write. They must not exist either.
    """

    def check_is_new() -> None:
        for path in (output_file, *companions):
            if _is_present(path):
                raise WildtextError(f"{path} already exists: pass a new --out")

    staging = output_file.parent / f"{_STAGING_NAME}-{output_file.name}"
    with _stage_entries(staging, output_file, check_is_new) as staged:
        yield staged / output_file.name


def open_staged_file(path: Path, mode: str = "w") -> IO[Any]:
    """Open a staged file for streaming. Text is UTF-8, and line endings are not translated."""
    if is_local(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    return path.open(mode) if "b" in mode else path.open(mode, encoding="utf-8", newline="")


def write_staged_file(path: Path, content: str | bytes) -> None:
    with open_staged_file(path, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def check_is_committed(path: Path) -> None:
    """Raise WildtextError if a file or directory is the output of a running or interrupted job."""
    if any(map(_is_present, [path / _STAGING_NAME, path.parent / f"{_STAGING_NAME}-{path.name}"])):
        raise WildtextError(f"{path} is incomplete: rerun the command that was writing it")


@contextmanager
def _stage_entries(staging: Path, output: Path, check_output: Callable[[], None]) -> Iterator[Path]:
    destination, journal = staging.parent, staging / _JOURNAL_NAME
    staged = staging / "staged" / (destination.name or "output")
    if not _is_present(staging):
        check_output()  # before anything is created
    with lock_directory(staging, f"writing {output}, by way of"):
        try:
            _roll_back(staging)
            check_output()
            if is_local(staged):
                staged.mkdir(parents=True)
            yield staged
            entries = list(staged.iterdir()) if staged.exists() else []
            # Directories come first, so that a manifest never precedes its data.
            entries.sort(key=lambda entry: not entry.is_dir())
            write_atomic(journal, json.dumps([entry.name for entry in entries]).encode())
            for entry in entries:
                _move_entry(entry, destination / entry.name)
            journal.unlink()
        finally:
            _roll_back(staging)
            if is_local(staging):
                shutil.rmtree(staging)


def _roll_back(staging: Path) -> None:
    """Delete the staged entries, and those that an interrupted commit has moved."""
    journal = staging / _JOURNAL_NAME
    if journal.exists():
        for name in json.loads(journal.read_bytes()):
            _delete_entry(staging.parent / Path(name).name)
        journal.unlink()
    _delete_entry(staging / "staged")


def _is_present(path: Any) -> bool:
    """On S3, only objects count: some servers keep listing a prefix that has been emptied."""
    if is_local(path):
        return path.exists()
    return path.is_file() or (path.is_dir() and any(map(_is_present, path.iterdir())))


def _move_entry(source: Any, target: Any) -> None:
    """S3 has no rename. There the entry is copied, and deleted with the staging directory."""
    if is_local(source):
        source.rename(target)
        return
    keys = source.fs.find(source.path)
    target_keys = [target.path + key.removeprefix(source.path) for key in keys]
    with ThreadPoolExecutor(_S3_THREAD_COUNT) as executor:
        list(executor.map(source.fs.cp_file, keys, target_keys))


def _delete_entry(path: Any) -> None:
    if not is_local(path):  # fsspec's recursive functions would expand wildcards in the names
        with ThreadPoolExecutor(_S3_THREAD_COUNT) as executor:
            list(executor.map(path.fs.rm_file, path.fs.find(path.path)))
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
