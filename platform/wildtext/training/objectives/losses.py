"""Loss functions on plain tensors."""

import torch
import torch.nn.functional as F
from torch import Tensor

from wildtext.modeling.layers import LocalFrame


def compute_vertex_error(predicted: Tensor, target: Tensor) -> Tensor:
    """Return the mean L1 vertex distance (...) of ribbons (..., 2, pairs, 2).

    The unit is each target's `LocalFrame`. A ribbon has the same polygon from either end, so the
    smaller error of the two directions counts.
    """
    flat_predicted, flat_target = predicted.flatten(0, -4), target.flatten(0, -4)
    frame = LocalFrame.from_ribbons(flat_target)
    forward, backward = (
        frame.from_pixels(ribbons - flat_target).abs().sum(-1).mean((1, 2))
        for ribbons in (flat_predicted, flat_predicted.flip(1, 2))
    )
    return torch.minimum(forward, backward).view(target.shape[:-3])


def compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return 0 if all weights are 0, as in a batch without text. The shapes must be equal."""
    return (values * weights).sum() / weights.sum().clamp(min=1e-6)


def compute_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the elementwise binary cross-entropy with soft `targets`."""
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def compute_quality_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy, down-weighted near the soft `targets` (Li et al., 2020)."""
    return compute_cross_entropy(logits, targets) * (logits.sigmoid() - targets).square()


def compute_mask_loss(logits: Tensor, targets: Tensor, is_valid: Tensor) -> Tensor:
    """Return twice the cross-entropy plus the Dice loss, over the valid elements."""
    predicted, targets = logits.sigmoid() * is_valid, targets * is_valid
    dice = 2 * (predicted * targets).sum() / (predicted.square().sum() + targets.square().sum() + 1)
    return 2 * compute_weighted_mean(compute_cross_entropy(logits, targets), is_valid) + 1 - dice


def compute_density_weights(counts: Tensor, typical_count: int) -> Tensor:
    """Return per-image weights that keep dense pages from dominating a batch of photos."""
    return (typical_count / counts.clamp(min=typical_count)) ** 0.75
