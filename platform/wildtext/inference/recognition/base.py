"""The interface of a recognizer."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np


@runtime_checkable
class Recognizer(Protocol):
    """Reads rectified text. It may be called from several threads at once.

    An optional `version` attribute is recorded in the manifest of the labels.
    """

    def recognize(self, crops: Sequence[np.ndarray]) -> Sequence[tuple[str, float]]:
        """Return the text of each crop, and a confidence from 0 to 1.

        Args:
            crops: One or more uint8 RGB images (height, width, 3) of one word or line, each at its
                own size. The text runs from left to right, and a column's top is at the left.
        """
