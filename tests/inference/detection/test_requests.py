from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from wildtext.inference.detection.executor import DetectionExecutor
from wildtext.inference.detection.requests import gather_tasks, run_requests
from wildtext.inference.runtimes.batching import BatchPolicy


@dataclass(frozen=True)
class NegatingExecutor(DetectionExecutor):
    rounds: list = field(default_factory=list)

    def run_requests(self, requests):
        self.rounds.append(list(requests))
        return [-request for request in requests]


def make_executor(max_images):
    return NegatingExecutor(SimpleNamespace(batch_policy=BatchPolicy(max_images)))


async def request_in_turn(*values):
    return [(await run_requests(value))[0] for value in values]


def test_executor_combines_the_requests_of_nested_tasks():
    executor = make_executor(max_images=3)
    nested = gather_tasks([request_in_turn(3, 4), request_in_turn(5)])
    tasks = [request_in_turn(1, 2), request_in_turn(), nested, request_in_turn(6)]
    assert executor.run_tasks(tasks) == [[-1, -2], [], [[-3, -4], [-5]], [-6]]
    assert executor.rounds == [[1, 3, 5], [2, 4], [6]]


def test_executor_raises_the_error_of_a_task_and_closes_the_others():
    async def raise_error():
        raise ValueError("damaged")

    tasks = [request_in_turn(1), raise_error(), request_in_turn(2)]
    with pytest.raises(ValueError, match="damaged"):
        make_executor(max_images=3).run_tasks(tasks)
    assert [task.cr_frame for task in tasks] == [None] * 3
