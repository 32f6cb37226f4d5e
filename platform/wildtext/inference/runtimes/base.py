"""The interface that differs between CPU and GPU inference."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any, Protocol

import numpy as np

from wildtext.inference.runtimes.batching import BatchPolicy


class Runtime(Protocol):
    """Runs the named graphs of one model. Their outputs stay on its device."""

    batch_policy: BatchPolicy

    def run_graph(self, name: str, *inputs: Any) -> list[Any]:
        """Run a graph on NumPy arrays or earlier outputs."""

    def run_proposer(self, images: np.ndarray, shapes: np.ndarray) -> list[Any]:
        """Return the fields of `RPNOutput` for padded images.

        Args:
            images: uint8 (batch, height, width, 3), as `batch_policy` groups and pads them.
            shapes: The height and width (batch, 2) of the part of each that is an image.
        """

    def find_nonzero(self, mask: Any) -> tuple[Any, ...]:
        """Return the indices of the true elements, one array for each axis."""

    def to_numpy(self, *outputs: Any) -> list[np.ndarray]:
        """Copy outputs to the host, in one transfer."""


def iter_crop_logits(
    runtime: Runtime, graph_name: str, crops: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    """Yield a graph's first output for each crop (height, width, 3), in bounded batches."""
    policy = runtime.batch_policy
    for batch in batched(crops, policy.max_crops):
        logits, *_ = runtime.run_graph(graph_name, policy.pad_rows(np.stack(batch)))
        yield from runtime.to_numpy(logits)[0][: len(batch)]
