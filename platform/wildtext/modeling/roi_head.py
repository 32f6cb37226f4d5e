"""The RoI head: samples features along each ribbon, predicts its IoU and regresses its vertices."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wildtext.geometry.ribbons import compute_grid_weights
from wildtext.modeling.layers import LocalFrame, build_conv_norm_relu

# The grid extends beyond the ribbon, so that the head sees text that a proposal truncates.
_GRID_ALONG = np.linspace(-0.2, 1.2, 20)
_GRID_ACROSS = np.linspace(-0.3, 1.3, 6)
_FINE_STRIDE = 4
_COARSE_STRIDE = 8
OFFSET_UNIT = 0.25
"""An output of 1 moves a vertex by this many units of its `LocalFrame`."""


class RoIHead(nn.Module):
    """The second stage.

    Args:
        in_channels: Channels of the fine and coarse feature maps together.
        pairs: Vertex pairs per ribbon.
        channels: Outputs of the three convolutions and the hidden linear layer.
    """

    grid_weights: Tensor

    def __init__(self, in_channels: int, pairs: int, channels: Sequence[int]) -> None:
        super().__init__()
        weights = torch.from_numpy(compute_grid_weights(_GRID_ALONG, _GRID_ACROSS, pairs)).float()
        self.register_buffer("grid_weights", weights.flatten(0, 1), persistent=False)
        first, second, third, hidden = channels
        self.body = nn.Sequential(
            build_conv_norm_relu(in_channels, first, 1),
            build_conv_norm_relu(first, second, 3),
            build_conv_norm_relu(second, third, 3, stride=2),
            nn.Flatten(),
            nn.Linear(third * len(_GRID_ALONG) * len(_GRID_ACROSS) // 4, hidden),
            nn.LayerNorm(hidden),
            nn.ReLU(inplace=True),
        )
        self.predict = nn.Linear(hidden, 1 + 4 * pairs)
        self.predict.weight.data *= 0.1
        self.predict.bias.data.zero_()

    def forward(
        self, fine: Tensor, coarse: Tensor, ribbons: Tensor, image_index: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Refine any number of ribbons per image.

        Args:
            fine: Stride-4 features (batch, height, width, channels).
            coarse: Stride-8 features, likewise.
            ribbons: Proposals (count, 2, pairs, 2) in input pixels.
            image_index: The batch index (count,) of each proposal.

        Returns:
            IoU logits (count,) of the refined ribbons, and those ribbons.
        """
        points = self._compute_grid(ribbons)
        samples = [
            sample_features(fine, points / _FINE_STRIDE, image_index),
            sample_features(coarse, points / _COARSE_STRIDE, image_index),
        ]
        return self._refine_ribbons(torch.cat(samples, -1), ribbons)

    def refine_dense(self, fine: Tensor, coarse: Tensor, ribbons: Tensor) -> tuple[Tensor, Tensor]:
        """As `forward`, for a fixed count per image, with no host synchronization.

        `ribbons` is (batch, count, 2, pairs, 2), and both results have those leading dimensions.
        """
        flat = ribbons.flatten(0, 1)
        points = self._compute_grid(flat).unflatten(0, ribbons.shape[:2])
        samples = [
            sample_features_dense(fine, points / _FINE_STRIDE),
            sample_features_dense(coarse, points / _COARSE_STRIDE),
        ]
        logits, refined = self._refine_ribbons(torch.cat(samples, -1).flatten(0, 1), flat)
        return logits.view(ribbons.shape[:2]), refined.view(ribbons.shape)

    def _compute_grid(self, ribbons: Tensor) -> Tensor:
        # Coordinates need float32. Autocast rejects the meta device, on which a test trains.
        with torch.autocast("cuda" if ribbons.is_cuda else "cpu", enabled=False):
            return self.grid_weights @ ribbons.flatten(1, 2)

    def _refine_ribbons(self, samples: Tensor, ribbons: Tensor) -> tuple[Tensor, Tensor]:
        patches = samples.unflatten(1, (len(_GRID_ACROSS), len(_GRID_ALONG))).permute(0, 3, 1, 2)
        output = self.predict(self.body(patches)).float()
        offsets = output[:, 1:].reshape(ribbons.shape) * OFFSET_UNIT
        return output[:, 0], ribbons + LocalFrame.from_ribbons(ribbons).to_pixels(offsets)


def sample_features(features: Tensor, points: Tensor, image_index: Tensor) -> Tensor:
    """Sample bilinearly, with zeros outside the map.

    On CPUs, gathering rows of channels-last features is several times faster than `grid_sample`,
    in torch and in ONNX Runtime. It also allows a different number of ribbons per image.

    Args:
        features: (batch, height, width, channels).
        points: (count, points, 2) as x, y in feature cells.
        image_index: The batch index (count,) of each row of `points`.

    Returns:
        Samples (count, points, channels).
    """
    _, height, width, channels = features.shape
    xs, x_weights = _compute_neighbor_weights(points[..., 0], width)
    ys, y_weights = _compute_neighbor_weights(points[..., 1], height)
    # The four corners are the first axis here, since a short last axis broadcasts slowly.
    rows = (((image_index[:, None] * height + ys) * width)[:, None] + xs).reshape(4, -1).T
    weights = (y_weights[:, None] * x_weights).reshape(4, -1).T.to(features.dtype)
    corners = features.reshape(-1, channels).index_select(0, rows.flatten())
    return (weights[:, None] @ corners.reshape(-1, 4, channels)).reshape(*xs.shape[1:], channels)


def sample_features_dense(features: Tensor, points: Tensor) -> Tensor:
    """As `sample_features`, from (batch, count, points, 2) to (batch, count, points, channels)."""
    height, width = features.shape[1:3]
    grid = torch.stack([points[..., 0] * (2 / width), points[..., 1] * (2 / height)], -1) - 1
    samples = F.grid_sample(features.permute(0, 3, 1, 2).float(), grid, align_corners=False)
    return samples.permute(0, 2, 3, 1)


def _compute_neighbor_weights(positions: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return the indices (2, ...) and weights of the two cells nearest to each position."""
    lower = (positions - 0.5).floor()
    cells = torch.stack([lower, lower + 1])
    clamped = cells.clamp(0, size - 1)
    return clamped.long(), (1 - (positions - 0.5 - cells).abs()) * (cells == clamped)
