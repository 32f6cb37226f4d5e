"""Telling dust and toner spots from lone glyphs, which look alike to the networks once enlarged."""

from dataclasses import dataclass

import cv2
import numpy as np

from wildtext.geometry.ribbons import compute_length
from wildtext.inference.detection.context import DetectionContext

MIN_STROKE_LENGTH_PX = 5
MIN_STROKE_ASPECT_RATIO = 3
"""A glyph has a blob this many times as long as its thickest part. A speck is compact."""


@dataclass(frozen=True)
class SpeckPass:
    """Drops a page's small, short detections whose ink has no strokes. Follows `FilterPass`."""

    max_height_px: float = 16
    max_aspect_ratio: float = 4
    max_score: float = 0.85
    """A more confident detection is kept, since small bold words have no distinct strokes."""
    margin_px: int = 2
    """Added around each detection's bounding box, in full-resolution pixels."""

    async def __call__(self, context: DetectionContext) -> None:
        detections = context.detections
        max_lengths = self.max_aspect_ratio * detections.compute_text_heights()
        is_speck = (context.compute_base_heights(detections) < self.max_height_px) & (
            compute_length(detections.ribbons) < max_lengths
        )
        is_speck &= detections.scores < self.max_score
        boxes = detections.compute_boxes() + np.array([[-1], [1]]) * self.margin_px
        boxes = np.clip(boxes.round(), 0, context.image_size).astype(int)
        for index in np.flatnonzero(is_speck):
            (left, top), (right, bottom) = boxes[index]
            crop = context.image.get_pixels()[top:bottom, left:right]
            is_speck[index] = not (crop.size and has_strokes(crop))
        context.detections = detections[~is_speck]


def has_strokes(pixels: np.ndarray) -> bool:
    """Return whether a full-resolution crop (height, width, 3) has ink in the shape of strokes."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    mask = cv2.threshold(gray, 0, 1, cv2.THRESH_OTSU)[1]
    if np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > 0.5:
        mask = 1 - mask  # the border is background
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    radii = np.zeros(count, np.float32)
    distances = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    np.maximum.at(radii, labels.astype(np.intp), distances)
    min_lengths = np.maximum(MIN_STROKE_ASPECT_RATIO * (2 * radii - 1), MIN_STROKE_LENGTH_PX)
    return bool((stats[1:, 2:4].max(axis=1) >= min_lengths[1:]).any())
