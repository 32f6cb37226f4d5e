"""Pages: prose, tables, folios, vertical Chinese and screens, and negatives without text."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from wildtext.structures.annotations import Annotation, Sample
from wildtext.synthesis import page_layouts as layouts
from wildtext.synthesis import styles
from wildtext.synthesis.assets import SynthesisAssets
from wildtext.synthesis.compositing import simulate_camera
from wildtext.synthesis.languages import Rng
from wildtext.synthesis.page_canvas import PageCanvas

_FONT_SIZE_RANGE_PX = 14, 36
_PROSE_WEIGHTS = {"latin": 0.11, "chinese": 0.12, "tibetan": 0.16, "other": 0.02}


@dataclass(frozen=True)
class PageLayout:
    weight: float
    """Relative frequency."""
    fill: Callable[[PageCanvas, layouts.SamplersByScript, float, Rng], None] | None
    required_script: str | None = None
    speckle_probability: float = 0.12
    width_range_px: tuple[int, int] = (600, 1200)
    height_range_px: tuple[int, int] = (300, 560)


PAGE_LAYOUTS = {
    **{
        f"{script}-prose": PageLayout(weight, partial(layouts.fill_prose, script=script), script)
        for script, weight in _PROSE_WEIGHTS.items()
    },
    "table": PageLayout(0.11, layouts.fill_table, "latin"),
    "character-table": PageLayout(0.06, layouts.fill_character_table, "chinese"),
    "columns": PageLayout(
        0.10, layouts.fill_columns, "chinese", width_range_px=(400, 700), height_range_px=(400, 900)
    ),
    "spaced-labels": PageLayout(0.05, layouts.fill_spaced_labels, "chinese"),
    "scattered": PageLayout(0.11, partial(layouts.fill_scattered, max_size_px=40)),
    "large": PageLayout(0.08, partial(layouts.fill_scattered, max_size_px=260)),
    "ruled": PageLayout(0.03, layouts.fill_rules),
    "empty": PageLayout(0.05, None, speckle_probability=0.9),
}


def generate_page(assets: SynthesisAssets, seed: int, index: int) -> Sample:
    """Return one page. The arguments determine the result."""
    rng = np.random.default_rng([seed, index])
    pixels, annotations = render_page(assets, rng)
    return Sample(f"page-{seed}-{index}", simulate_camera(pixels, rng), annotations)


def render_page(
    assets: SynthesisAssets, rng: Rng, layout: PageLayout | None = None
) -> tuple[np.ndarray, list[Annotation]]:
    """Return uint8 pixels (height, width, 3) and their annotations, each with four corners.

    Args:
        assets: The fonts and texts. Backgrounds are not used.
        rng: The random number generator.
        layout: By default, one of the `PAGE_LAYOUTS` that the assets' languages allow.
    """
    shuffled = (assets.text_samplers[i] for i in rng.permutation(len(assets.text_samplers)))
    samplers = {sampler.language.script: sampler for sampler in shuffled}
    if layout is None:
        allowed = [x for x in PAGE_LAYOUTS.values() if x.required_script in (None, *samplers)]
        weights = np.array([candidate.weight for candidate in allowed])
        layout = allowed[rng.choice(len(allowed), p=weights / weights.sum())]

    size_px = np.exp(rng.uniform(*np.log(_FONT_SIZE_RANGE_PX)))
    width, height = rng.integers(*layout.width_range_px), rng.integers(*layout.height_range_px)
    canvas = PageCanvas(int(width), int(height))
    if layout.fill:
        layout.fill(canvas, samplers, size_px, rng)
    if rng.random() < layout.speckle_probability:
        canvas.draw_speckles(size_px, rng)
    pixels = _apply_page_style(canvas.coverage, size_px, rng)
    return pixels.clip(0, 255).astype(np.uint8), canvas.to_mask().to_annotations()


def _apply_page_style(coverage: np.ndarray, size_px: float, rng: Rng) -> np.ndarray:
    style = rng.choice(["spread", "print", "screen"], p=[0.25, 0.45, 0.3])
    if style == "screen":
        background, foreground = rng.uniform(0, 255, (2, 3))
        while abs(background.mean() - foreground.mean()) < 45:
            foreground = np.clip(rng.uniform(-60, 315) + rng.normal(0, 30, 3), 0, 255)
        colors = background.astype(np.float32), foreground.astype(np.float32)
        return styles.blend_color(*colors, coverage / np.float32(255))
    if style == "spread":  # as in woodblock prints and photocopies
        noise = rng.standard_normal(coverage.shape, np.float32) * rng.uniform(3, 22)
        blurred = cv2.GaussianBlur(coverage, (0, 0), size_px / 30) + noise
        coverage = np.clip((blurred - rng.uniform(35, 90)) * 6, 0, 255).astype(np.uint8)
    paper = styles.generate_paper(coverage.shape, rng)
    opacity = 1 if rng.random() < 0.8 else rng.uniform(0.3, 0.7)
    if rng.random() < 0.15:  # show-through from the reverse side
        reverse = cv2.blur(coverage[::-1, ::-1], (4, 4)) * np.float32(rng.uniform(0.03, 0.12) / 255)
        paper, opacity = paper * (1 - reverse)[..., None], 1
    return styles.apply_print_style(paper, coverage * np.float32(opacity), rng)
