"""Classifier samples: single regions cropped from a sign, with parts of their neighbors."""

from dataclasses import replace

import cv2
import numpy as np

from wildtext.geometry import ribbons
from wildtext.imaging.crops import extract_padded_crop
from wildtext.imaging.lazy_image import LazyImage
from wildtext.structures.annotations import Annotation, Sample
from wildtext.structures.scripts import NON_TEXT
from wildtext.synthesis import compositing, layouts
from wildtext.synthesis.assets import SynthesisAssets
from wildtext.synthesis.fonts import EM_PX
from wildtext.synthesis.languages import Rng
from wildtext.synthesis.text_masks import PAIR_COUNT, TextMask

_NON_TEXT_FRACTION = 0.08
_MAX_TEXT_HEIGHT_PX = 60


def generate_crop(assets: SynthesisAssets, seed: int, index: int) -> Sample:
    """Return one rectified and padded region. The arguments determine the result."""
    rng = np.random.default_rng([seed, index])
    is_non_text = rng.random() < _NON_TEXT_FRACTION
    mask = _render_non_text(rng) if is_non_text else layouts.render_sign(assets, rng)
    font_size_px = np.exp(rng.uniform(np.log(15), np.log(52)))
    mask = mask.add_padding(*rng.integers(EM_PX // 6, EM_PX, 2)).resize(font_size_px / EM_PX)
    corners = compositing.sample_perspective(mask.size, rng)
    pixels = _sample_background_patch(assets, np.ceil(corners.max(axis=0)).astype(int), rng)
    annotations = compositing.composite_text(pixels, mask, corners, font_size_px, rng)

    # The script is sampled first, or those with spaces between words would dominate.
    script = rng.choice(sorted(set(mask.scripts)))
    chosen = annotations[rng.choice(np.flatnonzero(np.array(mask.scripts) == script))]
    pixels = LazyImage(compositing.simulate_camera(pixels, rng)).get_pixels()
    ribbon = ribbons.from_polygon(chosen.polygon, PAIR_COUNT)
    jpeg, polygon = extract_padded_crop(pixels, ribbon, _MAX_TEXT_HEIGHT_PX)
    return Sample(f"crop-{seed}-{index}", jpeg, [Annotation(polygon, chosen.script)])


def _render_non_text(rng: Rng) -> TextMask:
    """Render a distractor with one region, like a detector's false positive."""
    mask = layouts.render_distractor(rng)
    ribbon = ribbons.from_box((0, 0, mask.size[0] * rng.uniform(0.4, 1), EM_PX), pairs=2)
    return replace(mask, ribbons=ribbon[None], scripts=[NON_TEXT])


def _sample_background_patch(assets: SynthesisAssets, size: np.ndarray, rng: Rng) -> np.ndarray:
    """Return a patch of this width and height, with the background's own text erased."""
    pixels, annotations = compositing.load_background(assets, rng)
    for annotation in annotations:
        if len(annotation.polygon):
            cv2.fillPoly(pixels, [annotation.polygon.astype(np.int32)], cv2.mean(pixels))
    full_size = np.array(pixels.shape[1::-1])
    width, height = patch_size = np.clip(size * rng.uniform(0.2, 1), 1, full_size).astype(int)
    left, top = rng.integers(full_size - patch_size + 1)
    return cv2.resize(pixels[top : top + height, left : left + width], size.tolist())
