"""The script predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from wildtext.config.classifier import ClassifierArchitecture, ClassifierInferenceConfig
from wildtext.geometry import ribbons
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.activations import softmax
from wildtext.inference.classification.cropping import RegionCropper
from wildtext.inference.runtimes.base import Runtime, iter_crop_logits
from wildtext.structures.scripts import NON_TEXT


class ScriptPrediction(NamedTuple):
    """A class name and its calibrated probability."""

    script: str
    score: float


@dataclass(frozen=True)
class Classifier:
    """Predicts scripts. `crops` always holds one uint8 array (count, height, width, 3) a region."""

    runtime: Runtime
    architecture: ClassifierArchitecture
    config: ClassifierInferenceConfig

    @property
    def cropper(self) -> RegionCropper:
        return RegionCropper(self.architecture, self.config.max_crops)

    def __call__(self, crops: Sequence[np.ndarray]) -> list[ScriptPrediction]:
        return self.predict_scripts(self.compute_logits(crops))

    def extract_crops(self, image: LazyImage, regions: np.ndarray) -> list[np.ndarray]:
        """Return the crops of ribbons (count, 2, pairs, 2) in full-resolution pixels."""
        return self.cropper(image, regions)

    def classify_polygons(
        self, image: LazyImage, polygons: Sequence[np.ndarray]
    ) -> list[ScriptPrediction]:
        """Classify regions that are given as polygons (vertices, 2) in full-resolution pixels."""
        return self(self.extract_crops(image, ribbons.from_polygons(polygons)))

    def compute_logits(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Return uncalibrated logits (regions, classes), averaged over each region's crops."""
        rows = iter_crop_logits(self.runtime, "classifier", chain.from_iterable(crops))
        logits = np.fromiter(rows, (np.float32, (len(self.architecture.classes),)))
        counts = np.array([len(region_crops) for region_crops in crops], int)
        return np.add.reduceat(logits, counts.cumsum() - counts) / counts[:, None]

    def compute_non_text_probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Return each region's probability of `non_text`, or 0 if there is no such class."""
        is_non_text = np.array(self.architecture.classes) == NON_TEXT
        return self._compute_probabilities(logits) @ is_non_text

    def predict_scripts(self, logits: np.ndarray) -> list[ScriptPrediction]:
        """Return the prediction for each row of `logits` (regions, classes)."""
        classes, probabilities = self.architecture.classes, self._compute_probabilities(logits)
        ranking = probabilities.copy()
        if NON_TEXT in classes:
            non_text = ranking[:, classes.index(NON_TEXT)]
            non_text[:] = np.where(non_text >= self.config.non_text_threshold, np.inf, -np.inf)
        return [
            ScriptPrediction(classes[index], float(row[index]))
            for index, row in zip(ranking.argmax(axis=1), probabilities, strict=True)
        ]

    def _compute_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return softmax(logits / self.config.temperature)
