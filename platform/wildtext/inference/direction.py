"""The reading direction of a page, which geometry determines only up to a half turn.

A small bundled network predicts whether a crop is forward or rotated by 180 degrees. A column of
Chinese is forward if its top is at the left. The network always runs on the CPU.
"""

from collections.abc import Sequence
from functools import cache
from itertools import batched
from typing import Any

import cv2
import numpy as np

from wildtext.config.models import BUNDLED_MODELS_DIRECTORY
from wildtext.inference.runtimes.onnx import create_session

MODEL_PATH = BUNDLED_MODELS_DIRECTORY / "direction" / "direction.onnx"
INPUT_SIZE_PX = 104, 32
MAX_CROP_COUNT = 32
CROP_BATCH_SIZE = 4
MAX_CROP_LOGIT = 4.0
"""Limits the effect of one misjudged crop."""
DECISIVE_LOGIT = 14.0
"""No more crops are evaluated once their sum is this far from 0."""
FORWARD_PRIOR_LOGIT = 7.0
"""Most text runs rightwards or downwards. The lowest sum of 130 upright photos was -5.9."""


def preprocess_crop(crop: np.ndarray) -> np.ndarray:
    """Convert an RGB crop (height, width, 3) to the network's grayscale uint8 input."""
    return cv2.resize(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), INPUT_SIZE_PX)


def is_text_reversed(crops: Sequence[np.ndarray], needs_rotation: Sequence[bool]) -> bool:
    """Predict whether text runs against the direction in which it was cropped.

    Args:
        crops: RGB crops (height, width, 3) of text with one direction, most informative first.
        needs_rotation: Whether each crop was extracted in the opposite direction.
    """
    total = FORWARD_PRIOR_LOGIT
    for batch in batched(range(min(len(crops), MAX_CROP_COUNT)), CROP_BATCH_SIZE):
        inputs = [np.rot90(preprocess_crop(crops[i]), 2 * needs_rotation[i]) for i in batch]
        (logits,) = _load_session().run(None, {"crops": np.stack(inputs)})
        total += logits.clip(-MAX_CROP_LOGIT, MAX_CROP_LOGIT).sum()
        if abs(total) >= DECISIVE_LOGIT:
            break
    return bool(total < 0)


@cache
def _load_session() -> Any:
    return create_session(MODEL_PATH, threads=1)
