"""The detector's training objective.

Every shape is fixed by the batch's shape, and no value is read on the host. So a GPU step never
waits for the CPU, and cuDNN plans each convolution once. Masks take the place of indexing.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wildtext.modeling.detector import PolygonFRCNN
from wildtext.modeling.layers import LocalFrame, to_module_device
from wildtext.modeling.rpn import RPNOutput
from wildtext.training.data.targets import IGNORED, DetectorBatch
from wildtext.training.objectives import losses
from wildtext.training.objectives.detector_outputs import (
    REGRESSION_MIN_IOU,
    SCORE_IOU_RANGE,
    HeadOutput,
    run_head,
)
from wildtext.training.objectives.distillation import DistillationLoss
from wildtext.training.objectives.matching import (
    compute_iou_targets,
    compute_valid_mask,
    gather_rows,
    match_ground_truth,
)

LOSS_WEIGHTS = {
    "cell_score": 1.5,
    "cell_vertices": 2,
    "mask": 0.5,
    "score": 1,
    "vertices": 3,
    "teacher_cell_score": 3.3,
    "teacher_cell_vertices": 1.7,
    "teacher_score": 1,
    "teacher_vertices": 2.5,
    "teacher_features": 0.8,
}
# Per image.
MAX_REGRESSED_LOCATIONS = 512
LOCAL_MAXIMUM_PROPOSALS = 12
POSITIVE_PROPOSALS = 6  # as many again are jittered ground truth
TYPICAL_WORD_COUNT = 10
# Per batch: the floor of the divisor of `cell_score`.
MIN_POSITIVE_COUNT = 30
UNSAMPLED_POSITIVE_TARGET = 0.8
IGNORED_MAX_TARGET = 0.3  # a proposal with a higher target counts even in an ignore region


class PositiveLocations(NamedTuple):
    """A random subset of each image's positive locations, padded at the end."""

    indices: Tensor
    """(batch, count)"""
    is_valid: Tensor


class DetectorObjective(nn.Module):
    """Supervised losses on labeled samples, and a teacher's losses on distilled samples.

    Args:
        network: The detector to train.
        teacher: A frozen detector with as many vertex pairs, or None.
    """

    def __init__(self, network: PolygonFRCNN, teacher: PolygonFRCNN | None = None) -> None:
        super().__init__()
        self.network = network
        channels = network.proposer.channels
        # An auxiliary text mask sharpens the features. It starts at zero, so that its first
        # gradients do not disturb a trained network.
        self.segment = nn.Linear(channels, 1)
        nn.init.zeros_(self.segment.weight)
        self.distillation = DistillationLoss(teacher, channels) if teacher else None

    def forward(self, arrays: DetectorBatch[np.ndarray]) -> dict[str, Tensor]:
        """Return the weighted losses, which docs/training.md defines."""
        batch = arrays.map_arrays(partial(to_module_device, self))
        fine, levels = self.network.proposer.extract_features(batch.pixels)
        rpn = self.network.proposer.predict_locations(fine, levels)
        positives = _sample_positive_locations(batch)
        head = run_head(self.network.head, rpn, _sample_proposals(rpn, batch, positives))

        is_valid = (batch.matched_indices != IGNORED) & batch.is_labeled[:, None]
        mask_logits = self.segment(rpn.coarse).flatten(1).float()
        is_mask_valid = is_valid[:, : mask_logits.shape[1]]
        terms = _compute_rpn_losses(rpn, batch, positives, is_valid)
        terms["mask"] = losses.compute_mask_loss(mask_logits, batch.text_masks, is_mask_valid)
        terms |= _compute_head_losses(head, batch)
        if self.distillation:
            terms |= self.distillation(batch, levels, rpn, head)
        return {name: term * LOSS_WEIGHTS[name] for name, term in terms.items()}


def _sample_positive_locations(batch: DetectorBatch[Tensor]) -> PositiveLocations:
    is_positive = batch.matched_indices >= 0
    priorities = is_positive * (1 + torch.rand_like(is_positive, dtype=torch.float32))
    priorities, indices = priorities.topk(min(MAX_REGRESSED_LOCATIONS, priorities.shape[1]))
    return PositiveLocations(indices, priorities > 0)


def _compute_rpn_losses(
    rpn: RPNOutput, batch: DetectorBatch[Tensor], positives: PositiveLocations, is_valid: Tensor
) -> dict[str, Tensor]:
    word_indices = batch.matched_indices.gather(1, positives.indices).clamp(min=0)
    errors = losses.compute_vertex_error(
        gather_rows(rpn.ribbons, positives.indices), gather_rows(batch.words, word_indices)
    )
    image_weights = losses.compute_density_weights(batch.word_counts, TYPICAL_WORD_COUNT)
    image_weights = (image_weights * batch.is_labeled)[:, None]

    # A positive location's score target is the quality of its own ribbon.
    is_positive = batch.matched_indices >= 0
    qualities = positives.is_valid * (0.3 + 0.7 * torch.exp(-1.2 * errors.detach()))
    targets = (is_positive * UNSAMPLED_POSITIVE_TARGET).scatter(1, positives.indices, qualities)
    focal = losses.compute_quality_focal_loss(rpn.logits, targets) * is_valid * image_weights
    positive_count = (is_positive * image_weights).sum().clamp(min=MIN_POSITIVE_COUNT)

    # A word with n locations has a total weight of sqrt(n), so that small words count too.
    counts = errors.new_zeros(batch.words.shape[:2])
    counts = counts.scatter_add(1, word_indices, positives.is_valid.float())
    weights = counts.gather(1, word_indices).clamp(min=1).rsqrt() * positives.is_valid
    return {
        "cell_score": focal.sum() / positive_count,
        "cell_vertices": losses.compute_weighted_mean(errors.log1p(), weights * image_weights),
    }


def _compute_head_losses(head: HeadOutput, batch: DetectorBatch[Tensor]) -> dict[str, Tensor]:
    with torch.no_grad():
        ious, word_indices = match_ground_truth(head.proposals, batch.words)
        refined_ious, _ = match_ground_truth(head.refined, batch.words)
        targets = compute_iou_targets(refined_ious, SCORE_IOU_RANGE)
        is_valid = compute_valid_mask(
            head.proposals, batch.matched_indices, batch.pixels.shape[1:3]
        )
    is_labeled = batch.is_labeled[:, None]
    is_scored = (is_valid | (targets > IGNORED_MAX_TARGET)) & is_labeled
    is_regressed = (ious > REGRESSION_MIN_IOU) & is_labeled
    score_losses = losses.compute_cross_entropy(head.logits, targets)
    errors = losses.compute_vertex_error(head.refined, gather_rows(batch.words, word_indices))
    return {
        "score": losses.compute_weighted_mean(score_losses, is_scored),
        "vertices": losses.compute_weighted_mean(errors.log1p(), is_regressed),
    }


@torch.no_grad()
def _sample_proposals(
    rpn: RPNOutput, batch: DetectorBatch[Tensor], positives: PositiveLocations
) -> Tensor:
    """Return the head's training inputs (batch, count, 2, pairs, 2).

    They are the strongest local maxima, as at inference; the ribbons of positive locations, so that
    missed words are learned too; and jittered ground truth, which resembles the input of a second
    iteration. An image without words has more local maxima in place of the last two.
    """
    is_eligible = rpn.is_local_maximum & (batch.matched_indices != IGNORED)
    noisy_logits = (rpn.logits + 0.5 * torch.randn_like(rpn.logits)).masked_fill(~is_eligible, -1e4)
    count = LOCAL_MAXIMUM_PROPOSALS + 2 * POSITIVE_PROPOSALS
    maxima = gather_rows(rpn.ribbons, noisy_logits.topk(count).indices)

    columns = _sample_below(positives.is_valid.sum(1), POSITIVE_PROPOSALS)
    predicted = gather_rows(rpn.ribbons, positives.indices.gather(1, columns))
    words = gather_rows(batch.words, _sample_below(batch.word_counts, POSITIVE_PROPOSALS))
    mixed = torch.cat([maxima[:, :LOCAL_MAXIMUM_PROPOSALS], predicted, _jitter_ribbons(words)], 1)
    return mixed.where((batch.word_counts > 0).view(-1, 1, 1, 1, 1), maxima)


def _sample_below(limits: Tensor, count: int) -> Tensor:
    """Return random integers (batch, count) below each of `limits`, or 0 where that is 0."""
    integers = torch.randint(2**30, (len(limits), count), device=limits.device)
    return integers % limits[:, None].clamp(min=1)


def _jitter_ribbons(ribbons: Tensor) -> Tensor:
    """Randomly shift and stretch ribbons (batch, count, 2, pairs, 2) in their own frames."""
    flat, device = ribbons.flatten(0, 1), ribbons.device
    shift, stretch = torch.randn(2, len(flat), 1, 1, device=device)
    along = 0.12 * shift + 0.15 * stretch * torch.linspace(-1, 1, flat.shape[2], device=device)
    across = 0.1 * torch.randn(len(flat), 2, 1, device=device)
    strength = 1.2 * torch.rand(len(flat), 1, 1, 1, device=device)
    offsets = torch.stack(torch.broadcast_tensors(along, across), -1) * strength
    return (flat + LocalFrame.from_ribbons(flat).to_pixels(offsets)).view(ribbons.shape)
