"""Matching proposals to the ground truth, on fixed shapes and without host synchronization."""

import torch
from torch import Size, Tensor

from wildtext.config.detector import STRIDES
from wildtext.modeling.roi_head import sample_features_dense
from wildtext.training.data.targets import IGNORE_MIN_COVERAGE, IGNORED
from wildtext.training.objectives.overlaps import compute_ribbon_iou

BOX_CANDIDATE_COUNT = 3


def gather_rows(values: Tensor, indices: Tensor) -> Tensor:
    """Select (batch, count, ...) from `values` (batch, rows, ...) by `indices` (batch, count)."""
    return values.take_along_dim(indices.view(*indices.shape, *[1] * (values.ndim - 2)), 1)


def match_ground_truth(proposals: Tensor, words: Tensor) -> tuple[Tensor, Tensor]:
    """Match each proposal to a word of its image.

    The polygon IoU is computed only for the `BOX_CANDIDATE_COUNT` best words by bounding-box IoU.

    Args:
        proposals: Ribbons (batch, count, 2, pairs, 2).
        words: Ribbons (batch, words, 2, pairs, 2).

    Returns:
        The best polygon IoU (batch, count), and that word's index.
    """
    low, high = proposals.amin((2, 3))[:, :, None], proposals.amax((2, 3))[:, :, None]
    word_low, word_high = words.amin((2, 3))[:, None], words.amax((2, 3))[:, None]
    overlap = (torch.minimum(high, word_high) - torch.maximum(low, word_low)).clamp(min=0).prod(-1)
    union = (high - low).prod(-1) + (word_high - word_low).prod(-1) - overlap
    candidates = (overlap / (union + 1e-3)).topk(BOX_CANDIDATE_COUNT).indices
    ious = compute_ribbon_iou(
        proposals.repeat_interleave(BOX_CANDIDATE_COUNT, 1),
        gather_rows(words, candidates.flatten(1)),
    )
    best_ious, columns = ious.view(candidates.shape).max(-1)
    return best_ious, candidates.gather(2, columns[..., None])[..., 0]


def compute_iou_targets(ious: Tensor, iou_range: tuple[float, float]) -> Tensor:
    """Map IoUs linearly to score targets: 0 at the start of `iou_range`, and 1 at its end."""
    low, high = iou_range
    return ((ious - low) / (high - low)).clamp(0, 1)


def compute_valid_mask(proposals: Tensor, matched_indices: Tensor, image_shape: Size) -> Tensor:
    """Return whether each proposal (batch, count) lies mostly outside the ignore regions.

    Args:
        proposals: Ribbons (batch, count, 2, pairs, 2).
        matched_indices: As in `DetectorBatch`.
        image_shape: The images' (height, width).
    """
    height, width = (side // STRIDES[0] for side in image_shape)
    ignore_map = (matched_indices[:, : height * width] == IGNORED).view(-1, height, width, 1)
    coverage = sample_features_dense(ignore_map, proposals.mean(2) / STRIDES[0])
    return coverage.mean((2, 3)) <= IGNORE_MIN_COVERAGE
