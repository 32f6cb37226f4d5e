"""Compositing text into a background in perspective, and simulating a camera."""

from dataclasses import replace

import cv2
import numpy as np

from wildtext.geometry.polygons import make_rectangle
from wildtext.imaging.distortions import apply_blur
from wildtext.imaging.lazy_image import LazyImage
from wildtext.structures.annotations import Annotation
from wildtext.synthesis.assets import SynthesisAssets
from wildtext.synthesis.languages import Rng
from wildtext.synthesis.styles import apply_text_style, blend_color, generate_surface
from wildtext.synthesis.text_masks import TextMask

_SCENE_PIXELS = 480_000


def load_background(assets: SynthesisAssets, rng: Rng) -> tuple[np.ndarray, list[Annotation]]:
    """Return a background image at scene size with its own annotations, or a blank surface."""
    sample = assets.sample_background(rng)
    if sample is None:
        return generate_surface((600, 800), rng).clip(0, 255).astype(np.uint8), []
    image = LazyImage(sample.image, min_pixels=_SCENE_PIXELS)
    scale = np.sqrt(_SCENE_PIXELS / (image.width * image.height))
    annotations = [replace(a, polygon=a.polygon * scale) for a in sample.annotations]
    return image.resize(scale).copy(), annotations


def sample_perspective(size: np.ndarray, rng: Rng) -> np.ndarray:
    """Return the corners (4, 2) of a randomly projected rectangle, with minimum x and y at 0."""
    corners = make_rectangle(-1, -1, 1, 1) * size / 2
    corners /= 1 + (corners / size) @ np.clip(rng.normal(0, [0.2, 0.06]), -0.5, 0.5)[:, None]
    rotation = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 6 if rng.random() < 0.85 else 25), 1)
    corners = corners @ [[1, 0], [rng.normal(0, 0.08), 1]] @ rotation[:, :2]
    return corners - corners.min(axis=0)


def composite_text(
    pixels: np.ndarray, mask: TextMask, corners: np.ndarray, font_size_px: float, rng: Rng
) -> list[Annotation]:
    """Draw a mask into `pixels` in place, on an opaque or translucent surface of its own.

    Args:
        pixels: uint8 (height, width, 3).
        mask: The text.
        corners: Where the mask's corners go, (4, 2) clockwise from the top left, inside `pixels`.
        font_size_px: Scales the relief and the wear.
        rng: The random number generator.

    Returns:
        The mask's regions in the coordinates of `pixels`.
    """
    source_corners = make_rectangle(0, 0, *mask.size).astype(np.float32)
    homography = cv2.getPerspectiveTransform(source_corners, corners.astype(np.float32))
    left, top = corners.min(axis=0).astype(int)
    right, bottom = np.ceil(corners.max(axis=0)).astype(int)
    area = pixels[top:bottom, left:right]
    to_area = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ homography
    coverage, surface_alpha = (
        cv2.warpPerspective(layer, to_area, area.shape[1::-1])
        for layer in (mask.coverage, np.ones(mask.coverage.shape, np.float32))
    )
    opacity = 1.0 if rng.random() < 0.7 else rng.uniform(0.2, 0.8)
    surface = generate_surface(area.shape, rng)
    background = blend_color(area.astype(np.float32), surface, surface_alpha * opacity)
    area[:] = apply_text_style(background, coverage, font_size_px, rng).clip(0, 255)
    return mask.to_annotations(homography)


def simulate_camera(pixels: np.ndarray, rng: Rng) -> bytes:
    """Return a JPEG with random blur and compression."""
    if rng.random() < 0.5:
        pixels = apply_blur(pixels, rng, max_sigma=1.1)
    options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 93))]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()
