"""Test-time augmentation: detecting in several views of one image, and fusing the results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely

from wildtext.geometry.polygons import find_intersecting_pairs
from wildtext.inference.detection.context import DetectionContext
from wildtext.inference.detection.requests import run_requests
from wildtext.inference.detection.rescoring import (
    fuse_view_scores,
    penalize_small_text,
    rescore_detections,
)
from wildtext.structures.detections import Detections

MISSED_SCORE = 0.25
"""The score that a view contributes for text that it did not detect."""
SCORE_MATCH_IOU = 0.5
VERTEX_MATCH_IOU = 0.6
MIN_RELIABLE_HEIGHT_PX = 14
MAX_RELIABLE_HEIGHT_PX = 130
UNRELIABLE_VIEW_WEIGHT = 0.05
"""Weight of a view in which the text height is outside the reliable range."""


@dataclass(frozen=True)
class TTAPass:
    """Replaces the base pass with test-time augmentation: scales, flips and aspect ratios."""

    use_rescorer: bool = False
    relative_scales: tuple[float, ...] = (1.41, 1, 0.5, 0.25)
    """Multiples of the base scale, largest first so that the image is decoded once."""
    stretch_factor: float = 1.2

    async def __call__(self, context: DetectionContext) -> None:
        views, scales = [], []
        for relative_scale in self.relative_scales:
            scale = context.base_scale * relative_scale
            augmented = await self._detect_augmented(context, scale)
            views += augmented
            scales += [scale] * len(augmented)
        fused = fuse_detections(views, scales)
        if self.use_rescorer:
            pixels = context.image.get_pixels(max(scales))
            factors = context.compute_scale_factors(pixels)
            fused = rescore_detections(context.runtime, fused, pixels, factors)
        fused = penalize_small_text(fused, context.base_scale, context.config.penalty_height_px)
        context.detections = fused.apply_nms()

    async def _detect_augmented(self, context: DetectionContext, scale: float) -> list[Detections]:
        pixels = context.image.resize(scale)
        stretched = [_stretch_image(pixels, self.stretch_factor**power) for power in (1, -1)]
        views = [cv2.flip(pixels, 1), pixels, *stretched]
        # A word without a local maximum in one view has one in another.
        requests = (
            replace(context.request_words(view), maxima_only=True, refine_min_score=0)
            for view in views
        )
        results = [
            refined[refined.scores > MISSED_SCORE].merge_segments()
            for refined, *_ in await run_requests(*requests)
        ]
        results[0] = results[0].flip_horizontal(pixels.shape[1])
        return [
            detections.scale_coordinates(context.compute_scale_factors(view))
            for detections, view in zip(results, views, strict=True)
        ]


def fuse_detections(views: Sequence[Detections], scales: Sequence[float]) -> Detections:
    """Give each detection the mean score and vertices of its matches in all views.

    Args:
        views: Each view's detections that score above MISSED_SCORE, in full-resolution pixels.
        scales: Each view's resize factor from the full-resolution image.

    Returns:
        The detections of all views, which still need NMS.
    """
    views = [view.apply_nms() for view in views]
    detections = Detections.concatenate(views)
    geometries = detections.to_geometries()
    rows, columns, intersections = find_intersecting_pairs(geometries, geometries)
    areas = shapely.area(geometries)
    ious = intersections / (areas[rows] + areas[columns] - intersections)

    view_indices = np.repeat(np.arange(len(views)), [len(view) for view in views])
    scores = np.full((len(detections), len(views)), MISSED_SCORE)
    matched_scores = (ious > SCORE_MATCH_IOU) * detections.scores[columns]
    np.maximum.at(scores, (rows, view_indices[columns]), matched_scores)
    heights = detections.compute_text_heights()[:, None] * scales
    is_reliable = (heights > MIN_RELIABLE_HEIGHT_PX) & (heights < MAX_RELIABLE_HEIGHT_PX)
    fused_scores = fuse_view_scores(scores, np.where(is_reliable, 1, UNRELIABLE_VIEW_WEIGHT))
    is_match = ious > VERTEX_MATCH_IOU
    vertices = _average_vertices(detections, rows[is_match], columns[is_match])
    return Detections(vertices, fused_scores)


def _average_vertices(detections: Detections, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Average only matches whose vertices correspond, since a square word has four orientations."""
    vertices = detections.ribbons
    orientations = np.stack([vertices[columns], vertices[columns, ::-1, ::-1]])
    distances = np.abs(orientations - vertices[rows]).mean(axis=(2, 3, 4))
    nearest = orientations[distances.argmin(axis=0), np.arange(len(rows))]
    corresponds = distances.min(axis=0) <= detections.compute_text_heights()[rows] / 2
    weights = (corresponds * detections.scores[columns] ** 2)[:, None, None, None]

    weighted_sums, weight_sums = np.zeros_like(vertices), np.zeros_like(vertices)
    np.add.at(weighted_sums, rows, weights * nearest)
    np.add.at(weight_sums, rows, weights)
    return weighted_sums / weight_sums


def _stretch_image(pixels: np.ndarray, factor: float) -> np.ndarray:
    """Multiply the width and divide the height by `factor`."""
    height, width = pixels.shape[:2]
    size = math.ceil(width * factor), math.ceil(height / factor)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)
