"""The Polygon-FRCNN baseline's training objective. Words are matched by their bounding boxes."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import box_iou

from wildtext.inference.detection.baseline import filter_proposals
from wildtext.modeling.baselines import encoding
from wildtext.modeling.baselines.frcnn import TARGET_UNIT, AnchorRPNOutput, BaselineFRCNN
from wildtext.modeling.layers import to_module_device
from wildtext.training.data.detector_transforms import DetectionSample
from wildtext.training.objectives.losses import compute_weighted_mean

ANCHORS_PER_IMAGE = 256
PROPOSALS_PER_IMAGE = 96
ANCHOR_IOU_THRESHOLDS = (0.3, 0.7)  # negative below the first, positive from the second
PROPOSAL_IOU_THRESHOLDS = (0.5, 0.5)
IGNORE_IOU = 0.2
SMOOTH_L1_BETA = 0.3
POLYGON_LOSS_WEIGHT = 2


class BaselineObjective(nn.Module):
    def __init__(self, network: BaselineFRCNN) -> None:
        super().__init__()
        self.network = network

    def forward(self, samples: Sequence[DetectionSample]) -> dict[str, Tensor]:
        """Return each loss, averaged over images that may differ in size."""
        rows = [self._compute_image_losses(sample) for sample in samples]
        return {name: torch.stack([row[name] for row in rows]).mean() for name in rows[0]}

    def _compute_image_losses(self, sample: DetectionSample) -> dict[str, Tensor]:
        words = to_module_device(self, sample.words)
        boxes = encoding.ribbons_to_boxes(words)
        bounds = [[*polygon.min(axis=0), *polygon.max(axis=0)] for polygon in sample.ignored]
        ignored = to_module_device(self, np.array(bounds, np.float32).reshape(-1, 4))

        rpn = self.network.proposer(to_module_device(self, sample.pixels[None]))
        positives, matches, negatives = sample_boxes(
            rpn.anchors, boxes, ignored, ANCHOR_IOU_THRESHOLDS, ANCHORS_PER_IMAGE
        )
        anchor_targets = encoding.encode_box_targets(boxes[matches], rpn.anchors[positives])
        losses = {
            "anchor_score": _compute_score_loss(rpn.logits[positives], rpn.logits[negatives]),
            "anchor_box": _compute_regression_loss(rpn.targets[positives], anchor_targets),
        }

        proposals = torch.cat([self._select_proposals(rpn, sample), boxes])
        positives, matches, negatives = sample_boxes(
            proposals, boxes, ignored, PROPOSAL_IOU_THRESHOLDS, PROPOSALS_PER_IMAGE
        )
        head = self.network.head(rpn.features, proposals[torch.cat([positives, negatives])])
        count = len(positives)
        box_targets = encoding.encode_box_targets(boxes[matches], proposals[positives])
        polygon_targets = encoding.encode_polygon_targets(words[matches], proposals[positives])
        polygon_loss = _compute_regression_loss(head.polygon_targets[:count], polygon_targets)
        return losses | {
            "score": _compute_score_loss(head.logits[:count], head.logits[count:]),
            "box": _compute_regression_loss(head.box_targets[:count], box_targets),
            "polygon": POLYGON_LOSS_WEIGHT * polygon_loss,
        }

    def _select_proposals(self, rpn: AnchorRPNOutput, sample: DetectionSample) -> Tensor:
        logits, boxes = (tensor.detach().cpu().numpy() for tensor in (rpn.logits, rpn.boxes))
        return to_module_device(self, filter_proposals(logits, boxes, sample.pixels.shape[1::-1]))


def sample_boxes(
    candidates: Tensor,
    ground_truth: Tensor,
    ignored: Tensor,
    iou_thresholds: tuple[float, float],
    count: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Sample up to `count` candidates, at most half of them positive.

    Args:
        candidates: Boxes (count, 4) as left, top, right and bottom. So are the next two.
        ground_truth: The best candidate for each of these is positive at any IoU.
        ignored: Candidates that overlap these are never negative.
        iou_thresholds: A candidate is negative below the first and positive from the second.
        count: The maximum number of sampled candidates.

    Returns:
        The indices of the positives, of each one's ground truth box, and of the negatives.
    """
    low_threshold, high_threshold = iou_thresholds
    ious = F.pad(box_iou(candidates, ground_truth), (0, 1))  # a column for images without text
    best_ious, matches = ious.max(1)
    is_positive = (best_ious >= high_threshold) | ((ious == ious.amax(0)) & (ious > 0)).any(1)
    is_ignored = (box_iou(candidates, ignored) > IGNORE_IOU).any(1)
    is_negative = ~is_positive & ~is_ignored & (best_ious < low_threshold)
    positives = _sample_indices(is_positive, count // 2)
    return positives, matches[positives], _sample_indices(is_negative, count - len(positives))


def _sample_indices(mask: Tensor, count: int) -> Tensor:
    indices = mask.nonzero()[:, 0]
    return indices[torch.randperm(len(indices))[:count]]


def _compute_score_loss(positive_logits: Tensor, negative_logits: Tensor) -> Tensor:
    errors = F.softplus(torch.cat([-positive_logits, negative_logits]))
    return compute_weighted_mean(errors, torch.ones_like(errors))


def _compute_regression_loss(predicted: Tensor, target: Tensor) -> Tensor:
    errors = F.smooth_l1_loss(
        predicted / TARGET_UNIT, target / TARGET_UNIT, reduction="none", beta=SMOOTH_L1_BETA
    )
    return compute_weighted_mean(errors, torch.ones_like(errors))
