"""The predictor of the ribbon detector: one list of passes for scenes, and one for pages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from wildtext.config.detector import DetectorInferenceConfig, Quality
from wildtext.config.models import DetectorConfig
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.detection.base import Detector
from wildtext.inference.detection.context import DetectionContext
from wildtext.inference.detection.executor import DetectionExecutor
from wildtext.inference.detection.large_text import LargeTextPass
from wildtext.inference.detection.line_ends import LineEndPass
from wildtext.inference.detection.passes import BasePass, FilterPass, InferencePass, PagePass
from wildtext.inference.detection.small_text import PageSmallTextPass, SceneSmallTextPass
from wildtext.inference.detection.specks import SpeckPass
from wildtext.inference.detection.tiling import TiledPass
from wildtext.inference.detection.tta import TTAPass
from wildtext.inference.runtimes.base import Runtime
from wildtext.structures.detections import Detections

SCENE_PASSES = (
    BasePass(),
    TiledPass(),
    SceneSmallTextPass(),
    LargeTextPass(),
    FilterPass(),
    LineEndPass(),
)
PAGE_PASSES = (
    PagePass(),
    LargeTextPass(),
    TiledPass(min_aspect_ratio=math.inf),
    PageSmallTextPass(),
    FilterPass(),
    LineEndPass(),
    SpeckPass(),
)


@dataclass(frozen=True)
class RibbonDetector(Detector[DetectorInferenceConfig]):
    """Runs the passes for an image's type in order."""

    scene_passes: Sequence[InferencePass] = SCENE_PASSES
    page_passes: Sequence[InferencePass] = PAGE_PASSES

    @classmethod
    def from_model_config(cls, runtime: Runtime, config: DetectorConfig, quality: Quality) -> Self:
        """Choose the passes of `quality`. `config` is the result of `for_quality`."""
        if quality != Quality.best:
            return cls(runtime, config.inference)
        passes = (
            TTAPass(config.architecture.rescorer),
            TiledPass(),
            SceneSmallTextPass(),
            FilterPass(),
            LineEndPass(),
        )
        return cls(runtime, config.inference, scene_passes=passes)

    def detect_batch(self, images: Sequence[LazyImage]) -> list[Detections]:
        return DetectionExecutor(self.runtime).run_tasks(map(self._detect_image, images))

    async def _detect_image(self, image: LazyImage) -> Detections:
        context = DetectionContext(self.runtime, self.config, image)
        for run_pass in self.page_passes if context.ink else self.scene_passes:
            await run_pass(context)
        return context.detections
