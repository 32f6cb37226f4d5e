"""Reading the files of a request, sent as its whole body or as a multipart form."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from wildtext.service.admission import Upload

_BINARY = {"type": "string", "format": "binary"}
OPENAPI_REQUEST_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _BINARY}}},
            "application/octet-stream": {"schema": _BINARY},
        },
    }
}
"""FastAPI cannot infer this from a route that reads its own body."""


async def read_files(
    request: Request, upload: Upload, max_mib: float, max_files: int
) -> list[bytes]:
    """Return the contents of 1 to `max_files` files. Their names and declared types are ignored.

    Args:
        request: A request whose body has not been read.
        upload: Receives the progress.
        max_mib: The maximum size of the body.
        max_files: The maximum number of files in a form.
    """
    body = _stream_body(request, upload, max_mib)
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        files = await _parse_form_files(request, body)
    else:
        files = [b"".join([chunk async for chunk in body])]
    if not any(files):
        raise HTTPException(400, "no image: send its bytes as the body, or as a file in a form")
    if len(files) > max_files:
        raise HTTPException(413, f"the form has {len(files)} files, and the limit is {max_files}")
    return files


async def await_while_connected[T](request: Request, call: Awaitable[T]) -> T:
    """Return the result of `call`, or cancel it and raise `ClientDisconnect` if the client leaves.

    The body of `request` must have been read, so that its next message is the disconnect.
    """
    result, disconnect = asyncio.ensure_future(call), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([result, disconnect], return_when=asyncio.FIRST_COMPLETED)
        if not result.done():
            raise ClientDisconnect
        return result.result()
    finally:
        result.cancel()
        disconnect.cancel()


async def _stream_body(request: Request, upload: Upload, max_mib: float) -> AsyncGenerator[bytes]:
    """Yield the body's chunks. Starlette's own size limit would not name `max_mib`."""
    too_large = HTTPException(413, f"the request is over the limit of {max_mib:g} MiB")
    remaining_bytes = max_mib * 2**20
    if int(request.headers.get("content-length", 0)) > remaining_bytes:
        raise too_large
    async for chunk in request.stream():
        if (remaining_bytes := remaining_bytes - len(chunk)) < 0:
            raise too_large
        upload.record_chunk(len(chunk))
        yield chunk


async def _parse_form_files(request: Request, body: AsyncGenerator[bytes]) -> list[bytes]:
    try:
        form = await MultiPartParser(request.headers, body).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"the form is malformed: {error}") from error
    try:
        return [await part.read() for _, part in form.multi_items() if isinstance(part, UploadFile)]
    finally:
        await form.close()
