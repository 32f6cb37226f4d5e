"""The predictor of the baseline detector."""

from collections.abc import Sequence
from typing import Self

import cv2
import numpy as np

from wildtext.config.baseline import BaselineInferenceConfig
from wildtext.config.detector import Quality
from wildtext.config.models import BaselineConfig
from wildtext.geometry import ribbons
from wildtext.imaging.lazy_image import LazyImage
from wildtext.inference.activations import sigmoid
from wildtext.inference.detection.base import Detector, pad_image
from wildtext.inference.runtimes.base import Runtime
from wildtext.structures.detections import Detections

PRE_NMS_TOP_N = 2000
POST_NMS_TOP_N = 300
PROPOSAL_NMS_IOU = 0.6


class BaselineDetector(Detector[BaselineInferenceConfig]):
    """Runs one pass at one scale, whatever the quality."""

    @classmethod
    def from_model_config(cls, runtime: Runtime, config: BaselineConfig, quality: Quality) -> Self:
        return cls(runtime, config.inference)

    def detect_batch(self, images: Sequence[LazyImage]) -> list[Detections]:
        return [self._detect_image(image) for image in images]

    def _detect_image(self, image: LazyImage) -> Detections:
        pixels = image.resize(self.config.compute_scale(image.width, image.height))
        size, to_numpy = pixels.shape[1::-1], self.runtime.to_numpy
        logits, boxes, features, *_ = self.runtime.run_graph("proposer", pad_image(pixels)[None])
        logits, boxes = to_numpy(logits, boxes)
        proposals = filter_proposals(logits, boxes, size)
        outputs = self.runtime.run_graph("head", features, proposals)
        logits, boxes, vertices = to_numpy(*outputs[:3])
        if self.config.output == "box":
            vertices = np.array([ribbons.from_box(box, pairs=2) for box in boxes])
        detections = Detections(vertices * (image.width, image.height) / size, sigmoid(logits))
        return detections[detections.scores >= self.config.threshold].apply_nms()


def filter_proposals(logits: np.ndarray, boxes: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Clip the top-scoring boxes to the image and apply NMS.

    Args:
        logits: Objectness logits (anchors,).
        boxes: Boxes (anchors, 4) as left, top, right, bottom in input pixels.
        size: The input's width and height.

    Returns:
        At most POST_NMS_TOP_N boxes (count, 4), by decreasing score.
    """
    order = np.argsort(-logits)[:PRE_NMS_TOP_N]
    boxes = np.clip(np.nan_to_num(boxes[order]), 0, np.tile(size, 2))
    xywh = np.column_stack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    ranks = np.arange(len(order), 0, -1, dtype=np.float32)
    kept = cv2.dnn.NMSBoxes(xywh.tolist(), ranks.tolist(), 0, PROPOSAL_NMS_IOU)
    return boxes[kept[:POST_NMS_TOP_N]].astype(np.float32)
