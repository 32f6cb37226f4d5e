"""The driver's side of the writer actor. Import this module inside `connect_ray`."""

import os
import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wildtext.distributed._actors import WriterActor
from wildtext.distributed._events import EventQueue
from wildtext.store.writer import COMMIT_INTERVAL_S, MAX_PART_ROWS, LabelWriter

_MAX_UNCOMMITTED_ROWS = 5 * MAX_PART_ROWS
_CREDENTIAL_PREFIXES = ("AWS_", "AZURE_STORAGE_", "GOOGLE_")


class Committer:
    """Moves `writer` to an actor on this node, and has it commit the rows of accepted tasks.

    Attributes:
        actor: The `WriterActor`, to which workers send each task's rows.
    """

    def __init__(
        self, writer: LabelWriter, environment: Mapping[str, str], events: EventQueue
    ) -> None:
        # The output may be a local directory, or a bucket that only the driver has keys for.
        credentials = {k: v for k, v in os.environ.items() if k.startswith(_CREDENTIAL_PREFIXES)}
        this_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), False)
        self.actor = WriterActor.options(scheduling_strategy=this_node).remote(  # type: ignore[attr-defined]
            {**environment, **credentials}, writer
        )
        self._events = events
        self._task_ids: list[int] = []
        self._row_count = 0
        self._commit_ref: Any = None
        self._committed_at = time.monotonic()

    @property
    def is_backlogged(self) -> bool:
        return self._row_count > _MAX_UNCOMMITTED_ROWS

    def accept_task(self, task_id: int, row_count: int) -> None:
        self._task_ids.append(task_id)
        self._row_count += row_count

    def commit_if_due(self) -> None:
        is_due = time.monotonic() - self._committed_at >= COMMIT_INTERVAL_S
        is_full = self._row_count >= MAX_PART_ROWS
        if self._task_ids and not self._commit_ref and (is_due or is_full):
            self._start_commit()
            self._events.call_when_ready(self._commit_ref, self._finish_commit)

    def close(self) -> None:
        """Commit every accepted task, and stop the actor."""
        try:
            if self._commit_ref:
                ray.get(self._commit_ref)
            self._start_commit()
            ray.get(self._commit_ref)
        finally:
            ray.kill(self.actor)

    def _start_commit(self) -> None:
        task_ids, self._task_ids, self._row_count = self._task_ids, [], 0
        self._commit_ref = self.actor.commit_tasks.remote(task_ids)
        self._committed_at = time.monotonic()

    def _finish_commit(self, future: Future[None]) -> None:
        self._commit_ref = None
        future.result()
