"""Running the requests of all inference passes on the two networks, in batches."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import batched, pairwise
from typing import Any

import numpy as np

from wildtext.geometry.ribbons import orient_left_to_right
from wildtext.inference.activations import sigmoid
from wildtext.inference.detection.proposals import select_proposals
from wildtext.inference.detection.requests import (
    DetectionRequest,
    DetectionResponse,
    Task,
    gather_tasks,
)
from wildtext.inference.detection.rescoring import combine_stage_scores
from wildtext.inference.runtimes.base import Runtime
from wildtext.inference.runtimes.batching import Shape, round_up_shape
from wildtext.structures.detections import Detections
from wildtext.structures.images import MEAN_PIXEL_VALUE

LOCATION_MIN_SCORE = 0.1
"""Locations below this stay on the device, unless a request asks for them."""
REFINE_MIN_SCORE = 0.3
"""A proposal is refined again only if its score is above this."""
REFINE_STOP_IOU = 0.9
"""A proposal is not refined again once its predicted IoU reaches this."""


@dataclass(frozen=True)
class DetectionExecutor:
    """Groups requests as the runtime's `batch_policy` says. The grouping changes no result."""

    runtime: Runtime

    def run_tasks[Result](self, tasks: Iterable[Task[Result]]) -> list[Result]:
        """Run one task for each image to completion, and return their results in order."""
        results: list[Result] = []
        for group in batched(tasks, self.runtime.batch_policy.max_images):
            with closing(gather_tasks(group)) as task:
                responses = None
                try:
                    while True:
                        responses = self.run_requests(task.send(responses))
                except StopIteration as stop:
                    results += stop.value
        return results

    def run_requests(self, requests: Sequence[DetectionRequest]) -> list[DetectionResponse]:
        """Return each request's response. One batch's feature maps are held at a time."""
        policy = self.runtime.batch_policy
        indices_by_canvas = defaultdict(list)
        for index, request in enumerate(requests):
            indices_by_canvas[policy.choose_canvas(request.pixels.shape[:2])].append(index)
        responses: dict[int, DetectionResponse] = {}
        for canvas, indices in indices_by_canvas.items():
            batch_size = max(policy.max_pixels // math.prod(canvas), 1)
            for batch in batched(indices, batch_size):
                results = self._run_batch([requests[index] for index in batch], canvas)
                responses.update(zip(batch, results, strict=True))
        return [responses[index] for index in range(len(requests))]

    def _run_batch(
        self, requests: Sequence[DetectionRequest], canvas: Shape
    ) -> list[DetectionResponse]:
        *outputs, fine, coarse = self.runtime.run_proposer(*self._stack_images(requests, canvas))
        min_score = min(LOCATION_MIN_SCORE, *(request.min_score for request in requests))
        locations, is_maximum, image_indices = self._fetch_locations(outputs, min_score)
        starts = np.searchsorted(image_indices, range(len(requests) + 1))
        spans = [slice(*bounds) for bounds in pairwise(starts)]
        selected, unrefined = zip(
            *(
                select_proposals(request, locations[span], is_maximum[span])
                for request, span in zip(requests, spans, strict=True)
            ),
            strict=True,
        )
        refined = self._refine_proposals(requests, selected, fine, coarse)
        by_request = refined, unrefined, [locations[span] for span in spans]
        return list(map(DetectionResponse, *by_request, strict=True))

    def _stack_images(
        self, requests: Sequence[DetectionRequest], canvas: Shape
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the arguments of `Runtime.run_proposer`. Rows that fill the bucket are empty."""
        row_count = self.runtime.batch_policy.count_padded_rows(len(requests))
        images = np.full((row_count, *canvas, 3), MEAN_PIXEL_VALUE, np.uint8)
        shapes = np.zeros((row_count, 2), int)
        for row, request in enumerate(requests):
            height, width = request.pixels.shape[:2]
            images[row, :height, :width] = request.pixels
            shapes[row] = round_up_shape((height, width))
        return images, shapes

    def _fetch_locations(
        self, outputs: Sequence[Any], min_score: float
    ) -> tuple[Detections, np.ndarray, np.ndarray]:
        """Return the locations above `min_score`, their local-maximum flags and image indices."""
        indices = self.runtime.find_nonzero(outputs[0] > math.log(min_score / (1 - min_score)))
        logits, is_maximum, ribbons, image_indices = self.runtime.to_numpy(
            *(output[indices] for output in outputs), indices[0]
        )
        return Detections(ribbons, sigmoid(logits)), is_maximum.astype(bool), image_indices

    def _refine_proposals(
        self,
        requests: Sequence[DetectionRequest],
        by_image: Sequence[Detections],
        fine: Any,
        coarse: Any,
    ) -> list[Detections]:
        """Regress and score the proposals of a batch, up to `refine_iterations` times each."""
        policy, counts = self.runtime.batch_policy, [len(each) for each in by_image]
        proposals = Detections.concatenate(by_image)
        image_indices = np.repeat(np.arange(len(counts)), counts)
        ribbons, ious = proposals.ribbons.copy(), np.empty_like(proposals.scores)
        limits = np.repeat([request.refine_iterations for request in requests], counts)
        pending, scores, iteration = np.arange(len(proposals)), proposals.scores, 0
        while len(pending):
            for start in range(0, len(pending), policy.max_proposals):
                rows = policy.pad_rows(pending[start : start + policy.max_proposals])
                inputs = fine, coarse, ribbons[rows], image_indices[rows]
                outputs = self.runtime.run_graph("head", *inputs)
                logits, ribbons[rows] = self.runtime.to_numpy(*outputs)
                ious[rows] = sigmoid(logits)
            scores = combine_stage_scores(proposals.scores, ious)
            iteration += 1
            is_uncertain = (scores > REFINE_MIN_SCORE) & (ious < REFINE_STOP_IOU)
            pending = np.flatnonzero(is_uncertain & (limits > iteration))
        refined = Detections(orient_left_to_right(ribbons), scores)
        return [refined[slice(*bounds)] for bounds in pairwise(np.cumsum([0, *counts]))]
