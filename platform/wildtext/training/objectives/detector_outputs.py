"""What the detector computes in a training step, shared by its supervised and teacher losses."""

from typing import NamedTuple

from torch import Tensor

from wildtext.modeling.roi_head import RoIHead
from wildtext.modeling.rpn import RPNOutput

SCORE_IOU_RANGE = (0.3, 0.8)  # the head's score target rises from 0 to 1 over these IoUs
REGRESSION_MIN_IOU = 0.25  # the head learns to refine only proposals that overlap this much


class HeadOutput(NamedTuple):
    """Equally many proposals in each image."""

    proposals: Tensor
    """The input ribbons (batch, count, 2, pairs, 2)."""
    logits: Tensor
    """(batch, count)"""
    refined: Tensor
    """The output ribbons."""


def run_head(head: RoIHead, rpn: RPNOutput, proposals: Tensor) -> HeadOutput:
    return HeadOutput(proposals, *head.refine_dense(rpn.fine, rpn.coarse, proposals))
