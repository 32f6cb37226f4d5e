"""Terminal output that escapes control characters in file names and other user text."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_LOG_INTERVAL_S = 10


def escape_control_characters(text: str) -> str:
    """Return `text` with every unprintable character but the newline as an escape sequence."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def print_line(text: str, end: str = "\n") -> None:
    print(escape_control_characters(text), end=end, flush=True)


def print_warning(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr, flush=True)


class _PrintHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_line(record.getMessage())


def enable_log_output() -> None:
    """Print the `wildtext` logger's records, such as training progress, on standard output."""
    logger = logging.getLogger("wildtext")
    logger.setLevel(logging.INFO)
    logger.handlers = [_PrintHandler()]
    logger.propagate = False


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Discard what C libraries write to standard error, and keep `sys.stderr` working.

    Ray's core logs a harmless error in every Ray Data job, and libtiff prints warnings for files
    whose rows already give the error. Ray's log files keep everything.
    """
    with os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace") as terminal:
        stderr = terminal if sys.stderr is sys.__stderr__ else sys.stderr
        try:
            with Path(os.devnull).open("w") as null_file, redirect_stderr(stderr):
                os.dup2(null_file.fileno(), 2)
                yield
        finally:
            os.dup2(terminal.fileno(), 2)


@contextmanager
def show_progress(action: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Show a progress bar in a terminal, or else print a line every 10 seconds.

    Yields:
        `advance(count, total=None)`, which adds to the completed count and may change the total.
    """
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress:
        task_id = progress.add_task(action, total=total)
        logged_at = time.monotonic()

        def advance(count: int, total: int | None = None) -> None:
            nonlocal logged_at
            progress.update(task_id, advance=count, total=total)
            if not console.is_terminal and time.monotonic() - logged_at >= _LOG_INTERVAL_S:
                (task,) = progress.tasks
                print_warning(f"{action} {task.completed:.0f}/{task.total or '?'}")
                logged_at = time.monotonic()

        yield advance


def track_progress[T](action: str, items: Iterable[T], total: int) -> Iterator[T]:
    """Yield `items`, and show how many have been consumed."""
    with show_progress(action, total) as advance:
        for item in items:
            yield item
            advance(1)
