"""The inference pass for text that is too large for the base pass."""

from dataclasses import dataclass

from wildtext.inference.detection.context import DetectionContext
from wildtext.structures.detections import Detections


@dataclass(frozen=True)
class LargeTextPass:
    """Detects large text at a quarter and at half of the base scale. Follows a base pass."""

    trigger_min_score: float = 0.1
    """A location above this score and `large_text_height_px` triggers the quarter scale."""
    confident_score: float = 0.6
    """So does an image with no location at this score, since text that fills it can be missed."""
    half_scale_min_score: float = 0.3
    """A detection above this score and `large_text_height_px` triggers the half scale."""
    quarter_scale_min_height_px: float = 120
    half_scale_min_height_px: float = 60
    base_max_height_px: float = 110
    """If the half scale runs, earlier detections are kept only below this height."""
    max_height_growth: float = 1.4
    """The largest factor by which the RoI head increases a proposal's height in practice."""

    async def __call__(self, context: DetectionContext) -> None:
        locations, earlier = context.base_locations, context.detections
        is_confident = (locations.scores >= self.confident_score).any()
        if is_confident and not _has_large_text(context, locations, self.trigger_min_score):
            return
        large = await self._detect_downscaled(context, 4, self.quarter_scale_min_height_px)
        if _has_large_text(context, earlier + large, self.half_scale_min_score):
            large += await self._detect_downscaled(context, 2, self.half_scale_min_height_px)
            earlier = earlier[context.compute_base_heights(earlier) < self.base_max_height_px]
        context.detections = earlier + large

    async def _detect_downscaled(
        self, context: DetectionContext, divisor: int, min_height_px: float
    ) -> Detections:
        pixels = context.image.resize(context.base_scale / divisor)
        min_proposal_height = min_height_px / divisor / self.max_height_growth
        response = await context.detect_resized(context.request_words(pixels, min_proposal_height))
        detections = response.refined + response.unrefined
        return detections[context.compute_base_heights(detections) > min_height_px]


def _has_large_text(context: DetectionContext, detections: Detections, min_score: float) -> bool:
    heights = context.compute_base_heights(detections[detections.scores > min_score])
    return bool((heights > context.config.large_text_height_px).any())
