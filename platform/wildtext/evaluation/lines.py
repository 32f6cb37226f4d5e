"""Whole-line recall, which counts lost line ends. IoU 0.5 accepts half of a line."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import shapely
from shapely.ops import substring

from wildtext.evaluation.detection import ImageEvaluation
from wildtext.evaluation.protocols import MatchCounts
from wildtext.geometry import ribbons
from wildtext.geometry.polygons import to_geometries

_END_TOLERANCE_HEIGHTS = 0.5
_CENTERLINE_POINTS = 17


def evaluate_whole_lines(images: Iterable[ImageEvaluation]) -> MatchCounts:
    """Count the ground-truth regions, and those that are detected whole. Only `recall` is set.

    A region is whole if one detection contains its centerline, to within half a text height of
    both ends. Ignore regions are left out, and the detection's script is not compared.
    """
    return sum(evaluate_whole_lines_by_script(images).values(), MatchCounts())


def evaluate_whole_lines_by_script(
    images: Iterable[ImageEvaluation],
) -> dict[str | None, MatchCounts]:
    """As `evaluate_whole_lines`, by the ground truth's script."""
    counts: dict[str | None, MatchCounts] = defaultdict(MatchCounts)
    for ground_truth, detections in images:
        tree = shapely.STRtree(to_geometries([detection.polygon for detection in detections]))
        geometries = to_geometries([line.polygon for line in ground_truth])
        for line, geometry in zip(ground_truth, geometries, strict=True):
            if line.ignore or not geometry.area:
                continue
            is_whole = len(tree.query(_trim_centerline(line.polygon), predicate="covered_by")) > 0
            counts[line.script] += MatchCounts(ground_truth_count=1, recall_credit=float(is_whole))
    return dict(counts)


def _trim_centerline(polygon: np.ndarray) -> shapely.Geometry:
    """Return the centerline without the tolerance at its ends, or its midpoint if none is left."""
    ribbon = ribbons.from_polygon(polygon, _CENTERLINE_POINTS)
    centerline = shapely.LineString(ribbon.mean(axis=0))
    tolerance = _END_TOLERANCE_HEIGHTS * float(ribbons.compute_height(ribbon))
    tolerance = min(tolerance, centerline.length / 2)
    return substring(centerline, tolerance, centerline.length - tolerance)
