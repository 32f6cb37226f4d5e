"""Building blocks that the networks and the losses share."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation

_MIN_SIZE_PX = 2


def build_conv_norm(in_channels: int, out_channels: int, kernel_size: int) -> nn.Sequential:
    """Return a padded convolution with batch norm."""
    return Conv2dNormActivation(in_channels, out_channels, kernel_size, activation_layer=None)


def build_conv_norm_relu(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1
) -> nn.Sequential:
    """Return a padded convolution with batch norm and ReLU."""
    return Conv2dNormActivation(in_channels, out_channels, kernel_size, stride)


def build_conv3x3(
    in_channels: int, out_channels: int, rank: int | None, bias: bool = False
) -> nn.Conv2d | nn.Sequential:
    """Return a 3x3 convolution, or a 3x1 to `rank` channels followed by a 1x3."""
    if rank is None:
        return nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=bias)
    return nn.Sequential(
        nn.Conv2d(in_channels, rank, (3, 1), padding=(1, 0), bias=False),
        nn.Conv2d(rank, out_channels, (1, 3), padding=(0, 1), bias=bias),
    )


def to_module_device(module: nn.Module, values: ArrayLike) -> Tensor:
    """Return `values` as a tensor on the device of `module`. A list of arrays is stacked."""
    device = next(module.parameters()).device
    return torch.from_numpy(np.asarray(values)).to(device, non_blocking=True)


class LocalFrame(NamedTuple):
    """Each ribbon's own axes and units, which make vertex offsets invariant to pose and size."""

    along: Tensor
    """Unit tangents of the center line (count, 1, pairs, 2)."""
    across: Tensor
    """Unit normals, from boundary 0 towards boundary 1."""
    size: Tensor
    """The unit along the ribbon: the square root of its area (count, 1, 1, 1)."""
    height: Tensor
    """The unit across the ribbon: its text height."""

    @classmethod
    def from_ribbons(cls, ribbons: Tensor) -> LocalFrame:
        """Compute the frames of ribbons (count, 2, pairs, 2)."""
        center = ribbons.mean(1, keepdim=True)
        steps = center[:, :, 1:] - center[:, :, :-1]
        along = torch.cat([steps[:, :, :1], steps], 2) + torch.cat([steps, steps[:, :, -1:]], 2)
        along = along / _compute_norm(along).clamp(min=1e-6)
        across = torch.cat([-along[..., 1:], along[..., :1]], -1)
        length = _compute_norm(steps).sum(2, keepdim=True).clamp(min=_MIN_SIZE_PX)
        spans = ribbons[:, 1:] - ribbons[:, :1]
        height = _compute_norm(spans).mean(2, keepdim=True).clamp(min=_MIN_SIZE_PX)
        return cls(along, across, (length * height).sqrt(), height)

    def to_pixels(self, offsets: Tensor) -> Tensor:
        """Convert offsets (count, 2, pairs, 2) from (along, across) to (x, y) in pixels."""
        along, across = offsets[..., :1], offsets[..., 1:]
        return along * self.size * self.along + across * self.height * self.across

    def from_pixels(self, offsets: Tensor) -> Tensor:
        """The inverse of `to_pixels`."""
        along = (offsets * self.along).sum(-1, keepdim=True) / self.size
        across = (offsets * self.across).sum(-1, keepdim=True) / self.height
        return torch.cat([along, across], -1)


def _compute_norm(vectors: Tensor) -> Tensor:
    return vectors.square().sum(-1, keepdim=True).sqrt()
