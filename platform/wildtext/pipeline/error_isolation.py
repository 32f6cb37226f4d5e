"""Preventing one image's failure from affecting the rest of its batch."""

from collections.abc import Callable, Sequence

from wildtext.errors import ImageError


def run_with_error_isolation[Input, Output](
    process_batch: Callable[[Sequence[Input]], Sequence[Output]], images: Sequence[Input]
) -> list[Output | ImageError]:
    """Return each image's output or error. If the batch fails, each image is retried alone."""
    try:
        return list(process_batch(images))
    except Exception as error:
        if len(images) != 1:
            return [run_with_error_isolation(process_batch, [image])[0] for image in images]
        if isinstance(error, ImageError):
            return [error]
        return [ImageError(f"unexpected {error!r}", retry=True)]
