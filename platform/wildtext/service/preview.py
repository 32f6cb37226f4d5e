"""What a browser needs to show an upload that it may be unable to decode itself."""

import base64

from wildtext.imaging.decode import count_pages
from wildtext.imaging.encode import encode_image
from wildtext.imaging.lazy_image import LazyImage
from wildtext.service.schemas import LabelResponse, PreviewResponse

_MAX_PREVIEW_SIDE_PX = 2560


def add_preview(response: LabelResponse, content: bytes, image: LazyImage) -> PreviewResponse:
    """Return `response` with a JPEG of `image`, and the page count of its file `content`."""
    scale = min(_MAX_PREVIEW_SIDE_PX / max(image.width, image.height), 1)
    jpeg = base64.b64encode(encode_image(image.resize(scale), "JPEG")).decode()
    return PreviewResponse(
        **dict(response), page_count=count_pages(content), preview=f"data:image/jpeg;base64,{jpeg}"
    )
