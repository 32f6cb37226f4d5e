"""The rescorer's input."""

import numpy as np

from wildtext.config.detector import RESCORER_CROP_HEIGHT, RESCORER_CROP_WIDTH
from wildtext.geometry import ribbons
from wildtext.imaging.crops import rectify_region

END_MARGIN_HEIGHTS = 0.8
SIDE_MARGIN_HEIGHTS = 0.25


def extract_rescorer_crop(pixels: np.ndarray, ribbon: np.ndarray) -> np.ndarray:
    """Rectify a ribbon with its context into uint8 (RESCORER_CROP_HEIGHT, RESCORER_CROP_WIDTH, 3).

    The ribbon's ends map to the same columns whatever its length, so that a letter outside them is
    easy to detect.
    """
    length = np.maximum(ribbons.compute_length(ribbon), 1)
    margin = END_MARGIN_HEIGHTS * ribbons.compute_height(ribbon) / length
    along = np.r_[-margin, np.linspace(0, 1, 5), 1 + margin]
    across = np.array([-SIDE_MARGIN_HEIGHTS, 1 + SIDE_MARGIN_HEIGHTS])
    padded = ribbons.sample_grid(ribbon, along, across)
    return rectify_region(pixels, padded, RESCORER_CROP_WIDTH, RESCORER_CROP_HEIGHT)
