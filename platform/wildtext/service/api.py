"""The HTTP routes."""

import asyncio
from collections.abc import Awaitable
from importlib.metadata import version
from typing import Annotated, Any, NamedTuple, Protocol

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST

from wildtext.inference.classification.predictor import ScriptPrediction
from wildtext.service.access import require_local_client, require_token
from wildtext.service.admission import AdmissionController
from wildtext.service.config import ServiceConfig
from wildtext.service.errors import ERROR_RESPONSES, UnavailableError, add_error_handlers
from wildtext.service.metrics import Metrics
from wildtext.service.schemas import (
    ClassifyResponse,
    CropPrediction,
    LabelResponse,
    PreviewResponse,
)
from wildtext.service.static_routes import build_static_router
from wildtext.service.uploads import OPENAPI_REQUEST_BODY, await_while_connected, read_files

_Page = Annotated[int | None, Query(ge=1)]
_Preview = Annotated[bool, Query(description="Also return `page_count` and `preview`.")]


class Health(NamedTuple):
    replica_counts: dict[str, int]
    """The number of running replicas of each deployment."""
    failed_deployments: list[str]


class InferenceBackend(Protocol):
    """Runs the models for the routes. Its methods raise `ImageError` or `UnavailableError`."""

    async def label_image(
        self, content: bytes, page: int | None, preview: bool
    ) -> LabelResponse: ...

    async def classify_crops(self, contents: list[bytes]) -> list[ScriptPrediction]: ...

    async def get_health(self) -> Health: ...


def build_api(backend: InferenceBackend, config: ServiceConfig, token: str) -> FastAPI:
    """Return the ASGI application of one ingress replica.

    Args:
        backend: Runs the models.
        config: The access rule and the request limits.
        token: The bearer token that clients must send, or "" for none.
    """
    # FastAPI's two documentation pages load their scripts from other hosts.
    app = FastAPI(title="wildtext", version=version("wildtext"), docs_url=None, redoc_url=None)
    metrics = Metrics()
    admission = AdmissionController(config)

    async def check_client(request: Request) -> None:
        if not (token or config.allow_anonymous):
            require_local_client(request)

    async def check_token(request: Request) -> None:
        if token:
            require_token(request, token)

    async def receive_files(request: Request, max_files: int) -> list[bytes]:
        async with admission.admit_upload() as upload:
            return await read_files(request, upload, config.max_request_mib, max_files)

    async def call_backend[T](request: Request, call: Awaitable[T]) -> T:
        return await _await_with_timeout(await_while_connected(request, call), config.timeout)

    bearer_scheme = HTTPBearer(auto_error=False)  # only declares the scheme in OpenAPI
    protected = APIRouter(dependencies=[Depends(bearer_scheme), Depends(check_token)])
    upload_options: dict[str, Any] = {
        "openapi_extra": OPENAPI_REQUEST_BODY,
        "responses": ERROR_RESPONSES,
    }

    # The route names keep the OpenAPI operation IDs, from which clients are generated.
    @protected.post("/v1/label", name="label", **upload_options)
    async def label_image(
        request: Request, page: _Page = None, preview: _Preview = False
    ) -> PreviewResponse | LabelResponse:
        """Detect the text in one image. A PDF or TIFF of several pages needs `page`."""
        (content,) = await receive_files(request, max_files=1)
        with admission.admit_inference():
            response = await call_backend(request, backend.label_image(content, page, preview))
        metrics.count_regions(region.script for region in response.regions)
        return response

    @protected.post("/v1/classify", name="classify", **upload_options)
    async def classify_crops(request: Request) -> ClassifyResponse:
        """Classify the script of each image, in order. Each is a crop of one word or line."""
        contents = await receive_files(request, config.max_crops)
        with admission.admit_inference():
            predictions = await call_backend(request, backend.classify_crops(contents))
        return ClassifyResponse(
            crops=[
                CropPrediction(script=script, script_score=round(score, 4))
                for script, score in predictions
            ]
        )

    @protected.get("/metrics", name="prometheus", response_class=Response)
    async def get_metrics() -> Response:
        """Metrics in Prometheus's text format."""
        health = await _await_with_timeout(backend.get_health(), config.timeout)
        return Response(metrics.render_text(health.replica_counts), media_type=CONTENT_TYPE_LATEST)

    @app.get("/healthz", name="healthz", responses={503: ERROR_RESPONSES[503]})
    async def check_health() -> dict[str, str]:
        """Whether the detector and the classifier can run. It needs no token."""
        health = await _await_with_timeout(backend.get_health(), config.timeout)
        if health.failed_deployments:
            raise UnavailableError(f"no running replica of {', '.join(health.failed_deployments)}")
        return {"status": "ok"}

    for router in (protected, build_static_router()):
        app.include_router(router, dependencies=[Depends(check_client)])
    app.add_middleware(metrics.wrap_app)
    add_error_handlers(app)
    return app


async def _await_with_timeout[T](call: Awaitable[T], timeout_s: float) -> T:
    try:
        return await asyncio.wait_for(call, timeout_s)
    except TimeoutError as error:
        raise UnavailableError(f"no result within the timeout of {timeout_s:g} s") from error
