"""Ray actors for the stages of a labeling job, and pools of them. Import inside `connect_ray`."""

import os
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import ray

from wildtext.errors import ImageError
from wildtext.labeling.rows import TaskReport
from wildtext.sources.members import ArchiveListing, list_archive
from wildtext.sources.source import Source, SourceOptions
from wildtext.store.writer import LabelWriter, RowBatch
from wildtext.utils.processes import override_environment


@ray.remote(max_restarts=0)
class StageActor:
    """Hosts an object from `labeling.workers`."""

    def __init__(self, environment: Mapping[str, str], writer: Any) -> None:
        os.environ.update(environment)
        self._writer = writer

    def start_stage(self, create_stage: Callable[[], Any]) -> None:
        """Build the object. Unlike a constructor's, this method's exceptions reach the caller."""
        self._stage = create_stage()

    def check_health(self) -> None:
        """Return, if this actor is alive."""

    @ray.method(num_returns=2)
    def read_files(self, *arguments: Any) -> tuple[Any, None]:
        """Return the block, and a second value that the driver can wait for without fetching it."""
        return self._stage.read_files(*arguments), None

    @ray.method(num_returns=2)
    def decode_files(self, *arguments: Any) -> tuple[Any, Any]:
        return self._stage.decode_files(*arguments)

    def label_files(self, task_id: int, *arguments: Any) -> TaskReport:
        """Send the rows to the writer, and only the counts to the driver."""
        batch, report = self._stage.label_files(*arguments)
        ray.get(self._writer.stage_batch.remote(task_id, batch))
        return report


@ray.remote(num_cpus=0, max_restarts=0, max_concurrency=2)  # type: ignore[call-overload]
class WriterActor:
    """Holds each task's rows until the driver accepts the task, so that a retry adds no duplicate.

    Its second thread stages rows during a commit.
    """

    def __init__(self, environment: Mapping[str, str], writer: LabelWriter) -> None:
        os.environ.update(environment)
        self._writer = writer
        self._batches: dict[int, RowBatch] = {}

    def stage_batch(self, task_id: int, batch: RowBatch) -> None:
        self._batches[task_id] = batch

    def commit_tasks(self, task_ids: Sequence[int]) -> None:
        self._writer.commit_batches([self._batches.pop(task_id) for task_id in task_ids])


@ray.remote(num_cpus=0, scheduling_strategy="SPREAD")
def _list_archive(
    environment: Mapping[str, str], archive: Source, options: SourceOptions
) -> ArchiveListing:
    with override_environment(environment):
        return list_archive(archive, options)


def list_archive_on_ray(
    environment: Mapping[str, str], archive: Source, options: SourceOptions
) -> ArchiveListing:
    """Run `list_archive` in a task, since parsing headers would saturate the driver."""
    try:
        return ray.get(_list_archive.remote(environment, archive, options))
    except ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError:
        error = ImageError("the archive crashed the process that listed it", retry=True)
        return ArchiveListing([archive._replace(error=error)], skipped_count=0)


@dataclass(eq=False)
class PoolActor:
    handle: Any
    tasks: deque[Any] = field(default_factory=deque)
    """Those in flight. The first is running."""


class ActorPool:
    """Actors of one stage. One that Ray cannot schedule yet is the autoscaler's signal to grow."""

    def __init__(
        self, create_stage: Callable[[], Any], arguments: tuple[Any, ...], **resources: float
    ) -> None:
        self._create_stage, self._arguments = create_stage, arguments
        self._actor_class = StageActor.options(**resources)  # type: ignore[attr-defined]
        self.starting: set[PoolActor] = set()
        self.ready: set[PoolActor] = set()
        self._by_load: tuple[set[PoolActor], set[PoolActor]] = set(), set()

    def __len__(self) -> int:
        return len(self.starting) + len(self.ready)

    def start_actor(self) -> tuple[PoolActor, ray.ObjectRef]:
        """Return a new actor, and a reference that resolves when it can take tasks."""
        actor = PoolActor(self._actor_class.remote(*self._arguments))
        self.starting.add(actor)
        return actor, actor.handle.start_stage.remote(self._create_stage)

    def probe_idle_actors(self) -> list[tuple[PoolActor, ray.ObjectRef]]:
        """Hold back each idle actor, and return it with a reference that resolves if it lives."""
        actors = list(self._by_load[0])
        self._by_load[0].clear()
        self.ready.difference_update(actors)
        self.starting.update(actors)
        return [(actor, actor.handle.check_health.remote()) for actor in actors]

    def mark_ready(self, actor: PoolActor) -> None:
        self.starting.remove(actor)
        self.ready.add(actor)
        self.update_load(actor)

    def find_available(self, allow_queueing: bool) -> PoolActor | None:
        """Return an idle actor or, if `allow_queueing`, one with a single task."""
        idle, busy = self._by_load
        return next(iter(idle or (busy if allow_queueing else ())), None)

    def update_load(self, actor: PoolActor) -> None:
        """Call this after changing `actor.tasks`."""
        for load, actors in enumerate(self._by_load):
            if len(actor.tasks) == load and actor in self.ready:
                actors.add(actor)
            else:
                actors.discard(actor)

    def remove_actor(self, actor: PoolActor) -> None:
        self.starting.discard(actor)
        self.ready.discard(actor)
        self.update_load(actor)
        ray.kill(actor.handle)

    def close(self) -> None:
        for actor in self.starting | self.ready:
            self.remove_actor(actor)
