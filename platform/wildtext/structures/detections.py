"""The output of every detector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wildtext.geometry import ribbons
from wildtext.geometry.polygons import polygon_nms, to_geometries
from wildtext.geometry.segments import merge_segments

NMS_MAX_OVERLAP = 0.5


@dataclass(frozen=True)
class Detections:
    """Scored ribbons of one image. Indexing selects rows, and `+` concatenates."""

    ribbons: np.ndarray
    """(count, 2, pairs, 2). A detector returns them in upright, full-resolution pixels."""
    scores: np.ndarray
    """(count,), from 0 to 1."""

    @classmethod
    def concatenate(cls, items: Sequence[Detections]) -> Detections:
        """Join one or more sets of detections that share a coordinate frame."""
        return cls(
            np.concatenate([item.ribbons for item in items]),
            np.concatenate([item.scores for item in items]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: np.ndarray | slice) -> Detections:
        return Detections(self.ribbons[index], self.scores[index])

    def __add__(self, other: Detections) -> Detections:
        return Detections.concatenate([self, other])

    def compute_text_heights(self) -> np.ndarray:
        """Return the text heights (count,) in pixels."""
        return ribbons.compute_height(self.ribbons)

    def compute_centers(self) -> np.ndarray:
        """Return the mean (count, 2) of each ribbon's vertices."""
        return self.ribbons.mean(axis=(1, 2))

    def compute_boxes(self) -> np.ndarray:
        """Return the top-left and bottom-right corners (count, 2, 2) of the bounding boxes."""
        return np.stack([self.ribbons.min(axis=(1, 2)), self.ribbons.max(axis=(1, 2))], axis=1)

    def to_geometries(self) -> np.ndarray:
        """Return valid Shapely geometries (count,)."""
        return to_geometries(ribbons.to_polygons(self.ribbons))

    def scale_coordinates(self, scale: float | np.ndarray) -> Detections:
        """Multiply the coordinates by a scalar, or by factors for x and y."""
        return Detections(self.ribbons * np.float32(scale), self.scores)

    def translate(self, offset: ArrayLike) -> Detections:
        """Add an (x, y) offset in pixels."""
        return Detections(self.ribbons + np.asarray(offset, np.float32), self.scores)

    def flip_horizontal(self, width: int) -> Detections:
        """Map to the horizontal flip of an image that is `width` pixels wide."""
        flipped = self.ribbons[:, :, ::-1].copy()
        flipped[..., 0] = width - flipped[..., 0]
        return Detections(flipped, self.scores)

    def scale_odds(self, factors: np.ndarray) -> Detections:
        """Multiply each score's odds, score / (1 - score), by `factors` (count,)."""
        weighted = self.scores * factors
        return Detections(self.ribbons, weighted / (weighted + (1 - self.scores)))

    def merge_segments(self) -> Detections:
        """Replace the segments of each long line with one ribbon."""
        return Detections(*merge_segments(self.ribbons, self.scores))

    def apply_nms(self) -> Detections:
        """Suppress duplicates and fragments, and sort by decreasing score."""
        return self[polygon_nms(self.to_geometries(), self.scores, NMS_MAX_OVERLAP)]
