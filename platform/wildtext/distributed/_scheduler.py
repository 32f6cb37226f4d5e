"""The driver's event loop of a labeling job. Import this module inside `connect_ray`.

    listing -> [readers] -> [decoders] -> workers -> writer

Readers run only for remote objects and archive members, and decoders only for GPU workers. Blocks
and rows go from actor to actor. The driver handles references, counts and a bounded number of
pending files. This is Ray Core and not Ray Data, which needs every read task before it starts.
"""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import ray

from wildtext.distributed._actors import ActorPool, PoolActor
from wildtext.distributed._commits import Committer
from wildtext.distributed._events import EventQueue
from wildtext.errors import WildtextError
from wildtext.labeling.job import LabelJob
from wildtext.labeling.pages import count_pending_pages, split_pending
from wildtext.labeling.planner import Batch
from wildtext.labeling.rows import TASK_DURATION_S, TaskReport, make_crash_rows
from wildtext.labeling.summary import LabelSummary
from wildtext.labeling.workers import DecodeReport, FileReader, PageDecoder, PageLabeler
from wildtext.sources.reader import needs_reader
from wildtext.store.writer import LabelWriter

WORKERS_PER_READER = 4
DECODERS_PER_GPU = 12
MAX_CRASHES = 3
"""A page becomes an error row when it has been in this many tasks whose process died."""
_MAX_FAILED_STARTS = 3  # for each actor of the initial pool, with no success in between
_LISTED_GROUPS_AHEAD = 8


@dataclass(frozen=True, eq=False)
class _Task:
    files: Batch
    content_ref: Any = None
    pixel_ref: Any = None
    crash_count: int = 0


class Scheduler:
    """Runs batches through pools of actors, and commits each page's row exactly once.

    Args:
        job: The job.
        writer: Is moved to an actor on this node.
        initial_workers: How many workers to start at once.
        max_workers: The pool grows up to this size while tasks wait. None sets no bound.
    """

    def __init__(
        self, job: LabelJob, writer: LabelWriter, initial_workers: int, max_workers: int | None
    ) -> None:
        config, environment = job.config, job.get_bucket_environment()
        self._job, self._initial_workers, self._max_workers = job, initial_workers, max_workers
        self._events = EventQueue()
        self._committer = Committer(writer, environment, self._events)
        arguments = environment, self._committer.actor
        # Readers mostly wait, and would never start if they asked for CPUs that workers hold.
        self.readers = ActorPool(
            partial(FileReader, job.source_options.max_member_mib), arguments, num_cpus=0
        )
        self.decoders = ActorPool(partial(PageDecoder, config), arguments, num_cpus=1)
        self.workers = ActorPool(
            partial(PageLabeler, config),
            arguments,
            num_cpus=0 if config.gpu else 1,
            # Ray counts in ten-thousandths.
            num_gpus=10_000 // job.workers_per_gpu / 10_000 if config.gpu else 0,
        )

        self._listing_slots = threading.Semaphore(_LISTED_GROUPS_AHEAD)
        self._listed_groups: deque[list[Batch]] = deque()
        self._is_listing = True
        self._read_queue: deque[deque[_Task]] = deque()
        self._reader_groups: dict[PoolActor, deque[_Task]] = {}
        self._decode_queue: deque[_Task] = deque()
        self._label_queue: deque[_Task] = deque()
        self._read_output = self._decode_queue if config.gpu else self._label_queue
        self._in_flight = dict.fromkeys((self.readers, self.decoders, self.workers), 0)
        self._failed_start_count = 0

        self._task_ids = itertools.count()
        self._summary = LabelSummary()

    def run_groups(self, groups: Iterator[list[Batch]]) -> Generator[LabelSummary]:
        """Label every batch, and yield the counts of what has finished since the last yield."""
        threading.Thread(target=self._list_groups, args=(groups,), daemon=True).start()
        with _unwrap_ray_errors(), closing(self):
            for _ in range(self._initial_workers):
                self._start_actor(self.workers)
            while self._is_listing or self._has_tasks():
                self._dispatch_tasks()
                self._grow_pools()
                self._events.run_callbacks()
                self._committer.commit_if_due()
                summary, self._summary = self._summary, LabelSummary()
                yield summary

    def _list_groups(self, groups: Iterator[list[Batch]]) -> None:
        """Run in a thread, so that a slow listing does not hold up commits."""
        try:
            while self._listing_slots.acquire() and self._is_listing:
                if group := next(groups, None):
                    self._events.call_soon(self._listed_groups.append, group)
                else:
                    self._events.call_soon(setattr, self, "_is_listing", False)
                    return
        except BaseException as error:
            self._events.raise_soon(error)

    def _has_tasks(self) -> bool:
        queues = self._listed_groups, self._read_queue, self._decode_queue, self._label_queue
        return any((*queues, self._reader_groups, *self._in_flight.values()))

    # Dispatching

    def _dispatch_tasks(self) -> None:
        if self._committer.is_backlogged:
            return
        consumers = self.decoders if self._job.config.gpu else self.workers
        capacity = 2 * max(len(consumers), 1)
        while True:
            while self._listed_groups and self._can_admit(self._listed_groups[0], capacity):
                self._listing_slots.release()
                self._enqueue_tasks([_Task(batch) for batch in self._listed_groups.popleft()])
            is_dispatched = self._dispatch_one(self.workers, self._label_queue)
            if len(self._label_queue) + self._in_flight[self.decoders] < (
                len(self.decoders) + 2 * len(self.workers)
            ):
                is_dispatched |= self._dispatch_one(self.decoders, self._decode_queue)
            if not is_dispatched:
                break
        if self._read_queue or self._reader_groups:
            self._dispatch_reads(capacity)

    def _can_admit(self, group: list[Batch], capacity: int) -> bool:
        if needs_reader(group[0][0].source):
            return len(self._read_queue) <= len(self.readers)
        return len(self._read_output) < capacity

    def _enqueue_tasks(self, tasks: list[_Task]) -> None:
        """Queue tasks that have no content yet. One reader takes them, in order."""
        if needs_reader(tasks[0].files[0].source):
            self._read_queue.append(deque(tasks))
        else:
            self._read_output.extend(tasks)

    def _dispatch_reads(self, capacity: int) -> None:
        def has_capacity() -> bool:
            return len(self._read_output) + self._in_flight[self.readers] < capacity

        for reader in self.readers.ready if has_capacity() else ():
            while len(reader.tasks) < 2 and has_capacity():
                if reader not in self._reader_groups:
                    if not self._read_queue:
                        break
                    self._reader_groups[reader] = self._read_queue.popleft()
                task = self._reader_groups[reader].popleft()
                if not self._reader_groups[reader]:
                    del self._reader_groups[reader]
                content_ref, done_ref = reader.handle.read_files.remote(task.files)
                on_success = partial(self._finish_read, replace(task, content_ref=content_ref))
                self._track_task(self.readers, reader, task, done_ref, on_success)

    def _dispatch_one(self, pool: ActorPool, queue: deque[_Task]) -> bool:
        # Near the end of a job, tasks are halved and wait for an idle actor, to balance the load.
        is_short = len(queue) < len(pool)
        if not queue or not (actor := pool.find_available(allow_queueing=not is_short)):
            return False
        task = queue.popleft()
        if is_short and not task.pixel_ref and not self._is_listing:
            half_count = -(-count_pending_pages(task.files) // 2)
            first_half, *other_halves = split_pending(task.files, half_count)
            queue.extendleft(replace(task, files=files) for files in other_halves)
            task = replace(task, files=first_half)
        # After a crash, a file that has not been opened yet is also tried one page at a time.
        arguments = task.files, task.content_ref, 0 if task.crash_count else TASK_DURATION_S
        on_success: Callable[[Any], None]
        if pool is self.decoders:
            pixel_ref, report_ref = actor.handle.decode_files.remote(*arguments)
            on_success = partial(self._finish_decode, task, pixel_ref)
        else:
            task_id = next(self._task_ids)
            report_ref = actor.handle.label_files.remote(task_id, *arguments, task.pixel_ref)
            on_success = partial(self._finish_label, task, task_id)
        self._track_task(pool, actor, task, report_ref, on_success)
        return True

    def _track_task(
        self,
        pool: ActorPool,
        actor: PoolActor,
        task: _Task,
        ref: Any,
        on_success: Callable[[Any], None],
    ) -> None:
        def handle_result(future: Future[Any]) -> None:
            if task not in actor.tasks:  # its actor has been given up, and the task queued again
                return
            if (error := future.exception()) and _is_actor_lost(error):
                self._replace_actor(pool, actor)
                return
            actor.tasks.remove(task)
            pool.update_load(actor)
            self._in_flight[pool] -= 1
            if error and _is_input_lost(error):
                self._enqueue_tasks([_Task(task.files, crash_count=task.crash_count)])
            else:
                on_success(future.result())

        actor.tasks.append(task)
        pool.update_load(actor)
        self._in_flight[pool] += 1
        self._events.call_when_ready(ref, handle_result)

    # Results

    def _finish_read(self, task: _Task, _: None) -> None:
        self._read_output.append(task)

    def _finish_decode(self, task: _Task, pixel_ref: Any, report: DecodeReport) -> None:
        self._label_queue.append(replace(task, files=report.decoded, pixel_ref=pixel_ref))
        page_count = count_pending_pages(report.decoded)
        known_count = page_count + count_pending_pages(report.remaining)
        self._summary.total_count += known_count - count_pending_pages(task.files)
        self._requeue_remaining(task, report.remaining, page_count)

    def _finish_label(self, task: _Task, task_id: int, report: TaskReport) -> None:
        self._committer.accept_task(task_id, report.page_count)
        self._summary.merge_counts(report.summary)
        self._requeue_remaining(task, report.remaining, report.page_count)

    def _requeue_remaining(self, task: _Task, files: Batch, max_pages: int) -> None:
        """Split what a task did not reach into tasks of the size that it did get through."""
        batches = reversed(split_pending(files, max_pages))
        self._read_output.extendleft(_Task(batch, task.content_ref) for batch in batches)

    def _replace_actor(self, pool: ActorPool, actor: PoolActor) -> None:
        """Queue a dead actor's tasks again. The one that it was running is split into pages."""
        running, *waiting = actor.tasks
        self._in_flight[pool] -= len(actor.tasks)
        actor.tasks.clear()
        pool.remove_actor(actor)
        # If its node has died, so have its neighbors, and a retry must not be blamed for them.
        for idle_actor, ref in pool.probe_idle_actors():
            self._await_actor(pool, idle_actor, ref, is_new=False)
        crash_count = running.crash_count + 1
        tasks = [_Task(files, crash_count=crash_count) for files in split_pending(running.files, 1)]
        if crash_count >= MAX_CRASHES:
            for task in tasks:
                batch, report = make_crash_rows(task.files[0])
                task_id = next(self._task_ids)
                ray.get(self._committer.actor.stage_batch.remote(task_id, batch))
                self._finish_label(task, task_id, report)
            tasks = []
        tasks += (_Task(task.files, crash_count=task.crash_count) for task in waiting)
        tasks += self._reader_groups.pop(actor, ())
        for _, group in itertools.groupby(tasks, lambda task: needs_reader(task.files[0].source)):
            self._enqueue_tasks(list(group))

    # Pools

    def _grow_pools(self) -> None:
        """Double the workers while tasks wait for them, and keep the other pools in proportion."""
        ready_count = len(self.workers.ready)
        worker_count = min(ready_count + len(self._label_queue), max(2 * ready_count, 1))
        targets = {self.workers: min(worker_count, self._max_workers or worker_count)}
        consumer_count = ready_count
        if self._job.config.gpu:
            gpu_count = -(-max(ready_count, 1) // self._job.workers_per_gpu)
            consumer_count = len(self.decoders.ready)
            demand = self._in_flight[self.decoders] + len(self._decode_queue)
            targets[self.decoders] = min(DECODERS_PER_GPU * gpu_count, demand)
        if self._read_queue or self._reader_groups:
            targets[self.readers] = 1 + consumer_count // WORKERS_PER_READER
        for pool, target in targets.items():
            for _ in range(target - len(pool)):
                self._start_actor(pool)

    def _start_actor(self, pool: ActorPool) -> None:
        self._await_actor(pool, *pool.start_actor(), is_new=True)

    def _await_actor(self, pool: ActorPool, actor: PoolActor, ref: Any, is_new: bool) -> None:
        def handle_result(future: Future[None]) -> None:
            if not ((error := future.exception()) and _is_actor_lost(error)):
                future.result()
                pool.mark_ready(actor)
                self._failed_start_count = 0
                return
            pool.remove_actor(actor)
            if group := self._reader_groups.pop(actor, None):
                self._read_queue.append(group)
            self._failed_start_count += is_new
            if self._failed_start_count >= _MAX_FAILED_STARTS * self._initial_workers:
                raise WildtextError(f"the workers keep failing to start: {error}")

        self._events.call_when_ready(ref, handle_result)

    def close(self) -> None:
        """Commit what has been accepted, also after an interrupt, and stop the actors."""
        self._is_listing = False
        self._listing_slots.release()
        with closing(self._committer):
            for pool in self._in_flight:
                pool.close()


@contextmanager
def _unwrap_ray_errors() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
        if isinstance(cause, ray.exceptions.RayActorError):  # any other actor is replaced
            raise WildtextError(f"the writer died; run the job again to resume: {cause}") from error
        raise cause from None


def _is_actor_lost(error: BaseException) -> bool:
    """Return whether the called actor died. A task's own exception is a RayTaskError."""
    lost_errors = ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError
    return isinstance(error, lost_errors) and not isinstance(error, ray.exceptions.RayTaskError)


def _is_input_lost(error: BaseException) -> bool:
    """Return whether a block went down with its node or its producer."""
    cause = getattr(error, "cause", None) or error
    return isinstance(cause, ray.exceptions.ObjectLostError)
