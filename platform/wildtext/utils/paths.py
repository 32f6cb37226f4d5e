"""Local paths and object store URLs behind the `pathlib` interface."""

import os
import zipfile
from pathlib import Path

from wildtext.errors import WildtextError
from wildtext.utils.remote import REMOTE_PREFIXES, make_remote_path, require_response


def resolve_path(name: str | os.PathLike[str]) -> Path:
    """Return an absolute local path, or for a URL an object with the same methods.

    For a string, an S3 server must answer now. Later outages are retried.
    """
    if is_local(name):
        if "://" in str(name):
            raise WildtextError(f"{name} is neither a local path nor an s3://, gs:// or az:// URL")
        return Path(name).absolute()
    if isinstance(name, str):  # a path object has been checked already
        require_response(name)
    return make_remote_path(str(name))


def is_local(path: str | os.PathLike[str]) -> bool:
    return not str(path).startswith(REMOTE_PREFIXES)


def list_directory(directory: Path) -> list[Path]:
    """Return the entries that are not hidden, sorted by name. A missing directory has none."""
    entries = directory.iterdir() if directory.is_dir() else []
    return sorted((entry for entry in entries if not entry.name.startswith(".")), key=str)


def require_empty_directory(directory: Path) -> None:
    """Raise WildtextError unless `directory` is missing or empty."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise WildtextError(f"{directory} is not empty: choose a new or empty directory")


def read_text(path: Path | zipfile.Path) -> str:
    """Return the text of a UTF-8 file, with or without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise WildtextError(f"{path}: not UTF-8 text; save it as UTF-8") from error
