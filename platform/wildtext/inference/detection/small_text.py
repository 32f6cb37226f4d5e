"""The inference passes that detect small text in windows at a higher resolution.

Settings that end in `_px` are in pixels of the base pass's input, unless they say otherwise.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from wildtext.geometry.polygons import is_covered
from wildtext.geometry.segments import is_segment
from wildtext.inference.detection.context import DetectionContext
from wildtext.inference.detection.requests import gather_tasks
from wildtext.inference.detection.rescoring import penalize_small_text
from wildtext.inference.detection.tiling import detect_tiled
from wildtext.inference.detection.windows import (
    compute_windows,
    expand_window,
    is_inside,
    is_near_border,
)
from wildtext.structures.detections import Detections

BORDER_DISTANCE_HEIGHTS = 0.2
"""A word this near a window's border is dropped as truncated."""


@dataclass(frozen=True)
class PageSmallTextPass:
    """Detects around a page's small proposals, and around any ink that no detection covers."""

    target_height_px: float = 20
    """Each window's median proposal is enlarged to this height, in this pass's pixels."""
    unseen_height_px: float = 5
    """The height assumed in a window without proposals."""
    max_scale: float = 1.5
    min_correction: float = 1.5
    """A window is run again if its detections call for a scale this many times larger."""
    replaced_height_px: float = 18
    """Smaller base detections inside a window are dropped, since they may be several lines."""
    max_height_px: float = 26
    """Taller text is left to the base pass."""
    window_margin_px: float = 16
    coverage_min_score: float = 0.6
    coverage_margin_px: float = 4
    """A detection with that score covers the ink within this distance."""

    async def __call__(self, context: DetectionContext) -> None:
        if context.is_tiled or (proposals := context.small_proposals) is None:
            return
        seeds = np.concatenate([proposals.compute_boxes(), self._find_uncovered_ink(context)])
        margin = self.window_margin_px / context.base_scale
        windows = compute_windows(seeds, margin, context.image_size)
        tasks = (self._detect_adaptively(context, proposals, window) for window in windows)
        for window, added in zip(windows, await gather_tasks(tasks), strict=True):
            earlier = context.detections
            is_replaced = is_inside(earlier.compute_boxes(), window) & (
                context.compute_base_heights(earlier) < self.replaced_height_px
            )
            is_small = context.compute_base_heights(added) < self.max_height_px
            context.detections = earlier[~is_replaced] + added[is_small]

    def _find_uncovered_ink(self, context: DetectionContext) -> np.ndarray:
        assert context.ink is not None
        detections = context.detections[context.detections.scores >= self.coverage_min_score]
        margin = self.coverage_margin_px / context.base_scale
        covered = shapely.buffer(detections.to_geometries(), margin, join_style="mitre")
        corners = context.ink.boxes.reshape(-1, 2)
        return context.ink.boxes[~is_covered(corners, covered).reshape(-1, 2).all(axis=1)]

    async def _detect_adaptively(
        self, context: DetectionContext, proposals: Detections, window: np.ndarray
    ) -> Detections:
        inside = proposals[is_inside(proposals.compute_centers()[:, None], window)]
        scale = self._choose_scale(context, inside)
        detections = await _detect_window(context, window, scale)
        # Proposals overstate the height of text that the base pass cannot resolve.
        corrected_scale = self._choose_scale(context, detections)
        if len(detections) and corrected_scale > self.min_correction * scale:
            return await _detect_window(context, window, corrected_scale)
        return detections

    def _choose_scale(self, context: DetectionContext, detections: Detections) -> float:
        heights = context.compute_base_heights(detections)
        height = float(np.median(heights)) if len(detections) else self.unseen_height_px
        return min(context.base_scale * self.target_height_px / height, self.max_scale)


@dataclass(frozen=True)
class SceneSmallTextPass:
    """Detects around the small detections of a scene that has many, such as a notice or a menu."""

    target_height_px: float = 22
    """The median small text is enlarged to this height, in this pass's pixels."""
    min_relative_scale: float = 1.2
    """The pass is skipped unless it enlarges the base input by more than this."""
    height_tolerance_px: float = 3
    """The pass covers text up to `small_text_height_px` plus this."""
    window_margin_px: float = 40

    async def __call__(self, context: DetectionContext) -> None:
        heights = context.compute_base_heights(context.detections)
        if context.is_tiled or not (scale := self._choose_scale(context, heights)):
            return
        max_height = context.config.small_text_height_px + self.height_tolerance_px
        seeds = context.detections[heights < max_height].compute_boxes()
        margin = self.window_margin_px / context.base_scale
        windows = compute_windows(seeds, margin, context.image_size)
        for added in await gather_tasks(_detect_window(context, w, scale) for w in windows):
            small = added[context.compute_base_heights(added) < max_height]
            # Upsampling does not make text more legible, so the scale counts only up to 1.
            min_height = context.config.penalty_height_px
            context.detections += penalize_small_text(small, min(scale, 1), min_height)

    def _choose_scale(self, context: DetectionContext, heights: np.ndarray) -> float | None:
        small_heights = heights[heights < context.config.small_text_height_px]
        if len(small_heights) < context.config.small_text_min_count:
            return None
        scale = min(
            context.base_scale * self.target_height_px / float(np.median(small_heights)),
            context.compute_scale(context.config.small_text_max_pixels),
        )
        return scale if scale > self.min_relative_scale * context.base_scale else None


async def _detect_window(context: DetectionContext, window: np.ndarray, scale: float) -> Detections:
    """Detect in a window resized by `scale`. It and the result are in full-resolution pixels."""
    size = np.ceil(context.image_size * scale)
    scaled_window = expand_window(window * scale, size)
    source = context.image.get_pixels(scale)
    factors = context.compute_scale_factors(source)
    start, stop = scaled_window / scale / factors
    corners = np.array([np.floor(start), np.minimum(np.ceil(stop), source.shape[1::-1])], int)
    (left, top), (right, bottom) = corners
    input_size = scaled_window[1] - scaled_window[0]
    interpolation = cv2.INTER_AREA if scale * factors[0] < 0.5 else cv2.INTER_LINEAR
    pixels = cv2.resize(source[top:bottom, left:right], input_size, interpolation=interpolation)

    detections = await detect_tiled(pixels, context.detect_small_text)
    heights = detections.compute_text_heights()
    vertices = detections.ribbons + scaled_window[0]
    is_truncated = is_near_border(vertices, heights * BORDER_DISTANCE_HEIGHTS, scaled_window, size)
    # Part of a line is still of use, since it merges with the segments from other passes.
    detections = detections[is_segment(vertices) | ~is_truncated]
    detections = detections.scale_coordinates((corners[1] - corners[0]) / input_size)
    return detections.translate(corners[0]).scale_coordinates(factors)
