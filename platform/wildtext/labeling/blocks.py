"""Arrow forms of file contents and decoded pages, which other processes map without a copy."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from wildtext.errors import ImageError, UnknownFormatError
from wildtext.imaging.lazy_image import LazyImage
from wildtext.pipeline.stages import ImageDecoder
from wildtext.sources.reader import Content, get_direct_content
from wildtext.sources.source import Source, UnreadableError, is_storage_failure

_ERROR_CLASSES = {cls.__name__: cls for cls in (ImageError, UnknownFormatError, UnreadableError)}
_ERROR_FIELDS = [("error", pa.string()), ("error_class", pa.string()), ("retry", pa.bool_())]
_CONTENT_SCHEMA = pa.schema([("uri", pa.string()), ("content", pa.large_binary()), *_ERROR_FIELDS])
IMAGE_TYPE = pa.struct(
    [
        ("width", pa.int32()),  # of the full-resolution page
        ("height", pa.int32()),
        ("decoded_width", pa.int32()),
        ("pixels", pa.large_binary()),  # uint8 (decoded height, decoded width, 3)
        *_ERROR_FIELDS,
    ]
)


def encode_contents(sources: Sequence[Source], contents: Sequence[Content]) -> pa.Table:
    """Return a row for each source that was downloaded or extracted, or failed to be."""
    rows = [
        {"uri": source.uri}
        | (_encode_error(content) if isinstance(content, ImageError) else {"content": content})
        for source, content in zip(sources, contents, strict=True)
        if isinstance(content, bytes | ImageError)
    ]
    return pa.Table.from_pylist(rows, _CONTENT_SCHEMA)


def decode_contents(block: pa.Table | None, sources: Iterable[Source]) -> Iterator[Content]:
    """Yield each source's content: from `block`, or else its local path or its listing error."""
    indexes = {uri: index for index, uri in enumerate(block["uri"].to_pylist())} if block else {}
    for source in sources:
        if block and source.uri in indexes:
            (row,) = block.slice(indexes[source.uri], 1).to_pylist()
            yield row["content"] if row["error"] is None else _decode_error(row)
        else:
            yield get_direct_content(source)


def encode_images(images: Iterable[LazyImage | ImageError]) -> pa.StructArray:
    """Return an array of `IMAGE_TYPE` with the pixels that each image holds now."""
    rows = []
    for image in images:
        if isinstance(image, ImageError):
            rows.append(_encode_error(image))
            continue
        pixels = np.ascontiguousarray(image.get_pixels(0))
        size = {"width": image.width, "height": image.height, "decoded_width": pixels.shape[1]}
        rows.append(size | {"pixels": pixels.reshape(-1).data})
    return pa.array(rows, IMAGE_TYPE)


def decode_image(
    value: pa.StructScalar, content: Any, page: int | None, decoder: ImageDecoder
) -> LazyImage | ImageError:
    """Return one element of `encode_images`. `content` is decoded only for a higher resolution."""
    row = {name: field.as_py() for name, field in value.items() if name != "pixels"}
    if row["error"] is not None:
        return _decode_error(row)
    pixels = np.frombuffer(value["pixels"].as_buffer(), np.uint8)
    return LazyImage.from_pixels(
        content,
        page,
        row["width"],
        row["height"],
        pixels.reshape(-1, row["decoded_width"], 3),
        max_megapixels=decoder.max_megapixels,
        dpi=decoder.dpi,
    )


def _encode_error(error: ImageError) -> dict[str, Any]:
    error_class = UnreadableError if is_storage_failure(error) else type(error)
    return {"error": str(error), "error_class": error_class.__name__, "retry": error.retry}


def _decode_error(row: dict[str, Any]) -> ImageError:
    return _ERROR_CLASSES.get(row["error_class"], ImageError)(row["error"], retry=row["retry"])
