"""The paper's regression targets, with the errors in its printed equations corrected.

Boxes are (count, 4) as left, top, right, bottom, and ribbons are (count, 2, pairs, 2).
"""

import torch
from torch import Tensor

_MAX_LOG_SCALE = 4.0
"""Keeps an untrained network's boxes finite."""


def encode_polygons(ribbons: Tensor) -> Tensor:
    """Return codes (count, pairs, 5): x and y of each pair's midpoint, h, w1 and w2.

    Each midpoint but the first is relative to the previous one. `h` keeps its sign, which the
    paper's |dy| loses for upside-down text, and `w1` has the sign that its decoding expects.
    """
    first, second = ribbons.unbind(1)
    midpoint = (first + second) / 2
    steps = midpoint.diff(dim=1, prepend=torch.zeros_like(midpoint[:, :1]))
    h, w1, w2 = (second - first)[..., 1], (midpoint - first)[..., 0], (second - midpoint)[..., 0]
    return torch.stack([*steps.unbind(-1), h, w1, w2], -1)


def decode_polygons(codes: Tensor) -> Tensor:
    """The inverse of `encode_polygons`."""
    midpoint = codes[..., :2].cumsum(1)
    h, w1, w2 = codes[..., 2:].unbind(-1)
    return torch.stack(
        [midpoint - torch.stack([w1, h / 2], -1), midpoint + torch.stack([w2, h / 2], -1)], 1
    )


def encode_polygon_targets(ribbons: Tensor, proposals: Tensor) -> Tensor:
    """Return each ribbon's code minus its proposal's, in units of the proposal's size.

    The paper's equation 6 divides by the proposal's `w1` and `w2`, which are zero, and takes the
    logarithm of `h`, which is zero for vertical text.
    """
    codes, units = _encode_boxes(proposals, ribbons.shape[2])
    return (encode_polygons(ribbons) - codes) / units


def decode_polygon_targets(targets: Tensor, proposals: Tensor) -> Tensor:
    """The inverse of `encode_polygon_targets`."""
    codes, units = _encode_boxes(proposals, targets.shape[1])
    return decode_polygons(codes + targets * units)


def encode_box_targets(boxes: Tensor, anchors: Tensor) -> Tensor:
    """Return Faster R-CNN's targets (count, 4): the center's shift and the size's log ratio."""
    center, size = _to_center_size(boxes)
    anchor_center, anchor_size = _to_center_size(anchors)
    return torch.cat([(center - anchor_center) / anchor_size, (size / anchor_size).log()], -1)


def decode_box_targets(targets: Tensor, anchors: Tensor) -> Tensor:
    """The inverse of `encode_box_targets`."""
    center, size = _to_center_size(anchors)
    center = center + targets[:, :2] * size
    size = size * targets[:, 2:].clamp(max=_MAX_LOG_SCALE).exp()
    return torch.cat([center - size / 2, center + size / 2], -1)


def boxes_to_ribbons(boxes: Tensor, pairs: int) -> Tensor:
    """Return ribbons with `pairs` evenly spaced vertices on each box's top and bottom edges."""
    left, top, right, bottom = boxes[:, :, None].unbind(1)
    xs = left + (right - left) * torch.linspace(0, 1, pairs, device=boxes.device)
    return torch.stack([torch.stack([xs, y.expand_as(xs)], -1) for y in (top, bottom)], 1)


def ribbons_to_boxes(ribbons: Tensor) -> Tensor:
    """Return the bounding box of each ribbon."""
    return torch.cat([ribbons.amin((1, 2)), ribbons.amax((1, 2))], -1)


def _to_center_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).clamp(min=1)


def _encode_boxes(boxes: Tensor, pairs: int) -> tuple[Tensor, Tensor]:
    width, height = _to_center_size(boxes)[1].unbind(-1)
    units = torch.stack([width, height, height, width, width], -1)[:, None]
    return encode_polygons(boxes_to_ribbons(boxes, pairs)), units
