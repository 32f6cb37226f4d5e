"""What an inference pass asks of the networks, and how it waits for the result.

A pass is a coroutine for one image. It suspends at `run_requests`, so that the executor can combine
the requests of many images into a few network calls. There is no event loop and no concurrency.
"""

import types
from collections.abc import Coroutine, Generator, Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from wildtext.structures.detections import Detections


@dataclass(frozen=True)
class DetectionRequest:
    """Proposes, selects and refines ribbons in one input. Heights are in its pixels."""

    pixels: np.ndarray
    """uint8 (height, width, 3), already resized."""
    min_score: float
    """A location is selected only if its score is above this, and its height above the next."""
    min_height_px: float = 0
    maxima_only: bool = False
    """Select only local maxima, and not the best location of a word that has none."""
    refine_iterations: int = 1
    """The maximum number of times that the RoI head refines a proposal."""
    refine_min_score: float = 0
    refine_min_height_px: float = 0
    """A selected proposal skips the RoI head if it is below `refine_min_score` or this."""


class DetectionResponse(NamedTuple):
    """In the pixels of the request."""

    refined: Detections
    unrefined: Detections
    locations: Detections
    """The proposals of all locations with a notable score, selected or not."""

    def scale_coordinates(self, factors: np.ndarray) -> DetectionResponse:
        return DetectionResponse(*(detections.scale_coordinates(factors) for detections in self))


type Task[Result] = Coroutine[Any, Any, Result]


@types.coroutine
def run_requests(
    *requests: DetectionRequest,
) -> Generator[tuple[DetectionRequest, ...], list[DetectionResponse], list[DetectionResponse]]:
    """Suspend the awaiting task until the executor has a response to each request."""
    return (yield requests)


async def gather_tasks[Result](tasks: Iterable[Task[Result]]) -> list[Result]:
    """Advance `tasks` in lockstep, with their requests combined, and return their results."""
    results: dict[Task[Result], Any] = dict.fromkeys(tasks)
    responses: dict[Task[Result], list[DetectionResponse] | None] = dict.fromkeys(results)
    try:
        while True:
            requests = {}
            for task, task_responses in responses.items():
                try:
                    requests[task] = task.send(task_responses)
                except StopIteration as stop:
                    results[task] = stop.value
            if not requests:
                return list(results.values())
            combined = iter(await run_requests(*chain.from_iterable(requests.values())))
            responses = {task: list(islice(combined, len(r))) for task, r in requests.items()}
    finally:
        for task in results:  # after an error, some have not finished or even started
            task.close()
