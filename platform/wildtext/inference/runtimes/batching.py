"""How network inputs are grouped and padded.

A CPU is fastest on small, exact shapes, which fit its caches. A GPU is fastest on a few large calls
whose shapes repeat, since each call has a fixed cost and cuDNN plans every new shape.
"""

import math
from dataclasses import dataclass

import numpy as np

from wildtext.config.detector import SIDE_MULTIPLE, STRIDES

type Shape = tuple[int, int]
"""A height and a width in pixels."""


@dataclass(frozen=True)
class BatchPolicy:
    """The limits of one network call. The defaults suit a CPU."""

    max_images: int = 1
    """Images that are in progress together."""
    max_pixels: int = 0
    """Input pixels in a call of the proposal network. A call always takes at least one image."""
    max_proposals: int = 128
    max_crops: int = 16
    canvas_shapes: tuple[Shape, ...] = ()
    """Padded input shapes, smallest first. With any, row counts are rounded up to buckets too."""

    def choose_canvas(self, shape: Shape) -> Shape:
        """Return the shape to which an image of `shape` is padded."""
        if not self.canvas_shapes:
            return round_up_shape(shape)
        height, width = (max(2 ** math.ceil(math.log2(side)), STRIDES[-1]) for side in shape)
        fitting = (c for c in self.canvas_shapes if c[0] >= shape[0] and c[1] >= shape[1])
        return next(fitting, (height, width))

    def count_padded_rows(self, row_count: int) -> int:
        """Round a count up to its bucket: 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on."""
        step = 2 ** max(row_count.bit_length() - 2, 0) if self.canvas_shapes else 1
        return -(-row_count // step) * step

    def pad_rows(self, rows: np.ndarray) -> np.ndarray:
        """Repeat the last of `rows` up to their bucket's size."""
        if not (padding := self.count_padded_rows(len(rows)) - len(rows)):
            return rows
        return np.concatenate([rows, rows[-1:].repeat(padding, axis=0)])


CPU_BATCH_POLICY = BatchPolicy()
GPU_BATCH_POLICY = BatchPolicy(
    max_images=64,
    max_pixels=52_000_000,
    max_proposals=4096,
    max_crops=2048,
    # For the large-text pass at two scales, the base pass at three aspect ratios, and tiles.
    canvas_shapes=((320, 320), (576, 576), (896, 896), (704, 1152), (1152, 704), (1280, 1280)),
)


def round_up_shape(shape: Shape) -> Shape:
    """Return the smallest input shape of the proposal network that contains `shape`."""
    height, width = (side + -side % SIDE_MULTIPLE for side in shape)
    return height, width
