"""What format writers receive."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wildtext.datasets.staging import write_staged_file
from wildtext.imaging.encode import encode_upright
from wildtext.imaging.lazy_image import LazyImage
from wildtext.store.labeled_images import LabeledImage
from wildtext.store.schema import Row
from wildtext.utils.file_names import make_image_name

RegionRow = dict[str, Any]
"""An item of a row's `regions`, with its position in the unfiltered list added as `index`."""


@dataclass(frozen=True)
class ExportRecord:
    """One labeled page, with the regions that passed the filter."""

    row: Row
    dpi: float
    """The resolution at which the labeling job rendered PDF pages."""
    source: LabeledImage | None = None
    """Set only for formats that read images."""

    @property
    def name(self) -> str:
        """A file name stem that is unique to this URI and page."""
        return make_image_name(self.row["uri"], self.row["page"])

    @property
    def regions(self) -> list[RegionRow]:
        return self.row["regions"]

    @property
    def size(self) -> tuple[int, int]:
        """Width and height in pixels."""
        return self.row["width"], self.row["height"]

    @property
    def image(self) -> LazyImage:
        assert self.source
        return self.source.image

    def save_image(self, directory: Path) -> Path:
        """Write the upright page into a staged directory as JPEG or PNG, and return its path."""
        assert self.source
        content, suffix = encode_upright(self.source.content, self.source.image)
        write_staged_file(path := directory / (self.name + suffix), content)
        return path


def get_image_directory(output_file: Path) -> Path:
    """Return the directory in which a single-file format keeps its images."""
    return output_file.with_name(f"{output_file.stem}-images")
