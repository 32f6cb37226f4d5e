"""Random photometric distortions. Each takes and returns uint8 RGB (height, width, 3)."""

import cv2
import numpy as np

from wildtext.structures.images import MEAN_PIXEL_VALUE

_RGB_TO_GRAY = np.array([[0.299, 0.587, 0.114]] * 3)


def jitter_color(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change hue, saturation, contrast and brightness, and occasionally invert the image."""
    matrix = np.eye(3)[rng.permutation(3)] if rng.random() < 0.3 else np.eye(3)
    saturation = 0 if rng.random() < 0.08 else rng.uniform(0.6, 1.3)
    gain = np.exp(rng.uniform(-0.5, 0.3)) * (-1 if rng.random() < 0.06 else 1)
    matrix = (saturation * matrix + (1 - saturation) * _RGB_TO_GRAY) * gain
    offset = MEAN_PIXEL_VALUE * (1 - gain) + rng.normal(0, 18) + rng.normal(0, 4, 3)
    return cv2.transform(pixels, np.column_stack([matrix, offset]))


def apply_blur(pixels: np.ndarray, rng: np.random.Generator, max_sigma: float) -> np.ndarray:
    """Apply an anisotropic Gaussian blur, with sigmas of up to `max_sigma` pixels."""
    sigma_x, sigma_y = rng.uniform(0.3, max_sigma, 2)
    return cv2.GaussianBlur(pixels, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)


def add_texture_noise(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Lower the contrast and add low-frequency noise, like that of stone, wood or railings."""
    height, width = pixels.shape[:2]
    grid_shape = 2 + (np.array([height, width]) * np.exp(rng.uniform(-5, -0.9, 2))).astype(int)
    noise = rng.standard_normal(grid_shape, np.float32)
    if rng.random() < 0.4:
        noise = np.maximum(noise - 0.8, 0) * rng.choice([-3, 3])
    texture = cv2.resize(noise, (width, height)) * rng.uniform(4, 17)
    contrast = rng.uniform(0.4, 1)
    texture = cv2.cvtColor(texture.astype(np.float32), cv2.COLOR_GRAY2RGB)
    offset = MEAN_PIXEL_VALUE * (1 - contrast)
    return cv2.addWeighted(pixels, contrast, texture, 1, offset, dtype=cv2.CV_8U)


def binarize(pixels: np.ndarray) -> np.ndarray:
    """Apply Otsu's threshold, as a document scanner does."""
    gray = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return cv2.cvtColor(cv2.threshold(gray, 0, 255, cv2.THRESH_OTSU)[1], cv2.COLOR_GRAY2RGB)
