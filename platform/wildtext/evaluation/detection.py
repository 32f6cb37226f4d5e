"""Detection metrics over a set of images, by protocol, subset, script and threshold."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wildtext.evaluation.protocols import IOU_PROTOCOL, PROTOCOLS, MatchCounts, match_iou_matrix
from wildtext.geometry.polygons import pairwise_ioa, pairwise_iou, to_geometries
from wildtext.structures.annotations import Annotation
from wildtext.structures.region import Region

_MAX_IGNORED_FRACTION = 0.5
"""A detection with more of its area inside one ignore region is not evaluated."""
SUBSETS: dict[str, Callable[[Annotation], bool]] = {
    "whole": lambda annotation: True,
    "curved": lambda annotation: annotation.curved,
    "non-curved": lambda annotation: not annotation.curved,
}


class ImageEvaluation(NamedTuple):
    """The ground truth and the detections of one image, in the same coordinates."""

    ground_truth: Sequence[Annotation]
    detections: Sequence[Annotation]


def to_annotations(regions: Iterable[Region]) -> list[Annotation]:
    return [Annotation(np.array(region.polygon), region.script) for region in regions]


def evaluate_detections(
    images: Iterable[ImageEvaluation], protocol: str = IOU_PROTOCOL, subset: str = "whole"
) -> MatchCounts:
    """Match every image and sum the counts.

    Args:
        images: The ground truth and detections.
        protocol: A key of `PROTOCOLS`.
        subset: A key of `SUBSETS`. Ground truth outside it becomes ignore regions.
    """
    total = MatchCounts()
    for image in images:
        ground_truth, detections, is_evaluated = _apply_ignore_regions(image, subset)
        total += PROTOCOLS[protocol](ground_truth, detections[is_evaluated])
    return total


def evaluate_protocols(images: Sequence[ImageEvaluation]) -> dict[tuple[str, str], MatchCounts]:
    """Return counts by protocol and subset. Without curved ground truth, only "whole" is used."""
    has_curved = any(annotation.curved for image in images for annotation in image.ground_truth)
    return {
        (protocol, subset): evaluate_detections(images, protocol, subset)
        for protocol in PROTOCOLS
        for subset in (SUBSETS if has_curved else ["whole"])
    }


def evaluate_by_script(images: Sequence[ImageEvaluation]) -> dict[str, MatchCounts]:
    """Return counts at IoU 0.5 by script, where a match also needs the correct script.

    Ground truth of unknown script is ignored. The result is empty unless both the ground truth
    and the detections have scripts.
    """
    expected = {a.script for image in images for a in image.ground_truth if not a.ignore}
    predicted = {a.script for image in images for a in image.detections}
    if not (any(expected) and any(predicted)):
        return {}
    return {
        script: evaluate_detections(_select_script(image, script) for image in images)
        for script in sorted(filter(None, expected | predicted))
    }


def evaluate_thresholds(
    ground_truth: Sequence[Annotation], regions: Sequence[Region], thresholds: Iterable[float]
) -> list[MatchCounts]:
    """Return one image's counts at IoU 0.5 for the regions that reach each score threshold."""
    image = ImageEvaluation(ground_truth, to_annotations(regions))
    expected, detections, is_evaluated = _apply_ignore_regions(image, "whole")
    ious, scores = pairwise_iou(expected, detections), np.array([r.score for r in regions])
    return [
        match_iou_matrix(ious[:, is_evaluated & (scores >= threshold)]) for threshold in thresholds
    ]


def _select_script(image: ImageEvaluation, script: str) -> ImageEvaluation:
    ground_truth = [
        replace(annotation, ignore=annotation.ignore or annotation.script is None)
        for annotation in image.ground_truth
        if annotation.ignore or annotation.script in (script, None)
    ]
    return ImageEvaluation(ground_truth, [a for a in image.detections if a.script == script])


def _apply_ignore_regions(
    image: ImageEvaluation, subset: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the ground truth that counts, all detections, and a mask of those to evaluate."""
    ground_truth, detections = (to_geometries([a.polygon for a in side]) for side in image)
    is_counted = np.array([not a.ignore and SUBSETS[subset](a) for a in image.ground_truth], bool)
    ignored_fractions = pairwise_ioa(detections, ground_truth[~is_counted]).max(axis=1, initial=0)
    return ground_truth[is_counted], detections, ignored_fractions <= _MAX_IGNORED_FRACTION
