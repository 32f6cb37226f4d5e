"""Mutual exclusion between jobs that share an output directory."""

import ctypes
import hashlib
import secrets
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from wildtext.errors import WildtextError
from wildtext.utils.atomic import write_exclusive
from wildtext.utils.paths import is_local

LOCK_NAME = "_lock"
RENEWAL_INTERVAL_S = 3.0
_POLLS_PER_RENEWAL = 4
_MAX_MISSED_RENEWALS = 10


@contextmanager
def lock_directory(directory: Path, activity: str) -> Iterator[None]:
    """Keep other jobs out of `directory` until the block or the process ends.

    A local directory has a file lock. A remote one has a lease, which outlives a killed process:
    the next job takes it over at once on the same machine, and after 30 seconds on another.

    Raises:
        WildtextError: "another job is `activity` `directory`".
    """
    conflict = WildtextError(f"another job is {activity} {directory}")
    hold = _hold_file_lock if is_local(directory) else _hold_lease
    with hold(directory / LOCK_NAME, conflict):
        yield


@contextmanager
def _hold_file_lock(path: Path, conflict: WildtextError) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout as error:
        raise conflict from error
    with lock:
        yield


@contextmanager
def _hold_lease(path: Path, conflict: WildtextError) -> Iterator[None]:
    lease, is_released, is_lost = _Lease(path), threading.Event(), threading.Event()
    owner_thread_id = threading.get_ident()

    def renew_until_released() -> None:
        while not is_released.wait(RENEWAL_INTERVAL_S):
            with suppress(OSError):  # an outage also keeps other jobs from taking the lease
                if not lease.renew():
                    is_lost.set()
                    if not is_released.is_set():
                        _interrupt_thread(owner_thread_id)
                    return

    liveness_path = _get_liveness_path(lease.token)
    try:
        with filelock.FileLock(liveness_path):
            if not lease.acquire():
                raise conflict
            renewer = threading.Thread(target=renew_until_released, daemon=True)
            renewer.start()
            try:
                yield
            finally:
                is_released.set()
                renewer.join()
                if is_lost.is_set():
                    raise conflict
                lease.release()
    finally:
        liveness_path.unlink(missing_ok=True)


def _interrupt_thread(thread_id: int) -> None:
    """Raise KeyboardInterrupt in a thread. SIGINT would not do, since background jobs ignore it."""
    exception = ctypes.py_object(KeyboardInterrupt)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), exception)


class _Lease:
    """An object that holds its owner's token, and a nonce that changes at each renewal."""

    def __init__(self, path: Any) -> None:
        self._path = path
        self.token = secrets.token_hex(16).encode()

    def acquire(self) -> bool:
        with suppress(FileExistsError):
            write_exclusive(self._path, self.token)
            return True
        first_state = self._read_state()
        # Polls are counted, and not seconds, since an outage stops the owner's renewals too.
        for _ in range(_MAX_MISSED_RENEWALS * _POLLS_PER_RENEWAL):
            if not first_state or _has_died_locally(first_state[0].partition(b" ")[0]):
                break
            time.sleep(RENEWAL_INTERVAL_S / _POLLS_PER_RENEWAL)
            if (state := self._read_state()) != first_state:
                return not state and self.acquire()
        return self._replace_lease(first_state[1]) if first_state else self.acquire()

    def renew(self) -> bool:
        etag = self._read_own_etag()
        return etag is not None and self._replace_lease(etag)

    def release(self) -> None:
        if self._read_own_etag() is not None:
            self._path.unlink()

    def _replace_lease(self, etag: str) -> bool:
        """Compare and swap. Only S3's client takes a condition: elsewhere the last write wins."""
        condition = {"IfMatch": etag} if self._path.protocol == "s3" else {}
        content = self.token + b" " + secrets.token_hex(8).encode()
        with suppress(OSError):  # a failed condition, or a lost response
            self._path.fs.pipe_file(self._path.path, content, **condition)
            return True
        return self._read_own_etag() is not None

    def _read_own_etag(self) -> str | None:
        state = self._read_state()
        return state[1] if state and state[0].startswith(self.token) else None

    def _read_state(self) -> tuple[bytes, str] | None:
        """Return the content and the ETag, or None if there is no lease."""
        try:
            etag = self._path.fs.info(self._path.path).get("ETag", "")
            return self._path.fs.cat_file(self._path.path), etag
        except FileNotFoundError:
            return None


def _get_liveness_path(token: bytes) -> Path:
    """Return the local file that a lease's owner keeps locked."""
    return Path(tempfile.gettempdir(), f"wildtext-{hashlib.sha256(token).hexdigest()[:32]}.lock")


def _has_died_locally(token: bytes) -> bool:
    path = _get_liveness_path(token)
    with suppress(filelock.Timeout, OSError):
        if path.exists():
            with filelock.FileLock(path).acquire(blocking=False):
                path.unlink()
                return True
    return False
