"""The routes of the upload page."""

from mimetypes import guess_file_type

from fastapi import APIRouter, Response

from wildtext.viewer import load_page_assets

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def build_static_router() -> APIRouter:
    """Return a router that serves index.html at /, and the page's other files by name."""
    router = APIRouter(include_in_schema=False)
    for name, text in load_page_assets("wildtext.service").items():
        _add_file_route(router, name, text)
    return router


def _add_file_route(router: APIRouter, name: str, text: str) -> None:
    @router.get("/" if name == "index.html" else f"/{name}")
    async def get_file() -> Response:
        return Response(text, media_type=guess_file_type(name)[0], headers=_HEADERS)
