"""Exceptions whose messages are written for the user."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

_MAX_REPORTED_ERRORS = 5
_RANGE_ERROR_TYPES = frozenset(
    "enum finite_number greater_than greater_than_equal less_than less_than_equal".split()
)


class WildtextError(Exception):
    """An error that the user can correct. The command line prints it without a traceback."""


class ImageError(WildtextError):
    """One image cannot be labeled. `retry` is true if the same file might succeed later."""

    def __init__(self, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.retry = retry


class UnknownFormatError(ImageError):
    """The content is not an image or a PDF, as opposed to a damaged one."""


class ImageTooLargeError(ImageError):
    """The image exceeds the pixel limit."""


def format_validation_error(error: ValidationError) -> str:
    """Return the first validation errors on one line, with their keys and out-of-range values."""
    messages = []
    for item in error.errors()[:_MAX_REPORTED_ERRORS]:
        key = f"{'.'.join(map(str, item['loc']))}: " if item["loc"] else ""
        value = f", got {item['input']!r}" if item["type"] in _RANGE_ERROR_TYPES else ""
        messages.append(f"{key}{item['msg']}{value}")
    return "; ".join(messages)


@contextmanager
def require_train_extra(purpose: str) -> Iterator[None]:
    """Translate a failed import of torch or a related package into an installation hint."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise WildtextError(
            f"{purpose} needs {error.name}: install wildtext with its `train` extra"
        ) from error
