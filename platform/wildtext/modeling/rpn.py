"""The region proposal network: every location of a feature pyramid proposes a ribbon."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wildtext.config.detector import STRIDES
from wildtext.geometry.ribbons import from_box
from wildtext.modeling.backbone import Backbone
from wildtext.modeling.layers import build_conv3x3, build_conv_norm, build_conv_norm_relu
from wildtext.modeling.padding import PaddingMask

OFFSET_UNIT_STRIDES = 4
"""An output of 1 moves a vertex by this many strides."""
_PRIOR_LOGIT = -4.0
_PADDING_LOGIT = -1e4
_PRIOR_BOX = (-0.8, -0.3, 0.8, 0.3)


class RPNOutput(NamedTuple):
    """Locations are ordered by level, finest first, and then by row."""

    logits: Tensor
    """(batch, locations)"""
    is_local_maximum: Tensor
    """Whether no neighbor on the same level scores higher (batch, locations)."""
    ribbons: Tensor
    """(batch, locations, 2, pairs, 2), in input pixels."""
    fine: Tensor
    """Stride-4 backbone features for the RoI head (batch, height, width, channels)."""
    coarse: Tensor
    """Stride-8 pyramid features, likewise."""


class ProposalNetwork(nn.Module):
    """An anchor-free proposal network.

    Args:
        backbone: Gives feature maps at strides 4 to 32.
        channels: Channels of the feature pyramid.
        pairs: Vertex pairs per ribbon.
        conv_rank: Factorizes the 3x3 convolutions that run at stride 8. See `build_conv3x3`.
    """

    def __init__(
        self, backbone: Backbone, channels: int, pairs: int, conv_rank: int | None = None
    ) -> None:
        super().__init__()
        self.channels, self.pairs = channels, pairs
        self.backbone = backbone
        self.lateral = nn.ModuleList(build_conv_norm(c, channels, 1) for c in backbone.channels[1:])
        self.merge = nn.ModuleList(
            nn.Sequential(
                build_conv3x3(channels, channels, rank), nn.BatchNorm2d(channels), nn.ReLU(True)
            )
            for rank in (conv_rank, None, None)
        )
        self.coarsest = build_conv_norm_relu(channels, channels, 3, stride=2)
        # The levels share their weights but not their batch statistics.
        self.tower = build_conv3x3(channels, channels, conv_rank)
        self.tower_norms = nn.ModuleList(nn.BatchNorm2d(channels) for _ in STRIDES)
        self.predict = build_conv3x3(channels, 1 + 4 * pairs, conv_rank, bias=True)

        # Initially, each location predicts a low score and a horizontal word around itself.
        last: Any = list(self.predict.modules())[-1]
        last.weight.data *= 0.1
        last.bias.data = torch.tensor([_PRIOR_LOGIT, *from_box(_PRIOR_BOX, pairs).ravel().tolist()])

    def forward(self, images: Tensor) -> RPNOutput:
        """`images` is uint8 RGB (batch, height, width, 3), with sides that are multiples of 32."""
        return self.predict_locations(*self.extract_features(images))

    def propose_padded(self, images: Tensor, shapes: Tensor) -> RPNOutput:
        """As `forward` on each image cropped to its height and width in `shapes` (batch, 2)."""
        mask = PaddingMask(shapes, images.shape[1])
        with mask.mask_convolutions(self):
            fine, levels = self.extract_features(images)
            outputs = [self._predict_level(index, level) for index, level in enumerate(levels)]
        outputs = [mask.fill_padding(output, _PADDING_LOGIT) for output in outputs]
        return _decode_outputs(outputs, mask.fill_padding(fine), mask.fill_padding(levels[0]))

    def extract_features(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the stride-4 map and the pyramid levels, each (batch, channels, height, width)."""
        fine, *features = self.backbone(images)
        levels: list[Tensor] = []
        for index in reversed(range(len(features))):
            level = self.lateral[index](features[index])
            if levels:
                level = level + F.interpolate(levels[0], scale_factor=2.0).to(level.dtype)
            levels.insert(0, self.merge[index](level))
        return fine, [*levels, self.coarsest(levels[-1])]

    def predict_locations(self, fine: Tensor, levels: list[Tensor]) -> RPNOutput:
        """Predict a score and a ribbon at every location, from the result of `extract_features`."""
        outputs = [self._predict_level(index, level) for index, level in enumerate(levels)]
        return _decode_outputs(outputs, fine, levels[0])

    def _predict_level(self, index: int, level: Tensor) -> Tensor:
        return self.predict(self.tower_norms[index](self.tower(level)).relu())


def _decode_outputs(outputs: list[Tensor], fine: Tensor, coarse: Tensor) -> RPNOutput:
    by_level = [
        _decode_level(o.float(), stride) for o, stride in zip(outputs, STRIDES, strict=True)
    ]
    logits, maxima, ribbons = (torch.cat(parts, 1) for parts in zip(*by_level, strict=True))
    return RPNOutput(logits, maxima, ribbons, fine.permute(0, 2, 3, 1), coarse.permute(0, 2, 3, 1))


def _decode_level(output: Tensor, stride: int) -> tuple[Tensor, Tensor, Tensor]:
    logits = output[:, :1]
    maxima = logits >= F.max_pool2d(logits.detach(), 3, stride=1, padding=1)
    ys, xs = (torch.arange(side, device=output.device) + 0.5 for side in output.shape[2:])
    centers = torch.stack(torch.meshgrid(xs, ys, indexing="xy")).flatten(1)
    # Locations are the last axis here, which broadcasts faster.
    offsets = output[:, 1:].flatten(2).unflatten(1, (2, -1, 2))
    ribbons = (centers + offsets * OFFSET_UNIT_STRIDES) * stride
    return logits.flatten(1), maxima.flatten(1), ribbons.permute(0, 4, 1, 2, 3)
