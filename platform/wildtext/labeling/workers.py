"""What the processes of a labeling job do. `distributed` runs each class as a pool of actors."""

import time
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import cv2
import pyarrow as pa

from wildtext.config.pipeline import PipelineConfig
from wildtext.imaging.lazy_image import LazyImage
from wildtext.labeling.blocks import decode_contents, decode_image, encode_contents, encode_images
from wildtext.labeling.pages import Page, PageStream
from wildtext.labeling.rows import RowBuilder, TaskReport, label_files
from wildtext.pipeline.pipeline import Pipeline
from wildtext.pipeline.stages import ImageDecoder
from wildtext.sources.reader import SourceReader
from wildtext.store.resume import PendingFile
from wildtext.store.writer import RowBatch

MAX_PIXEL_BLOCK_BYTES = 64 * 2**20
"""A block of decoded pages ends with the page that takes it past this size."""


class DecodeReport(NamedTuple):
    decoded: list[PendingFile]
    """The files and pages in the block, in its order."""
    remaining: list[PendingFile]


class FileReader:
    """Downloads objects and extracts archive members."""

    def __init__(self, max_member_mib: float) -> None:
        self._reader = SourceReader(max_member_mib)

    def read_files(self, files: Sequence[PendingFile]) -> pa.Table:
        sources = [file.source for file in files]
        return encode_contents(sources, self._reader.read_batch(sources))


class PageDecoder:
    """Decodes on a CPU for a worker whose GPU would otherwise idle."""

    def __init__(self, config: PipelineConfig) -> None:
        cv2.setNumThreads(1)
        self._decoder = ImageDecoder.from_config(config)

    def decode_files(
        self, files: Sequence[PendingFile], content_block: pa.Table | None, duration_s: float
    ) -> tuple[pa.Table, DecodeReport]:
        """Return a block of pixels, bounded in size and in the time that it takes."""
        deadline, byte_count = time.monotonic() + duration_s, 0
        contents = decode_contents(content_block, (file.source for file in files))
        stream = PageStream(files, contents, self._decoder)
        images, decoded = [], list[PendingFile]()

        def is_full() -> bool:
            return byte_count >= MAX_PIXEL_BLOCK_BYTES or time.monotonic() >= deadline

        for file, number, image in stream.take_until(is_full):
            images.append(image)
            byte_count += image.get_pixels(0).nbytes if isinstance(image, LazyImage) else 0
            is_same_file = decoded and decoded[-1].source.uri == file.source.uri
            earlier_pages = (decoded.pop().pages or ()) if is_same_file else ()
            decoded.append(file._replace(pages=[*earlier_pages, number]))
        return pa.table({"image": encode_images(images)}), DecodeReport(decoded, stream.remaining)


class PageLabeler:
    """One pipeline, on one core or one GPU."""

    def __init__(self, config: PipelineConfig) -> None:
        cv2.setNumThreads(1)
        self._pipeline = Pipeline.from_config(config, threads=1)

    def label_files(
        self,
        files: Sequence[PendingFile],
        content_block: pa.Table | None,
        duration_s: float,
        pixel_block: pa.Table | None = None,
    ) -> tuple[RowBatch, TaskReport]:
        """Label `files` for `duration_s`, or all the pages that a `PageDecoder` has decoded."""
        contents = decode_contents(content_block, (file.source for file in files))
        if pixel_block is None:
            return label_files(self._pipeline, files, contents, duration_s)
        keys = (
            key
            for file, content in zip(files, contents, strict=True)
            for key in zip(repeat(file), repeat(content), file.pages or (), strict=False)
        )
        pages = (
            Page(file, number, decode_image(value, content, number, self._pipeline.decoder))
            for (file, content, number), value in zip(keys, pixel_block["image"], strict=True)
        )
        builder = RowBuilder()
        builder.label_pages(self._pipeline, pages)
        return builder.finish_task(files, remaining=[])
