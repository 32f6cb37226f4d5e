"""Selecting one proposal for each word from the locations of the feature pyramid."""

import numpy as np

from wildtext.geometry import ribbons
from wildtext.geometry.polygons import is_covered
from wildtext.geometry.segments import is_segment
from wildtext.inference.detection.requests import DetectionRequest
from wildtext.structures.detections import Detections

SEGMENT_END_POSITIONS = np.array([0.05, 0.95])
"""Where along a segment its coverage is tested."""


def select_proposals(
    request: DetectionRequest, locations: Detections, is_local_maximum: np.ndarray
) -> tuple[Detections, Detections]:
    """Return the proposals for the RoI head, and those that skip it.

    Args:
        request: Sets the limits.
        locations: The proposal network's output, in the pixels of `request`.
        is_local_maximum: Whether each location scores at least as high as its neighbors.
    """
    is_eligible = locations.scores > request.min_score
    if request.min_height_px:
        is_eligible &= locations.compute_text_heights() > request.min_height_px
    proposals = locations[is_eligible & is_local_maximum]
    if not request.maxima_only and len(others := locations[is_eligible & ~is_local_maximum]):
        proposals += others[~_is_duplicate(others, proposals)].apply_nms()
    is_refined = (proposals.scores >= request.refine_min_score) & (
        proposals.compute_text_heights() >= request.refine_min_height_px
    )
    return proposals[is_refined], proposals[~is_refined]


def _is_duplicate(others: Detections, maxima: Detections) -> np.ndarray:
    """Return whether each of `others` is on text that has a local maximum.

    A short word has none if an adjacent word scores higher. Nor has the segment at the end of a
    line, so a segment is a duplicate only if both of its ends are covered.
    """
    pair_count = others.ribbons.shape[2]
    weights = ribbons.compute_grid_weights(SEGMENT_END_POSITIONS, np.array([0.5]), pair_count)[0]
    ends = weights @ others.ribbons.reshape(len(others), -1, 2)
    centers = others.compute_centers()[:, None]
    points = np.where(is_segment(others.ribbons)[:, None, None], ends, centers)
    return is_covered(points.reshape(-1, 2), maxima.to_geometries()).reshape(-1, 2).all(axis=1)
