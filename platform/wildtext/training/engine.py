"""Where a run executes. `wildtext.distributed.train_engine` has the engine that uses Ray."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from wildtext.training.data.loader import BatchLoader, Chunk
from wildtext.utils.cpus import count_usable_cpus

MAX_LOADER_PROCESSES = 16  # each one imports torch

type WorkerFunction = Callable[[Iterable[Chunk], torch.device], None]
"""Trains one worker on its chunks, on its device."""


class WorkerFailedError(Exception):
    """A worker died. Restarting from the last checkpoint may succeed."""


class Engine(Protocol):
    @property
    def worker_count(self) -> int: ...

    def map_items(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
        """Return `function(item)` for each item, in any order."""

    def run_workers(
        self, function: WorkerFunction, loader: BatchLoader, completed_steps: int
    ) -> None:
        """Call `function` on every worker, with that worker's chunks after `completed_steps`."""


@dataclass(frozen=True)
class InProcessEngine:
    """One worker, in the calling process."""

    device: torch.device
    worker_count: ClassVar[int] = 1

    def map_items(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterable[Any]:
        return map(function, items)

    def run_workers(
        self, function: WorkerFunction, loader: BatchLoader, completed_steps: int
    ) -> None:
        if self.device.type == "cuda":
            process_count = min(max(count_usable_cpus() - 1, 1), MAX_LOADER_PROCESSES)
            function(build_data_loader(loader, completed_steps, process_count), self.device)
        else:
            function(loader.iter_chunks(completed_steps), self.device)


def set_thread_count(count: int) -> None:
    """Limit torch in this worker process to `count` threads, and OpenCV to one."""
    torch.set_num_threads(count)
    cv2.setNumThreads(1)


def build_data_loader(
    loader: BatchLoader, completed_steps: int, process_count: int
) -> Iterable[Chunk]:
    """Return `loader.iter_chunks(completed_steps)`, prefetched by `process_count` processes.

    Arrays arrive as tensors, through shared memory.
    """
    return DataLoader(
        _ChunkDataset(loader),
        batch_size=None,
        sampler=loader.get_chunk_indices(completed_steps),
        num_workers=process_count,
        worker_init_fn=_limit_opencv_threads,
        multiprocessing_context="spawn",  # OpenCV's and Arrow's thread pools are not fork-safe
        pin_memory=torch.cuda.is_available(),
    )


class _ChunkDataset(Dataset[Chunk]):
    def __init__(self, loader: BatchLoader) -> None:
        self._loader = loader

    def __getitem__(self, index: int) -> Chunk:
        return self._loader.load_chunk(index)


def _limit_opencv_threads(worker_id: int) -> None:
    cv2.setNumThreads(1)
