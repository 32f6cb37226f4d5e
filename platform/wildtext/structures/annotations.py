"""Ground truth, as every annotation format is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Split = Literal["train", "val", "test"]


@dataclass(frozen=True, eq=False)
class Annotation:
    """One annotated word or line."""

    polygon: np.ndarray
    """Vertices (count, 2) as x, y in image pixels."""
    script: str | None = None
    """None if it is unknown."""
    ignore: bool = False
    """An ignore region: neither detecting it nor missing it affects a metric."""
    curved: bool = False


@dataclass(frozen=True)
class Sample:
    """An encoded image, with annotations in the coordinates of the decoded image."""

    name: str
    image: bytes
    annotations: Sequence[Annotation]
