"""Text rendered as a coverage mask, with ribbons that follow every transformation."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import Image, ImageDraw

from wildtext.geometry import ribbons
from wildtext.structures.annotations import Annotation
from wildtext.synthesis.fonts import EM_PX, Font

PAIR_COUNT = 7
_PADDING_PX = 0.09 * EM_PX  # annotators leave a small margin around text
_STRAIGHT_TOLERANCE_PX = 0.01


@dataclass(frozen=True)
class TextMask:
    coverage: np.ndarray
    """uint8 (height, width)."""
    ribbons: np.ndarray
    """Shape (regions, 2, pairs, 2), in the pixels of `coverage`."""
    scripts: list[str]
    """The class of each region."""

    @property
    def size(self) -> np.ndarray:
        """Width and height in pixels."""
        return np.array(self.coverage.shape[::-1])

    def resize(self, scale: float | np.ndarray) -> TextMask:
        """Scale by one factor, or by an x and a y factor."""
        size = np.maximum(np.round(self.size * scale), 1).astype(int)
        interpolation = cv2.INTER_AREA if np.max(scale) < 1 else cv2.INTER_LINEAR
        coverage = cv2.resize(self.coverage, size.tolist(), interpolation=interpolation)
        return replace(self, coverage=coverage, ribbons=self.ribbons * size / self.size)

    def add_padding(self, x: int, y: int) -> TextMask:
        """Add `x` pixels on the left and right, and `y` above and below."""
        coverage = np.pad(self.coverage, ((y, y), (x, x)))
        return replace(self, coverage=coverage, ribbons=self.ribbons + np.array([x, y]))

    def to_annotations(self, homography: np.ndarray | None = None) -> list[Annotation]:
        """Return the regions, mapped by a 3 x 3 matrix if one is given.

        A straight region gets four corners only. Extra vertices on the short sides of a column or
        a narrow glyph would be taken for its ends when a ribbon is fitted to the polygon.
        """
        annotations = []
        for ribbon, script in zip(self.ribbons, self.scripts, strict=True):
            is_straight = np.abs(np.diff(ribbon, 2, axis=1)).max(initial=0) < _STRAIGHT_TOLERANCE_PX
            polygon = ribbons.to_polygons(ribbon[:, [0, -1]] if is_straight else ribbon)
            if homography is not None:
                polygon = cv2.perspectiveTransform(polygon[None], homography)[0]
            annotations.append(Annotation(polygon, script))
        return annotations


def render_line(
    texts: list[str],
    font: Font,
    script: str,
    *,
    gap_em: float,
    tracking_em: float = 0.0,
    stroke_px: int = 0,
    vertical: bool = False,
) -> TextMask:
    """Render texts in a row or a column at a font size of `EM_PX`, each as one region.

    Args:
        texts: The text of each region.
        font: Must have every glyph.
        script: The class of the regions.
        gap_em: Space between regions.
        tracking_em: Extra space between characters.
        stroke_px: Emboldens the glyphs by this much.
        vertical: Whether characters are stacked from top to bottom.
    """
    face = font.load_face()
    offset, runs, boxes = 0.0, [], []
    for text in texts:
        edges = []
        for run in text if tracking_em or vertical else [text]:
            advance = face.getlength(run)
            x, y = (-advance / 2, offset) if vertical else (offset, 0)
            runs.append((x, y, run))
            edges.append(np.add(face.getbbox(run, stroke_width=stroke_px), (x, y, x, y)))
            offset += (EM_PX if vertical else advance) + tracking_em * EM_PX + stroke_px
        corners = np.reshape(edges, (-1, 2))
        boxes.append([*corners.min(axis=0) - _PADDING_PX, *corners.max(axis=0) + _PADDING_PX])
        offset += gap_em * EM_PX

    corners = np.reshape(boxes, (-1, 2))
    left, top = origin = np.floor(corners.min(axis=0))
    canvas = Image.new("L", np.ceil(corners.max(axis=0) - origin).astype(int).tolist())
    draw = ImageDraw.Draw(canvas)
    for x, y, run in runs:
        draw.text((x - left, y - top), run, 255, face, stroke_width=stroke_px)
    regions = np.array([ribbons.from_box(box, PAIR_COUNT) for box in boxes]) - origin
    return TextMask(np.asarray(canvas), regions, [script] * len(texts))


def stack_lines(lines: list[TextMask], gap_px: int, alignment: float) -> TextMask:
    """Put lines one below another. `alignment` is 0 for flush left and 0.5 for centered."""
    width = max(line.size[0] for line in lines)
    tops = np.cumsum([0, *(max(line.size[1] + gap_px, 1) for line in lines)])
    coverage = np.zeros((tops[-1] - min(gap_px, 0), width), np.uint8)
    regions = []
    for line, top in zip(lines, tops, strict=False):
        left = int((width - line.size[0]) * alignment)
        area = coverage[top : top + line.size[1], left : left + line.size[0]]
        np.maximum(area, line.coverage, out=area)
        regions.append(line.ribbons + np.array([left, top]))
    scripts = [script for line in lines for script in line.scripts]
    return TextMask(coverage, np.concatenate(regions), scripts)


def bend_along_arc(mask: TextMask, angle: float) -> TextMask:
    """Bend a mask through about `angle` radians. A positive angle raises its middle."""
    width, height = mask.size
    radius = np.sign(angle) * max(width / abs(angle), 1.3 * height)

    def map_to_arc(points: np.ndarray) -> np.ndarray:
        angles, radii = (points[..., 0] - width / 2) / radius, radius + height / 2 - points[..., 1]
        return np.stack([radii * np.sin(angles), -radii * np.cos(angles)], axis=-1)

    border = map_to_arc(ribbons.from_box((0, 0, width, height), 33)).reshape(-1, 2)
    low, high = border.min(axis=0), border.max(axis=0)
    x, y = np.meshgrid(*(np.arange(low[i], high[i], dtype=np.float32) + 0.5 for i in (0, 1)))
    sign = np.sign(radius)
    source_x = np.arctan2(sign * x, -sign * y) * radius + width / 2 - 0.5
    source_y = radius + height / 2 - sign * np.hypot(x, y) - 0.5
    maps = source_x.astype(np.float32), source_y.astype(np.float32)
    coverage = cv2.remap(mask.coverage, *maps, cv2.INTER_LINEAR)
    return replace(mask, coverage=coverage, ribbons=map_to_arc(mask.ribbons) - low)
