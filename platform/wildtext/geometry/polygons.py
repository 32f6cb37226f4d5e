"""Valid Shapely geometries from raw vertices, and their overlaps.

A polygon is an array (vertices, 2). `geometries` is a one-dimensional array of Shapely objects.
"""

from collections.abc import Sequence

import numpy as np
import shapely

_MIN_AREA = 1e-9


def make_rectangle(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Return the corners (4, 2) of an axis-aligned rectangle, clockwise from the top left."""
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)


def to_geometries(polygons: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """Return a valid geometry for each polygon. One without area becomes an empty geometry."""
    if isinstance(polygons, np.ndarray):
        geometries = shapely.polygons(polygons)
    else:
        geometries = np.array(
            [shapely.Polygon(points if len(points) >= 3 else None) for points in polygons],
            dtype=object,
        )
    is_invalid = ~shapely.is_valid(geometries)
    if is_invalid.any():
        geometries[is_invalid] = shapely.make_valid(
            geometries[is_invalid], method="structure", keep_collapsed=False
        )
    return geometries


def find_intersecting_pairs(
    first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the pairs of geometries whose bounding boxes intersect.

    Returns:
        For each pair, the index into `first`, the index into `second` and the intersection area.
    """
    rows, columns = shapely.STRtree(second).query(first)
    return rows, columns, shapely.area(shapely.intersection(first[rows], second[columns]))


def pairwise_intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection areas (len(first), len(second)) of two arrays of geometries."""
    areas = np.zeros((len(first), len(second)))
    rows, columns, intersections = find_intersecting_pairs(first, second)
    areas[rows, columns] = intersections
    return areas


def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union (len(first), len(second))."""
    intersections = pairwise_intersection(first, second)
    unions = shapely.area(first)[:, None] + shapely.area(second) - intersections
    return intersections / np.maximum(unions, _MIN_AREA)


def pairwise_ioa(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over the area of `first`, as (len(first), len(second))."""
    areas = np.maximum(shapely.area(first), _MIN_AREA)
    return pairwise_intersection(first, second) / areas[:, None]


def is_covered(points: np.ndarray, geometries: np.ndarray) -> np.ndarray:
    """Return whether each of `points` (count, 2) lies in any of `geometries`."""
    _, indices = shapely.STRtree(shapely.points(points)).query(geometries, predicate="intersects")
    return np.isin(np.arange(len(points)), indices)


def polygon_nms(
    geometries: np.ndarray, scores: np.ndarray, max_overlap: float, use_iou: bool = False
) -> np.ndarray:
    """Apply greedy non-maximum suppression.

    Args:
        geometries: Valid geometries (count,). Empty ones are dropped.
        scores: Their scores (count,).
        max_overlap: A geometry that overlaps a kept one by more than this is suppressed.
        use_iou: Measure overlap as IoU. The default is intersection over the smaller area, which
            suppresses a fragment of a word as well as a duplicate.

    Returns:
        The kept indices, by decreasing score.
    """
    order = np.argsort(-scores, kind="stable")
    geometries = geometries[order]
    areas = shapely.area(geometries)
    higher, lower = shapely.STRtree(geometries).query(geometries)
    higher, lower = higher[higher < lower], lower[higher < lower]
    indices, starts = np.unique(higher, return_index=True)

    is_kept = areas > 0
    for index, neighbors in zip(indices, np.split(lower, starts)[1:], strict=True):
        # Intersections are slow, so they are computed only between geometries that are still kept.
        if is_kept[index] and len(others := neighbors[is_kept[neighbors]]):
            overlaps = shapely.area(shapely.intersection(geometries[index], geometries[others]))
            if use_iou:
                denominators = areas[index] + areas[others] - overlaps
            else:
                denominators = np.minimum(areas[index], areas[others])
            is_kept[others] = overlaps <= max_overlap * denominators
    return order[is_kept]


def clip_polygons(polygons: np.ndarray, width: int, height: int) -> list[np.ndarray | None]:
    """Clip polygons (count, vertices, 2) to an image of `width` by `height` pixels.

    Returns:
        For each polygon, one valid clockwise ring rounded to 0.1 px, or None if no area is left.
        It starts at the vertex nearest to the polygon's first one.
    """
    polygons = polygons.astype(float).round(1)
    geometries = shapely.polygons(polygons)
    # With y pointing down, Shapely's counterclockwise is clockwise on the screen.
    is_valid = (
        shapely.is_valid(geometries)
        & shapely.is_ccw(shapely.get_exterior_ring(geometries))
        & ((polygons >= 0) & (polygons <= (width, height))).all(axis=(1, 2))
    )
    return [
        polygon if valid else _clip_to_largest_ring(polygon, width, height)
        for polygon, valid in zip(polygons, is_valid, strict=True)
    ]


def _clip_to_largest_ring(polygon: np.ndarray, width: int, height: int) -> np.ndarray | None:
    bounds = shapely.box(0, 0, width, height)
    parts = shapely.get_parts(shapely.intersection(to_geometries([polygon]), bounds, grid_size=0.1))
    largest = max(parts, key=shapely.area, default=None)
    if largest is None or largest.area == 0:
        return None
    ring = np.asarray(shapely.orient_polygons(largest).exterior.coords[:-1])
    return np.roll(ring, -np.linalg.norm(ring - polygon[0], axis=1).argmin(), axis=0)
