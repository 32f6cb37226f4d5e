"""The state that the inference passes of one image share."""

import math
from dataclasses import dataclass, field

import numpy as np

from wildtext.config.detector import SIDE_MULTIPLE, DetectorInferenceConfig
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.detection.pages import Ink, find_ink
from wildtext.inference.detection.requests import DetectionRequest, DetectionResponse, run_requests
from wildtext.inference.runtimes.base import Runtime
from wildtext.structures.detections import Detections

SKIP_HEAD_SCORE_RATIO = 1.5
"""Proposals below this multiple of `proposal_threshold` skip the RoI head."""


@dataclass
class DetectionContext:
    """One image, its detections so far, and the operations that several passes use."""

    runtime: Runtime
    config: DetectorInferenceConfig
    image: LazyImage
    base_scale: float = field(init=False)
    """The resize factor from the full-resolution image to the base pass's input."""
    base_pixels: np.ndarray = field(init=False)
    """The base pass's input (height, width, 3)."""
    ink: Ink | None = field(init=False)
    """None unless the image is a page."""
    detections: Detections = field(init=False)
    """In full-resolution pixels, before the threshold and NMS. The first pass sets it."""
    base_locations: Detections = field(init=False)
    """The base pass's proposals before selection, in full-resolution pixels."""
    small_proposals: Detections | None = None
    """Unrefined proposals, in full-resolution pixels, that a page's base pass left to the next."""
    is_tiled: bool = False

    def __post_init__(self) -> None:
        self.set_base_scale(self.compute_scale(self.config.input_pixels))
        self.ink = find_ink(self.base_pixels, self.base_scale)

    @property
    def image_size(self) -> np.ndarray:
        """The full-resolution width and height."""
        return np.array([self.image.width, self.image.height])

    def set_base_scale(self, scale: float) -> None:
        """Resize the base pass's input to `scale` times the full resolution."""
        self.base_scale, self.base_pixels = scale, self.image.resize(scale)

    def compute_scale(self, area: int) -> float:
        """Return the resize factor that gives the image at most `area` pixels."""
        width, height = self.image.width, self.image.height
        # A very thin image is padded, so its length is bounded as well as its area.
        max_length = area / SIDE_MULTIPLE
        scale = min(math.sqrt(area / (width * height)), max_length / max(width, height))
        return min(scale, self.config.max_scale)

    def compute_scale_factors(self, pixels: np.ndarray) -> np.ndarray:
        """Return the x and y factors from `pixels`, a resized copy, to full resolution."""
        return self.image_size / pixels.shape[1::-1]

    def compute_base_heights(self, detections: Detections) -> np.ndarray:
        """Return the text heights of full-resolution detections in base input pixels."""
        return detections.compute_text_heights() * self.base_scale

    def request_words(self, pixels: np.ndarray, min_height_px: float = 0) -> DetectionRequest:
        """Return the request for ordinary text in `pixels` that is taller than `min_height_px`.

        Low-score proposals rarely pass the threshold and are not refined, but they are selected
        because they can indicate small text.
        """
        min_score = self.config.proposal_threshold
        return DetectionRequest(
            pixels,
            min_score,
            min_height_px,
            refine_iterations=self.config.refine_iterations,
            refine_min_score=SKIP_HEAD_SCORE_RATIO * min_score,
        )

    def request_small_text(
        self, pixels: np.ndarray, refine_min_height_px: float = 0
    ) -> DetectionRequest:
        """Return the request for every proposal that the RoI head could lift above the threshold.

        Short words between long ones score low. Each is refined once, since a second iteration
        gains nothing on print.
        """
        min_score = max(self.config.threshold**2, self.config.proposal_threshold / 2)
        return DetectionRequest(pixels, min_score, refine_min_height_px=refine_min_height_px)

    async def detect_resized(self, request: DetectionRequest) -> DetectionResponse:
        """Run a request on a resized copy of the image. The result is in full-resolution pixels."""
        (response,) = await run_requests(request)
        return response.scale_coordinates(self.compute_scale_factors(request.pixels))

    async def detect_small_text(self, pixels: np.ndarray) -> Detections:
        """Return the filtered detections of a tile (height, width, 3), in its pixels."""
        (response,) = await run_requests(self.request_small_text(pixels))
        return self.filter_detections(response.refined)

    def filter_detections(self, detections: Detections) -> Detections:
        """Apply the score threshold, merge the segments of long lines and apply NMS."""
        return detections[detections.scores >= self.config.threshold].merge_segments().apply_nms()
