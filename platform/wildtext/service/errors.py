"""The mapping from exceptions to HTTP error responses."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from wildtext.errors import ImageError, ImageTooLargeError, WildtextError
from wildtext.service.schemas import ErrorResponse

CLIENT_DISCONNECTED_STATUS = 499
"""Reaches only the metrics, since the client is gone."""

ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorResponse, "description": description}
    for status, description in {
        400: "No image was sent, or the form is malformed",
        401: "The token is missing or wrong",
        403: "The server has no token, and the request is not local",
        408: "The upload timed out or stalled",
        413: "Over a limit on bytes, pixels or files",
        422: "The image is damaged or of an unknown format, or a parameter is invalid",
        503: "Overloaded. Retry after the seconds in Retry-After",
    }.items()
}
"""The OpenAPI description of the error statuses."""


class UnavailableError(WildtextError):
    """The request was valid but could not be served. The client may retry it."""


def add_error_handlers(app: FastAPI) -> None:
    """Make `app` send every error as an `ErrorResponse`, with the status for its cause."""

    @app.exception_handler(HTTPException)
    async def handle_http_error(_: Request, error: HTTPException) -> JSONResponse:
        return _make_error_response(error.status_code, error.detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(_: Request, error: ClientDisconnect) -> JSONResponse:
        return _make_error_response(CLIENT_DISCONNECTED_STATUS, "the client disconnected")

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
        messages = (f"{item['loc'][-1]}: {item['msg']}" for item in error.errors())
        return _make_error_response(422, "; ".join(messages))

    @app.exception_handler(ImageError)
    async def handle_image_error(_: Request, error: ImageError) -> JSONResponse:
        if isinstance(error, ImageTooLargeError):
            return _make_error_response(413, str(error))
        return _make_error_response(500 if error.retry else 422, str(error))

    @app.exception_handler(UnavailableError)
    async def handle_unavailable_error(_: Request, error: UnavailableError) -> JSONResponse:
        return _make_error_response(503, str(error), {"Retry-After": "1"})


def _make_error_response(
    status: int, message: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    return JSONResponse({"error": message}, status, headers)
