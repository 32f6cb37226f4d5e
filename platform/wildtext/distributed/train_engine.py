"""The training engine on Ray: Ray Data loads the batches and Ray Train runs DDP.

Import this module inside `connect_ray`.
"""

import logging
import logging.handlers
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from typing import Any

import ray
import ray.train.torch
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.train import DataConfig, FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchConfig, TorchTrainer
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from wildtext.distributed._compat import make_file_rendezvous_config, throttle_scheduler
from wildtext.distributed._tasks import (
    find_user_error,
    iter_results,
    limit_object_store_memory,
    map_items,
)
from wildtext.distributed.cluster import Cluster
from wildtext.training.data.loader import BatchLoader
from wildtext.training.engine import WorkerFailedError, WorkerFunction, set_thread_count
from wildtext.utils.paths import is_local

# A worker leaves this fraction of its last CPU to the loader tasks, which could otherwise starve.
LOADER_CPUS = 0.5
QUEUED_BYTES_PER_PROCESS = 128 * 2**20  # Ray Data would otherwise fill the object store
MAX_THREADS_PER_WORKER = 16
PLACEMENT_TIMEOUT_S = 1
LOG_POLL_INTERVAL_S = 0.5


@dataclass(frozen=True)
class RayEngine:
    """A `training.engine.Engine` on the connected Ray cluster."""

    worker_count: int
    gpu: bool
    run_directory: Path
    """Ray Train keeps its own subdirectory here, and checks that every node can see it."""
    cluster: Cluster

    def map_items(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
        return iter_results(map_items(function, items, max_tasks=sum(_get_node_cpus())))

    def run_workers(
        self, function: WorkerFunction, loader: BatchLoader, completed_steps: int
    ) -> None:
        # After a failure, another job may have taken the workers' resources.
        self.cluster.resolve_worker_count(self.worker_count, self.gpu)
        thread_count = 1 if self.gpu else self._resolve_thread_count()
        chunks = self._build_chunk_dataset(loader, completed_steps)
        # On any other node, the queue would be lost if that node were preempted.
        driver_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), False)
        log_queue = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": driver_node})
        with tempfile.TemporaryDirectory(prefix="wildtext-") as rendezvous_directory:
            trainer = TorchTrainer(
                _TrainLoop(function, thread_count, log_queue).run,
                torch_config=(
                    make_file_rendezvous_config(rendezvous_directory)
                    if self.cluster.is_private
                    else TorchConfig()
                ),
                scaling_config=ScalingConfig(
                    num_workers=self.worker_count,
                    use_gpu=self.gpu,
                    resources_per_worker={"CPU": thread_count - LOADER_CPUS},
                ),
                datasets={"chunks": chunks},
                dataset_config=DataConfig(
                    execution_options=chunks.context.execution_options, enable_shard_locality=False
                ),
                run_config=self._build_run_config(),
            )
            try:
                _forward_logs_during(trainer.fit, log_queue)
            except (ray.train.TrainingFailedError, ray.exceptions.RayError) as error:
                causes = map(find_user_error, getattr(error, "worker_failures", {}).values())
                raise next(filter(None, causes), WorkerFailedError(str(error))) from error
            finally:
                log_queue.shutdown(force=True)

    def _build_chunk_dataset(self, loader: BatchLoader, completed_steps: int) -> ray.data.Dataset:
        spare_cpus = sum(_get_node_cpus()) - self.worker_count
        task_count = max(spare_cpus, 1) if self.gpu else self.worker_count
        indices = loader.get_chunk_indices(completed_steps)
        chunks = map_items(loader.load_chunk, indices, task_count, LOADER_CPUS)
        throttle_scheduler(chunks)
        process_count = task_count + self.worker_count
        limit_object_store_memory(chunks, process_count * QUEUED_BYTES_PER_PROCESS)
        return chunks

    def _resolve_thread_count(self) -> int:
        """Return the most threads per worker with which all workers fit in the free CPUs."""
        node_cpus = _get_node_cpus()
        is_private = self.cluster.is_private
        free_cpus = sum(node_cpus) if is_private else ray.available_resources().get("CPU", 0)
        for count in range(min(int(free_cpus // self.worker_count), MAX_THREADS_PER_WORKER), 1, -1):
            fits_nodes = sum(cpus // count for cpus in node_cpus) >= self.worker_count
            # The free CPUs may be split among the nodes in any way.
            if fits_nodes and (is_private or _can_reserve([{"CPU": count}] * self.worker_count)):
                return count
        return 1

    def _build_run_config(self) -> RunConfig:
        storage_path, filesystem = str(self.run_directory), None
        if not is_local(self.run_directory):
            remote: Any = self.run_directory
            storage_path, filesystem = remote.path, PyFileSystem(FSSpecHandler(remote.fs))
        return RunConfig(
            name="ray",
            storage_path=storage_path,
            storage_filesystem=filesystem,
            # By default Ray Train retries forever when it cannot schedule the workers.
            failure_config=FailureConfig(controller_failure_limit=0),  # type: ignore[call-arg]
        )


@dataclass(frozen=True)
class _TrainLoop:
    """What each Ray Train worker runs."""

    function: WorkerFunction
    thread_count: int
    log_queue: Queue

    def run(self) -> None:
        set_thread_count(self.thread_count)
        logger = logging.getLogger("wildtext")
        logger.setLevel(logging.INFO)
        logger.addHandler(logging.handlers.QueueHandler(self.log_queue))
        chunks = iter_results(ray.train.get_dataset_shard("chunks"))
        self.function(chunks, ray.train.torch.get_device())


def _forward_logs_during(fit: Callable[[], object], log_queue: Queue) -> None:
    """Call `fit` in a thread, and meanwhile pass the workers' log records to the local loggers.

    On the main thread, Ray Train would catch SIGINT and report the interrupted run as a success.
    """
    outcome: Future[object] = Future()

    def run_fit() -> None:
        try:
            outcome.set_result(fit())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run_fit, daemon=True).start()
    while not (outcome.done() and log_queue.empty()):
        with suppress(Empty):
            record = log_queue.get(timeout=LOG_POLL_INTERVAL_S)
            logger = logging.getLogger(record.name)
            if logger.isEnabledFor(record.levelno):
                logger.handle(record)
    outcome.result()


def _can_reserve(bundles: list[dict[str, float]]) -> bool:
    group = ray.util.placement_group(bundles)
    try:
        return group.wait(PLACEMENT_TIMEOUT_S)
    finally:
        ray.util.remove_placement_group(group)


def _get_node_cpus() -> list[int]:
    return [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
