"""The layouts of a scene: signs, paragraphs and distractors."""

import cv2
import numpy as np

from wildtext.synthesis.assets import SynthesisAssets, TextSampler
from wildtext.synthesis.fonts import EM_PX
from wildtext.synthesis.languages import Rng
from wildtext.synthesis.text_masks import TextMask, bend_along_arc, render_line, stack_lines


def render_sign(assets: SynthesisAssets, rng: Rng) -> TextMask:
    """Render one to four closely spaced lines, mostly in different scripts, or one column."""
    line_count = rng.choice(4, p=[0.3, 0.4, 0.22, 0.08]) + 1
    samplers = [assets.choose_text_sampler(rng) for _ in range(line_count)]
    if samplers[0].language.script == "chinese" and rng.random() < 0.2:
        return _render_sign_line(samplers[0], rng, vertical=True)

    lines = [_render_sign_line(sampler, rng) for sampler in samplers]
    # The lines of a real sign are scaled towards a common width.
    equalization = rng.uniform(0, 1)
    lines = [
        line.resize(np.clip((lines[0].size[0] / line.size[0]) ** equalization, 0.4, 2.0))
        for line in lines
    ]
    mask = stack_lines(lines, int(rng.uniform(-0.1, 0.5) * EM_PX), rng.choice([0, 0.5, 0.5]))
    if rng.random() < 0.2:
        mask = bend_along_arc(mask, rng.uniform(0.4, 2.2) * rng.choice([-1, 1, 1]))
    return mask


def render_paragraph(assets: SynthesisAssets, rng: Rng) -> TextMask:
    """Render running text in one font."""
    latin = [sampler for sampler in assets.text_samplers if sampler.language.script == "latin"]
    sampler = latin[0] if latin and rng.random() < 0.65 else assets.choose_text_sampler(rng)
    language = sampler.language
    line_count = rng.integers(8, 22)
    texts_per_line = rng.integers(6, 12) if language.has_spaces else 3
    font, texts = sampler.sample_texts(int(line_count * texts_per_line), rng)
    rows = [texts[start::line_count] for start in range(line_count)]
    if not language.has_spaces:
        rows = [["".join(row)] for row in rows]
    elif rng.random() < 0.7:
        rows = [[word.lower() if rng.random() < 0.9 else word for word in row] for row in rows]
    gap_em = rng.uniform(0.26, 0.6) if rng.random() < 0.7 else rng.uniform(0.6, 2)
    lines = [render_line(row, font, language.script, gap_em=gap_em) for row in rows]
    return stack_lines(lines, int(rng.exponential(0.4) * EM_PX), alignment=0)


def render_distractor(rng: Rng) -> TextMask:
    """Render a repeated pattern that resembles text, such as a grille. It has no regions."""
    tile = np.zeros((EM_PX, rng.integers(EM_PX // 3, 3 * EM_PX // 2)), np.uint8)
    for _ in range(rng.integers(1, 4)):
        points = (rng.integers(0, 5, (4, 2)) / 4 * tile.shape[::-1]).astype(np.int32)
        if rng.random() < 0.5:
            cv2.rectangle(tile, points[0], points[1], (255,), int(rng.choice([-1, 2, 4])))
        else:
            cv2.polylines(tile, [points], True, (255,), int(rng.integers(2, 6)), cv2.LINE_AA)
    coverage = np.tile(tile, (rng.integers(1, 4), rng.integers(5, 14)))
    return TextMask(coverage, np.empty((0, 2, 2, 2)), [])


def _render_sign_line(sampler: TextSampler, rng: Rng, vertical: bool = False) -> TextMask:
    language = sampler.language
    font, texts = sampler.sample_texts(int(rng.integers(1, 4)) if language.has_spaces else 1, rng)
    tracking_em = 0.0
    if not language.is_connected and rng.random() < 0.5:
        tracking_em = min(rng.exponential(0.1 if language.has_spaces else 0.4), 2.0)
    line = render_line(
        texts,
        font,
        language.script,
        gap_em=rng.uniform(0.3, 0.7) + tracking_em,
        tracking_em=tracking_em,
        stroke_px=rng.choice(3, p=[0.5, 0.4, 0.1]),
        vertical=vertical,
    )
    return line.resize(np.array([np.exp(rng.uniform(-0.3, 0.3)), 1]))
