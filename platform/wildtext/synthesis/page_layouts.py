"""The layouts of a page. Each function fills a canvas, at a font size of `size_px`."""

import string
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from wildtext.synthesis.assets import TextSampler, sample_item
from wildtext.synthesis.fonts import EM_PX, Font
from wildtext.synthesis.languages import LanguageSpec, Rng
from wildtext.synthesis.page_canvas import PageCanvas
from wildtext.synthesis.text_masks import TextMask, render_line

SamplersByScript = Mapping[str, TextSampler]
_LATIN_GLYPHS = string.ascii_uppercase + string.digits * 4 + "abdeghkmnpqrstyz"
_NUMBER_FORMATS = "{} {} {} {}.{:02} ${}.{:02} {}% -{} ({}) {}/{:02} {}:{:02} #{}".split()
_WORD_GAP_EM = 0.35
_MAX_TEXTS_PER_LINE = 60


@dataclass(frozen=True)
class _Typesetter:
    """One font, and a vocabulary of texts for which it has every glyph."""

    language: LanguageSpec
    font: Font
    vocabulary: list[str]

    @classmethod
    def from_sampler(cls, sampler: TextSampler, text_count: int, rng: Rng) -> _Typesetter:
        return cls(sampler.language, *sampler.sample_texts(text_count, rng))

    def render_texts(
        self,
        texts: list[str],
        size_px: float,
        gap_em: float = _WORD_GAP_EM,
        tracking_em: float = 0,
        vertical: bool = False,
    ) -> TextMask:
        font, script = self.font, self.language.script
        line = render_line(
            texts, font, script, gap_em=gap_em, tracking_em=tracking_em, vertical=vertical
        )
        return line.resize(size_px / EM_PX)

    def sample_characters(self, count: int, rng: Rng) -> str:
        return "".join(rng.choice(list("".join(self.vocabulary)), count))

    def sample_line(self, width_em: float, rng: Rng) -> list[str]:
        """Return words, or one unspaced text, with punctuation and about `width_em` wide."""
        face, has_spaces, used_em = self.font.load_face(), self.language.has_spaces, 0.0
        texts: list[str] = []
        for _ in range(_MAX_TEXTS_PER_LINE):
            text = _punctuate_text(sample_item(self.vocabulary, rng), self.language.script, rng)
            if not self.font.has_glyphs(text):
                continue
            used_em += face.getlength(text) / EM_PX + _WORD_GAP_EM * has_spaces
            if used_em > width_em and texts:
                break
            texts.append(text)
        texts = texts or self.vocabulary[:1]
        return texts if has_spaces else ["".join(texts).strip()]


def fill_prose(
    canvas: PageCanvas, samplers: SamplersByScript, size_px: float, rng: Rng, script: str
) -> None:
    """One to three columns of running text, some with dotted rules. Tibetan may have a frame."""
    typesetter = _Typesetter.from_sampler(samplers[script], 30, rng)
    column_count = rng.choice([1, 1, 1, 2, 3])
    margin, gutter = rng.uniform(2, 50), size_px * rng.uniform(1.6, 4)
    column_width = (canvas.width - 2 * margin - gutter * (column_count - 1)) / column_count
    pitch = rng.uniform(1.08, 1.5) if rng.random() < 0.75 else rng.uniform(1.5, 2.4)
    gap_em, is_form, is_tibetan = rng.uniform(0.25, 0.55), rng.random() < 0.2, script == "tibetan"
    for left in margin + np.arange(column_count) * (column_width + gutter):
        top = rng.uniform(2, 40)
        while top < canvas.height:
            is_full = rng.random() < (0.3 if is_form else 0.8)
            width_em = (1 if is_full else rng.uniform(0.1, 0.9)) * column_width / size_px
            line = typesetter.render_texts(typesetter.sample_line(width_em, rng), size_px, gap_em)
            width, height = line.size
            is_pasted = width < 1.02 * column_width and canvas.paste_line(line, left, top)
            if is_pasted and is_form and not is_tibetan:
                is_underline = pitch > 1.5 and is_full
                start, depth = (left, 1.1) if is_underline else (left + width + 3, 0.8)
                canvas.draw_dotted_rule(start, left + column_width, top + depth * height, rng)
            top += height * (pitch - 0.33) if is_tibetan else max(size_px * pitch, 0.85 * height)
    if is_tibetan and rng.random() < 0.5:
        for x in (margin - 6, margin - 30, canvas.width - margin + 6):
            canvas.draw_rule((x, 0), (x, canvas.height), rng)


def fill_table(canvas: PageCanvas, samplers: SamplersByScript, size_px: float, rng: Rng) -> None:
    """A table whose columns hold single glyphs, numbers or words, with or without rules."""
    scripts = [name for name in ("latin", "latin", "chinese", "tibetan") if name in samplers]
    latin = _Typesetter.from_sampler(samplers["latin"], 10, rng)
    local = _Typesetter.from_sampler(samplers[sample_item(scripts, rng)], 10, rng)

    def render_cell(kind: str, width: float) -> TextMask | None:
        if kind == "words":
            return local.render_texts(local.sample_line(width / size_px - 1, rng), size_px)
        if kind == "glyph" and local.language.script == "chinese":
            return local.render_texts([local.sample_characters(1, rng)], size_px)
        text = sample_item(_LATIN_GLYPHS, rng) if kind == "glyph" else _generate_number(rng)
        return latin.render_texts([text], size_px) if latin.font.has_glyphs(text) else None

    xs = np.cumsum([rng.uniform(2, 40), *(size_px * rng.uniform(2.2, 9, 14))])
    xs = xs[xs < canvas.width]
    ys = np.arange(rng.uniform(2, 40), canvas.height, size_px * rng.uniform(1.7, 3.4))
    kinds = rng.choice(["glyph", "number", "words"], len(xs) - 1, p=[0.35, 0.35, 0.3])
    alignment, padding = rng.choice([0.1, 0.5, 0.9]), 0.45 * size_px
    for top, bottom in pairwise(ys):
        for (left, right), kind in zip(pairwise(xs), kinds, strict=True):
            line = render_cell(kind, right - left) if rng.random() < 0.85 else None
            if line and (slack := right - left - line.size[0] - 2 * padding) > 0:
                x, y = left + padding + slack * alignment, (top + bottom - line.size[1]) / 2
                canvas.paste_line(line, x, y)
    canvas.draw_grid(xs, ys, rng, rows=rng.random() < 0.7, columns=rng.random() < 0.5)


def fill_character_table(
    canvas: PageCanvas, samplers: SamplersByScript, size_px: float, rng: Rng
) -> None:
    """A table of one or two Chinese characters a cell, which only the rules separate."""
    typesetter = _Typesetter.from_sampler(samplers["chinese"], 30, rng)
    xs = np.arange(rng.uniform(2, 40), canvas.width, size_px * rng.uniform(2.2, 6))
    ys = np.arange(rng.uniform(2, 40), canvas.height, size_px * rng.uniform(1.6, 3))
    for top, bottom in pairwise(ys):
        for left, right in pairwise(xs):
            text = typesetter.sample_characters(1 + (rng.random() < 0.25), rng)
            line = typesetter.render_texts([text], size_px)
            if rng.random() < 0.92 and line.size[0] < right - left - 6:
                canvas.paste_line(line, *(np.array([left + right, top + bottom]) - line.size) / 2)
    canvas.draw_grid(xs, ys, rng)


def fill_columns(canvas: PageCanvas, samplers: SamplersByScript, size_px: float, rng: Rng) -> None:
    """Vertical Chinese, with or without rules between the columns."""
    typesetter, size_px = _Typesetter.from_sampler(samplers["chinese"], 30, rng), 1.2 * size_px
    pitch, top, has_rules = size_px * rng.uniform(1.25, 2.2), rng.uniform(2, 50), rng.random() < 0.4
    tracking_em = rng.uniform(0, 0.15)
    max_length = (canvas.height - top) / size_px / (1 + tracking_em)
    for left in np.arange(rng.uniform(2, 40), canvas.width - size_px, pitch):
        length = int(max_length * (0.92 if rng.random() < 0.7 else rng.uniform(0.15, 0.9)))
        text = "".join(rng.choice(typesetter.vocabulary, 30))[: max(length, 2)]
        column = typesetter.render_texts([text], size_px, tracking_em=tracking_em, vertical=True)
        canvas.paste_line(column, left, top)
        if has_rules:
            x = left - (pitch - 1.15 * size_px) / 2
            canvas.draw_rule((x, 0), (x, canvas.height), rng)


def fill_spaced_labels(
    canvas: PageCanvas, samplers: SamplersByScript, size_px: float, rng: Rng
) -> None:
    """Chinese form labels, each one region, with up to 2.2 ems between their characters."""
    typesetter, left = _Typesetter.from_sampler(samplers["chinese"], 30, rng), rng.uniform(2, 200)
    for top in np.arange(rng.uniform(2, 40), canvas.height, size_px * rng.uniform(2.6, 4.5)):
        text = typesetter.sample_characters(int(rng.integers(2, 7)), rng)
        line = typesetter.render_texts([text], size_px, tracking_em=rng.uniform(0.3, 2.2))
        canvas.paste_line(line, left, top)


def fill_scattered(
    canvas: PageCanvas, samplers: SamplersByScript, size_px: float, rng: Rng, max_size_px: float
) -> None:
    """Labels, buttons and single glyphs of 11 to `max_size_px` pixels, among non-text shapes."""
    scripts = ("latin", "latin", "latin", "chinese", "tibetan", "other")
    choices = [samplers[name] for name in scripts if name in samplers]
    is_occupied = np.zeros_like(canvas.coverage, bool)
    for _ in range(rng.integers(4, 40)):
        size_px = np.exp(rng.uniform(np.log(11), np.log(max_size_px)))
        line = _render_label(sample_item(choices, rng), size_px, rng)
        (width, height), margin = line.size.tolist(), int(0.8 * size_px)
        x = int(rng.uniform(0, max(canvas.width - width, 1)))
        y = int(rng.uniform(0, max(canvas.height - height, 1)))
        footprint = is_occupied[
            max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin
        ]
        if footprint.any():
            continue
        footprint[:] = True
        if rng.random() < 0.12:
            points = ((x, y) + rng.random((rng.integers(3, 7), 2)) * line.size).astype(np.int32)
            cv2.fillPoly(canvas.coverage, [cv2.convexHull(points)], (int(rng.integers(100, 256)),))
        elif canvas.paste_line(line, x, y) and rng.random() < 0.3:
            top_left = x - margin // 2, y - margin // 3
            bottom_right = x + width + margin // 2, y + height + margin // 3
            cv2.rectangle(canvas.coverage, top_left, bottom_right, (200,), 1 + margin // 16)


def fill_rules(canvas: PageCanvas, samplers: SamplersByScript, size_px: float, rng: Rng) -> None:
    """Solid or dotted rules, and no text."""
    is_dotted, margin = rng.random() < 0.6, rng.uniform(0, 80)
    for y in np.arange(rng.uniform(2, 60), canvas.height, size_px * rng.uniform(0.8, 4)):
        if is_dotted:
            canvas.draw_dotted_rule(margin, canvas.width - margin, y, rng)
        else:
            canvas.draw_rule((margin, y), (canvas.width - margin, y), rng)
    if rng.random() < 0.3:
        for x in np.arange(margin, canvas.width, size_px * rng.uniform(1, 8)):
            canvas.draw_rule((x, 0), (x, canvas.height), rng)


def _render_label(sampler: TextSampler, size_px: float, rng: Rng) -> TextMask:
    language = sampler.language
    word_count = int(rng.integers(1, 4)) if language.has_spaces else 1
    typesetter = _Typesetter.from_sampler(sampler, word_count, rng)
    texts, is_chinese = typesetter.vocabulary, language.script == "chinese"
    if language.script in ("latin", "chinese") and rng.random() < 0.45:
        glyph = texts[0][0] if is_chinese else sample_item(_LATIN_GLYPHS, rng)
        texts = [glyph] if typesetter.font.has_glyphs(glyph) else texts
    if is_chinese and rng.random() < 0.4:
        return typesetter.render_texts([texts[0][:4]], size_px, tracking_em=rng.uniform(0.2, 2))
    return typesetter.render_texts(texts, size_px)


def _generate_number(rng: Rng) -> str:
    value = rng.integers(10 ** rng.integers(1, 5))
    return sample_item(_NUMBER_FORMATS, rng).format(value, rng.integers(60))


def _punctuate_text(text: str, script: str, rng: Rng) -> str:
    """Make a word or a phrase of a sign look like part of running text."""
    if script == "latin":
        if rng.random() < 0.06:
            text = _generate_number(rng)
        elif rng.random() < 0.75:
            text = text.lower()
        return text + rng.choice(["", ",", ".", ":"], p=[0.86, 0.07, 0.06, 0.01])
    if script == "chinese" and rng.random() < 0.3:
        suffixes = [*"\uff0c\u3002\u3001\uff1a", str(rng.integers(2030))]
        return text + rng.choice(suffixes, p=[0.4, 0.25, 0.15, 0.08, 0.12])
    if script == "tibetan" and text.endswith("།"):
        return text + sample_item(["", " ", "  ", " །", "   །"], rng)
    return text
