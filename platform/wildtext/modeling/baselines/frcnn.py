"""Polygon-FRCNN as published. It takes one image at a time, as each has its own shape."""

from itertools import product
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wildtext.config.baseline import STRIDE, BaselineArchitecture
from wildtext.modeling.backbone import Backbone
from wildtext.modeling.baselines import encoding
from wildtext.structures.images import MEAN_PIXEL_VALUE

TARGET_UNIT = 0.15
"""An output of 1 is a regression target of this size."""
CROP_SIZE = 17
POOLED_SIZE = 4
_HIDDEN_FEATURES = 512


class AnchorRPNOutput(NamedTuple):
    """One row for each anchor: by location, and then by size and aspect ratio."""

    logits: Tensor
    boxes: Tensor
    features: Tensor
    """(height, width, channels), at stride 16."""
    targets: Tensor
    anchors: Tensor


class BaselineHeadOutput(NamedTuple):
    """One row for each proposal."""

    logits: Tensor
    boxes: Tensor
    ribbons: Tensor
    box_targets: Tensor
    polygon_targets: Tensor


class RegionProposalNetwork(nn.Module):
    base_anchors: Tensor

    def __init__(self, architecture: BaselineArchitecture, pretrained: bool) -> None:
        super().__init__()
        self.backbone = Backbone(architecture, levels=3, pretrained=pretrained)
        half_sizes = torch.tensor(
            [
                [size * aspect**0.5 / 2, size / aspect**0.5 / 2]
                for size, aspect in product(architecture.anchor_sizes, architecture.anchor_aspects)
            ]
        )
        self.register_buffer(
            "base_anchors", torch.cat([-half_sizes, half_sizes], 1), persistent=False
        )
        self.predict = _initialize_output_layer(
            nn.Linear(self.backbone.channels[-1], len(half_sizes) * (2 + 4))
        )

    def forward(self, image: Tensor) -> AnchorRPNOutput:
        """The image is uint8 (1, height, width, 3), with sides that are multiples of 32."""
        # Unpadded convolutions would lose the cells at the edges, and shift the rest.
        margin = self.backbone.size_deficit * STRIDE // 2
        image = F.pad(image.float(), (0, 0, *[margin] * 4), value=MEAN_PIXEL_VALUE)
        features = self.backbone(image)[-1][0].permute(1, 2, 0)
        output = self.predict(features).float().reshape(-1, 2 + 4)

        ys, xs = (torch.arange(side, device=image.device) + 0.5 for side in features.shape[:2])
        centers = torch.stack(torch.meshgrid(xs, ys, indexing="xy") * 2, -1) * STRIDE
        anchors = (centers[:, :, None] + self.base_anchors).reshape(-1, 4)
        targets = output[:, 2:] * TARGET_UNIT
        boxes = encoding.decode_box_targets(targets, anchors)
        return AnchorRPNOutput(output[:, 1] - output[:, 0], boxes, features, targets, anchors)


class PolygonClassifierNetwork(nn.Module):
    def __init__(self, channels: int, pairs: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(POOLED_SIZE**2 * channels, _HIDDEN_FEATURES)
        self.predict = _initialize_output_layer(nn.Linear(_HIDDEN_FEATURES, 2 + 4 + 5 * pairs))

    def forward(self, features: Tensor, proposals: Tensor) -> BaselineHeadOutput:
        hidden = self.hidden(crop_and_pool(features, proposals).flatten(1)).relu()
        output = self.predict(hidden).float()
        box_targets = output[:, 2:6] * TARGET_UNIT
        polygon_targets = output[:, 6:].unflatten(1, (-1, 5)) * TARGET_UNIT
        return BaselineHeadOutput(
            output[:, 1] - output[:, 0],
            encoding.decode_box_targets(box_targets, proposals),
            encoding.decode_polygon_targets(polygon_targets, proposals),
            box_targets,
            polygon_targets,
        )


class BaselineFRCNN(nn.Module):
    def __init__(self, architecture: BaselineArchitecture, pretrained: bool = False) -> None:
        super().__init__()
        self.proposer = RegionProposalNetwork(architecture, pretrained)
        channels = self.proposer.backbone.channels[-1]
        self.head = PolygonClassifierNetwork(channels, architecture.pairs)

    def train(self, mode: bool = True) -> BaselineFRCNN:
        """Batch norm keeps ImageNet's statistics, since one image is too few to estimate them."""
        super().train(mode)
        self.proposer.backbone.eval()
        return self


def crop_and_pool(features: Tensor, boxes: Tensor) -> Tensor:
    """Return each box's 17 x 17 bilinear crop, average-pooled to (count, 4, 4, channels).

    Both steps are linear and separable, so the crops are never materialized.

    Args:
        features: (height, width, channels) at stride 16.
        boxes: (count, 4) as left, top, right, bottom in input pixels.
    """
    fractions = (torch.arange(CROP_SIZE, device=boxes.device) + 0.5) / CROP_SIZE
    pooling = F.adaptive_avg_pool1d(torch.eye(CROP_SIZE, device=boxes.device), POOLED_SIZE).T

    def compute_weights(start: Tensor, stop: Tensor, cells: int) -> Tensor:
        positions = (start[:, None] + (stop - start)[:, None] * fractions) / STRIDE - 0.5
        distances = positions[:, :, None] - torch.arange(cells, device=boxes.device)
        return pooling @ (1 - distances.abs()).clamp(min=0)

    left, top, right, bottom = boxes.unbind(1)
    rows = compute_weights(top, bottom, features.shape[0])
    columns = compute_weights(left, right, features.shape[1])
    bands = (rows @ features.flatten(1)).unflatten(2, features.shape[1:])
    return columns[:, None] @ bands


def _initialize_output_layer(layer: nn.Linear) -> nn.Linear:
    nn.init.normal_(layer.weight, std=0.001)
    nn.init.zeros_(layer.bias)
    return layer
