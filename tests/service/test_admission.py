import asyncio
from contextlib import AsyncExitStack

import pytest
from fastapi import HTTPException

from wildtext.service.admission import AdmissionController
from wildtext.service.config import ServiceConfig
from wildtext.service.errors import UnavailableError


def test_admit_upload_rejects_while_inference_is_full():
    admission = AdmissionController(ServiceConfig(max_requests=1))

    async def upload_file():
        async with admission.admit_upload():
            return "uploaded"

    with admission.admit_inference(), pytest.raises(UnavailableError, match="limit of 1 requests"):
        asyncio.run(upload_file())
    assert asyncio.run(upload_file()) == "uploaded"


def test_admit_upload_never_evicts_progressing_upload(monkeypatch):
    admission, clock = AdmissionController(ServiceConfig(max_requests=1)), [0.0]
    monkeypatch.setattr("wildtext.service.admission.monotonic", lambda: clock[0])

    async def run_uploads():
        async with AsyncExitStack() as stack:
            uploads = [await stack.enter_async_context(admission.admit_upload()) for _ in range(2)]
            clock[0] += 30
            for upload in uploads:
                upload.record_chunk(2**16)
            await stack.enter_async_context(admission.admit_upload())

    with pytest.raises(UnavailableError, match="limit of 2 uploads"):
        asyncio.run(run_uploads())


def test_admit_upload_times_out():
    async def wait_in_upload():
        async with AdmissionController(ServiceConfig(timeout=0.01)).admit_upload():
            await asyncio.Event().wait()

    with pytest.raises(HTTPException, match=r"408: the upload took over 0\.01 s"):
        asyncio.run(wait_in_upload())
