"""The published protocols for matching detections to ground truth.

Each takes two arrays of Shapely geometries, for one image, and returns its MatchCounts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from wildtext.geometry.polygons import pairwise_ioa, pairwise_iou

_MATCH_IOU = 0.5
_SPLIT_MERGE_CREDIT = 0.8


@dataclass(frozen=True)
class MatchCounts:
    """Counts that can be summed over images."""

    ground_truth_count: int = 0
    detection_count: int = 0
    recall_credit: float = 0.0
    """Matched ground-truth regions. DetEval gives fractional credit."""
    precision_credit: float = 0.0
    """Matched detections."""

    def __add__(self, other: MatchCounts) -> MatchCounts:
        return MatchCounts(**{key: own + getattr(other, key) for key, own in vars(self).items()})

    @property
    def precision(self) -> float:
        return self.precision_credit / max(self.detection_count, 1)

    @property
    def recall(self) -> float:
        return self.recall_credit / max(self.ground_truth_count, 1)

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / max(self.precision + self.recall, 1e-12)


def match_iou(ground_truth: np.ndarray, detections: np.ndarray) -> MatchCounts:
    """ICDAR2015: each ground-truth region takes the first unmatched detection with IoU over 0.5."""
    return match_iou_matrix(pairwise_iou(ground_truth, detections))


def match_iou_matrix(ious: np.ndarray) -> MatchCounts:
    """As `match_iou`, from the IoU matrix (ground-truth regions, detections)."""
    ground_truth_count, detection_count = ious.shape
    is_unmatched = np.ones(detection_count, bool)
    for row in ious:
        is_unmatched[np.flatnonzero(is_unmatched & (row > _MATCH_IOU))[:1]] = False
    match_count = int((~is_unmatched).sum())
    return MatchCounts(ground_truth_count, detection_count, match_count, match_count)


def match_deteval(
    ground_truth: np.ndarray, detections: np.ndarray, min_recall: float, min_precision: float
) -> MatchCounts:
    """DetEval as in Total-Text's own script: one-to-one matches, then splits, then merges.

    That script rounds overlaps to two decimals, and applies `min_precision` to both conditions of
    a merge. Published scores depend on both.

    Args:
        ground_truth: Geometries.
        detections: Geometries.
        min_recall: Threshold on the fraction of a ground-truth region that is covered.
        min_precision: Threshold on the fraction of a detection that lies inside ground truth.
    """
    recalls = pairwise_ioa(ground_truth, detections).round(2)
    precisions = pairwise_ioa(detections, ground_truth).T.round(2)

    conditions = recalls > min_recall, precisions > min_precision
    one_to_one = conditions[0] & conditions[1]
    for condition in conditions:
        one_to_one &= (condition.sum(axis=1, keepdims=True) == 1) & (condition.sum(axis=0) == 1)
    unmatched = one_to_one.sum(axis=1) == 0, one_to_one.sum(axis=0) == 0

    is_pair = (recalls >= min_recall) & (precisions >= min_precision)
    split_recall, split_precision = _match_one_to_many(
        recalls, precisions >= min_precision, min_recall, is_pair, *unmatched
    )
    merge_precision, merge_recall = _match_one_to_many(
        precisions.T, min_precision <= recalls.T, min_precision, is_pair.T, *unmatched[::-1]
    )
    credit = float(one_to_one.sum())
    return MatchCounts(
        len(ground_truth),
        len(detections),
        credit + split_recall + merge_recall,
        credit + split_precision + merge_precision,
    )


def _match_one_to_many(
    coverage: np.ndarray,
    is_candidate: np.ndarray,
    min_coverage: float,
    is_pair: np.ndarray,
    unmatched_rows: np.ndarray,
    unmatched_columns: np.ndarray,
) -> tuple[float, float]:
    """Match each unmatched row to its unmatched candidate columns, if together they cover it.

    Updates both masks in place, and returns the credit of the rows and of the columns.
    """
    row_credit = column_credit = 0.0
    for row in np.flatnonzero(unmatched_rows & ((coverage > 0).sum(axis=1) >= 2)):
        columns = np.flatnonzero(is_candidate[row] & unmatched_columns)
        is_single = len(columns) == 1
        if is_pair[row, columns[0]] if is_single else coverage[row, columns].sum() >= min_coverage:
            credit = 1.0 if is_single else _SPLIT_MERGE_CREDIT
            row_credit += credit
            column_credit += credit * len(columns)
            unmatched_rows[row] = unmatched_columns[columns] = False
    return row_credit, column_credit


IOU_PROTOCOL = "IoU 0.5"
PROTOCOLS: dict[str, Callable[[np.ndarray, np.ndarray], MatchCounts]] = {
    IOU_PROTOCOL: match_iou,
    "DetEval 0.7/0.6": partial(match_deteval, min_recall=0.7, min_precision=0.6),
    "DetEval 0.8/0.4": partial(match_deteval, min_recall=0.8, min_precision=0.4),
}
