"""The classifier's preprocessing."""

from dataclasses import dataclass

import numpy as np

from wildtext.config.classifier import ClassifierArchitecture
from wildtext.geometry import ribbons
from wildtext.imaging.crops import rectify_regions
from wildtext.imaging.lazy_image import LazyImage

MIN_DECODED_HEIGHT_PX = 20
"""Smaller text is cropped from a higher-resolution decode, if there is one."""


@dataclass(frozen=True)
class RegionCropper:
    """Extracts up to `max_crops` rectified crops, spaced evenly along each region."""

    architecture: ClassifierArchitecture
    max_crops: int

    def __call__(self, image: LazyImage, regions: np.ndarray) -> list[np.ndarray]:
        """Extract the crops of ribbons (count, 2, pairs, 2), given in full-resolution pixels.

        Returns:
            For each ribbon, uint8 crops (crops, height, width, 3).
        """
        if not len(regions):
            return []
        width, height = self.architecture.crop_width, self.architecture.crop_height
        text_heights = np.maximum(ribbons.compute_height(regions), 1)
        pixels = image.get_pixels(MIN_DECODED_HEIGHT_PX / text_heights.min())
        decode_scale = np.array(pixels.shape[1::-1]) / (image.width, image.height)
        crop_counts = ribbons.compute_length(regions) / text_heights / (width / height)
        slices = list(map(self._slice_ribbon, regions * decode_scale, crop_counts, strict=True))
        crops = rectify_regions(pixels, np.concatenate(slices), width, height)
        return np.split(crops, np.cumsum([len(parts) for parts in slices[:-1]], dtype=int))

    def _slice_ribbon(self, ribbon: np.ndarray, length_in_crops: float) -> np.ndarray:
        if (count := round(length_in_crops)) <= 1 or self.architecture.network != "compact":
            return ribbon[None]
        starts = np.linspace(0, 1 - 1 / count, min(count, self.max_crops))
        return ribbons.slice_ribbon(ribbon, starts, starts + 1 / count)
