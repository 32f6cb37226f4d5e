"""Scenes: signs composited into a background, or occasionally a printed paragraph."""

from dataclasses import replace

import numpy as np
import shapely

from wildtext.geometry.polygons import pairwise_intersection, pairwise_ioa, to_geometries
from wildtext.structures.annotations import Annotation, Sample
from wildtext.synthesis import compositing, layouts, styles
from wildtext.synthesis.assets import SynthesisAssets
from wildtext.synthesis.fonts import EM_PX
from wildtext.synthesis.languages import Rng

_PARAGRAPH_FRACTION = 0.07
_DISTRACTOR_FRACTION = 0.12
_CANDIDATE_POSITION_COUNT = 8
_MAX_OCCLUDED_FRACTION = 0.1
"""Real text that signs cover more of becomes an ignore region."""


def generate_scene(assets: SynthesisAssets, seed: int, index: int) -> Sample:
    """Return one scene, with its background's annotations. The arguments determine the result."""
    rng = np.random.default_rng([seed, index])
    render = _render_paragraph_scene if rng.random() < _PARAGRAPH_FRACTION else render_sign_scene
    pixels, annotations = render(assets, rng)
    return Sample(f"scene-{seed}-{index}", compositing.simulate_camera(pixels, rng), annotations)


def render_sign_scene(assets: SynthesisAssets, rng: Rng) -> tuple[np.ndarray, list[Annotation]]:
    """Return uint8 pixels (height, width, 3) with two to five signs, and their annotations."""
    pixels, real_annotations = compositing.load_background(assets, rng)
    image_size = np.array(pixels.shape[1::-1])
    real_text = to_geometries([annotation.polygon for annotation in real_annotations])
    signs: list[np.ndarray] = []
    annotations: list[Annotation] = []
    for _ in range(rng.integers(2, 6)):
        is_distractor = rng.random() < _DISTRACTOR_FRACTION
        mask = layouts.render_distractor(rng) if is_distractor else layouts.render_sign(assets, rng)
        mask = mask.add_padding(*rng.integers(EM_PX // 6, EM_PX, 2))
        scale = np.exp(rng.uniform(np.log(14), np.log(130))) / EM_PX
        scale = min(scale, *(0.95 * image_size / mask.size))
        mask = mask.resize(scale)
        corners = _choose_position(mask.size, image_size, to_geometries(signs), real_text, rng)
        if corners is not None:
            annotations += compositing.composite_text(pixels, mask, corners, scale * EM_PX, rng)
            signs.append(corners)

    occluded_fractions = pairwise_ioa(real_text, to_geometries(signs)).sum(axis=1)
    # Real text loses its script, so that a classifier sees every class in the same style.
    real_annotations = [
        replace(a, script=None, ignore=a.ignore or bool(fraction > _MAX_OCCLUDED_FRACTION))
        for a, fraction in zip(real_annotations, occluded_fractions, strict=True)
    ]
    return pixels, real_annotations + annotations


def _render_paragraph_scene(
    assets: SynthesisAssets, rng: Rng
) -> tuple[np.ndarray, list[Annotation]]:
    mask = layouts.render_paragraph(assets, rng).resize(rng.uniform(14, 34) / EM_PX)
    mask = mask.add_padding(*rng.integers(8, 80, 2))
    paper = styles.generate_paper(mask.coverage.shape, rng)
    pixels = styles.apply_print_style(paper, mask.coverage, rng)
    return pixels.clip(0, 255).astype(np.uint8), mask.to_annotations()


def _choose_position(
    sign_size: np.ndarray,
    image_size: np.ndarray,
    other_signs: np.ndarray,
    real_text: np.ndarray,
    rng: Rng,
) -> np.ndarray | None:
    """Return corners (4, 2) that avoid the other signs and cover little real text, or None."""
    corners = compositing.sample_perspective(sign_size, rng)
    max_offset = image_size - corners.max(axis=0)
    if max_offset.min() < 1:
        return None
    candidates = corners + rng.random((_CANDIDATE_POSITION_COUNT, 1, 2)) * max_offset
    overlaps = pairwise_intersection(shapely.polygons(candidates), other_signs)
    candidates = candidates[~overlaps.any(axis=1)]
    occluded_areas = pairwise_intersection(to_geometries(candidates), real_text).sum(axis=1)
    return candidates[occluded_areas.argmin()] if len(candidates) else None
