"""Exact polygon overlaps in torch, so that training stays on its device.

Polygons are (count, vertices, 2), in either winding. A vertex may be repeated.
"""

import torch
from torch import Tensor


def compute_ribbon_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU (...) of corresponding ribbons (..., 2, pairs, 2)."""
    polygons = [_to_polygons(ribbons.flatten(0, -4)) for ribbons in (first, second)]
    intersection = compute_intersection(*polygons)
    union = compute_area(polygons[0]) + compute_area(polygons[1]) - intersection
    return (intersection / union.clamp(min=1e-3)).clamp(0, 1).view(first.shape[:-3])


def compute_area(polygons: Tensor) -> Tensor:
    points = polygons - polygons[:, :1]
    return (points[..., 0] * (points.roll(1, 1) - points.roll(-1, 1))[..., 1]).sum(1).abs() / 2


def compute_intersection(first: Tensor, second: Tensor) -> Tensor:
    """Return the intersection area (count,) of corresponding polygons.

    A polygon is the signed sum of the regions under its edges. The product of two such sums is half
    the area between each pair of edges, signed by their directions.
    """
    rows, columns = first[:, :, None], second[:, None]
    edges = (rows, rows.roll(-1, 1)), (columns, columns.roll(-1, 2))
    left = torch.maximum(*(torch.minimum(a[..., 0], b[..., 0]) for a, b in edges))
    right = torch.minimum(*(torch.maximum(a[..., 0], b[..., 0]) for a, b in edges))
    xs = torch.stack([left, right])
    left_gap, right_gap = _interpolate_y(*edges[0], xs) - _interpolate_y(*edges[1], xs)

    # Edges that cross enclose two triangles, and others a trapezoid.
    gaps = (left_gap.abs() + right_gap.abs()).clamp(min=1e-9)
    mean_gaps = (gaps + 2 * (left_gap * right_gap).clamp(max=0) / gaps) / 2
    signs = torch.mul(*((b - a)[..., 0].sign() for a, b in edges))
    return (mean_gaps * (right - left).clamp(min=0) * signs).sum((1, 2)).abs() / 2


def _to_polygons(ribbons: Tensor) -> Tensor:
    return torch.cat([ribbons[:, 0], ribbons[:, 1].flip(1)], 1)


def _interpolate_y(start: Tensor, end: Tensor, xs: Tensor) -> Tensor:
    fraction = (xs - start[..., 0]) / (end - start)[..., 0]
    return torch.lerp(start[..., 1], end[..., 1], fraction.nan_to_num().clamp(0, 1))
