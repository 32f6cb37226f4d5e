"""What a job knows about an input before reading it."""

import errno
import mimetypes
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from wildtext.errors import ImageError
from wildtext.imaging.decode import IMAGE_SUFFIXES
from wildtext.utils.paths import is_local
from wildtext.utils.remote import make_remote_path

MEMBER_SEPARATOR = "!/"
"""Separates an archive's URI from a member's path."""
MAX_MEMBER_MIB = 512.0
MAX_ARCHIVE_DEPTH = 3

_FILE_PREFIX = "file://"
_LABELED_SUFFIXES = IMAGE_SUFFIXES | {".pdf"}
_OTHER_SUFFIXES = (
    set(mimetypes.MimeTypes().types_map[True])
    | set(".cls .db .ini .jsonl .log .npy .npz .parquet .pkl .yaml .yml".split())
) - {".bin"}
# A rerun would meet these again: they come from the path or the content, and not the storage.
_PERMANENT_ERRNOS = {errno.EINVAL, errno.EISDIR, errno.ELOOP, errno.ENAMETOOLONG}
_CLIENT_ERRORS = ConnectionError | FileNotFoundError | PermissionError  # s3fs sets no errno


class Source(NamedTuple):
    """A file, an object or an archive member."""

    uri: str
    """An absolute path or a URL. A path that is not valid Unicode becomes a file:// URL."""
    fingerprint: str
    """Changes when the content does. Empty if the source could not be examined."""
    size: int = 0
    """In bytes."""
    archive: Source | None = None
    """For a member, the archive that holds it."""
    offset: int = 0
    """Its byte offset or index in that archive."""
    error: ImageError | None = None
    """Why it cannot be read, if the listing has found that out."""
    is_tentative: bool = False
    """Its name gives no type, so it is skipped if it turns out not to be an image."""


class ListedContainer(NamedTuple):
    """Marks a directory or an archive that was opened without an error."""

    uri: str


type ListingEntry = Source | ListedContainer | None
"""None stands for a skipped file."""


@dataclass(frozen=True)
class SourceOptions:
    """The limits and settings of listing and reading."""

    max_member_mib: float = MAX_MEMBER_MIB
    """Applies to remote objects too, since both are read into memory."""
    max_archive_depth: int = MAX_ARCHIVE_DEPTH
    """1 allows no archive inside another."""
    zip_encoding: str | None = None
    """The encoding of zip member names that are not UTF-8. None guesses it."""


class UnreadableError(ImageError):
    """The storage failed, which says nothing about the file's content."""


class MissingFileError(UnreadableError):
    """The file has been deleted, or its drive is not mounted."""


def make_read_error(error: BaseException, description: str = "cannot read the file") -> ImageError:
    """Return an UnreadableError if the storage caused `error`, and otherwise an ImageError."""
    message = f"{description}: {' '.join(str(error).split())}"
    if isinstance(error, FileNotFoundError):
        return MissingFileError(message, retry=True)
    if is_storage_failure(error):
        return UnreadableError(message, retry=True)
    return ImageError(message, retry=isinstance(error, OSError) and error.errno is not None)


def is_storage_failure(error: BaseException | None) -> bool:
    """Search the whole exception chain, since archive readers and decoders wrap I/O errors."""
    while error is not None:
        if isinstance(error, UnreadableError | _CLIENT_ERRORS):
            return True
        if isinstance(error, OSError) and error.errno is not None:
            return error.errno not in _PERMANENT_ERRNOS
        error = error.__cause__ or error.__context__
    return False


def path_to_uri(path: str) -> str:
    try:
        return path.encode().decode()
    except UnicodeEncodeError:
        return Path(path).as_uri()


def uri_to_path(uri: str) -> Path:
    """Return the file or object that `uri` names."""
    if uri.startswith(_FILE_PREFIX):
        return Path(os.fsdecode(unquote_to_bytes(uri.removeprefix(_FILE_PREFIX))))
    return Path(uri) if is_local(uri) else make_remote_path(uri)


def is_ignored_path(relative_path: str) -> bool:
    """Return whether any component is hidden, or is macOS's directory of resource forks."""
    names = (name for name in relative_path.split("/") if name not in (".", ".."))
    return any(name.startswith(".") or name == "__MACOSX" for name in names)


def has_image_suffix(name: str) -> bool:
    return _get_suffix(name) in _LABELED_SUFFIXES


def has_unknown_suffix(name: str) -> bool:
    """Return whether `name` has no suffix, or one that names no file type, such as `.001`."""
    suffix = _get_suffix(name)
    return suffix not in _LABELED_SUFFIXES and suffix not in _OTHER_SUFFIXES


def _get_suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()
