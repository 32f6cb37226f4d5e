"""A page under construction: text lines, which become regions, and marks, which do not."""

import cv2
import numpy as np

from wildtext.synthesis.languages import Rng
from wildtext.synthesis.text_masks import PAIR_COUNT, TextMask


class PageCanvas:
    """Coordinates are in pixels."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self.coverage = np.zeros((height, width), np.uint8)
        self._ribbons: list[np.ndarray] = []
        self._scripts: list[str] = []

    def to_mask(self) -> TextMask:
        ribbons = np.reshape(self._ribbons, (-1, 2, PAIR_COUNT, 2))
        return TextMask(self.coverage, ribbons, self._scripts)

    def paste_line(self, line: TextMask, left: float, top: float) -> bool:
        """Add a line if it fits on the page, and return whether it did."""
        x, y, (width, height) = int(left), int(top), line.size
        if min(x, y) < 0 or x + width > self.width or y + height > self.height:
            return False
        area = self.coverage[y : y + height, x : x + width]
        np.maximum(area, line.coverage, out=area)
        self._ribbons += list(line.ribbons + np.array([x, y]))
        self._scripts += line.scripts
        return True

    def draw_rule(self, start: tuple[float, float], end: tuple[float, float], rng: Rng) -> None:
        """Draw a solid line of random intensity and thickness."""
        start_point, end_point = np.array([start, end], int).tolist()
        intensity, thickness = int(rng.integers(90, 256)), int(rng.integers(1, 3))
        cv2.line(self.coverage, start_point, end_point, (intensity,), thickness)

    def draw_dotted_rule(self, left: float, right: float, y: float, rng: Rng) -> None:
        """Draw a horizontal dotted or dashed line."""
        dash_px, thickness = int(rng.choice([1, 2, 2, 3, 6, 10])), int(rng.integers(1, 4))
        for x in np.arange(left, right, dash_px + rng.uniform(2, 8)).astype(int):
            self.coverage[int(y) : int(y) + thickness, x : x + dash_px] = 255

    def draw_grid(
        self, xs: np.ndarray, ys: np.ndarray, rng: Rng, *, rows: bool = True, columns: bool = True
    ) -> None:
        """Draw the horizontal rules of a table at `ys`, and its vertical ones at `xs`."""
        for y in ys if rows else ():
            self.draw_rule((xs[0], y), (xs[-1], y), rng)
        for x in xs if columns else ():
            self.draw_rule((x, ys[0]), (x, ys[-1]), rng)

    def draw_speckles(self, font_size_px: float, rng: Rng) -> None:
        """Draw dust and toner spots that are smaller than a letter."""
        max_radius = rng.uniform(1, 0.22 * font_size_px)
        count = int(np.exp(rng.uniform(2.5, 7.5) - max_radius / 4))
        for center in (rng.random((count, 2)) * (self.width, self.height)).astype(int).tolist():
            radii = (max_radius * rng.random(2) ** 1.5 + 0.5).astype(int).tolist()
            angle, intensity = rng.uniform(0, 180), int(rng.integers(90, 256))
            cv2.ellipse(self.coverage, center, radii, angle, 0, 360, (intensity,), -1)
