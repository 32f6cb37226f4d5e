"""Augmentation of the classifier's training crops.

The input is a padded crop: a `Sample` of one rectified region with a margin, whose only annotation
is the region's rectangle and class.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from wildtext.config.classifier import ClassifierArchitecture
from wildtext.geometry.polygons import make_rectangle
from wildtext.imaging.distortions import add_texture_noise, apply_blur, binarize, jitter_color
from wildtext.structures.annotations import Sample

WINDOW_LENGTH_RANGE = (0.55, 1.5)  # relative to the length that fills the crop undistorted
MARGIN_STD = 0.09  # in text heights
CORNER_STD = 0.06  # in text heights
ROTATE_180_PROBABILITY = 0.15
BLUR_PROBABILITY = 0.15
TEXTURE_PROBABILITY = 0.15
BINARIZE_PROBABILITY = 0.18
INVERT_PROBABILITY = 0.3


def make_classifier_batch(
    architecture: ClassifierArchitecture, samples: Sequence[Sample], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return augmented RGB crops (count, height, width, 3) and their class indices (count,)."""
    augment = augment_crop if architecture.network == "compact" else augment_baseline_crop
    size = architecture.crop_width, architecture.crop_height
    labels = [architecture.classes.index(sample.annotations[0].script) for sample in samples]
    return np.stack([augment(sample, size, rng) for sample in samples]), np.array(labels)


def augment_crop(sample: Sample, size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Return a random window of the region at `size` (width, height), with a detector's errors."""
    pixels, rectangle = _decode_crop(sample)
    region_width, text_height = rectangle[2] - rectangle[0]
    aspect = region_width / text_height
    length = min(aspect, size[0] / size[1] * rng.uniform(*WINDOW_LENGTH_RANGE))
    left = rng.uniform(0, aspect - length)
    corners = make_rectangle(left, 0, left + length, 1)
    corners += make_rectangle(-1, -1, 1, 1) * rng.normal(0, MARGIN_STD)
    corners += rng.normal(0, CORNER_STD, (4, 2)) * [min(length, 1), 1]
    if rng.random() < ROTATE_180_PROBABILITY:
        corners = np.roll(corners, 2, axis=0)

    if rng.random() < BLUR_PROBABILITY:
        pixels = apply_blur(pixels, rng, max_sigma=max(text_height / 22, 0.4))
    crop = _warp_quadrilateral(pixels, rectangle[0] + corners * text_height, size)
    if rng.random() < TEXTURE_PROBABILITY:
        crop = add_texture_noise(crop, rng)
    if rng.random() < BINARIZE_PROBABILITY:
        crop = binarize(crop)
    return jitter_color(255 - crop if rng.random() < INVERT_PROBABILITY else crop, rng)


def augment_baseline_crop(
    sample: Sample, size: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Return the whole region at `size`, with the paper's flips, translation and perspective."""
    pixels, rectangle = _decode_crop(sample)
    short_side = (rectangle[2] - rectangle[0]).min()
    offsets = rng.uniform(-0.15, 0.15, 2) + rng.uniform(-0.1, 0.1, (4, 2))
    crop = _warp_quadrilateral(pixels, rectangle + offsets * short_side, size)
    return crop[:: rng.choice([1, -1]), :: rng.choice([1, -1])]


def _decode_crop(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    pixels = cv2.imdecode(np.frombuffer(sample.image, np.uint8), cv2.IMREAD_COLOR_RGB)
    return np.asarray(pixels), sample.annotations[0].polygon


def _warp_quadrilateral(
    pixels: np.ndarray, corners: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    homography = cv2.getPerspectiveTransform(
        corners.astype(np.float32), make_rectangle(0, 0, *size).astype(np.float32)
    )
    return cv2.warpPerspective(pixels, homography, size, borderMode=cv2.BORDER_REPLICATE)
