"""Every adjustment of a detection's score, in the order in which they apply.

1. `combine_stage_scores`, after the RoI head. A low-score proposal that skips the head keeps its
   first-stage score.
2. `fuse_view_scores`, at quality `best`.
3. `rescore_detections`, at quality `best`, if the model has a rescorer.
4. `penalize_small_text`, in the base, TTA and small-text passes.
5. `penalize_non_text`, after classification.

The threshold applies after step 4, so that fewer crops are classified, and again after step 5,
which only lowers scores.
"""

import numpy as np

from wildtext.geometry.polygons import polygon_nms
from wildtext.inference.detection.rescorer_crops import extract_rescorer_crop
from wildtext.inference.runtimes.base import Runtime, iter_crop_logits
from wildtext.structures.detections import Detections

FUSION_EXPONENT = 3
"""Order of the power mean. An arithmetic mean would be well below a single view's score."""
RESCORE_EXPONENT = 0.45
"""Weight of the rescorer's odds, chosen on validation images."""
RESCORE_NMS_IOU = 0.7
SMALL_TEXT_EXPONENT = 0.75
"""Fitted by logistic regression on training images."""
NON_TEXT_MIN_PROBABILITY = 0.001
"""The non-text probability of 90% of true words is below this."""


def combine_stage_scores(proposal_scores: np.ndarray, predicted_ious: np.ndarray) -> np.ndarray:
    """Return the geometric mean of the proposal network's and the RoI head's scores."""
    return np.sqrt(proposal_scores * predicted_ious)


def fuse_view_scores(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted power mean (count,) of `scores` (count, views)."""
    mean = (scores**FUSION_EXPONENT * weights).sum(axis=1) / weights.sum(axis=1)
    return mean ** (1 / FUSION_EXPONENT)


def rescore_detections(
    runtime: Runtime, detections: Detections, pixels: np.ndarray, scale_factors: np.ndarray
) -> Detections:
    """Drop near-duplicates, and multiply the odds of the rest by the rescorer's.

    Overlapping alternatives are kept, so that the new scores decide between them in NMS.

    Args:
        runtime: Holds the rescorer.
        detections: Detections in full-resolution pixels.
        pixels: The image (height, width, 3), at any resolution.
        scale_factors: Factors for x and y from `pixels` to full resolution.
    """
    geometries = detections.to_geometries()
    kept = detections[polygon_nms(geometries, detections.scores, RESCORE_NMS_IOU, use_iou=True)]
    crops = (extract_rescorer_crop(pixels, ribbon) for ribbon in kept.ribbons / scale_factors)
    logits = np.fromiter(iter_crop_logits(runtime, "checker", crops), float)
    return kept.scale_odds(np.exp(RESCORE_EXPONENT * logits))


def penalize_small_text(detections: Detections, scale: float, min_height: float) -> Detections:
    """Return `detections` with lower scores where the text height is below `min_height`.

    At equal scores, a small detection is less often a legible word.

    Args:
        detections: Detections in full-resolution pixels.
        scale: Resize factor from the full-resolution image to the network input.
        min_height: Height in input pixels from which a score is unchanged. 0 disables the penalty.
    """
    height_ratios = min_height / (detections.compute_text_heights() * scale + 1e-3)
    return detections.scale_odds(np.maximum(height_ratios, 1) ** -SMALL_TEXT_EXPONENT)


def penalize_non_text(
    detections: Detections, probabilities: np.ndarray, exponent: float
) -> Detections:
    """Return `detections` with lower scores where the classifier finds non-text possible.

    Args:
        detections: Detections of one image.
        probabilities: The classifier's non-text probabilities (count,).
        exponent: Strength of the penalty. 0 disables it.
    """
    ratios = np.maximum(probabilities / NON_TEXT_MIN_PROBABILITY, 1)
    return detections.scale_odds(ratios**-exponent)
