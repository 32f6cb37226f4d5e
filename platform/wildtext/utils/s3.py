"""An S3 client that waits out an outage. Slow to import, so `utils.remote` imports it lazily."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import aiohttp
from botocore import exceptions
from fsspec.asyn import sync_wrapper
from s3fs import S3FileSystem
from upath.implementations.cloud import S3Path

RETRY_TIMEOUT_S = 600.0
_FIRST_BACKOFF_S = 0.2
_MAX_BACKOFF_S = 10.0
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_TRANSIENT_CODES = {"RequestTimeout", "ConditionalRequestConflict"}
_CONNECTION_ERRORS = (
    aiohttp.ClientError,
    ConnectionError,
    TimeoutError,
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
)


class RetryingS3FileSystem(S3FileSystem):
    """Retries with jittered backoff. botocore's own retries stop at a small quota per client."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        retries = {"total_max_attempts": 1, "mode": "standard"}
        super().__init__(*arguments, config_kwargs={"retries": retries}, **options)
        self._failing_since: float | None = None

    async def _call_s3(self, *arguments: Any, **options: Any) -> Any:
        return await self._retry_request(partial(super()._call_s3, *arguments, **options))

    call_s3 = sync_wrapper(_call_s3)

    async def _cat_file(self, *arguments: Any, **options: Any) -> Any:
        # The connection may also break in the body, after `_call_s3` has returned.
        return await self._retry_request(partial(super()._cat_file, *arguments, **options))

    async def _require_response(self, bucket: str) -> None:
        try:
            await super()._call_s3("head_bucket", Bucket=bucket)
        except OSError as error:
            if not isinstance(error.__cause__, exceptions.ClientError):
                raise

    require_response = sync_wrapper(_require_response)
    """Raise at once unless the server answers, with any status."""

    async def _retry_request(self, request: Callable[[], Awaitable[Any]]) -> Any:
        started_at, backoff_s = time.monotonic(), _FIRST_BACKOFF_S
        while True:
            try:
                response = await request()
            except Exception as error:
                if not _is_transient(error):
                    self._failing_since = None
                    raise
                # Requests share the timeout, or a long outage would cost it once for each object.
                self._failing_since = self._failing_since or time.monotonic()
                if time.monotonic() >= min(started_at, self._failing_since) + RETRY_TIMEOUT_S:
                    raise ConnectionError(
                        f"S3 is still unavailable after {RETRY_TIMEOUT_S:g} s: {error}"
                    ) from error
            else:
                self._failing_since = None
                return response
            await asyncio.sleep(backoff_s * random.uniform(0.5, 1))
            backoff_s = min(2 * backoff_s, _MAX_BACKOFF_S)


class RetryingS3Path(S3Path):
    __slots__ = ()

    def __new__(cls, *arguments: Any, **options: Any) -> RetryingS3Path:
        # UPath would dispatch through its global registry, which belongs to the user's program.
        return object.__new__(cls)

    @classmethod
    def _fs_factory(cls, urlpath: str, protocol: str, storage_options: Mapping[str, Any]) -> Any:
        return RetryingS3FileSystem(**storage_options)


def _is_transient(error: Exception) -> bool:
    cause = error.__cause__  # s3fs translates an error response to OSError
    if isinstance(cause, exceptions.ClientError):
        status = cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        code = cause.response.get("Error", {}).get("Code")
        return status in _TRANSIENT_STATUSES or code in _TRANSIENT_CODES
    return isinstance(error, _CONNECTION_ERRORS) and not isinstance(error, exceptions.SSLError)
