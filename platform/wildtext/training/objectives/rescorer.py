"""The rescorer's training objective, on the true and false positives of a frozen detector."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from wildtext.geometry import ribbons
from wildtext.inference.detection.executor import DetectionExecutor
from wildtext.inference.detection.requests import DetectionRequest
from wildtext.inference.detection.rescorer_crops import extract_rescorer_crop
from wildtext.inference.runtimes.torch import TorchRuntime
from wildtext.modeling.detector import PolygonFRCNN
from wildtext.modeling.layers import to_module_device
from wildtext.structures.detections import Detections
from wildtext.training.data.targets import DetectorBatch
from wildtext.training.objectives.losses import compute_cross_entropy, compute_weighted_mean
from wildtext.training.objectives.matching import (
    compute_iou_targets,
    compute_valid_mask,
    match_ground_truth,
)

PROPOSAL_MIN_SCORE = 0.15
REFINE_ITERATIONS = 2
CROPS_PER_IMAGE = 16
# Detection scores and their sampling weights: uncertain detections are sampled most.
SAMPLING_CURVE = ((PROPOSAL_MIN_SCORE, 0.3, 0.65, 0.75), (0.01, 1, 1, 0.3))
BACKGROUND_BOX = (32, 48, 96, 80)
# The standard deviation of each end's and each side's offset, in lengths and text heights.
JITTER_STD = (0.025, 0.04)
CORRUPTION_STD = (0.3, 0.17)
CORRUPTION_PROBABILITY = 0.25
CORRUPTION_MIN_SCORE = 0.6
SCORE_IOU_RANGE = (0.35, 0.7)
IGNORED_MAX_TARGET = 0.4


class RescorerObjective(nn.Module):
    """Trains only the later layers of `network.checker`."""

    def __init__(self, network: PolygonFRCNN) -> None:
        super().__init__()
        assert network.checker
        self.network = network.requires_grad_(False)
        network.checker.requires_grad_(True)
        for layer in network.checker.get_early_layers():
            layer.requires_grad_(False)

    def forward(self, arrays: DetectorBatch[np.ndarray]) -> dict[str, Tensor]:
        assert self.network.checker
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        images = list(np.asarray(arrays.pixels))
        indices, sampled = _sample_ribbons(self._detect_images(images), rng)
        crops = [extract_rescorer_crop(images[i], r) for i, r in zip(indices, sampled, strict=True)]
        augmented = augment_crops(np.array(crops), rng)
        logits = self.network.checker.train()(to_module_device(self, augmented))

        batch = arrays.map_arrays(partial(to_module_device, self))
        proposals = to_module_device(self, sampled).float()[:, None]  # one row for each
        rows = to_module_device(self, indices)
        ious, _ = match_ground_truth(proposals, batch.words[rows])
        targets = compute_iou_targets(ious[:, 0], SCORE_IOU_RANGE)
        image_shape = batch.pixels.shape[1:3]
        is_valid = compute_valid_mask(proposals, batch.matched_indices[rows], image_shape)
        weights = is_valid[:, 0] | (targets > IGNORED_MAX_TARGET)
        return {"check": compute_weighted_mean(compute_cross_entropy(logits, targets), weights)}

    def _detect_images(self, images: list[np.ndarray]) -> list[Detections]:
        requests = [
            DetectionRequest(image, PROPOSAL_MIN_SCORE, refine_iterations=REFINE_ITERATIONS)
            for image in images
        ]
        responses = DetectionExecutor(TorchRuntime(self.network.eval())).run_requests(requests)
        return [response.refined.apply_nms() for response in responses]


def augment_crops(crops: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Randomly rotate, invert and permute the channels of (count, height, width, 3), in place."""
    for crop in crops:
        rotated = crop[::-1, ::-1] if rng.random() < 0.1 else crop
        crop[:] = (255 - rotated if rng.random() < 0.3 else rotated)[..., rng.permutation(3)]
    return crops


def _sample_ribbons(
    detections: list[Detections], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return image indices (count,) and jittered ribbons (count, 2, pairs, 2)."""
    pairs = detections[0].ribbons.shape[2]
    # One fixed box per image gives examples even to a batch without detections.
    background = Detections(ribbons.from_box(BACKGROUND_BOX, pairs)[None], np.zeros(1))
    image_indices = np.repeat(np.arange(len(detections)), [len(d) + 1 for d in detections])
    candidates = Detections.concatenate([d + background for d in detections])
    weights = np.interp(candidates.scores, *SAMPLING_CURVE)
    chosen = rng.choice(len(weights), CROPS_PER_IMAGE * len(detections), p=weights / weights.sum())

    jittered = []
    for ribbon, score in zip(candidates.ribbons[chosen], candidates.scores[chosen], strict=True):
        is_corrupted = score > CORRUPTION_MIN_SCORE and rng.random() < CORRUPTION_PROBABILITY
        std = CORRUPTION_STD if is_corrupted else JITTER_STD
        (start, top), (stop, bottom) = rng.normal(0, std, (2, 2)).clip(-0.7, 0.35)
        along, across = np.linspace(start, 1 - stop, pairs), np.array([top, 1 - bottom])
        jittered.append(ribbons.sample_grid(ribbon, along, across))
    return image_indices[chosen], np.array(jittered)
