"""Admission control: the limits on concurrent uploads and on concurrent inference."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from time import monotonic

from fastapi import HTTPException

from wildtext.service.config import ServiceConfig
from wildtext.service.errors import UnavailableError

UPLOADS_PER_INFERENCE_SLOT = 2
_STALL_TIMEOUT_S = 1.0
_MIN_PROGRESS_BYTES = 16 * 1024  # an upload that takes _STALL_TIMEOUT_S for this many is stalled


@dataclass(eq=False)
class Upload:
    """The progress of one request body."""

    timeout: asyncio.Timeout
    progress_time: float
    bytes_since_progress: int = 0

    def record_chunk(self, byte_count: int) -> None:
        self.bytes_since_progress += byte_count
        if self.bytes_since_progress >= _MIN_PROGRESS_BYTES:
            self.progress_time, self.bytes_since_progress = monotonic(), 0


class AdmissionController:
    """Bounds the requests of one ingress replica, so that slow clients cannot block others.

    A request takes an upload slot, and then exchanges it for an inference slot. When no upload
    slot is free, a new request evicts the upload that has been stalled longest.
    """

    def __init__(self, config: ServiceConfig) -> None:
        self._config = config
        self._uploads: set[Upload] = set()
        self._inference_count = 0

    @asynccontextmanager
    async def admit_upload(self) -> AsyncIterator[Upload]:
        """Hold an upload slot. Raises `HTTPException` 408 on a timeout or an eviction."""
        self._require_inference_capacity()  # before the body is read
        if len(self._uploads) >= UPLOADS_PER_INFERENCE_SLOT * self._config.max_requests:
            self._evict_stalled_upload()
        upload = Upload(asyncio.timeout(self._config.timeout), monotonic())
        self._uploads.add(upload)
        try:
            async with upload.timeout:
                yield upload
        except TimeoutError as error:
            if upload in self._uploads:
                message = f"the upload took over {self._config.timeout:g} s"
            else:
                message = "the upload stalled while the server was full"
            raise HTTPException(408, message) from error
        finally:
            self._uploads.discard(upload)

    @contextmanager
    def admit_inference(self) -> Iterator[None]:
        """Hold an inference slot. Raises `UnavailableError` if none is free."""
        self._require_inference_capacity()
        self._inference_count += 1
        try:
            yield
        finally:
            self._inference_count -= 1

    def _require_inference_capacity(self) -> None:
        if self._inference_count >= self._config.max_requests:
            raise UnavailableError(
                f"the server is at its limit of {self._inference_count} requests"
            )

    def _evict_stalled_upload(self) -> None:
        upload = min(self._uploads, key=lambda upload: upload.progress_time)
        if monotonic() - upload.progress_time < _STALL_TIMEOUT_S:
            raise UnavailableError(f"the server is at its limit of {len(self._uploads)} uploads")
        self._uploads.remove(upload)
        if not upload.timeout.expired():
            upload.timeout.reschedule(0)
