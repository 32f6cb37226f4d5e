"""Decoding pending files page by page, for as long as a task may take."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from wildtext.errors import ImageError
from wildtext.imaging.decode import open_document, translate_errors
from wildtext.imaging.lazy_image import LazyImage
from wildtext.pipeline.stages import ImageDecoder
from wildtext.sources.reader import Content, compute_sha256
from wildtext.store.resume import PendingFile


class Page(NamedTuple):
    file: PendingFile
    """With `page_count` and `sha256` filled in where they are known."""
    number: int
    image: LazyImage | ImageError


class PageStream:
    """The pages of some files, of which a consumer may take only the first.

    Attributes:
        remaining: The files and pages that have not been yielded. A file that was begun is known
            to have these pages, so that they can be shared among workers.
    """

    def __init__(
        self, files: Sequence[PendingFile], contents: Iterable[Content], decoder: ImageDecoder
    ) -> None:
        self.remaining = list(files)
        self._contents, self._decoder = contents, decoder

    def take_until(self, is_exhausted: Callable[[], bool]) -> Iterator[Page]:
        """Yield at least one page, and more until `is_exhausted()` or the last."""
        for content in self._contents:
            with closing(self._decode_file(self.remaining[0], content)) as pages:
                for page in pages:
                    if page.file.pages:
                        self.remaining[0] = page.file
                    else:
                        del self.remaining[0]
                    yield page
                    if is_exhausted():
                        return

    def _decode_file(self, file: PendingFile, content: Content) -> Generator[Page]:
        """Open the file once. Each page's `file.pages` holds the pages that follow it."""
        numbers = file.pages or range(1, 2)
        max_megapixels, dpi = self._decoder.max_megapixels, self._decoder.dpi
        with ExitStack() as stack:
            try:
                if isinstance(content, ImageError):
                    raise content
                document = stack.enter_context(open_document(content, max_megapixels, dpi))
            except ImageError as error:
                for index, number in enumerate(numbers, start=1):
                    yield Page(file._replace(pages=numbers[index:]), number, error)
                return
            if file.page_count is None:
                file = file._replace(page_count=max(document.page_count, 1))
                numbers = range(1, max(document.page_count, 1) + 1)
            for index, number in enumerate(numbers, start=1):
                image: LazyImage | ImageError
                try:
                    with translate_errors(max_megapixels):
                        image = LazyImage(content, number, **vars(self._decoder), document=document)
                    # Hashed only now, so that an oversized file is refused from its header.
                    file = file._replace(sha256=file.sha256 or compute_sha256(content))
                except ImageError as error:
                    image = error
                yield Page(file._replace(pages=numbers[index:]), number, image)


def count_pending_pages(files: Iterable[PendingFile]) -> int:
    """Return the number of pages, counting one for a file that has not been opened."""
    return sum(len(file.pages) if file.pages else 1 for file in files)


def split_pending(files: Iterable[PendingFile], max_pages: int) -> list[list[PendingFile]]:
    """Split files, and the pages of long ones, into batches of at most `max_pages` pages."""
    batches: list[list[PendingFile]] = []
    capacity = 0
    for file in files:
        pages = file.pages or range(1, 2)
        while pages:
            if not capacity:
                batches.append([])
                capacity = max_pages
            taken, pages = pages[:capacity], pages[capacity:]
            batches[-1].append(file._replace(pages=taken) if file.pages else file)
            capacity -= len(taken)
    return batches
