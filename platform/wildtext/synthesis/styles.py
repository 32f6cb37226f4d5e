"""Color, relief and wear of text and surfaces. Every script gets the same distribution.

Images here are float32 RGB (height, width, 3) on a scale of 0 to 255, not clipped.
"""

import cv2
import numpy as np

from wildtext.synthesis.languages import Rng

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_SIGN_COLORS = np.array(
    [
        *([240, 240, 235], [240, 240, 235], [20, 20, 20], [175, 30, 30], [110, 25, 30]),
        *([225, 185, 70], [25, 75, 170], [20, 110, 85], [135, 130, 120], [90, 55, 30]),
    ]
)


def generate_surface(shape: tuple[int, ...], rng: Rng) -> np.ndarray:
    """Return a blank, unevenly lit and sometimes striped surface of this height and width."""
    lighting = 1 + rng.uniform(0, 0.1) * _generate_smooth_noise(shape, 60, rng)
    lighting += rng.exponential(0.025) * _generate_smooth_noise(shape, rng.uniform(2, 8), rng)
    if rng.random() < 0.2:
        stripes = lighting if rng.random() < 0.5 else lighting.swapaxes(0, 1)
        stripes[:: rng.integers(5, 24)] *= rng.uniform(0.5, 0.9)
    return _sample_color(rng) * lighting


def generate_paper(shape: tuple[int, ...], rng: Rng) -> np.ndarray:
    """Return a blank page of this height and width."""
    tint = np.array([1, 0.98, 0.92], np.float32) ** rng.exponential(0.7)
    color = rng.uniform(200, 265) * tint
    return color * (1 + rng.exponential(0.015) * _generate_smooth_noise(shape, 200, rng))


def apply_print_style(background: np.ndarray, coverage: np.ndarray, rng: Rng) -> np.ndarray:
    """Draw a coverage mask (0 to 255) in a dark, flat color."""
    color = rng.uniform(0, 60, 3).astype(np.float32)
    return blend_color(background, color, coverage / np.float32(255))


def apply_text_style(
    background: np.ndarray, coverage: np.ndarray, font_size_px: float, rng: Rng
) -> np.ndarray:
    """Draw a coverage mask (0 to 255) as flat, raised, outlined or carved lettering."""
    alpha = coverage / np.float32(255)
    color = _sample_contrasting_color(background.mean(axis=(0, 1)), rng)
    angle = rng.uniform(0, 2 * np.pi)
    depth_px = max(font_size_px * rng.uniform(0.03, 0.11), 1)
    offset = np.array([np.cos(angle), np.sin(angle)]) * depth_px

    style = rng.choice(["flat", "raised", "outlined", "carved"], p=[0.42, 0.33, 0.15, 0.1])
    if style == "raised":
        shadow = cv2.GaussianBlur(_shift_mask(alpha, offset * 1.8), (0, 0), rng.uniform(0.3, 2))
        background = blend_color(background, background * rng.uniform(0.15, 0.7), shadow)
        sides = np.maximum(_shift_mask(alpha, offset), _shift_mask(alpha, offset / 2))
        background = blend_color(background, color * rng.uniform(0.3, 0.8), sides)
    elif style == "outlined":
        kernel_size = 2 * max(round(font_size_px * rng.uniform(0.02, 0.06)), 1) + 1
        stroke = cv2.dilate(alpha, np.ones((kernel_size, kernel_size), np.uint8))
        background = blend_color(background, _sample_contrasting_color(color, rng), stroke)
    elif style == "carved":
        relief = (alpha - _shift_mask(alpha, offset / 2))[..., None] * rng.uniform(0.3, 0.6)
        return blend_color(background, color, alpha * rng.uniform(0.15, 0.7)) * (1 - relief)

    if rng.random() < 0.25:
        wear = _generate_smooth_noise(alpha.shape, font_size_px / 6, rng)[..., 0]
        alpha = alpha * np.clip(1.2 + 0.5 * wear, 0, 1)
    gloss = 1 + rng.uniform(0, 0.15) * _generate_smooth_noise(alpha.shape, font_size_px, rng)
    return blend_color(background, color * gloss, alpha)


def blend_color(background: np.ndarray, color: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Blend a color or an image over the background, with `alpha` (height, width) from 0 to 1."""
    return background + (color - background) * alpha[..., None]


def _sample_color(rng: Rng) -> np.ndarray:
    typical = rng.choice(_SIGN_COLORS) + rng.normal(0, 14, 3)
    color = typical if rng.random() < 0.7 else rng.uniform(0, 255, 3)
    return color.clip(0, 255).astype(np.float32)


def _sample_contrasting_color(other: np.ndarray, rng: Rng) -> np.ndarray:
    min_contrast = rng.uniform(35, 90)
    while abs((color := _sample_color(rng)) @ _LUMA_WEIGHTS - other @ _LUMA_WEIGHTS) < min_contrast:
        pass
    return color


def _generate_smooth_noise(shape: tuple[int, ...], cell_px: float, rng: Rng) -> np.ndarray:
    """Return noise (height, width, 1) that is interpolated from a grid of `cell_px`."""
    grid = rng.standard_normal([int(side / max(cell_px, 1)) + 2 for side in shape[:2]], np.float32)
    return cv2.resize(grid, (shape[1], shape[0]))[..., None]


def _shift_mask(alpha: np.ndarray, offset: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(alpha, np.column_stack([np.eye(2), offset]), alpha.shape[::-1])
