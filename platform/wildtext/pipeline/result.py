"""The result for one image."""

from dataclasses import dataclass, field
from typing import Any

from PIL import Image, ImageDraw

from wildtext.imaging.crops import extract_text_crop
from wildtext.imaging.lazy_image import LazyImage
from wildtext.structures.region import Region, group_lines
from wildtext.structures.scripts import get_script_color


@dataclass(frozen=True)
class Result:
    """The regions of one image, and its upright size in pixels."""

    width: int
    height: int
    regions: list[Region]
    """Sorted by decreasing score."""
    image: LazyImage = field(repr=False, compare=False)
    """A handle that holds no pixels and decodes the source on demand."""

    @property
    def text(self) -> str:
        """The recognized text in reading order, with a newline between lines."""
        lines = (" ".join(r.text for r in line if r.text) for line in group_lines(self.regions))
        return "\n".join(filter(None, lines))

    def extract_crops(self) -> list[Image.Image]:
        """Return a rectified image of each region, as a recognizer gets it."""
        pixels = self.image.without_pixels().get_pixels()
        return [Image.fromarray(extract_text_crop(pixels, r.polygon)) for r in self.regions]

    def to_dict(self) -> dict[str, Any]:
        """Return `width`, `height` and `regions` as JSON-serializable values."""
        regions = [vars(region).copy() for region in self.regions]
        return {"width": self.width, "height": self.height, "regions": regions}

    def draw(self) -> Image.Image:
        """Return the image with each polygon in its script's color, and a legend."""
        overlay = Image.fromarray(self.image.without_pixels().get_pixels())
        draw = ImageDraw.Draw(overlay)
        stroke = max(2, round(max(overlay.size) / 400))
        for region in self.regions:
            ring = [(x, y) for x, y in region.polygon + region.polygon[:2]]
            draw.line(ring, "black", stroke + 2, joint="curve")
            draw.line(ring, get_script_color(region.script), stroke, joint="curve")
        style: dict[str, Any] = {"font_size": 8 * stroke, "stroke_width": stroke}
        for row, script in enumerate(sorted({region.script for region in self.regions})):
            corner = 3 * stroke, (2 + 10 * row) * stroke
            draw.text(corner, script, get_script_color(script), stroke_fill="black", **style)
        return overlay
