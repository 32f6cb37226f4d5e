"""Losses that train a detector to match a frozen teacher. They use no annotations."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wildtext.modeling.detector import PolygonFRCNN
from wildtext.modeling.rpn import RPNOutput
from wildtext.training.data.targets import DetectorBatch
from wildtext.training.objectives import losses
from wildtext.training.objectives.detector_outputs import (
    REGRESSION_MIN_IOU,
    SCORE_IOU_RANGE,
    HeadOutput,
    run_head,
)
from wildtext.training.objectives.matching import compute_iou_targets, gather_rows
from wildtext.training.objectives.overlaps import compute_ribbon_iou

MAX_REGRESSED_LOCATIONS = 256  # per image
POSITIVE_MIN_SCORE = 0.25  # the teacher's location score from which its ribbon is a target
DETECTION_MIN_SCORE = 0.4
HEAD_POSITIVE_MIN_SCORE = 0.5
TYPICAL_DETECTION_COUNT = 20
MIN_POSITIVE_COUNT = 30
DISTILLED_LEVEL_COUNT = 3
BACKGROUND_FEATURE_WEIGHT = 0.1


class DistillationLoss(nn.Module):
    """Matches the teacher's location outputs, head outputs and pyramid features.

    Args:
        teacher: It is frozen, and stays in evaluation mode.
        student_channels: The width of the student's feature pyramid.
    """

    def __init__(self, teacher: PolygonFRCNN, student_channels: int) -> None:
        super().__init__()
        self.teacher = teacher.requires_grad_(False).eval()
        # As the identity, it gives no loss to a student that starts from the teacher's weights.
        self.adapter = nn.Conv2d(student_channels, teacher.proposer.channels, 1, bias=False)
        nn.init.dirac_(self.adapter.weight)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.teacher.eval()
        return self

    def forward(
        self, batch: DetectorBatch[Tensor], levels: list[Tensor], rpn: RPNOutput, head: HeadOutput
    ) -> dict[str, Tensor]:
        """Return unweighted losses over the distilled samples, given the student's outputs."""
        with torch.no_grad():
            teacher_fine, teacher_levels = self.teacher.proposer.extract_features(batch.pixels)
            teacher_rpn = self.teacher.proposer.predict_locations(teacher_fine, teacher_levels)
            first = run_head(self.teacher.head, teacher_rpn, head.proposals)
            teacher_head = run_head(self.teacher.head, teacher_rpn, first.refined)
        is_distilled = batch.is_distilled[:, None]
        terms = _compute_rpn_losses(rpn, teacher_rpn, is_distilled)
        terms |= _compute_head_losses(head, teacher_head, is_distilled)
        terms["teacher_features"] = self._compute_feature_loss(
            levels, teacher_levels, teacher_rpn.logits.sigmoid(), is_distilled
        )
        return terms

    def _compute_feature_loss(
        self,
        levels: list[Tensor],
        teacher_levels: list[Tensor],
        teacher_scores: Tensor,
        is_distilled: Tensor,
    ) -> Tensor:
        """Return the squared error in units of each teacher channel's variance, mostly on text."""
        scores_by_level = teacher_scores.split([level[0, 0].numel() for level in levels], 1)
        terms = []
        for index in range(DISTILLED_LEVEL_COUNT):
            target = teacher_levels[index].float()
            variances = target.var((0, 2, 3), keepdim=True)
            variances = variances + 0.1 * variances.mean() + 1e-6  # a channel can be constant
            errors = ((self.adapter(levels[index]) - target).square() / variances).mean(1)
            scores = scores_by_level[index].view_as(errors)
            weights = BACKGROUND_FEATURE_WEIGHT + F.max_pool2d(scores, 5, stride=1, padding=2)
            terms.append(losses.compute_weighted_mean(errors, weights * is_distilled[:, None]))
        return torch.stack(terms).sum()


def _compute_rpn_losses(
    student: RPNOutput, teacher: RPNOutput, is_distilled: Tensor
) -> dict[str, Tensor]:
    scores = teacher.logits.sigmoid()
    counts = ((scores > DETECTION_MIN_SCORE) & teacher.is_local_maximum).sum(1, keepdim=True)
    image_weights = losses.compute_density_weights(counts, TYPICAL_DETECTION_COUNT) * is_distilled
    focal = losses.compute_quality_focal_loss(student.logits, scores) * image_weights
    positive_count = ((scores > POSITIVE_MIN_SCORE) * image_weights).sum()

    top_scores, indices = scores.topk(min(MAX_REGRESSED_LOCATIONS, scores.shape[1]))
    errors = losses.compute_vertex_error(
        gather_rows(student.ribbons, indices), gather_rows(teacher.ribbons, indices)
    )
    weights = (top_scores > POSITIVE_MIN_SCORE) * top_scores.square() * image_weights
    return {
        "teacher_cell_score": focal.sum() / positive_count.clamp(min=MIN_POSITIVE_COUNT),
        "teacher_cell_vertices": losses.compute_weighted_mean(errors.log1p(), weights),
    }


def _compute_head_losses(
    student: HeadOutput, teacher: HeadOutput, is_distilled: Tensor
) -> dict[str, Tensor]:
    """The teacher's twice-refined ribbons are the ground truth, weighted by its scores."""
    with torch.no_grad():
        scores = teacher.logits.sigmoid()
        refined_ious = compute_ribbon_iou(student.refined, teacher.refined)
        targets = scores * compute_iou_targets(refined_ious, SCORE_IOU_RANGE)
        is_matched = compute_ribbon_iou(student.proposals, teacher.refined) > REGRESSION_MIN_IOU
        weights = scores * (is_matched & (scores > HEAD_POSITIVE_MIN_SCORE) & is_distilled)
    score_losses = losses.compute_cross_entropy(student.logits, targets)
    errors = losses.compute_vertex_error(student.refined, teacher.refined)
    return {
        "teacher_score": losses.compute_weighted_mean(score_losses, is_distilled.expand_as(scores)),
        "teacher_vertices": losses.compute_weighted_mean(errors.log1p(), weights),
    }
