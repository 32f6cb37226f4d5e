"""The interface of an inference pass, and the first and last passes of the ribbon detector.

A pass is a frozen set of its own settings. Those that end in `_px` are in pixels of the base pass's
input, unless they say otherwise. Settings that a model stores are in `DetectorInferenceConfig`.
"""

from dataclasses import dataclass
from typing import Protocol

from wildtext.inference.detection.context import DetectionContext
from wildtext.inference.detection.rescoring import penalize_small_text


class InferencePass(Protocol):
    async def __call__(self, context: DetectionContext) -> None:
        """Update `context.detections`."""


@dataclass(frozen=True)
class BasePass:
    """Detects text of ordinary size, with the image resized to `input_pixels`."""

    async def __call__(self, context: DetectionContext) -> None:
        response = await context.detect_resized(context.request_words(context.base_pixels))
        context.base_locations = response.locations
        context.detections = penalize_small_text(
            response.refined + response.unrefined,
            context.base_scale,
            context.config.penalty_height_px,
        )


@dataclass(frozen=True)
class PagePass:
    """The base pass of a page, at a scale that suits its glyphs if that costs little more."""

    glyph_size_px: float = 8
    """The input is enlarged until the typical glyph has this size, within the next three limits."""
    min_relative_scale: float = 1.1
    max_relative_scale: float = 1.9
    max_scale: float = 1.5
    max_glyph_size_px: float = 20
    """A small page is enlarged only up to this glyph size, since a very wide word may be split."""
    small_height_px: float = 12
    """Smaller proposals are not refined here, since `PageSmallTextPass` detects them again."""
    max_small_text_scale: float = 0.8
    """From this scale up, the image has too little further detail for that pass."""

    async def __call__(self, context: DetectionContext) -> None:
        self._adjust_scale(context)
        has_more_detail = context.base_scale < self.max_small_text_scale
        min_height = self.small_height_px if has_more_detail else 0
        request = context.request_small_text(context.base_pixels, refine_min_height_px=min_height)
        context.detections, small, context.base_locations = await context.detect_resized(request)
        context.small_proposals = small if has_more_detail else None

    def _adjust_scale(self, context: DetectionContext) -> None:
        if context.ink and context.ink.glyph_size:
            scale = min(self.glyph_size_px / context.ink.glyph_size, self.max_scale)
            if self.min_relative_scale < scale / context.base_scale <= self.max_relative_scale:
                context.set_base_scale(scale)
            max_scale = max(self.max_glyph_size_px / context.ink.glyph_size, 1)
            if context.base_scale > max_scale:
                context.set_base_scale(max_scale)


@dataclass(frozen=True)
class FilterPass:
    """Applies the score threshold, merges the segments of long lines and applies NMS."""

    async def __call__(self, context: DetectionContext) -> None:
        context.detections = context.filter_detections(context.detections)
