"""The interface of every detector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from wildtext.config.baseline import BaselineInferenceConfig
from wildtext.config.detector import DetectorInferenceConfig
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.runtimes.base import Runtime
from wildtext.inference.runtimes.batching import round_up_shape
from wildtext.structures.detections import Detections
from wildtext.structures.images import MEAN_PIXEL_VALUE

InferenceConfig = DetectorInferenceConfig | BaselineInferenceConfig


@dataclass(frozen=True)
class Detector[Config: (DetectorInferenceConfig, BaselineInferenceConfig)](ABC):
    """Detects words and lines with the networks in `runtime`."""

    runtime: Runtime
    config: Config

    def with_config(self, **changes: float | str) -> Self:
        """Return a detector that shares the networks and has these fields of `config` replaced."""
        return replace(self, config=self.config.with_changes(**changes))

    def __call__(self, image: LazyImage) -> Detections:
        return self.detect_batch([image])[0]

    @abstractmethod
    def detect_batch(self, images: Sequence[LazyImage]) -> list[Detections]:
        """Return each image's detections in full-resolution pixels, by decreasing score."""


def pad_image(pixels: np.ndarray) -> np.ndarray:
    """Pad (height, width, 3) at the bottom and right to multiples of SIDE_MULTIPLE."""
    bottom, right = np.subtract(round_up_shape(pixels.shape[:2]), pixels.shape[:2]).tolist()
    color = (MEAN_PIXEL_VALUE,) * 3
    return cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=color)
