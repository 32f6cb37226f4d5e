"""Making the padding of a batch invisible to a convolutional network."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn


class PaddingMask:
    """Marks the padding at the bottom and right of each image, at any stride.

    Args:
        shapes: The height and width (batch, 2) of each image without its padding.
        padded_height: The height of the batch, a multiple of every stride.
    """

    def __init__(self, shapes: Tensor, padded_height: int) -> None:
        self._shapes, self._padded_height = shapes, padded_height
        self._masks: dict[torch.Size, Tensor] = {}

    def fill_padding(self, features: Tensor, value: float = 0) -> Tensor:
        """Return `features` (batch, channels, height, width) with `value` in the padding."""
        if (shape := features.shape[2:]) not in self._masks:
            stride = self._padded_height // shape[0]
            rows, columns = (
                torch.arange(side, device=features.device) * stride < limits[:, None]
                for side, limits in zip(shape, self._shapes.T, strict=True)
            )
            self._masks[shape] = rows[:, None, :, None] & columns[:, None, None, :]
        return features.where(self._masks[shape], value)

    @contextmanager
    def mask_convolutions(self, network: nn.Module) -> Iterator[None]:
        """Zero the padding before each spatial convolution, which then sees an image's own border.

        The outputs inside each image equal those without padding, unless `network` pools globally.
        """
        with ExitStack() as hooks:
            for layer in network.modules():
                if isinstance(layer, nn.Conv2d) and layer.kernel_size != (1, 1):
                    hook = layer.register_forward_pre_hook(lambda _, x: self.fill_padding(x[0]))
                    hooks.callback(hook.remove)
            yield
